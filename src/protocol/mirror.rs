//! `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`: the headers that mirror a request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::annotations::{Annotation, ArgumentType};
use super::arguments::{self, Argument};
use super::error::{HEADER_MISMATCH, RpcError};
use super::http::{self, HeaderEdit, Headers};
use super::jsonrpc::Request;

/// The name of every mirror header starts with this, and so do some others.
pub const PREFIX: &str = "mcp-";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const PARAM_PREFIX: &str = "mcp-param-";

const SENTINEL_PREFIX: &str = "=?base64?";
const SENTINEL_SUFFIX: &str = "?=";

/// A value of this size, even in Base64, fits Envoy's default 60 KiB for all of a request's headers.
const MAX_VALUE_BYTES: usize = 32 * 1024;

pub fn is_mirror(name: &str) -> bool {
    name == METHOD || name == NAME || name.starts_with(PARAM_PREFIX)
}

fn sentinel_payload(value: &str) -> Option<&str> {
    value.strip_prefix(SENTINEL_PREFIX)?.strip_suffix(SENTINEL_SUFFIX)
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim_ascii().len() == value.len()
}

pub fn encode(value: &str) -> String {
    let looks_encoded = value.starts_with(SENTINEL_PREFIX) && value.ends_with(SENTINEL_SUFFIX);
    if is_plain(value) && !looks_encoded {
        value.to_owned()
    } else {
        [SENTINEL_PREFIX, &STANDARD.encode(value), SENTINEL_SUFFIX].concat()
    }
}

/// `None` for a header with bytes or Base64 that the specification forbids.
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    let is_allowed = header.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
    let text = str::from_utf8(header).ok().filter(|_| is_allowed)?;
    match sentinel_payload(text) {
        Some(payload) => String::from_utf8(STANDARD.decode(payload).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// The value that a mirror header stands for. `Mcp-Name` may be plain UTF-8, as the Go SDK 1.7.0
/// writes it, so whoever passes the header on must write it again with [`encode`].
pub fn value_of<'a>(name: &str, header: &'a [u8]) -> Option<Cow<'a, str>> {
    if name == METHOD || (name == NAME && !header.is_ascii()) {
        return str::from_utf8(header).ok().map(Cow::Borrowed);
    }
    decode(header)
}

/// What each mirror header must say of one request.
#[derive(Debug)]
pub struct Mirror<'a>(Vec<Mirrored<'a>>);

#[derive(Debug)]
struct Mirrored<'a> {
    header: Cow<'static, str>,
    /// `None` where the header must be absent.
    value: Option<Cow<'a, str>>,
    /// Set where the header may spell the same integer in another way.
    number: Option<f64>,
}

impl<'a> Mirror<'a> {
    /// `Mcp-Method` and `Mcp-Name`.
    pub fn of(request: &Request<'a>) -> Result<Self, RpcError> {
        let method = request.method_name.clone();
        if method.len() > MAX_VALUE_BYTES || !is_plain(&method) || method.is_empty() {
            return Err(RpcError::invalid_request(
                "The method must be printable ASCII to be sent as Mcp-Method",
            ));
        }
        let name =
            request.method.name_parameter().map(|key| request.text_param(key)).transpose()?;
        let mut mirror = Self(Vec::new());
        mirror.push(METHOD.into(), Some(method), None)?;
        if !request.method.may_have_other_name() {
            mirror.push(NAME.into(), name, None)?;
        }
        Ok(mirror)
    }

    /// For a body with no request in it: neither header may be there.
    pub fn of_nothing() -> Self {
        let absent =
            |header: &'static str| Mirrored { header: header.into(), value: None, number: None };
        Self(vec![absent(METHOD), absent(NAME)])
    }

    /// The tool, prompt or resource that the request names.
    pub fn name(&self) -> Option<&str> {
        self.0.iter().find(|mirrored| mirrored.header == NAME)?.value.as_deref()
    }

    pub fn add_params(
        &mut self,
        request: &Request<'a>,
        annotations: &[Annotation],
    ) -> Result<(), RpcError> {
        for (annotation, argument) in
            annotations.iter().zip(arguments::annotated(request, annotations)?)
        {
            let Argument { text, integer } = argument?;
            let header = [PARAM_PREFIX, &annotation.name].concat();
            if let Some(text) = &text {
                require_type(&header, text, annotation.argument_type)?;
            }
            self.push(header.into(), text, integer)?;
        }
        Ok(())
    }

    fn push(
        &mut self,
        header: Cow<'static, str>,
        value: Option<Cow<'a, str>>,
        number: Option<f64>,
    ) -> Result<(), RpcError> {
        if value.as_ref().is_some_and(|value| value.len() > MAX_VALUE_BYTES) {
            let message =
                format!("The value for the {header} header is over {MAX_VALUE_BYTES} bytes");
            return Err(RpcError::invalid_params(message));
        }
        self.0.push(Mirrored { header, value, number });
        Ok(())
    }

    pub fn covers(&self, header: &str) -> bool {
        self.0.iter().any(|mirrored| mirrored.header == header)
    }

    /// Every header that is there must agree with the body.
    pub fn check(&self, headers: &Headers) -> Result<(), RpcError> {
        match self.0.iter().find(|own| !headers.all(&own.header).all(|sent| own.agrees(sent))) {
            Some(wrong) => Err(mismatch(&wrong.header, "does not match the body")),
            None => Ok(()),
        }
    }

    /// As [`Self::check`], and no header may be missing, which is what a modern server demands.
    pub fn require(&self, headers: &Headers) -> Result<(), RpcError> {
        match self.0.iter().find(|own| own.value.is_some() && !headers.has(&own.header)) {
            Some(missing) => Err(mismatch(&missing.header, "is missing")),
            None => self.check(headers),
        }
    }

    /// Sets each header in its one canonical spelling, which is what policy matches on.
    pub fn edits(&self) -> impl Iterator<Item = HeaderEdit> {
        self.0.iter().filter_map(|own| {
            let value = own.value.as_deref()?;
            let value = if own.header == METHOD { value.to_owned() } else { encode(value) };
            Some(http::set(own.header.clone(), value))
        })
    }
}

impl Mirrored<'_> {
    fn agrees(&self, sent: &[u8]) -> bool {
        let Some(value) = &self.value else { return false };
        value_of(&self.header, sent).is_some_and(|sent| {
            sent == *value || (self.number.is_some() && self.number == sent.parse().ok())
        })
    }
}

pub fn is_canonical_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    text == "0" || (is_number && !digits.starts_with('0'))
}

/// A server that reads `"042"` as the integer 42 would act on a value that its header does not say.
fn require_type(header: &str, text: &str, declared: ArgumentType) -> Result<(), RpcError> {
    let wanted = match declared {
        ArgumentType::Integer if !is_canonical_integer(text) => "an integer",
        ArgumentType::Boolean if !matches!(text, "true" | "false") => "true or false",
        _ => return Ok(()),
    };
    Err(RpcError::invalid_params(format!("The argument for the {header} header must be {wanted}")))
}

pub fn mismatch(header: &str, problem: &str) -> RpcError {
    RpcError::new(HEADER_MISMATCH, format!("Header mismatch: {header} {problem}"))
}
