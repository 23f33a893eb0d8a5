//! Where JSON Schema keeps schemas inside schemas.

use super::json::{Json, Member, Text};

/// Their values are data, whatever keys they hold.
const DATA_KEYWORDS: [&str; 5] = ["const", "default", "dependentRequired", "enum", "examples"];

/// Their keys are names that the author chose, not keywords.
const NAMED_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];

/// Each schema object directly under `keyword`, with its name where it has one. An unknown keyword
/// counts as holding schemas, because a `$ref` may point into it.
pub fn subschemas<'a>(keyword: &Member<'a>) -> impl Iterator<Item = (Option<Text<'a>>, Json<'a>)> {
    let Member { key, value, .. } = *keyword;
    let holds_schemas = (value.is_object() || value.is_array()) && !key.is_in(&DATA_KEYWORDS);
    let schemas: Box<dyn Iterator<Item = _>> = if !holds_schemas {
        Box::new(std::iter::empty())
    } else if key.is_in(&NAMED_SCHEMAS) {
        Box::new(value.members().map(|member| (Some(member.key), member.value)))
    } else {
        Box::new(value.items().chain([value]).map(|item| (None, item)))
    };
    schemas.filter(|(_, schema)| schema.is_object())
}
