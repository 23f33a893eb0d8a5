//! The ABI's form of a header map: a count, the size of each name and value, and then their bytes
//! with a zero after each.

use crate::protocol::http::Headers;

pub fn decode(pairs: Vec<u8>) -> Option<Headers> {
    let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
    let (count, rest) = pairs.split_first_chunk()?;
    let (sizes, texts) = rest.split_at_checked(number(count).checked_mul(8)?)?;
    let mut at = pairs.len() - texts.len();
    let mut next_text = |size| {
        let text = at..at.checked_add(number(size)).filter(|&end| end < pairs.len())?;
        at = text.end + 1;
        Some(text)
    };
    let mut headers = Vec::with_capacity(number(count));
    for [name_size, value_size] in sizes.as_chunks().0.as_chunks().0 {
        let name = String::from_utf8_lossy(pairs.get(next_text(name_size)?)?);
        headers.push((name, pairs.get(next_text(value_size)?)?));
    }
    Some(headers.into_iter().collect())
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
