//! Where JSON Schema keeps schemas inside schemas.

use super::json::{Json, Member, Text};

/// Their values are data, whatever keys they hold.
const DATA_KEYWORDS: [&str; 5] = ["const", "default", "dependentRequired", "enum", "examples"];

/// Their keys are names that the author chose, not keywords.
const NAMED_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];

/// Visits each schema directly under `keyword`, with its name where it has one, but may
/// skip those with no keywords. An unknown keyword counts as holding schemas, because a `$ref` may
/// point into it.
#[inline(always)]
pub fn subschemas<'a>(keyword: &Member<'a>, visit: &mut dyn FnMut(Option<Text<'a>>, Json<'a>)) {
    // Shorter values are too small to hold an object with a member.
    if keyword.value.raw().len() >= r#"{"":0}"#.len() {
        visit_objects(keyword, visit);
    }
}

fn visit_objects<'a>(keyword: &Member<'a>, visit: &mut dyn FnMut(Option<Text<'a>>, Json<'a>)) {
    let Member { key, value, .. } = *keyword;
    if !(value.is_object() || value.is_array()) || key.is_in(&DATA_KEYWORDS) {
        return;
    }
    if key.is_in(&NAMED_SCHEMAS) {
        for member in value.members() {
            if member.value.is_object() {
                visit(Some(member.key), member.value);
            }
        }
    } else if value.is_object() {
        visit(None, value);
    } else {
        for item in value.items() {
            if item.is_object() {
                visit(None, item);
            }
        }
    }
}
