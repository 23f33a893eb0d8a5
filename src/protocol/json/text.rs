//! JSON strings, compared in place and decoded or written only on demand.

use std::borrow::Cow;

use memchr::arch::all::is_equal;
use wide::u8x16;

use super::scan;

/// Decoding copies whole blocks, so a buffer needs this much room beyond the text.
pub const DECODING_ROOM: usize = 16;

/// No key that the protocol names is longer.
const SHORT_BYTES: usize = 48;

/// U+017F in UTF-8.
const LONG_S: [u8; 2] = [0xc5, 0xbf];

pub(super) type ShortBuffer = [u8; SHORT_BYTES + DECODING_ROOM];
pub(super) const SHORT_BUFFER: ShortBuffer = [0; _];

/// A key or a string. One that is not Unicode (a lone surrogate) reads as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The whole document, so that a block can be loaded across the string's end.
    pub(super) source: &'a str,
    /// The positions after the opening quote and of the closing one.
    pub(super) start: usize,
    pub(super) end: usize,
    /// Known to have no escape and no long s, and so to read as it is written.
    pub(super) is_plain: bool,
}

impl<'a> Text<'a> {
    /// The string that opens at `quote` in a validated text.
    #[inline(always)]
    pub(super) fn at(source: &'a str, quote: usize) -> Self {
        let (bytes, start) = (source.as_bytes(), quote + 1);
        let (mut at, mut odd_bytes) = (start, 0);
        while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
            let block = u8x16::from_array(*block);
            let is = |byte| block.simd_eq(u8x16::splat(byte));
            let odd = (is(b'\\') | is(LONG_S[0])).to_bitmask();
            let quotes = is(b'"').to_bitmask();
            odd_bytes |= odd & (quotes ^ quotes.wrapping_sub(1));
            if quotes != 0 {
                let end = at + quotes.trailing_zeros() as usize;
                if odd_bytes != 0 && bytes.get(end - 1) == Some(&b'\\') {
                    break;
                }
                return Self { source, start, end, is_plain: odd_bytes == 0 };
            }
            at += 16;
        }
        Self { source, start, end: closing_quote(bytes, quote), is_plain: false }
    }

    #[inline(always)]
    fn written(self) -> &'a [u8] {
        self.source.as_bytes().get(self.start..self.end).unwrap_or_default()
    }

    /// `None` if it is not Unicode.
    pub(super) fn to_unicode(self) -> Option<Cow<'a, str>> {
        if self.is_plain || memchr::memchr(b'\\', self.written()).is_none() {
            return self.source.get(self.start..self.end).map(Cow::Borrowed);
        }
        let mut decoded = vec![0; self.written().len() + DECODING_ROOM];
        let (length, _) = self.decode::<false>(&mut decoded)?;
        decoded.truncate(length);
        String::from_utf8(decoded).ok().map(Cow::Owned)
    }

    pub fn to_cow(self) -> Cow<'a, str> {
        let written = || self.source.get(self.start..self.end).unwrap_or_default().into();
        self.to_unicode().unwrap_or_else(written)
    }

    pub fn into_owned(self) -> String {
        self.to_cow().into_owned()
    }

    /// The text with no allocation. One that `buffer` cannot hold stays as it was written.
    #[inline(always)]
    pub fn bytes<'b>(self, buffer: &'b mut [u8]) -> &'b [u8]
    where
        'a: 'b,
    {
        let decoded = if self.is_plain { None } else { self.decode::<false>(buffer) };
        decoded.and_then(|(length, _)| buffer.get(..length)).unwrap_or(self.written())
    }

    /// Which of `texts` this is. It is decoded once, however many they are.
    #[inline(always)]
    pub fn position_in(self, texts: &[&str]) -> Option<usize> {
        if self.is_plain {
            position(self.written(), texts)
        } else {
            self.decoded_position_in(texts)
        }
    }

    fn decoded_position_in(self, texts: &[&str]) -> Option<usize> {
        let mut buffer = SHORT_BUFFER;
        match self.decode::<false>(&mut buffer) {
            Some((length, _)) => position(buffer.get(..length)?, texts),
            None if texts.iter().all(|text| text.len() <= SHORT_BYTES) => None,
            None => position(self.to_cow().as_bytes(), texts),
        }
    }

    #[inline(always)]
    pub fn is_in(self, texts: &[&str]) -> bool {
        self.position_in(texts).is_some()
    }

    /// A short text with each long s made an ASCII one, as Unicode folds it, and whether it had any.
    #[inline(always)]
    pub(super) fn folded<'b>(self, buffer: &'b mut ShortBuffer) -> (&'b [u8], bool)
    where
        'a: 'b,
    {
        if self.is_plain {
            return (self.written(), false);
        }
        match self.decode::<true>(buffer) {
            Some((length, was_folded)) => (buffer.get(..length).unwrap_or_default(), was_folded),
            None => (self.written(), false),
        }
    }

    /// The decoded length and whether a long s was folded. `None` for a lone surrogate or for lack
    /// of room.
    fn decode<const FOLDS: bool>(self, buffer: &mut [u8]) -> Option<(usize, bool)> {
        let (mut rest, mut length) = (self.source.as_bytes().get(self.start..)?, 0);
        let mut was_folded = false;
        loop {
            let room: &mut [u8; DECODING_ROOM] = buffer.get_mut(length..)?.first_chunk_mut()?;
            let (read, wrote) = match *rest {
                [b'"', ..] | [] => return Some((length, was_folded)),
                [lead, last, ..] if FOLDS && [lead, last] == LONG_S => {
                    (room[0], was_folded) = (b's', true);
                    (2, 1)
                }
                [b'\\', b'u', ..] => match code_unit(rest)? {
                    ascii @ ..0x80 => {
                        room[0] = ascii as u8;
                        (6, 1)
                    }
                    0x17f if FOLDS => {
                        (room[0], was_folded) = (b's', true);
                        (6, 1)
                    }
                    unit => decode_beyond_ascii(unit, rest, room)?,
                },
                [b'\\', letter, ..] => {
                    room[0] = match letter {
                        b'b' => 8,
                        b'f' => 12,
                        b'n' => b'\n',
                        b'r' => b'\r',
                        b't' => b'\t',
                        other => other,
                    };
                    (2, 1)
                }
                _ if let Some(block) = rest.first_chunk() => {
                    *room = *block;
                    let mut stops = scan::special_bytes(block) | 1 << 16;
                    if FOLDS {
                        let leads = u8x16::from_array(*block).simd_eq(u8x16::splat(LONG_S[0]));
                        stops |= leads.to_bitmask() & !1;
                    }
                    (stops.trailing_zeros() as usize, stops.trailing_zeros() as usize)
                }
                [byte, ..] => {
                    room[0] = byte;
                    (1, 1)
                }
            };
            (rest, length) = (rest.get(read..)?, length + wrote);
        }
    }
}

impl PartialEq<&str> for Text<'_> {
    #[inline(always)]
    fn eq(&self, text: &&str) -> bool {
        self.is_in(&[text])
    }
}

fn closing_quote(bytes: &[u8], quote: usize) -> usize {
    scan::string_end(bytes, quote).map_or(bytes.len(), |end| end - 1)
}

#[inline(always)]
fn position(own: &[u8], texts: &[&str]) -> Option<usize> {
    for (position, text) in texts.iter().enumerate() {
        let text = text.as_bytes();
        if text.len() == own.len() && text.last() == own.last() && is_equal(text, own) {
            return Some(position);
        }
    }
    None
}

/// The value of the validated `\u` escape that `text` starts with.
#[inline(always)]
fn code_unit(text: &[u8]) -> Option<u32> {
    let &[b'\\', b'u', a, b, c, d, ..] = text else { return None };
    let digit = |hex: u8| u32::from((hex & 15) + 9 * (hex >> 6));
    Some(digit(a) << 12 | digit(b) << 8 | digit(c) << 4 | digit(d))
}

/// Returns how many bytes it read and wrote.
fn decode_beyond_ascii(unit: u32, escape: &[u8], room: &mut [u8; 16]) -> Option<(usize, usize)> {
    let (code, read) = if (0xd800..0xdc00).contains(&unit) {
        let low = code_unit(escape.get(6..)?).filter(|low| (0xdc00..0xe000).contains(low))?;
        (0x1_0000 + ((unit - 0xd800) << 10) + (low - 0xdc00), 12)
    } else {
        (unit, 6)
    };
    Some((read, char::from_u32(code)?.encode_utf8(room).len()))
}

/// `==` for long texts, which Wasm would compare a byte at a time.
pub fn is_same_text(one: &[u8], other: &[u8]) -> bool {
    let ((blocks, rest), (other_blocks, other_rest)) =
        (one.as_chunks::<64>(), other.as_chunks::<64>());
    let is_same_block = |(block, other): (&[u8; 64], &[u8; 64])| {
        let pairs = block.as_chunks().0.iter().zip(other.as_chunks().0);
        let differing =
            pairs.map(|(own, other)| u8x16::from_array(*own) ^ u8x16::from_array(*other));
        differing.fold(u8x16::ZERO, |all, each| all | each) == u8x16::ZERO
    };
    one.len() == other.len()
        && is_equal(rest, other_rest)
        && blocks.iter().zip(other_blocks).all(is_same_block)
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::new();
    push_quoted(&mut quoted, text);
    quoted
}

pub fn push_quoted(output: &mut String, text: &str) {
    output.reserve(text.len() + 2);
    output.push('"');
    let (mut copied, mut at) = (0, 0);
    while let Some(rest @ &[byte, ..]) = text.as_bytes().get(at..) {
        if byte >= b' ' && byte != b'"' && byte != b'\\' {
            let run = |block| (scan::special_bytes(block) | 1 << 16).trailing_zeros() as usize;
            at += rest.first_chunk().map_or(1, run);
            continue;
        }
        output.push_str(text.get(copied..at).unwrap_or_default());
        output.push('\\');
        match byte {
            b'"' | b'\\' => output.push(byte.into()),
            8 => output.push('b'),
            12 => output.push('f'),
            b'\n' => output.push('n'),
            b'\r' => output.push('r'),
            b'\t' => output.push('t'),
            _ => {
                output.push_str(if byte < 16 { "u000" } else { "u001" });
                output.extend(char::from_digit(u32::from(byte & 15), 16));
            }
        }
        at += 1;
        copied = at;
    }
    output.push_str(text.get(copied..).unwrap_or_default());
    output.push('"');
}
