//! Views into a validated JSON text.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::scan::{self, Span, SyntaxError};
use super::text::Text;

#[derive(Debug)]
pub struct Document<'a> {
    pub(super) text: &'a str,
    pub(super) spans: Vec<Span>,
    root: Range<usize>,
    visits: Cell<usize>,
}

/// One value of a [`Document`].
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) start: usize,
    pub(super) end: usize,
    /// The index of the first span inside the value, if it has any.
    pub(super) first_span: usize,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        Self::parse_within(bytes, &mut |_| true).unwrap_or(Err(SyntaxError::TooLarge))
    }

    /// Asks `may_hold` with the index's new total in bytes before each allocation for it, and
    /// returns `None` if it refuses.
    pub fn parse_within(
        bytes: &'a [u8],
        may_hold: &mut dyn FnMut(usize) -> bool,
    ) -> Option<Result<Self, SyntaxError>> {
        // The quicker check does not say where the fault is.
        let text = match simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes)) {
            Ok(text) => text.strip_prefix('\u{feff}').unwrap_or(text),
            Err(bad) => return Some(Err(SyntaxError::Encoding(bad.valid_up_to()))),
        };
        let root = scan::skip_space(text.as_bytes(), 0)..text.trim_ascii_end().len();
        match scan::spans(text.as_bytes(), may_hold) {
            Err(SyntaxError::TooLarge) => None,
            spans => Some(spans.map(|spans| Self { text, spans, root, visits: Cell::new(0) })),
        }
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, start: self.root.start, end: self.root.end, first_span: 1 }
    }

    /// How many members and items have been visited. Only a debug build counts them, for the test
    /// that no shape of message makes the work grow faster than its size.
    pub fn visits(&self) -> usize {
        self.visits.get()
    }

    pub(super) fn count_visit(&self) {
        if cfg!(debug_assertions) {
            self.visits.set(self.visits.get() + 1);
        }
    }
}

impl<'a> Json<'a> {
    /// The value as it was written.
    pub fn raw(self) -> &'a str {
        self.document.text.get(self.range()).unwrap_or_default()
    }

    /// The value as it was written, on either side of `inner`, which lies inside it.
    pub fn around(self, inner: Self) -> Option<(&'a str, &'a str)> {
        let text = self.document.text;
        text.get(self.start..inner.start).zip(text.get(inner.end..self.end))
    }

    /// Whether the value ends before `other` starts.
    pub fn is_before(self, other: Self) -> bool {
        self.end <= other.start
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    fn first_byte(self) -> u8 {
        self.document.text.as_bytes().get(self.start).copied().unwrap_or_default()
    }

    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    pub fn is_number(self) -> bool {
        matches!(self.first_byte(), b'-' | b'0'..=b'9')
    }

    pub fn is_null(self) -> bool {
        self.first_byte() == b'n'
    }

    pub fn as_bool(self) -> Option<bool> {
        match self.first_byte() {
            b't' => Some(true),
            b'f' => Some(false),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        self.raw().parse().ok()
    }

    /// The string's text. `None` also for a string that is not Unicode (a lone surrogate).
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.as_text()?.to_unicode()
    }

    fn as_text(self) -> Option<Text<'a>> {
        self.is_string().then(|| Text { quoted: self.raw() })
    }

    pub fn is_str(self, text: &str) -> bool {
        self.as_text().is_some_and(|own| own == text)
    }

    /// Which of `texts` this string is.
    pub fn position_in(self, texts: &[&str]) -> Option<usize> {
        self.as_text()?.position_in(texts)
    }
}
