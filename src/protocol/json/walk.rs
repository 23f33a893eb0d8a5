//! The members of an object and the items of an array, in order.
//!
//! The text is valid, so a walk looks only for where things end, and costs less than the scan.

use std::ops::Range;

use wide::u8x16;

use super::text::Text;
use super::value::{Document, Json};

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub key: Text<'a>,
    pub value: Json<'a>,
    /// The position after the member before it, or after the opening brace.
    pub(super) previous_end: usize,
}

impl<'a> Member<'a> {
    /// The key, colon and value as they were written.
    #[inline(always)]
    pub fn raw(&self) -> &'a str {
        self.value.text().get(self.range()).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn range(&self) -> Range<usize> {
        self.key.start - 1..self.value.end
    }
}

impl<'a> Json<'a> {
    /// The members of an object; of any other value, none.
    #[inline(always)]
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        Members(self.cursor(self.is_object()))
    }

    /// The items of an array; of any other value, none.
    #[inline(always)]
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        Items(self.cursor(self.is_array()))
    }

    /// The start of the entry after the one that ends at `previous_end`.
    pub(super) fn entry_after(self, previous_end: usize) -> Option<usize> {
        Cursor { at: previous_end, ..self.cursor(true) }.next_start()
    }

    #[inline(always)]
    fn cursor(self, enter: bool) -> Cursor<'a> {
        let (document, closer) = (self.document, self.end - 1);
        let at = if enter { self.start + 1 } else { closer };
        Cursor { document, at, closer, span: self.span + 1 }
    }
}

struct Members<'a>(Cursor<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Member<'a>> {
        let (text, previous_end) = (self.0.document.text, self.0.at);
        let key = Text::at(text, self.0.next_start()?);
        let value = self.0.take(skip_separators(text.as_bytes(), key.end + 2));
        Some(Member { key, value, previous_end })
    }
}

struct Items<'a>(Cursor<'a>);

impl<'a> Iterator for Items<'a> {
    type Item = Json<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Json<'a>> {
        let start = self.0.next_start()?;
        Some(self.0.take(start))
    }
}

/// A position between the entries of an object or array.
struct Cursor<'a> {
    document: &'a Document<'a>,
    at: usize,
    closer: usize,
    span: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn next_start(&self) -> Option<usize> {
        if self.at >= self.closer {
            return None;
        }
        let bytes = self.document.text.as_bytes();
        let at = if bytes.get(self.at) == Some(&b',') { self.at + 1 } else { self.at };
        let start = skip_separators(bytes, at);
        (start < self.closer).then_some(start)
    }

    #[inline(always)]
    fn take(&mut self, start: usize) -> Json<'a> {
        let (value, next) = self.document.value_at(start, self.span);
        (self.at, self.span) = (value.end, next);
        value
    }
}

impl Document<'_> {
    /// The value that starts at `start`, and the first span after it.
    #[inline(always)]
    pub(super) fn value_at(&self, start: usize, span: usize) -> (Json<'_>, usize) {
        let (end, next) = match (self.spans.get(span), self.text.as_bytes().get(start..)) {
            (Some(noted), _) if noted.start as usize == start => {
                (noted.end as usize, noted.next as usize)
            }
            (_, Some([b'"', ..])) => (Text::at(self.text, start).end + 1, span),
            (_, Some([_, b',', ..])) => (start + 1, span),
            _ => (scalar_end(self.text.as_bytes(), start), span),
        };
        (Json { document: self, start, end, span }, next)
    }
}

/// Skips white space, commas and colons.
#[inline(always)]
pub(super) fn skip_separators(bytes: &[u8], at: usize) -> usize {
    match bytes.get(at) {
        Some(..=b' ' | b',' | b':') => separators_end(bytes, at),
        _ => at,
    }
}

fn separators_end(bytes: &[u8], at: usize) -> usize {
    find(bytes, at, b'"', |block| {
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        !(block.simd_lt(u8x16::splat(b'!')) | is(b',') | is(b':'))
    })
}

fn scalar_end(bytes: &[u8], at: usize) -> usize {
    find(bytes, at, b' ', |block| {
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        block.simd_lt(u8x16::splat(b'!')) | is(b',') | is(b']') | is(b'}')
    })
}

/// The first byte from `at` that `marks` marks. The text's end reads as `stop`, which it must mark.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, stop: u8, marks: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        let rest = bytes.get(at..).unwrap_or_default();
        let block = match rest.first_chunk() {
            Some(block) => *block,
            None => padded(rest, stop),
        };
        match marks(u8x16::from_array(block)).to_bitmask() {
            0 => at += 16,
            marked => return at + marked.trailing_zeros() as usize,
        }
    }
}

#[cold]
fn padded(rest: &[u8], padding: u8) -> [u8; 16] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(padding))
}
