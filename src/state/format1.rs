//! How format 1 stores the types of `protocol` and `translate`, in session ids, shared data and
//! queue messages. A record names these in `#[serde(with = ...)]`.
//!
//! The order of the fields and variants here is the format: add variants at the end, and change
//! nothing else. A `remote` type is converted by name, so a change to its original either leaves
//! the bytes as they are or fails to compile.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{decode_extended, encode};
use crate::protocol::{annotations, http, listen, meta, revision};
use crate::translate::{declaration, tools};

#[derive(Serialize, Deserialize)]
#[serde(remote = "revision::Revision")]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "listen::Offers")]
pub struct Offers {
    #[serde(with = "Lists")]
    lists: listen::Lists,
    updates: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "listen::Lists")]
struct Lists {
    tools: bool,
    prompts: bool,
    resources: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "declaration::Declaration")]
pub struct Declaration {
    client_info: String,
    capabilities: String,
    #[serde(with = "inputs")]
    inputs: declaration::Inputs,
}

mod inputs {
    use super::declaration::{Elicitation, Inputs, Sampling};
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    type Stored = (bool, Option<(bool, bool)>, Option<(bool, bool)>);

    pub fn serialize<S: Serializer>(inputs: &Inputs, to: S) -> Result<S::Ok, S::Error> {
        let Inputs { roots, sampling, elicitation } = *inputs;
        let sampling = sampling.map(|Sampling { context, tools }| (context, tools));
        let elicitation = elicitation.map(|Elicitation { form, url }| (form, url));
        Stored::serialize(&(roots, sampling, elicitation), to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Inputs, D::Error> {
        let (roots, sampling, elicitation) = Stored::deserialize(from)?;
        let sampling = sampling.map(|(context, tools)| Sampling { context, tools });
        let elicitation = elicitation.map(|(form, url)| Elicitation { form, url });
        Ok(Inputs { roots, sampling, elicitation })
    }
}

/// An optional level, as a position in a list of names.
pub mod log_level {
    use super::meta::LogLevel;
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    const NAMES: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

    pub fn serialize<S: Serializer>(level: &Option<LogLevel>, to: S) -> Result<S::Ok, S::Error> {
        level.and_then(|level| NAMES.iter().position(|&name| name == level.as_str())).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<LogLevel>, D::Error> {
        let position = Option::<usize>::deserialize(from)?;
        Ok(position.and_then(|position| LogLevel::named(NAMES.get(position)?)))
    }
}

/// A list of names and values.
pub mod headers {
    use super::http::Headers;
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(headers: &Headers, to: S) -> Result<S::Ok, S::Error> {
        headers.iter().collect::<Vec<(&str, &[u8])>>().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Headers, D::Error> {
        let mut headers = Headers::default();
        for (name, value) in Vec::<(&str, &[u8])>::deserialize(from)? {
            headers.add(name, value);
        }
        Ok(headers)
    }
}

#[derive(Serialize, Deserialize)]
struct ToolFacts<'a> {
    annotations: Result<Vec<Annotation<'a>>, StoredInvalidAnnotation>,
    wraps_output: bool,
}

#[derive(Serialize, Deserialize)]
struct Annotation<'a> {
    name: Cow<'a, str>,
    path: Cow<'a, [String]>,
}

#[derive(Serialize, Deserialize)]
struct StoredInvalidAnnotation(#[serde(with = "InvalidAnnotation")] annotations::InvalidAnnotation);

#[derive(Serialize, Deserialize)]
#[serde(remote = "annotations::InvalidAnnotation")]
enum InvalidAnnotation {
    NotAToken,
    Repeated,
    NotPrimitive,
    Unreachable,
    TooMany,
    TooLong,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct StoredArgumentType(#[serde(with = "ArgumentType")] annotations::ArgumentType);

#[derive(Serialize, Deserialize)]
#[serde(remote = "annotations::ArgumentType")]
enum ArgumentType {
    Any,
    Integer,
    Boolean,
}

/// The arguments' types follow the facts as an extension, unless all of them are `Any`.
pub fn encode_tool_facts(facts: &tools::ToolFacts) -> Vec<u8> {
    let tools::ToolFacts { annotations, wraps_output, .. } = facts;
    let (mut stored, mut types) = (Vec::new(), Vec::new());
    for annotations::Annotation { name, path, argument_type } in annotations.iter().flatten() {
        stored.push(Annotation { name: name.into(), path: path.into() });
        types.push(StoredArgumentType(*argument_type));
    }
    let annotations = match annotations {
        Ok(_) => Ok(stored),
        Err(invalid) => Err(StoredInvalidAnnotation(*invalid)),
    };
    let mut bytes = encode(&ToolFacts { annotations, wraps_output: *wraps_output });
    if types.iter().any(|each| *each != StoredArgumentType::default()) {
        bytes.extend(encode(&types));
    }
    bytes
}

pub fn decode_tool_facts(bytes: &[u8]) -> Option<tools::ToolFacts> {
    let (facts, types) = decode_extended::<ToolFacts<'_>, Vec<StoredArgumentType>>(bytes)?;
    let mut types = types.into_iter().flatten();
    let convert = |Annotation { name, path }| annotations::Annotation {
        name: name.into_owned(),
        path: path.into_owned(),
        argument_type: types.next().unwrap_or_default().0,
    };
    let annotations = match facts.annotations {
        Ok(stored) => Ok(stored.into_iter().map(convert).collect()),
        Err(StoredInvalidAnnotation(invalid)) => Err(invalid),
    };
    Some(tools::ToolFacts { annotations, wraps_output: facts.wraps_output, is_read_only: false })
}
