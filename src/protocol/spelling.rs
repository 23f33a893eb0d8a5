//! What can be said of a mirror header without the tool's definition.
//!
//! A modern server refuses a header that disagrees with the body, but takes several spellings of one
//! value: `42.0` for 42, needless or sloppy Base64, raw Latin-1. A policy rule matches only one.

use super::error::RpcError;
use super::http::{self, HeaderEdit, Headers};
use super::json::Json;
use super::jsonrpc::Request;
use super::mirror;

/// Some servers drop it when they decode Base64.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Larger arguments are not searched, so that a doubtful header cannot make a request costly.
const MAX_SEARCHED_BYTES: usize = 64 * 1024;

pub enum Spelling {
    /// The header can stand for only one value. The edit, if any, makes its spelling canonical.
    Certain(Option<HeaderEdit>),
    /// The server may match this text with a value whose canonical header is another.
    Doubtful(String),
}

/// A repeated header is reduced to its first value, which the server then compares with the body.
pub fn of(headers: &Headers, name: &str) -> Result<Spelling, RpcError> {
    let sent = headers.get(name).unwrap_or_default();
    let text = mirror::value_of(name, sent)
        .ok_or_else(|| mirror::mismatch(name, "is neither plain ASCII nor valid Base64"))?;
    let is_param = name.starts_with(mirror::PARAM_PREFIX);
    if text.starts_with(BYTE_ORDER_MARK) || (is_param && may_be_odd_number(&text)) {
        return Ok(Spelling::Doubtful(text.into_owned()));
    }
    let canonical = if name == mirror::METHOD { text.into_owned() } else { mirror::encode(&text) };
    let is_canonical = headers.all(name).eq([canonical.as_bytes()]);
    Ok(Spelling::Certain((!is_canonical).then(|| http::set(name.to_owned(), canonical))))
}

/// Python reads even `4_2` and ` +42` as integers.
fn may_be_odd_number(text: &str) -> bool {
    let is_numeric = |byte: u8| byte.is_ascii_digit() || b"+-._eE".contains(&byte);
    text.trim().bytes().all(is_numeric)
        && text.bytes().any(|byte| byte.is_ascii_digit())
        && !mirror::is_canonical_integer(text)
}

/// Whether a server could accept the doubtful header `text` for a value in `request` whose
/// canonical header is different, such as `42.0` for the integer 42.
pub fn may_misstate(text: &str, request: &Request<'_>) -> bool {
    if text.starts_with(BYTE_ORDER_MARK) {
        return true;
    }
    let (Ok(number), Some(arguments)) = (text.trim().parse(), request.param("arguments")) else {
        return false;
    };
    arguments.raw().len() > MAX_SEARCHED_BYTES || holds_integer(arguments, number)
}

fn holds_integer(value: Json<'_>, number: f64) -> bool {
    (number.fract() == 0.0 && value.is_number() && value.as_f64() == Some(number))
        || value.members().any(|member| holds_integer(member.value, number))
}
