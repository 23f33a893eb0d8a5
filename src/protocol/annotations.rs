//! `x-mcp-header`: the arguments of a tool that are mirrored into headers.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::json::{Json, Text};
use super::{http, schema};

const KEYWORD: &str = "x-mcp-header";

/// Envoy allows a request 100 headers by default.
const MAX_ANNOTATIONS: usize = 64;

/// Each annotation keeps its own copy of its path, so paths are bounded to bound the memory.
const MAX_PATH_DEPTH: usize = 16;
pub const MAX_PATH_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    /// What follows `mcp-param-`, in lower case.
    pub name: String,
    /// The chain of property names that leads to the argument.
    pub path: Vec<String>,
    pub argument_type: ArgumentType,
}

/// Some servers convert an argument to its declared type after they have compared its header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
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
    Ok(survey(input_schema, Some(Vec::new()))?.unwrap_or_default())
}

/// Fails where [`of_input_schema`] would, but does not collect the annotations.
pub fn validate(input_schema: Json<'_>) -> Result<(), InvalidAnnotation> {
    survey(input_schema, None).map(drop)
}

fn survey(
    input_schema: Json<'_>,
    kept: Option<Vec<Annotation>>,
) -> Result<Option<Vec<Annotation>>, InvalidAnnotation> {
    let mut survey = Survey { path: Vec::new(), names: Vec::new(), kept };
    if may_hold_any(input_schema) {
        survey.visit(input_schema, true)?;
    }
    Ok(survey.kept)
}

struct Survey<'a> {
    /// The properties that lead to the schema that is being visited.
    path: Vec<Text<'a>>,
    /// The names found so far. A checksum that ignores letter case makes them quick to compare.
    names: Vec<(u32, Cow<'a, str>)>,
    kept: Option<Vec<Annotation>>,
}

impl<'a> Survey<'a> {
    /// A schema is reachable if only `properties` keywords lead to it from the root.
    fn visit(&mut self, schema: Json<'a>, is_reachable: bool) -> Result<(), InvalidAnnotation> {
        let mut argument_type = None;
        for keyword in schema.members() {
            if keyword.key == KEYWORD {
                if !is_reachable || self.path.is_empty() {
                    return Err(InvalidAnnotation::Unreachable);
                }
                argument_type = Some(self.add(schema, keyword.value, argument_type)?);
                continue;
            }
            let mut verdict = Ok(());
            schema::subschemas(&keyword, &mut |name, subschema| match name {
                _ if verdict.is_err() => {}
                Some(name) if is_reachable && keyword.key == "properties" => {
                    self.path.push(name);
                    verdict = self.visit(subschema, true);
                    self.path.pop();
                }
                _ => verdict = self.visit(subschema, false),
            });
            verdict?;
        }
        Ok(())
    }

    /// A schema may repeat the keyword. Its type and path are read only the first time, when
    /// `known_type` is `None`.
    fn add(
        &mut self,
        schema: Json<'a>,
        value: Json<'a>,
        known_type: Option<ArgumentType>,
    ) -> Result<ArgumentType, InvalidAnnotation> {
        let name = value.as_str().filter(|name| http::is_token(name));
        let name = name.ok_or(InvalidAnnotation::NotAToken)?;
        let mix = |sum: u32, byte: u8| sum.wrapping_mul(131).wrapping_add(u32::from(byte | 0x20));
        let checksum = name.bytes().take(64).fold(0, mix);
        let path = || self.path.iter().map(|name| name.to_cow());
        let argument_type = known_type.or_else(|| ArgumentType::of(schema.get("type")?));
        let argument_type = argument_type.ok_or(InvalidAnnotation::NotPrimitive)?;
        if self.names.iter().any(|other| other.0 == checksum && other.1.eq_ignore_ascii_case(&name))
        {
            return Err(InvalidAnnotation::Repeated);
        }
        if self.names.len() == MAX_ANNOTATIONS {
            return Err(InvalidAnnotation::TooMany);
        }
        if known_type.is_none()
            && (self.path.len() > MAX_PATH_DEPTH
                || path().map(|name| name.len()).sum::<usize>() > MAX_PATH_BYTES)
        {
            return Err(InvalidAnnotation::TooLong);
        }
        if let Some(kept) = &mut self.kept {
            let path = path().map(Cow::into_owned).collect();
            kept.push(Annotation { name: name.to_ascii_lowercase(), path, argument_type });
        }
        self.names.push((checksum, name));
        Ok(argument_type)
    }
}
