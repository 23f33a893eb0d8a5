//! Why a request has failed, and whose fault that is. `docs/troubleshooting.md` lists each cause.

use crate::protocol::error::{
    HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, MISSING_CAPABILITY,
    RESOURCE_NOT_FOUND, UNSUPPORTED_VERSION,
};

macro_rules! causes {
    ($($fault:literal: [$($variant:ident = $reason:literal,)*],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Cause {
            $($($variant,)*)*
            /// By its key in `limits`.
            Limit(&'static str),
        }

        impl Cause {
            /// All but [`Self::Limit`].
            pub const NAMED: &[Self] = &[$($(Self::$variant,)*)*];

            pub fn reason(self) -> &'static str {
                match self {
                    $($(Self::$variant => $reason,)*)*
                    Self::Limit(key) => key,
                }
            }

            pub fn fault(self) -> &'static str {
                match self {
                    $($(Self::$variant)|* => $fault,)*
                    Self::Limit(_) => "limit",
                }
            }
        }
    };
}

causes! {
    "client": [
        Anonymous = "anonymous",
        CannotAsk = "cannot_ask",
        Denied = "denied",
        ExpectContinue = "expect_continue",
        HeaderMismatch = "header_mismatch",
        InputDeclined = "input_declined",
        InvalidParams = "invalid_params",
        InvalidRequest = "invalid_request",
        Origin = "origin",
        ParseError = "parse_error",
        Rejected = "rejected",
        UnknownCall = "unknown_call",
        UnknownSession = "unknown_session",
        UnsupportedMethod = "unsupported_method",
        UnsupportedVersion = "unsupported_version",
    ],
    "server": [
        BadReply = "bad_reply",
        EndedEarly = "ended_early",
        ErrorResponse = "error_response",
        HandshakeRefused = "handshake_refused",
        HttpError = "http_error",
        StateLost = "state_lost",
        Unavailable = "unavailable",
        WrongEra = "wrong_era",
    ],
    "limit": [
        BufferLimit = "buffer_limit",
        RateLimited = "rate_limited",
    ],
    "bridge": [
        Affinity = "affinity",
        CalloutFailed = "callout_failed",
        InputRequestsOff = "input_requests_off",
        Internal = "internal",
        InternalRedirect = "internal_redirect",
        Misconfigured = "misconfigured",
        ToolUnknown = "tool_unknown",
    ],
}

impl Cause {
    /// For a response of the server's, or of a later filter's, that holds no JSON-RPC error.
    pub fn of_status(status: u16) -> Self {
        match status {
            200..300 => Self::BadReply,
            401 | 403 => Self::Denied,
            429 => Self::RateLimited,
            502..=504 => Self::Unavailable,
            _ => Self::HttpError,
        }
    }

    /// For a server's JSON-RPC error to a translated request.
    pub fn of_error(code: i32) -> Self {
        match code {
            INVALID_REQUEST | METHOD_NOT_FOUND | INVALID_PARAMS | RESOURCE_NOT_FOUND => {
                Self::Rejected
            }
            MISSING_CAPABILITY => Self::CannotAsk,
            // The headers and the version were the bridge's.
            HEADER_MISMATCH => Self::ToolUnknown,
            UNSUPPORTED_VERSION => Self::WrongEra,
            _ => Self::ErrorResponse,
        }
    }
}
