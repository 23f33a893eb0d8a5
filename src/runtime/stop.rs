//! Why an exchange ends early, and the status that each cause has.

use super::cause::Cause;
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
    pub cause: Cause,
    /// The bridge has refused nothing: the request has gone wrong on its way.
    pub is_failure: bool,
}

impl Stop {
    pub fn refused(status: u16, cause: Cause, error: RpcError) -> Self {
        Self::Refused(Box::new(Refusal { status, error, cause, is_failure: false }))
    }

    /// The cause is an unusable reply, unless [`Self::because`] gives another. A legacy client hands
    /// an error to its caller only if the status is 200.
    pub fn failed(why: impl Into<String>) -> Self {
        Self::Refused(Box::new(Refusal {
            status: 200,
            error: RpcError::internal(why),
            cause: Cause::BadReply,
            is_failure: true,
        }))
    }

    pub fn over_limit(status: u16, limit: &'static str, what: &str) -> Self {
        let message = format!("{what}: see limits.{limit} in the configuration of mcp-bridge");
        let error = if status == 413 {
            RpcError::invalid_request(message)
        } else {
            RpcError::internal(message)
        };
        Self::refused(status, Cause::Limit(limit), error)
    }

    pub fn request_too_large() -> Self {
        Self::over_limit(413, "max_body_bytes", "The request body is too large")
    }

    pub fn unknown_session() -> Self {
        Self::refused(
            404,
            Cause::UnknownSession,
            RpcError::invalid_request("Session not found: send initialize to start a new one"),
        )
    }

    /// For a request that was under way when its session ended. That is no refusal.
    pub fn session_ended() -> Self {
        let error = RpcError::invalid_request("Session not found: it has just ended");
        Self::Refused(Box::new(Refusal {
            status: 404,
            error,
            cause: Cause::UnknownSession,
            is_failure: true,
        }))
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused(refusal) = self { Some(refusal.status) } else { None }
    }

    /// Whether it is one that [`Self::failed`] has made: no limit was met, and no peer has left.
    pub fn is_failure_of_trip(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.is_failure && refusal.status == 200)
    }

    pub fn has_code(&self, code: i32) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.error.code == code)
    }

    pub fn because(mut self, cause: Cause) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.cause = cause;
        }
        self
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
        let (status, cause) = match error.code {
            PARSE_ERROR => (400, Cause::ParseError),
            INVALID_REQUEST => (400, Cause::InvalidRequest),
            HEADER_MISMATCH => (400, Cause::HeaderMismatch),
            UNSUPPORTED_VERSION => (400, Cause::UnsupportedVersion),
            INVALID_PARAMS => (200, Cause::InvalidParams),
            _ => (200, Cause::UnsupportedMethod),
        };
        Self::refused(status, cause, error)
    }
}
