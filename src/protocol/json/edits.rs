//! Replacements of byte ranges, kept compactly because one message can need millions.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Edits are kept in batches that are sorted separately, which keeps each allocation small.
const BATCH_EDITS: usize = 1024;

/// A longer text becomes a batch as it is, in place of being copied into one.
const COPIED_TEXT_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Edits<'a> {
    closed: Vec<Batch<'a>>,
    open: Vec<Edit>,
    open_texts: String,
    added_bytes: usize,
}

struct Batch<'a> {
    edits: Vec<Edit>,
    texts: Cow<'a, str>,
}

#[derive(Clone, Copy)]
struct Edit {
    start: u32,
    end: u32,
    /// New members go after anything else that is inserted at the same place.
    appends: bool,
    text_start: u16,
    text_bytes: u32,
}

impl Edit {
    #[inline(always)]
    fn order(&self) -> (u64, bool) {
        (u64::from(self.start) << 32 | u64::from(self.end), self.appends)
    }

    #[inline(always)]
    fn text<'t>(&self, texts: &'t str) -> &'t str {
        let start = usize::from(self.text_start);
        texts.get(start..start + self.text_bytes as usize).unwrap_or_default()
    }
}

impl<'a> Edits<'a> {
    pub fn add(&mut self, range: Range<usize>, text: Cow<'a, str>, appends: bool) {
        let (start, end, text_bytes) = (range.start as u32, range.end as u32, text.len() as u32);
        let mut edit = Edit { start, end, appends, text_start: 0, text_bytes };
        self.added_bytes += text.len();
        let is_long = text.len() > COPIED_TEXT_BYTES;
        if is_long || self.open.len() == BATCH_EDITS || self.open_texts.len() > u16::MAX.into() {
            self.close_batch();
        }
        if is_long {
            let mut texts = text;
            if let Cow::Owned(owned) = &mut texts {
                owned.shrink_to_fit();
            }
            return self.closed.push(Batch { edits: vec![edit], texts });
        }
        if !text.is_empty() {
            // A long run of edits mostly repeats a few texts.
            let mut recent = self.open.iter().rev().take(4);
            let is_same = |other: &&Edit| {
                other.text_bytes == text_bytes && other.text(&self.open_texts) == text
            };
            edit.text_start =
                recent.find(is_same).map(|same| same.text_start).unwrap_or_else(|| {
                    let start = self.open_texts.len() as u16;
                    self.open_texts.push_str(&text);
                    start
                });
        }
        self.open.push(edit);
    }

    fn close_batch(&mut self) {
        if !self.open.is_empty() {
            self.open.sort_by_key(Edit::order);
            let texts = self.open_texts.clone().into();
            self.closed.push(Batch { edits: self.open.clone(), texts });
            self.open.clear();
            self.open_texts.clear();
        }
    }

    /// The `range` of `source` with the edits made. One that starts inside another is dropped.
    pub fn apply(mut self, source: &str, range: Range<usize>) -> String {
        let mut output = String::with_capacity(range.len() + self.added_bytes);
        let mut at = range.start;
        let mut make = |edit: &Edit, texts: &str| {
            if let Some(unchanged) = source.get(at..edit.start as usize) {
                output.push_str(unchanged);
                output.push_str(edit.text(texts));
                at = edit.end as usize;
            }
        };
        if self.closed.is_empty() {
            self.open.sort_by_key(Edit::order);
            self.open.iter().for_each(|edit| make(edit, &self.open_texts));
        } else {
            self.close_batch();
            merge(&self.closed, make);
        }
        output.push_str(source.get(at..range.end).unwrap_or_default());
        // What was replaced can be as large as the rest, and the output may be held for long.
        if output.capacity() - output.len() > COPIED_TEXT_BYTES {
            output.shrink_to_fit();
        }
        output
    }
}

/// Visits the edits of all batches in order. Of equal ones, the earlier batch's goes first.
fn merge(batches: &[Batch<'_>], mut visit: impl FnMut(&Edit, &str)) {
    let mut heads = BinaryHeap::with_capacity(batches.len());
    for (number, batch) in batches.iter().enumerate() {
        heads.extend(batch.edits.first().map(|edit| Reverse((edit.order(), number, 0))));
    }
    while let Some(Reverse((_, number, first))) = heads.pop() {
        let Some(batch) = batches.get(number) else { return };
        let rival = heads.peek().map(|&Reverse((order, number, _))| (order, number));
        for (position, edit) in batch.edits.iter().enumerate().skip(first) {
            if rival.is_some_and(|rival| rival < (edit.order(), number)) {
                heads.push(Reverse((edit.order(), number, position)));
                break;
            }
            visit(edit, &batch.texts);
        }
    }
}
