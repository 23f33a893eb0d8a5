//! JSON-RPC errors and the codes that MCP gives meaning to.

use super::json::{self, Pieces, Repeated, SyntaxError};
use super::revision;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
/// Legacy only.
pub const RESOURCE_NOT_FOUND: i32 = -32002;
/// 2025-11-25 only.
pub const URL_ELICITATION_REQUIRED: i32 = -32042;
pub const HEADER_MISMATCH: i32 = -32020;
pub const MISSING_CAPABILITY: i32 = -32021;
pub const UNSUPPORTED_VERSION: i32 = -32022;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    /// Serialised JSON.
    pub data: Option<String>,
}

impl RpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(INTERNAL_ERROR, message)
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
    }

    /// What a modern server says of a version that it does not speak.
    pub fn unsupported_version(requested: &str) -> Self {
        let (supported, requested) = (revision::modern_versions(), json::quote(excerpt(requested)));
        Self {
            data: Some(format!(r#"{{"supported":{supported},"requested":{requested}}}"#)),
            ..Self::new(UNSUPPORTED_VERSION, "Unsupported protocol version")
        }
    }

    pub fn to_json(&self) -> String {
        let mut error = Pieces::default();
        error.member("code", &self.code.to_string()).member("message", &json::quote(&self.message));
        if let Some(data) = &self.data {
            error.member("data", data);
        }
        error.object()
    }
}

impl From<SyntaxError> for RpcError {
    fn from(error: SyntaxError) -> Self {
        Self::new(PARSE_ERROR, format!("The request body is {error}"))
    }
}

impl From<Repeated> for RpcError {
    fn from(error: Repeated) -> Self {
        Self::invalid_request(format!("Ambiguous request: {error}"))
    }
}

/// The HTTP status that a modern server gives an error that it raises before running the request.
pub fn modern_status(code: i32) -> u16 {
    match code {
        METHOD_NOT_FOUND => 404,
        INTERNAL_ERROR => 500,
        _ => 400,
    }
}

/// The start of a peer's text, short enough for a message or a log line.
pub fn excerpt(text: &str) -> &str {
    text.get(..text.floor_char_boundary(128)).unwrap_or_default()
}
