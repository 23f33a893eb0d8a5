//! The one pass over a JSON text, which validates it (RFC 8259) and notes where each member is.
//!
//! Calls are costly in V8: without its three `inline(always)`, a scan takes a quarter longer.

use wide::u8x16;

pub const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("not valid UTF-8 at byte {0}")]
    Encoding(usize),
    #[error("not valid JSON at byte {0}")]
    Unexpected(usize),
    #[error("JSON nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("JSON too large to index")]
    TooLarge,
}

/// An object's member, or an object or array that is no member's value. An array's other items have
/// no span, because a list of numbers would need several times its size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    /// The position after a member's key.
    pub key_end: u32,
    pub end: u32,
    /// The index of the first span that is not inside this one.
    pub next: u32,
}

/// The spans of `bytes` in the order of their starts. It fails with [`SyntaxError::TooLarge`] if
/// `may_hold` refuses their memory.
pub(super) fn spans(
    bytes: &[u8],
    may_hold: &mut dyn FnMut(usize) -> bool,
) -> Result<Vec<Span>, SyntaxError> {
    u32::try_from(bytes.len()).map_err(|_| SyntaxError::TooLarge)?;
    let mut scanner = Scanner { bytes, spans: Vec::new(), may_hold };
    let end = skip_space(bytes, scanner.item(skip_space(bytes, 0), 0)?);
    if end == bytes.len() { Ok(scanner.spans) } else { Err(SyntaxError::Unexpected(end)) }
}

/// Each method reads what starts at `start`, and returns the position after it.
struct Scanner<'a> {
    bytes: &'a [u8],
    spans: Vec<Span>,
    may_hold: &'a mut dyn FnMut(usize) -> bool,
}

impl Scanner<'_> {
    fn item(&mut self, start: usize, depth: usize) -> Result<usize, SyntaxError> {
        match self.bytes.get(start) {
            Some(b'{' | b'[') => self.value_with_span(start, start, start, depth),
            _ => scalar_end(self.bytes, start),
        }
    }

    fn member(&mut self, start: usize, depth: usize) -> Result<usize, SyntaxError> {
        self.require(start, b'"')?;
        let key_end = string_end(self.bytes, start)?;
        let colon = skip_space(self.bytes, key_end);
        self.require(colon, b':')?;
        self.value_with_span(start, key_end, skip_space(self.bytes, colon + 1), depth)
    }

    #[inline(always)]
    fn value_with_span(
        &mut self,
        start: usize,
        key_end: usize,
        value_start: usize,
        depth: usize,
    ) -> Result<usize, SyntaxError> {
        let index = self.spans.len();
        if index == self.spans.capacity() {
            self.grow()?;
        }
        self.spans.push(Span { start: start as u32, key_end: key_end as u32, end: 0, next: 0 });
        let end = match self.bytes.get(value_start) {
            Some(b'{') => self.container(value_start, b'}', depth + 1)?,
            Some(b'[') => self.container(value_start, b']', depth + 1)?,
            _ => scalar_end(self.bytes, value_start)?,
        };
        let next = self.spans.len();
        if let Some(span) = self.spans.get_mut(index) {
            (span.end, span.next) = (end as u32, next as u32);
        }
        Ok(end)
    }

    fn container(&mut self, start: usize, closer: u8, depth: usize) -> Result<usize, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(SyntaxError::TooDeep);
        }
        let mut at = skip_space(self.bytes, start + 1);
        if self.bytes.get(at) == Some(&closer) {
            return Ok(at + 1);
        }
        loop {
            let end = if closer == b'}' { self.member(at, depth)? } else { self.item(at, depth)? };
            at = skip_space(self.bytes, end);
            if self.bytes.get(at) != Some(&b',') {
                return self.require(at, closer).map(|()| at + 1);
            }
            at = skip_space(self.bytes, at + 1);
        }
    }

    fn require(&self, at: usize, byte: u8) -> Result<(), SyntaxError> {
        if self.bytes.get(at) == Some(&byte) { Ok(()) } else { Err(SyntaxError::Unexpected(at)) }
    }

    #[cold]
    fn grow(&mut self) -> Result<(), SyntaxError> {
        let added = (self.spans.len() / 2).max(16);
        if !(self.may_hold)((self.spans.len() + added).saturating_mul(size_of::<Span>())) {
            return Err(SyntaxError::TooLarge);
        }
        self.spans.try_reserve_exact(added).map_err(|_| SyntaxError::TooLarge)
    }
}

pub(super) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

/// The position after the string, number or literal at `start`.
#[inline(always)]
pub(super) fn scalar_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    match bytes.get(start..).unwrap_or_default() {
        [b'"', ..] => string_end(bytes, start),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(start + 5),
        _ => number_end(bytes, start),
    }
}

#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    // Most strings are short and have no escape.
    if let Some(block) = bytes.get(start + 1..).and_then(<[u8]>::first_chunk) {
        let run = special_bytes(block).trailing_zeros() as usize;
        if block.get(run) == Some(&b'"') {
            return Ok(start + run + 2);
        }
    }
    long_string_end(bytes, start)
}

/// It moves in fixed steps, so that loading a block need not wait for the escapes of the last.
fn long_string_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let (mut block_start, mut escape_end) = (start + 1, 0);
    loop {
        let mut special = special_bytes_of_64(bytes.get(block_start..).unwrap_or_default());
        while special != 0 {
            let at = block_start + special.trailing_zeros() as usize;
            special &= special - 1;
            let is_hex = |digits: [&u8; 4]| digits.into_iter().all(u8::is_ascii_hexdigit);
            escape_end = match bytes.get(at..).unwrap_or_default() {
                _ if at < escape_end => continue,
                [b'"', ..] => return Ok(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at + 2,
                [b'\\', b'u', a, b, c, d, ..] if is_hex([a, b, c, d]) => at + 6,
                _ => return Err(SyntaxError::Unexpected(at)),
            };
        }
        block_start += 64;
    }
}

/// A bit for each quote, backslash and control character.
fn special_bytes(block: &[u8; 16]) -> u32 {
    let block = u8x16::from_array(*block);
    let is = |byte| block.simd_eq(u8x16::splat(byte));
    (block.simd_lt(u8x16::splat(b' ')) | is(b'"') | is(b'\\')).to_bitmask()
}

/// A shorter text is padded with zeros, which are control characters and so end a search.
fn special_bytes_of_64(text: &[u8]) -> u64 {
    let of_blocks = |bytes: &[u8; 64]| {
        let blocks = bytes.as_chunks().0.iter().rev();
        blocks.fold(0, |bits, block| bits << 16 | u64::from(special_bytes(block)))
    };
    match text.first_chunk() {
        Some(bytes) => of_blocks(bytes),
        None => of_blocks(&std::array::from_fn(|at| text.get(at).copied().unwrap_or_default())),
    }
}

fn number_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let digits = |from: usize| {
        let rest = bytes.get(from..).unwrap_or_default();
        match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(SyntaxError::Unexpected(from)),
            count => Ok(from + count),
        }
    };
    let mut at = start + usize::from(bytes.get(start) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        let signed = matches!(bytes.get(at + 1), Some(b'+' | b'-'));
        at = digits(at + 1 + usize::from(signed))?;
    }
    Ok(at)
}
