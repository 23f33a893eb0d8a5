//! Other ways to write a header's value or a body.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::Value;
pub use support::compression::{deflate, gzip};

pub fn base64_header(text: &str) -> String {
    format!("=?base64?{}?=", STANDARD.encode(text))
}

/// The one spelling that the specification gives `text` in a header.
pub fn canonical_header(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if is_plain { text.to_owned() } else { base64_header(text) }
}

/// Sets one of the bits that pad the last Base64 digit, if there are any. Lenient decoders ignore them.
pub fn base64_header_with_trailing_bits(text: &str) -> String {
    let mut digits = STANDARD.encode(text).into_bytes();
    if let Some(padding) = digits.iter().position(|&digit| digit == b'=') {
        digits[padding - 1] += 1;
    }
    format!("=?base64?{}?=", String::from_utf8(digits).unwrap())
}

pub fn base64_header_with_bom(text: &str) -> String {
    base64_header(&format!("\u{feff}{text}"))
}

pub fn utf16le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn utf16be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

pub fn utf32le(text: &str) -> Vec<u8> {
    text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect()
}

/// A body that is `decoy` in UTF-8, and a `tools/call` with the members `params` in UTF-7.
///
/// In UTF-7 a string in the decoy's parameters ends early, and repeated keys replace the decoy's.
pub fn call_hidden_in_utf7(mut decoy: Value, params: &str) -> String {
    let hidden = format!(r#""}},"id":1,"method":"tools/call","params":{{{params},"padding":""#);
    decoy["params"]["padding"] = format!("+{}-", STANDARD_NO_PAD.encode(utf16be(&hidden))).into();
    decoy.to_string()
}
