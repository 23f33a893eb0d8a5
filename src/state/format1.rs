//! How format 1 stores the types of `protocol` and `translate`, in session ids, shared data and
//! queue messages. A record names these in `#[serde(with = ...)]`.
//!
//! The order of the fields and variants here is the format: add variants at the end, and change
//! nothing else. A `remote` type is converted by name, so a change to its original either leaves
//! the bytes as they are or fails to compile.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::protocol::{http, listen, meta, revision};
use crate::translate::declaration;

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
