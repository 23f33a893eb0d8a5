//! Edits to a JSON value that leave every other byte as it was.

use std::borrow::Cow;
use std::ops::Range;

use super::edits::Edits;
use super::value::Json;
use super::walk::Member;

/// Edits may be made in any order. One that lies inside a replaced or removed value is dropped.
/// The members of one object may be removed or added to only once.
pub struct Splice<'a> {
    root: Json<'a>,
    edits: Edits<'a>,
}

impl<'a> Splice<'a> {
    pub fn new(root: Json<'a>) -> Self {
        Self { root, edits: Edits::default() }
    }

    pub fn replace(&mut self, value: Json<'a>, text: impl Into<Cow<'a, str>>) {
        if let text = text.into()
            && text != value.raw()
        {
            self.edits.add(value.range(), text, false);
        }
    }

    /// Replaces the key too.
    pub fn replace_member(&mut self, member: &Member<'a>, text: impl Into<Cow<'a, str>>) {
        self.edits.add(member.range(), text.into(), false);
    }

    pub fn wrap(&mut self, value: Json<'a>, before: impl Into<Cow<'a, str>>, after: &'a str) {
        let Range { start, end } = value.range();
        self.edits.add(start..start, before.into(), false);
        self.edits.add(end..end, after.into(), false);
    }

    /// Removes the members that `keep` rejects and appends `members`. It walks the whole object,
    /// which [`Self::replace_members`] need not.
    pub fn reshape(
        &mut self,
        object: Json<'a>,
        mut keep: impl FnMut(&Member<'a>) -> bool,
        members: &str,
    ) {
        self.retain_members(object, |_, member| keep(member), members);
    }

    /// As [`Self::reshape`], and `keep` may edit inside the members.
    pub fn retain_members(
        &mut self,
        object: Json<'a>,
        mut keep: impl FnMut(&mut Self, &Member<'a>) -> bool,
        members: &str,
    ) {
        let mut removal = Removal::new(object);
        for member in object.members() {
            if !keep(self, &member) {
                removal.remove(&mut self.edits, member.previous_end, member.range());
            }
        }
        self.close(removal, members);
    }

    /// Removes the members with `keys`, and appends `members`. Returns true if the object had
    /// members and all of them were removed.
    pub fn replace_members(&mut self, object: Json<'a>, keys: &[&str], members: &str) -> bool {
        let mut removal = Removal::new(object);
        object.each_named(keys, &mut |_, member| {
            removal.remove(&mut self.edits, member.previous_end, member.range());
        });
        self.close(removal, members)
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
        let (mut removal, mut previous_end) = (Removal::new(array), array.start + 1);
        for item in array.items() {
            if !keep(self, item) {
                removal.remove(&mut self.edits, previous_end, item.range());
            }
            previous_end = item.end;
        }
        self.close(removal, "");
    }

    /// Appends `members`, and says whether the removal emptied its container.
    fn close(&mut self, mut removal: Removal<'a>, members: &str) -> bool {
        let (container, any_removed) = (removal.container, removal.run.is_some());
        let appends = !members.is_empty() && container.is_object();
        if !any_removed && !appends {
            return false;
        }
        removal.end_run(&mut self.edits);
        if appends {
            let closer = container.end - 1;
            let text = [if removal.any_kept { "," } else { "" }, members].concat();
            self.edits.add(closer..closer, text.into(), true);
        }
        any_removed && !removal.any_kept
    }

    pub fn finish(self) -> String {
        self.edits.apply(self.root.text(), self.root.range())
    }
}

/// Takes entries out of one object or array, each with one comma. Neighbours go in one cut.
struct Removal<'a> {
    container: Json<'a>,
    run: Option<Range<usize>>,
    any_kept: bool,
}

impl<'a> Removal<'a> {
    fn new(container: Json<'a>) -> Self {
        Self { container, run: None, any_kept: false }
    }

    #[inline(always)]
    fn remove(&mut self, edits: &mut Edits<'a>, previous_end: usize, entry: Range<usize>) {
        match &mut self.run {
            Some(run) if run.end == previous_end => run.end = entry.end,
            _ if previous_end == self.container.start + 1 => self.run = Some(entry),
            _ => {
                self.end_run(edits);
                self.run = Some(previous_end..entry.end);
            }
        }
    }

    /// Entries at the container's start are cut with the comma after them, and others with the
    /// comma before them.
    fn end_run(&mut self, edits: &mut Edits<'a>) {
        let mut run = self.run.take();
        if !self.any_kept {
            let removed_end = run.as_ref().map_or(self.container.start + 1, |run| run.end);
            let first_kept = self.container.entry_after(removed_end);
            self.any_kept = first_kept.is_some();
            run = run.map(|run| run.start..first_kept.unwrap_or(run.end));
        }
        if let Some(run) = run {
            edits.add(run, "".into(), false);
        }
    }
}
