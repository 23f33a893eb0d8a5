//! The JSON scanner, its views and its splices, against `serde_json`.

use std::fmt;

use mcp_bridge::protocol::json::{Document, Json, MAX_DEPTH, Splice, SyntaxError};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Dice;

/// The scanner accepts what `serde_json` does, but for its own depth limit, and finds the same
/// members and items. Returns whether it accepted.
pub fn reads_like_serde(bytes: &[u8]) -> bool {
    let text = str::from_utf8(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok();
    let theirs = text.and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
    let theirs = theirs.map(RawValue::get);
    match (Document::parse(bytes), theirs) {
        (Ok(ours), Some(theirs)) => {
            assert!(depth(theirs) <= MAX_DEPTH);
            assert_same_value(ours.root(), theirs);
            return true;
        }
        (Ok(_), None) => panic!("accepted what serde_json refuses"),
        (Err(SyntaxError::TooDeep), Some(theirs)) => assert!(depth(theirs) > MAX_DEPTH),
        (Err(error), Some(_)) => panic!("refused what serde_json accepts: {error}"),
        (Err(_), None) => {}
    }
    false
}

fn depth(valid: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = valid.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn assert_same_value(ours: Json<'_>, theirs: &str) {
    assert_eq!(ours.raw(), theirs);
    let (members, items) = (members_of(theirs), items_of(theirs));
    assert_eq!((ours.members().count(), ours.items().count()), (members.len(), items.len()));
    for (member, (key, value)) in ours.members().zip(members) {
        assert!(member.raw().starts_with(key) && member.raw().ends_with(value));
        if let Ok(key) = serde_json::from_str::<String>(key) {
            assert_eq!(member.key.to_cow(), key);
            assert!(member.key == &key);
            let shorter = &key[..key.floor_char_boundary(key.len().saturating_sub(1))];
            assert_eq!(member.key == shorter, key.is_empty());
            assert!(member.key != &format!("{key}\""));
        }
        assert_same_value(member.value, value);
    }
    for (item, value) in ours.items().zip(items) {
        assert_same_value(item, value);
    }
    assert_eq!(ours.as_str().map(String::from), serde_json::from_str(theirs).ok());
    assert_eq!(ours.as_bool(), serde_json::from_str(theirs).ok());
    assert_eq!(ours.is_null(), theirs == "null");
    assert_eq!(ours.as_f64().is_some(), ours.is_number());
}

fn items_of(value: &str) -> Vec<&str> {
    let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
    items.into_iter().map(RawValue::get).collect()
}

/// Keys and values as written, with repeats.
fn members_of(value: &str) -> Vec<(&str, &str)> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(&'de str, &'de str)>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.push((key.get(), value.get()));
            }
            Ok(members)
        }
    }
    serde_json::Deserializer::from_str(value).deserialize_map(Members).unwrap_or_default()
}

enum Edit<'a> {
    Replace(Json<'a>, &'static str),
    Wrap(Json<'a>),
    /// Which entries stay, and the members to append.
    Reshape(Json<'a>, Vec<bool>, &'static str),
}

const WRAPPER: (&str, &str) = (r#"{"wrapped":"#, "}");

/// Edits chosen by `dice`, made in any order, give valid JSON in which every other byte is as it
/// was, white space included.
pub fn splices_only_what_is_edited(bytes: &[u8], dice: &mut Dice<'_>) {
    let Ok(document) = Document::parse(bytes) else { return };
    let mut edits = Vec::new();
    let expected = plan(document.root(), true, dice, &mut edits);
    let mut splice = Splice::new(document.root());
    while !edits.is_empty() {
        match edits.swap_remove(dice.roll(edits.len())) {
            Edit::Replace(value, text) => splice.replace(value, text),
            Edit::Wrap(value) => splice.wrap(value, WRAPPER.0, WRAPPER.1),
            Edit::Reshape(value, stays, members) => {
                let mut stays = stays.into_iter();
                if value.is_object() {
                    splice.retain_members(value, |_, _| stays.next().unwrap(), members);
                } else {
                    splice.retain_items(value, |_, _| stays.next().unwrap());
                }
            }
        }
    }
    let spliced = splice.finish();
    assert_eq!(spliced, expected);
    serde_json::from_str::<&RawValue>(&spliced).expect("valid JSON");
}

/// Chooses edits for `value` and all within it, and works out their result without a `Splice`.
/// A value that is itself removed gets edits only inside it.
fn plan<'a>(
    value: Json<'a>,
    stays: bool,
    dice: &mut Dice<'_>,
    edits: &mut Vec<Edit<'a>>,
) -> String {
    let mut text = match value.is_object() || value.is_array() {
        true => plan_entries(value, dice, edits),
        false => value.raw().to_owned(),
    };
    if stays && dice.one_in(7) {
        let replacement = dice.pick(&["0", "\"é\"", "{}", "[ null ]"]);
        if replacement != value.raw() {
            edits.push(Edit::Replace(value, replacement));
            text = replacement.to_owned();
        }
    }
    if stays && dice.one_in(6) {
        edits.push(Edit::Wrap(value));
        text = [WRAPPER.0, &text, WRAPPER.1].concat();
    }
    text
}

fn plan_entries<'a>(value: Json<'a>, dice: &mut Dice<'_>, edits: &mut Vec<Edit<'a>>) -> String {
    let raw = value.raw();
    let offset = |part: &str| part.as_ptr().addr() - raw.as_ptr().addr();
    let members = value.members().map(|member| (offset(member.raw()), member.value));
    let entries: Vec<_> =
        members.chain(value.items().map(|item| (offset(item.raw()), item))).collect();
    let mut end = entries.first().map_or(1, |&(start, _)| start);
    let (mut text, mut verdicts, mut any_stays) = (raw[..end].to_owned(), Vec::new(), false);
    for (start, entry) in entries {
        let stays = !dice.one_in(3);
        let edited = plan(entry, stays, dice, edits);
        if stays {
            text += &raw[if any_stays { end } else { start }..offset(entry.raw())];
            text += &edited;
        }
        (end, any_stays) = (offset(entry.raw()) + entry.raw().len(), any_stays || stays);
        verdicts.push(stays);
    }
    let added = if value.is_object() { dice.pick(&["", "", r#""a":1,"b":[]"#]) } else { "" };
    edits.push(Edit::Reshape(value, verdicts, added));
    let (space, closer) = raw[end..].split_at(raw.len() - end - 1);
    let comma = if any_stays && !added.is_empty() { "," } else { "" };
    [&text, space, comma, added, closer].concat()
}
