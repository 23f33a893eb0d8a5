//! Edits to a JSON value that leave every other byte as it was.

use std::ops::Range;

use super::members::Member;
use super::value::Json;

/// Edits may be made in any order. One that lies inside a replaced or removed value is dropped.
/// The members of one object may be removed or added to only once.
pub struct Splice<'a> {
    root: Json<'a>,
    edits: Vec<Edit>,
    /// The new text of each edit, one after another.
    texts: String,
}

/// Positions have 32 bits, because one message can need a million edits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    start: u32,
    end: u32,
    text_start: u32,
    text_end: u32,
}

impl<'a> Splice<'a> {
    pub fn new(root: Json<'a>) -> Self {
        Self { root, edits: Vec::new(), texts: String::new() }
    }

    fn edit(&mut self, range: Range<usize>, text: &str) {
        let text_start = self.texts.len() as u32;
        self.texts.push_str(text);
        let text_end = self.texts.len() as u32;
        self.edits.push(Edit {
            start: range.start as u32,
            end: range.end as u32,
            text_start,
            text_end,
        });
    }

    pub fn replace(&mut self, value: Json<'a>, text: impl AsRef<str>) {
        if text.as_ref() != value.raw() {
            self.edit(value.range(), text.as_ref());
        }
    }

    /// Replaces the key too.
    pub fn replace_member(&mut self, member: &Member<'a>, text: &str) {
        self.edit(member.range(), text);
    }

    pub fn wrap(&mut self, value: Json<'a>, before: &str, after: &str) {
        self.edit(value.start..value.start, before);
        self.edit(value.end..value.end, after);
    }

    /// Removes the members that `keep` rejects and appends `members`. `keep` may edit the others.
    /// Returns true if the object had members and all of them were removed.
    pub fn retain_members(
        &mut self,
        object: Json<'a>,
        mut keep: impl FnMut(&mut Self, &Member<'a>) -> bool,
        members: &str,
    ) -> bool {
        let mut removal = Removal::default();
        for member in object.members() {
            let is_kept = keep(self, &member);
            removal.pass(self, member.range(), is_kept);
        }
        if !members.is_empty() && object.is_object() {
            // Replacing the brace puts the members after anything that wraps the last value.
            let comma = if removal.any_kept { "," } else { "" };
            self.edit(object.end - 1..object.end, &[comma, members, "}"].concat());
        }
        removal.finish(self)
    }

    /// As [`Self::retain_members`], and it is the members with `keys` that are removed.
    pub fn replace_members(&mut self, object: Json<'a>, keys: &[&str], members: &str) -> bool {
        self.retain_members(object, |_, member| !member.key.is_in(keys), members)
    }

    pub fn append(&mut self, object: Json<'a>, members: &str) {
        self.replace_members(object, &[], members);
    }

    pub fn remove(&mut self, object: Json<'a>, keys: &[&str]) {
        self.replace_members(object, keys, "");
    }

    /// Removes the items that `keep` rejects. `keep` may edit the others.
    pub fn retain_items(
        &mut self,
        array: Json<'a>,
        mut keep: impl FnMut(&mut Self, Json<'a>) -> bool,
    ) {
        let mut removal = Removal::default();
        for item in array.items() {
            let is_kept = keep(self, item);
            removal.pass(self, item.range(), is_kept);
        }
        removal.finish(self);
    }

    pub fn finish(mut self) -> String {
        self.edits.sort_unstable();
        let (source, mut at) = (self.root.document.text, self.root.start);
        let mut output = String::with_capacity(self.root.raw().len() + self.texts.len());
        for Edit { start, end, text_start, text_end } in self.edits {
            let Some(unchanged) = source.get(at..start as usize) else { continue };
            output.push_str(unchanged);
            output.push_str(
                self.texts.get(text_start as usize..text_end as usize).unwrap_or_default(),
            );
            at = end as usize;
        }
        output.push_str(source.get(at..self.root.end).unwrap_or_default());
        // What was removed can be most of the message, and the output may be held for long.
        output.shrink_to_fit();
        output
    }
}

/// Takes entries out of one object or array, each with one comma: the comma before it, or the one
/// after it where no earlier entry is kept.
#[derive(Default)]
struct Removal {
    any_kept: bool,
    /// Where the first entry starts, while it and all after it are removed.
    leading_start: Option<usize>,
    previous_end: usize,
}

impl Removal {
    fn pass(&mut self, splice: &mut Splice<'_>, entry: Range<usize>, is_kept: bool) {
        if is_kept {
            self.any_kept = true;
            if let Some(start) = self.leading_start.take() {
                splice.edit(start..entry.start, "");
            }
        } else if self.any_kept {
            splice.edit(self.previous_end..entry.end, "");
        } else {
            self.leading_start.get_or_insert(entry.start);
        }
        self.previous_end = entry.end;
    }

    /// Says whether the container has lost all of its entries.
    fn finish(self, splice: &mut Splice<'_>) -> bool {
        let Some(start) = self.leading_start else { return false };
        splice.edit(start..self.previous_end, "");
        true
    }
}
