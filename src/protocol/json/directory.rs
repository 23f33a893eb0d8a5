//! An index of the known keys in a wide object, so that many lookups cost only one walk.

use std::cell::RefCell;

use super::known_keys::{KNOWN_KEYS, KnownKeys};
use super::text::{SHORT_BUFFER, Text};
use super::value::Json;
use super::walk::Member;

/// An object is wide if a walk reads this much of it. A walk does not read its indexed values.
const WIDE_BYTES: usize = 512;

/// No translation reads this many wide objects at once. The bound keeps the memory under 32 KiB.
const MAX_DIRECTORIES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Directories(RefCell<Vec<Directory>>);

#[derive(Debug)]
struct Directory {
    object_start: usize,
    /// The cost of building this directory again, which decides which one is evicted.
    walked_bytes: usize,
    entries: Vec<Entry>,
}

/// The occurrences of one known key in an object.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    key: u8,
    pub is_repeated: bool,
    /// Where the key first stands a second time or in another letter case.
    pub ambiguous_at: Option<u32>,
    first: Option<Place>,
}

/// A [`Member`] without its references.
#[derive(Clone, Copy, Debug)]
struct Place {
    previous_end: u32,
    key: [u32; 2],
    value: [u32; 2],
    span: u32,
}

impl Entry {
    fn absent(key: u8) -> Self {
        Self { key, is_repeated: false, ambiguous_at: None, first: None }
    }

    pub fn first_in<'a>(self, object: Json<'a>) -> Option<Member<'a>> {
        let Place { previous_end, key, value, span } = self.first?;
        let [[key_start, key_end], [start, end]] =
            [key, value].map(|ends| ends.map(|at| at as usize));
        Some(Member {
            key: Text { source: object.text(), start: key_start, end: key_end, is_plain: false },
            value: Json { start, end, span: span as usize, ..object },
            previous_end: previous_end as usize,
        })
    }

    #[inline(always)]
    fn note(&mut self, Member { key, value, previous_end }: Member<'_>, is_exact: bool) {
        if !is_exact || self.first.is_some() {
            self.ambiguous_at.get_or_insert(key.start as u32);
            self.is_repeated |= is_exact;
        } else {
            self.first = Some(Place {
                previous_end: previous_end as u32,
                key: [key.start as u32, key.end as u32],
                value: [value.start as u32, value.end as u32],
                span: value.span as u32,
            });
        }
    }
}

impl Directory {
    fn of(object: Json<'_>) -> Self {
        let (known, mut buffer) = (KnownKeys::get(), SHORT_BUFFER);
        let (mut entries, mut positions) = (Vec::new(), [None::<u8>; KNOWN_KEYS.len()]);
        let mut walked_bytes = object.end - object.start;
        for member in object.members() {
            if member.value.is_indexed() {
                walked_bytes -= member.value.end - member.value.start;
            }
            let (key, was_folded) = member.key.folded(&mut buffer);
            let Some((key, is_exact)) = known.find(key) else { continue };
            let Some(position) = positions.get_mut(usize::from(key)) else { continue };
            let position = *position.get_or_insert_with(|| {
                entries.push(Entry::absent(key));
                entries.len() as u8 - 1
            });
            if let Some(entry) = entries.get_mut(usize::from(position)) {
                entry.note(member, is_exact && !was_folded);
            }
        }
        entries.shrink_to_fit();
        Self { object_start: object.start, walked_bytes, entries }
    }
}

impl Json<'_> {
    /// The entries for `keys`, if this is a wide object and they are all known.
    #[inline(always)]
    pub(super) fn entries(self, keys: &[&str]) -> Option<Vec<Entry>> {
        if self.end - self.start < WIDE_BYTES { None } else { self.entries_if_wide(keys) }
    }

    fn entries_if_wide(self, keys: &[&str]) -> Option<Vec<Entry>> {
        if !self.is_object() || !self.is_wide() {
            return None;
        }
        let mut entries = Vec::with_capacity(keys.len());
        for key in keys {
            let (key, _) = KnownKeys::get().find(key.as_bytes()).filter(|&(_, exact)| exact)?;
            entries.push(Entry::absent(key));
        }
        let mut all = self.document.directories.0.try_borrow_mut().ok()?;
        if !all.iter().any(|directory| directory.object_start == self.start) {
            if all.len() == MAX_DIRECTORIES {
                all.sort_unstable_by_key(|directory| usize::MAX - directory.walked_bytes);
                all.pop();
            }
            all.push(Directory::of(self));
        }
        let directory = all.iter().find(|directory| directory.object_start == self.start)?;
        for entry in &mut entries {
            *entry = *directory.entries.iter().find(|own| own.key == entry.key).unwrap_or(entry);
        }
        Some(entries)
    }

    fn is_wide(self) -> bool {
        let (mut span, mut skipped) = (self.span + 1, self.start);
        while let Some(child) = self.document.spans.get(span)
            && (child.start as usize) < self.end
        {
            if child.start as usize - skipped >= WIDE_BYTES {
                return true;
            }
            (span, skipped) = (child.next as usize, skipped + (child.end - child.start) as usize);
        }
        self.end - skipped >= WIDE_BYTES
    }
}
