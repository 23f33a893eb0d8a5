//! Elicitation forms, reduced to the field types of 2025-06-18.

use crate::protocol::error::excerpt;
use crate::protocol::json::{Json, Pieces, Splice};

/// Titled choices become `enum` with `enumNames`. Multiple choice has no older form, so such a
/// field is left out if it is optional and is an error if it is required.
pub fn simplify<'a>(splice: &mut Splice<'a>, schema: Json<'a>) -> Result<(), String> {
    let [Some(fields), required] = schema.pick(["properties", "required"]) else { return Ok(()) };
    let mut left_out = Vec::new();
    splice.retain_members(
        fields,
        |splice, field| {
            let [kind, choices] = field.value.pick(["type", "oneOf"]);
            if kind.is_some_and(|kind| kind.is_str("array")) {
                left_out.push(field.key.to_cow());
                return false;
            }
            if let Some(choices) = choices {
                let replaced = ["oneOf", "enum", "enumNames"];
                splice.replace_members(field.value, &replaced, &as_enum(choices));
            }
            true
        },
        "",
    );
    left_out.sort_unstable();
    let mut required = required.into_iter().flat_map(Json::items).filter_map(Json::as_str);
    match required.find(|name| left_out.binary_search(name).is_ok()) {
        Some(name) => Err(format!(
            "the required form field \"{}\" is multiple choice, which 2025-06-18 lacks",
            excerpt(&name)
        )),
        None => Ok(()),
    }
}

fn as_enum(choices: Json<'_>) -> String {
    let (mut values, mut names) = (Pieces::default(), Pieces::default());
    for choice in choices.items() {
        if let [Some(value), title] = choice.pick(["const", "title"]) {
            values.push(value.raw());
            names.push(title.unwrap_or(value).raw());
        }
    }
    [r#""enum":"#, &values.array(), r#","enumNames":"#, &names.array()].concat()
}
