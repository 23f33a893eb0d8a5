//! Views into a validated JSON text.

use std::borrow::Cow;
use std::ops::Range;

use super::directory::Directories;
use super::scan::{self, Span, SyntaxError};
use super::text::Text;
use super::walk;

#[derive(Debug)]
pub struct Document<'a> {
    pub(super) text: &'a str,
    pub(super) spans: Vec<Span>,
    pub(super) directories: Directories,
}

/// One value of a [`Document`].
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) start: usize,
    pub(super) end: usize,
    /// The first span that starts at or after `start`.
    pub(super) span: usize,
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
        let text = simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes));
        let text = match text {
            Ok(text) => text,
            Err(bad) => return Some(Err(SyntaxError::Encoding(bad.valid_up_to()))),
        };
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let spans = scan::spans(text.as_bytes(), may_hold).transpose()?;
        Some(spans.map(|spans| Self { text, spans, directories: Directories::default() }))
    }

    pub fn root(&self) -> Json<'_> {
        self.value_at(walk::skip_separators(self.text.as_bytes(), 0), 0).0
    }

    /// The memory that the document takes besides its text, but for 32 KiB at most that lookups in
    /// wide objects add.
    pub fn index_bytes(&self) -> usize {
        self.spans.capacity() * size_of::<Span>()
    }
}

impl<'a> Json<'a> {
    /// The value as it was written.
    #[inline(always)]
    pub fn raw(self) -> &'a str {
        self.document.text.get(self.range()).unwrap_or_default()
    }

    /// The value as it was written, on either side of `inner`, which lies inside it.
    pub fn around(self, inner: Self) -> Option<(&'a str, &'a str)> {
        self.text().get(self.start..inner.start).zip(self.text().get(inner.end..self.end))
    }

    /// Whether the value ends before `other` starts.
    pub fn is_before(self, other: Self) -> bool {
        self.end <= other.start
    }

    #[inline(always)]
    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    #[inline(always)]
    pub(super) fn text(self) -> &'a str {
        self.document.text
    }

    #[inline(always)]
    fn first_byte(self) -> u8 {
        self.text().as_bytes().get(self.start).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    #[inline(always)]
    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    #[inline(always)]
    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    pub fn is_number(self) -> bool {
        matches!(self.first_byte(), b'-' | b'0'..=b'9')
    }

    pub fn is_null(self) -> bool {
        self.first_byte() == b'n'
    }

    #[inline(always)]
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

    /// The string, for comparing without decoding it into memory.
    #[inline(always)]
    pub fn as_text(self) -> Option<Text<'a>> {
        let (source, start) = (self.text(), self.start);
        self.is_string().then(|| match self.is_indexed() {
            true => Text { source, start: start + 1, end: self.end - 1, is_plain: false },
            false => Text::at(source, start),
        })
    }

    pub fn is_str(self, text: &str) -> bool {
        self.position_in(&[text]).is_some()
    }

    /// Which of `texts` this string is.
    pub fn position_in(self, texts: &[&str]) -> Option<usize> {
        self.as_text()?.position_in(texts)
    }

    #[inline(always)]
    pub(super) fn is_indexed(self) -> bool {
        self.document.spans.get(self.span).is_some_and(|span| span.start as usize == self.start)
    }
}
