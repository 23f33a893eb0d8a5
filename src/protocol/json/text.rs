//! JSON strings, compared in place and decoded only on demand.

use std::borrow::Cow;
use std::iter;

/// Unicode folds these two letters to ASCII ones, and so do parsers that ignore a key's case.
const LONG_S: char = '\u{17f}';
const KELVIN_SIGN: char = '\u{212a}';

/// A key or a string.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// As it was written, with its quotes.
    pub(super) quoted: &'a str,
}

impl<'a> Text<'a> {
    fn written(self) -> &'a str {
        self.quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default()
    }

    /// `None` if it has a lone surrogate.
    pub(super) fn to_unicode(self) -> Option<Cow<'a, str>> {
        match memchr::memchr(b'\\', self.quoted.as_bytes()) {
            None => Some(self.written().into()),
            Some(_) => serde_json::from_str(self.quoted).ok().map(Cow::Owned),
        }
    }

    /// A text with a lone surrogate reads as it was written.
    pub fn to_cow(self) -> Cow<'a, str> {
        self.to_unicode().unwrap_or(self.written().into())
    }

    pub fn into_owned(self) -> String {
        self.to_cow().into_owned()
    }

    /// Which of `texts` this is.
    pub fn position_in(self, texts: &[&str]) -> Option<usize> {
        texts.iter().position(|text| self == *text)
    }

    pub fn is_in(self, texts: &[&str]) -> bool {
        self.position_in(texts).is_some()
    }

    /// Which of the ASCII `texts` this is, if letter case is ignored.
    pub(super) fn position_in_any_case(self, texts: &[&str]) -> Option<usize> {
        let written = self.written();
        if written.bytes().all(|byte| byte.is_ascii() && byte != b'\\') {
            return texts.iter().position(|text| text.eq_ignore_ascii_case(written));
        }
        let fold = |unit: u16| match char::from_u32(unit.into()) {
            Some(LONG_S) => Some('s'),
            Some(KELVIN_SIGN) => Some('k'),
            other => other.map(|other| other.to_ascii_lowercase()),
        };
        texts
            .iter()
            .position(|text| code_units(written).map(fold).eq(text.encode_utf16().map(fold)))
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, text: &&str) -> bool {
        let mut expected = text.bytes();
        for byte in self.quoted.bytes().skip(1) {
            match byte {
                b'"' => break,
                b'\\' => return code_units(self.written()).eq(text.encode_utf16()),
                _ if expected.next() != Some(byte) => return false,
                _ => {}
            }
        }
        expected.next().is_none()
    }
}

/// The inside of a valid string in UTF-16, which is what its escapes spell. Unlike decoding, this
/// allocates nothing and stops where a comparison does.
fn code_units(written: &str) -> impl Iterator<Item = u16> {
    let mut units = written.encode_utf16();
    iter::from_fn(move || {
        let unit = units.next()?;
        if unit != u16::from(b'\\') {
            return Some(unit);
        }
        let mut next_char = || char::from_u32(units.next()?.into());
        Some(match next_char()? {
            'u' => {
                (0..4).try_fold(0, |unit, _| Some(unit << 4 | next_char()?.to_digit(16)? as u16))?
            }
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'f' => 0x0c,
            'r' => 0x0d,
            itself => itself as u16,
        })
    })
}

/// `==` for long texts, which Wasm's `memcmp` would compare a byte at a time.
pub fn is_same_text(one: &[u8], other: &[u8]) -> bool {
    let ((blocks, rest), (other_blocks, other_rest)) = (one.as_chunks(), other.as_chunks());
    let number = |block: &[u8; 16]| u128::from_ne_bytes(*block);
    rest == other_rest && blocks.iter().map(number).eq(other_blocks.iter().map(number))
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
