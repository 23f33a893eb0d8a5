//! Why an exchange ends early, and the status that each cause has.

use crate::protocol::error::{
    HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, RpcError, UNSUPPORTED_VERSION,
};

#[derive(Debug)]
pub enum Stop {
    /// The client's stream is gone, or has had its response.
    Closed,
    Cancelled,
    Refused(Box<Refusal>),
}

#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub error: RpcError,
    /// The label in the stats. `None` where the bridge has refused nothing.
    pub reason: Option<&'static str>,
}

impl Stop {
    pub fn refused(status: u16, reason: &'static str, error: RpcError) -> Self {
        Self::Refused(Box::new(Refusal { status, error, reason: Some(reason) }))
    }

    /// A legacy client hands an error to its caller only if the status is 200.
    pub fn failed(why: impl Into<String>) -> Self {
        Self::Refused(Box::new(Refusal {
            status: 200,
            error: RpcError::internal(why),
            reason: None,
        }))
    }

    pub fn over_limit(status: u16, limit: &'static str, what: &str) -> Self {
        let message = format!("{what}: see limits.{limit} in the configuration of mcp-bridge");
        let error = if status == 413 {
            RpcError::invalid_request(message)
        } else {
            RpcError::internal(message)
        };
        Self::refused(status, limit, error)
    }

    pub fn request_too_large() -> Self {
        Self::over_limit(413, "max_body_bytes", "The request body is too large")
    }

    pub fn unknown_session() -> Self {
        Self::refused(
            404,
            "unknown_session",
            RpcError::invalid_request("Session not found: send initialize to start a new one"),
        )
    }

    /// For a request that was under way when its session ended. That is no refusal.
    pub fn session_ended() -> Self {
        let error = RpcError::invalid_request("Session not found: it has just ended");
        Self::Refused(Box::new(Refusal { status: 404, error, reason: None }))
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused(refusal) = self { Some(refusal.status) } else { None }
    }

    /// Whether it is one that [`Self::failed`] has made: no limit was met, and no peer has left.
    pub fn is_failure_of_trip(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.reason.is_none() && refusal.status == 200)
    }

    pub fn has_code(&self, code: i32) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.error.code == code)
    }

    pub fn with_status(mut self, status: u16) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.status = status;
        }
        self
    }
}

/// An error in a client's message, with the status that a legacy client expects.
impl From<RpcError> for Stop {
    fn from(error: RpcError) -> Self {
        let (status, reason) = match error.code {
            PARSE_ERROR => (400, "parse_error"),
            INVALID_REQUEST => (400, "invalid_request"),
            HEADER_MISMATCH => (400, "header_mismatch"),
            UNSUPPORTED_VERSION => (400, "unsupported_version"),
            INVALID_PARAMS => (200, "invalid_params"),
            _ => (200, "unsupported_method"),
        };
        Self::refused(status, reason, error)
    }
}
