//! `x-mcp-header`: the arguments of a tool that are mirrored into headers.

use std::cell::LazyCell;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use serde::{Deserialize, Serialize};

use super::json::{Json, Text};
use super::{http, schema};

const KEYWORD: &str = "x-mcp-header";

/// Envoy allows a request 100 headers by default.
const MAX_ANNOTATIONS: usize = 64;

/// Each annotation keeps its own copy of its path, so paths are bounded to bound the memory.
const MAX_PATH_DEPTH: usize = 16;
const MAX_PATH_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotation {
    /// What follows `mcp-param-`, in lower case.
    pub name: String,
    /// The chain of property names that leads to the argument.
    pub path: Vec<String>,
    pub argument_type: ArgumentType,
}

/// Some servers convert an argument to its declared type after they have compared its header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentType {
    /// A string, or a choice of types: nothing is converted.
    #[default]
    Any,
    Integer,
    Boolean,
}

impl ArgumentType {
    /// `None` unless every type is primitive. A list may add `null`, for which no header is sent.
    fn of(types: Json<'_>) -> Option<Self> {
        let mut found = None;
        for name in types.items().chain(types.is_string().then_some(types)) {
            let named = match name.position_in(&["null", "string", "integer", "boolean"])? {
                0 => continue,
                1 => Self::Any,
                2 => Self::Integer,
                _ => Self::Boolean,
            };
            found = Some(if found.is_none_or(|other| other == named) { named } else { Self::Any });
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum InvalidAnnotation {
    #[error("an x-mcp-header value is not an HTTP token")]
    NotAToken,
    #[error("two x-mcp-header values name the same header")]
    Repeated,
    #[error("an x-mcp-header is on a property that is not a string, an integer or a boolean")]
    NotPrimitive,
    #[error("an x-mcp-header is not reachable through \"properties\" alone")]
    Unreachable,
    #[error("it has more than {MAX_ANNOTATIONS} x-mcp-header annotations")]
    TooMany,
    #[error(
        "an x-mcp-header's property path is over {MAX_PATH_DEPTH} deep or {MAX_PATH_BYTES} bytes"
    )]
    TooLong,
}

pub type Annotations = Result<Vec<Annotation>, InvalidAnnotation>;

/// A quick search of the text. It may report an annotation that is not there, but never misses one.
pub fn may_hold_any(json: Json<'_>) -> bool {
    static NEEDLES: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| [KEYWORD, "\\u00"].map(Finder::new));
    let ([keyword, escape], raw) = (&*NEEDLES, json.raw().as_bytes());
    // A key may spell the keyword's characters, U+002D to U+0078, as escapes.
    let escapes_ascii = |at: usize| matches!(raw.get(at + 4), Some(b'2' | b'6' | b'7'));
    keyword.find(raw).is_some()
        || (memchr::memchr(b'\\', raw).is_some() && escape.find_iter(raw).any(escapes_ascii))
}

pub fn of_input_schema(input_schema: Json<'_>) -> Annotations {
    let mut survey = Survey::default();
    if may_hold_any(input_schema) {
        survey.visit(input_schema, true)?;
    }
    Ok(survey.found)
}

#[derive(Default)]
struct Survey<'a> {
    /// The properties that lead to the schema that is being visited.
    path: Vec<Text<'a>>,
    found: Vec<Annotation>,
}

impl<'a> Survey<'a> {
    /// A schema is reachable if only `properties` keywords lead to it from the root.
    fn visit(&mut self, schema: Json<'a>, is_reachable: bool) -> Result<(), InvalidAnnotation> {
        // A schema may repeat the keyword, and its list of types may be long.
        let argument_type = LazyCell::new(|| schema.get("type").and_then(ArgumentType::of));
        for keyword in schema.members() {
            if keyword.key == KEYWORD {
                if !is_reachable || self.path.is_empty() {
                    return Err(InvalidAnnotation::Unreachable);
                }
                self.add(keyword.value, *argument_type)?;
                continue;
            }
            for (name, subschema) in schema::subschemas(&keyword) {
                match name {
                    Some(name) if is_reachable && keyword.key == "properties" => {
                        self.path.push(name);
                        self.visit(subschema, true)?;
                        self.path.pop();
                    }
                    _ => self.visit(subschema, false)?,
                }
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: Json<'a>,
        argument_type: Option<ArgumentType>,
    ) -> Result<(), InvalidAnnotation> {
        let name = name.as_str().filter(|name| http::is_token(name));
        let name = name.ok_or(InvalidAnnotation::NotAToken)?.to_ascii_lowercase();
        let argument_type = argument_type.ok_or(InvalidAnnotation::NotPrimitive)?;
        if self.found.iter().any(|other| other.name == name) {
            return Err(InvalidAnnotation::Repeated);
        }
        if self.found.len() == MAX_ANNOTATIONS {
            return Err(InvalidAnnotation::TooMany);
        }
        let path: Vec<String> = self.path.iter().map(|name| name.into_owned()).collect();
        if path.len() > MAX_PATH_DEPTH
            || path.iter().map(String::len).sum::<usize>() > MAX_PATH_BYTES
        {
            return Err(InvalidAnnotation::TooLong);
        }
        self.found.push(Annotation { name, path, argument_type });
        Ok(())
    }
}
