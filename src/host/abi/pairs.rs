//! The ABI's form of a header map: a count, the size of each name and value, and then their bytes
//! with a zero after each.

use crate::protocol::http::Headers;

pub fn decode(pairs: &[u8]) -> Option<Headers> {
    let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
    let (count, rest) = pairs.split_first_chunk()?;
    let (sizes, mut rest) = rest.split_at_checked(number(count).checked_mul(8)?)?;
    let mut headers = Headers::with_capacity(number(count), rest.len());
    for [name_size, value_size] in sizes.as_chunks().0.as_chunks().0 {
        let (name, after) = rest.split_at_checked(number(name_size))?;
        let (value, after) = after.get(1..)?.split_at_checked(number(value_size))?;
        headers.add(&String::from_utf8_lossy(name), value);
        rest = after.get(1..)?;
    }
    Some(headers)
}

pub fn encode(headers: &Headers) -> Vec<u8> {
    let mut pairs = Vec::from((headers.iter().count() as u32).to_le_bytes());
    for (name, value) in headers.iter() {
        pairs.extend((name.len() as u32).to_le_bytes());
        pairs.extend((value.len() as u32).to_le_bytes());
    }
    for text in headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]) {
        pairs.extend_from_slice(text);
        pairs.push(0);
    }
    pairs
}
