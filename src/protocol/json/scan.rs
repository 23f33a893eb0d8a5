//! One validating pass over a JSON text, which notes where its large values end.
//!
//! Its rarer steps are kept from being inlined, so that V8 has registers for the main loop.

use wide::u8x16;

pub const MAX_DEPTH: usize = 256;

/// Shorter strings cost less to scan again than to note.
const NOTED_STRING_BYTES: usize = 128;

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

/// An object, an array or a long string.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    /// The index of the first span that is not inside this one.
    pub next: u32,
}

/// Validates `bytes` and returns its spans in the order of their starts, or `None` if `may_hold`
/// refuses their memory.
#[inline(never)]
pub(super) fn spans(
    bytes: &[u8],
    may_hold: &mut dyn FnMut(usize) -> bool,
) -> Result<Option<Vec<Span>>, SyntaxError> {
    // Positions are kept in 32 bits, here and wherever they are stored.
    if u32::try_from(bytes.len()).is_err() {
        return Err(SyntaxError::TooLarge);
    }
    let mut spans: Vec<Span> = Vec::new();
    let mut open: Vec<(usize, u8)> = Vec::with_capacity(8);
    let mut at = 0;
    loop {
        at = skip_space(bytes, at);
        let start = at;
        match bytes.get(at) {
            Some(&opener @ (b'{' | b'[')) => {
                if open.len() == MAX_DEPTH {
                    return Err(SyntaxError::TooDeep);
                }
                let closer = if opener == b'{' { b'}' } else { b']' };
                if spans.len() == spans.capacity() && !grow(&mut spans, may_hold) {
                    return Ok(None);
                }
                open.push((spans.len(), closer));
                spans.push(Span { start: start as u32, end: 0, next: 0 });
                at = skip_space(bytes, at + 1);
                if bytes.get(at) != Some(&closer) {
                    if closer == b'}' {
                        at = key_end(bytes, at)?;
                    }
                    continue;
                }
            }
            Some(b'"') => {
                at = string_end(bytes, at)?;
                if at - start >= NOTED_STRING_BYTES {
                    if spans.len() == spans.capacity() && !grow(&mut spans, may_hold) {
                        return Ok(None);
                    }
                    let next = spans.len() as u32 + 1;
                    spans.push(Span { start: start as u32, end: at as u32, next });
                }
            }
            _ => at = scalar_end(bytes, at)?,
        }
        // A value has ended: close what ends with it, up to the start of the next one.
        loop {
            at = skip_space(bytes, at);
            match (open.last(), bytes.get(at)) {
                (None, None) => return Ok(Some(spans)),
                (Some(&(_, closer)), Some(b',')) => {
                    at += 1;
                    if closer == b'}' {
                        at = key_end(bytes, skip_space(bytes, at))?;
                    }
                    break;
                }
                (Some(&(index, closer)), Some(&byte)) if byte == closer => {
                    at += 1;
                    let next = spans.len();
                    if let Some(span) = spans.get_mut(index) {
                        (span.end, span.next) = (at as u32, next as u32);
                    }
                    open.pop();
                }
                _ => return Err(SyntaxError::Unexpected(at)),
            }
        }
    }
}

#[cold]
fn grow(spans: &mut Vec<Span>, may_hold: &mut dyn FnMut(usize) -> bool) -> bool {
    let capacity = (spans.len() * 2).max(8);
    may_hold(capacity.saturating_mul(size_of::<Span>()))
        && spans.try_reserve_exact(capacity - spans.len()).is_ok()
}

#[inline(always)]
fn skip_space(bytes: &[u8], at: usize) -> usize {
    // Most JSON has no white space, and V8 makes entering even an empty loop costly.
    match bytes.get(at) {
        Some(..=b' ') => space_end(bytes, at),
        _ => at,
    }
}

#[inline(never)]
fn space_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

/// The position after a member's key and colon.
#[inline(always)]
fn key_end(bytes: &[u8], at: usize) -> Result<usize, SyntaxError> {
    if bytes.get(at) != Some(&b'"') {
        return Err(SyntaxError::Unexpected(at));
    }
    let end = string_end(bytes, at)?;
    let colon = if bytes.get(end) == Some(&b':') { end } else { space_end(bytes, end) };
    match bytes.get(colon) {
        Some(b':') => Ok(colon + 1),
        _ => Err(SyntaxError::Unexpected(colon)),
    }
}

/// The position after the string that opens at `start`.
#[inline(always)]
pub(super) fn string_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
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
#[inline(never)]
fn long_string_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let (mut block_start, mut escape_end) = (start + 1, 0);
    loop {
        let rest = bytes.get(block_start..).unwrap_or_default();
        let mut special = match rest.first_chunk() {
            Some(block) => special_bytes_of_four(block),
            None => special_bytes_of_four(&padded_with_zeros(rest)),
        };
        while special != 0 {
            let at = block_start + special.trailing_zeros() as usize;
            special &= special - 1;
            if at < escape_end {
                continue;
            }
            escape_end = match bytes.get(at..).unwrap_or_default() {
                [b'"', ..] => return Ok(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at + 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [*a, *b, *c, *d].iter().all(u8::is_ascii_hexdigit) =>
                {
                    at + 6
                }
                _ => return Err(SyntaxError::Unexpected(at)),
            };
        }
        block_start = skip_prose(bytes, escape_end.max(block_start + 64));
    }
}

/// Skips blocks of a string whose only escapes are `\n` and `\"`, as in most long texts, with no
/// step for each escape. Neither `start` nor the position that it returns is inside an escape.
#[inline(never)]
fn skip_prose(bytes: &[u8], start: usize) -> usize {
    let follows_backslash = |at: usize| bytes.get(at - 1) == Some(&b'\\');
    // That backslash has been escaped, but would be taken to start an escape.
    if follows_backslash(start) {
        return start;
    }
    let mut at = start;
    while let Some(window) = bytes.get(at - 1..).and_then(<[u8]>::first_chunk)
        && is_prose(window)
    {
        at += 64;
    }
    if follows_backslash(at) { at - 1 } else { at }
}

/// Whether the 64 bytes after the first hold no control character, no quote without a backslash
/// before it, and nothing after a backslash but a quote or an `n`.
#[inline(always)]
fn is_prose(window: &[u8; 65]) -> bool {
    let ([earlier @ .., _], [_, own @ ..]) = (window, window);
    let mut faults = u8x16::ZERO;
    for (earlier, own) in earlier.as_chunks().0.iter().zip(own.as_chunks().0) {
        let (earlier, own) = (u8x16::from_array(*earlier), u8x16::from_array(*own));
        let is = |byte| own.simd_eq(u8x16::splat(byte));
        let is_escaped = earlier.simd_eq(u8x16::splat(b'\\'));
        let needs_escape = is(b'"') | (is(b'n') & is_escaped);
        faults |= (is_escaped ^ needs_escape) | u8x16::splat(b' ').saturating_sub(own);
    }
    faults == u8x16::ZERO
}

/// The zeros after the text's end are control characters, which end a search.
fn padded_with_zeros(rest: &[u8]) -> [u8; 64] {
    let mut block = [0; 64];
    if let Some(start) = block.get_mut(..rest.len()) {
        start.copy_from_slice(rest);
    }
    block
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
pub(super) fn special_bytes(block: &[u8; 16]) -> u32 {
    let block = u8x16::from_array(*block);
    let is = |byte| block.simd_eq(u8x16::splat(byte));
    (block.simd_lt(u8x16::splat(b' ')) | is(b'"') | is(b'\\')).to_bitmask()
}

#[inline(always)]
fn special_bytes_of_four(blocks: &[u8; 64]) -> u64 {
    let [a, b, c, d] = blocks.as_chunks().0 else { return u64::MAX };
    u64::from(special_bytes(a) | special_bytes(b) << 16)
        | u64::from(special_bytes(c) | special_bytes(d) << 16) << 32
}

/// The position after the number or literal at `start`.
fn scalar_end(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let digits = |from: usize| {
        let rest = bytes.get(from..).unwrap_or_default();
        match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(SyntaxError::Unexpected(from)),
            count => Ok(from + count),
        }
    };
    let mut at = match bytes.get(start..).unwrap_or_default() {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => return Ok(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Ok(start + 5),
        [b'0', ..] => start + 1,
        [b'-', b'0', ..] => start + 2,
        [b'-', ..] => digits(start + 1)?,
        _ => digits(start)?,
    };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        let signed = matches!(bytes.get(at + 1), Some(b'+' | b'-'));
        at = digits(at + 1 + usize::from(signed))?;
    }
    Ok(at)
}
