//! Elicitation forms, reduced to the field types of 2025-06-18.

use std::borrow::Cow;

use crate::protocol::error::excerpt;
use crate::protocol::json::{DECODING_ROOM, Json, Pieces, Splice};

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
    match required.and_then(|required| first_required(&left_out, required)) {
        Some(name) => Err(format!(
            "the required form field \"{}\" is multiple choice, which 2025-06-18 lacks",
            excerpt(name)
        )),
        None => Ok(()),
    }
}

fn first_required<'n>(names: &'n [Cow<'_, str>], required: Json<'_>) -> Option<&'n str> {
    let mut buffer = vec![0; names.iter().map(|name| name.len()).max()? + DECODING_ROOM];
    let name = |position: usize| names.get(position).map(|name| name.as_bytes());
    let mut sorted: Vec<_> = (0..names.len()).collect();
    sorted.sort_unstable_by_key(|&position| (name(position), position));
    let positions = required.items().filter_map(|item| {
        let wanted = Some(item.as_text()?.bytes(&mut buffer));
        let first = sorted.partition_point(|&position| name(position) < wanted);
        sorted
            .get(first)
            .copied()
            .filter(|&position| name(position) == wanted && item.as_str().is_some())
    });
    names.get(positions.min()?).map(|name| &**name)
}

fn as_enum(choices: Json<'_>) -> String {
    let (mut values, mut names) = (Pieces::default(), Pieces::default());
    for choice in choices.items() {
        if let [Some(value), title] = choice.pick(["const", "title"]) {
            values.push(value.raw());
            names.push(title.unwrap_or(value).raw());
        }
    }
    [r#""enum":"#, &values.into_array(), r#","enumNames":"#, &names.into_array()].concat()
}
