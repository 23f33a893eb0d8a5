//! What a server's response means. It is all pure.
//!
//! The question that matters most is whether the request has run. A status alone never shows that it
//! has not, because a tool can fail with any.

use std::ops::RangeInclusive;

use crate::protocol::error::{
    HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND,
    MISSING_CAPABILITY, UNSUPPORTED_VERSION,
};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Response};
use crate::state::Key;

/// The form in which the request went to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// Modern, to a server that is known to be modern.
    Modern,
    /// Modern, to any other.
    ModernInDoubt,
    /// Legacy, and in no session that the bridge keeps.
    Legacy,
    /// Legacy, with no session, to a server that may want one.
    BeforeHandshake,
    /// Legacy, in a session that the bridge keeps.
    InSession,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The request's result or its own failure. It may have run.
    Outcome,
    /// The server speaks only the other era, and has not run the request.
    RefusesEra,
    /// The server wants a session, and has not run the request.
    DemandsSession,
    /// It says that it does not know the session, in a form that a tool's failure can have too.
    NamesSession,
    /// A refusal, if a request that runs nothing is answered in the same way.
    MayBeRefusal,
    /// A failure that a lost session would explain. The request may have run all the same.
    MayHaveLostSession,
}

/// A response's status and its first message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub content: Content,
    /// The start of the error's message, or of a body that is not JSON-RPC, in lower case.
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Result,
    /// An error under the request's id, as a handler's failure has.
    Error(i32),
    /// An error with no id or a made-up one: the server has not read the request as far as its id.
    UnaddressedError(i32),
    NotJsonRpc,
}

const MAX_WORDS_BYTES: usize = 1024;

impl Reply {
    /// `message` is what `body` holds, if that is JSON-RPC.
    pub fn new(status: u16, body: &[u8], message: Option<Message<'_>>) -> Self {
        match message {
            Some(Message::Response(response)) => Self::of_response(status, &response),
            Some(Message::Request(_)) => Self::with(status, Content::Result, b""),
            None => Self::with(status, Content::NotJsonRpc, body),
        }
    }

    pub fn of_response(status: u16, response: &Response<'_>) -> Self {
        // The Python SDK's transport makes this id up.
        let is_unaddressed = |id: Json<'_>| id.is_null() || id.is_str("server-error");
        let code = response.error_code().unwrap_or_default();
        let content = match response.outcome {
            Ok(_) => Content::Result,
            Err(_) if response.id.is_none_or(is_unaddressed) => Content::UnaddressedError(code),
            Err(_) => Content::Error(code),
        };
        Self::with(status, content, response.error_message().unwrap_or_default().as_bytes())
    }

    fn with(status: u16, content: Content, text: &[u8]) -> Self {
        let start = text.get(..MAX_WORDS_BYTES).unwrap_or(text);
        Self { status, content, words: String::from_utf8_lossy(start).to_ascii_lowercase() }
    }

    pub fn is_success(&self) -> bool {
        is_success(self.status) && !self.content.is(Shape::AnyError)
    }

    pub fn is_challenge(&self) -> bool {
        Status::of(self.status) == Status::Challenge
    }

    /// It is equal for two refusals that differ only in a time or a counter.
    pub fn fingerprint(&self) -> Key {
        let words: Vec<u8> = self.words.bytes().filter(|byte| !byte.is_ascii_digit()).collect();
        let code = self.content.code().unwrap_or_default();
        Key::of(&[&self.status.to_le_bytes(), &code.to_le_bytes(), &words])
    }

    /// Whether it is an error that only a modern server raises.
    pub fn is_modern_error(&self) -> bool {
        let is_about_envelope =
            self.content.code() == Some(INVALID_PARAMS) && self.has_any(ENVELOPE_WORDS);
        self.content.is(Shape::Code(MODERN_CODES)) || is_about_envelope
    }

    fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}

#[derive(Clone, Copy)]
enum Shape {
    Any,
    AnyError,
    Code(&'static [i32]),
    Unaddressed,
    /// Any form but an error that an SDK makes of a handler's failure at a status other than 200.
    NotFromHandler,
    /// The same, or an error with the code that both handlers and transports use.
    MayBeFromTransport,
}

impl Content {
    fn code(self) -> Option<i32> {
        match self {
            Self::Error(code) | Self::UnaddressedError(code) => Some(code),
            Self::Result | Self::NotJsonRpc => None,
        }
    }

    fn is(self, shape: Shape) -> bool {
        match (shape, self) {
            (Shape::Any, _) => true,
            (_, Self::Result) => false,
            (Shape::AnyError, _) => self.code().is_some(),
            (Shape::Code(codes), _) => self.code().is_some_and(|code| codes.contains(&code)),
            (Shape::Unaddressed, _) => matches!(self, Self::UnaddressedError(_)),
            (Shape::MayBeFromTransport, Self::Error(INVALID_REQUEST)) => true,
            (_, Self::Error(code)) => TRANSPORT_CODES.contains(&code),
            (_, Self::UnaddressedError(_) | Self::NotJsonRpc) => true,
        }
    }
}

const MODERN_CODES: &[i32] = &[HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION];
const TRANSPORT_CODES: &[i32] = &[-32000, -32001];

const ANY_WORDS: &[&str] = &[""];
const ENVELOPE_WORDS: &[&str] = &["io.modelcontextprotocol/protocolversion", "_meta envelope"];
const VERSION_WORDS: &[&str] =
    &["unsupported protocol version", "invalid protocol version", "mcp-protocol-version"];
const SESSION_WORDS: &[&str] = &["session", "initializ"];
/// A tool's own failure may well mention a session, so these are the transports' own phrases.
const DEMAND_WORDS: &[&str] = &[
    "server not initialized",
    "no valid session id",
    "bad request: missing session id",
    "mcp-session-id",
];
const UNKNOWN_SESSION_TEXTS: &[&str] = &[
    "session not found",
    "invalid session id",
    "not found: session not found",
    "not found: session has been terminated",
    "not found: invalid or expired session id",
];
const GO_SDK_WORDS: &[&str] = &["is invalid during session initialization"];
const RUST_SDK_WORDS: &[&str] = &["unexpected message, expect initialize request"];

const MODERN: &[Sent] = &[Sent::Modern, Sent::ModernInDoubt];
const IN_DOUBT: &[Sent] = &[Sent::ModernInDoubt];
const LEGACY: &[Sent] = &[Sent::Legacy, Sent::BeforeHandshake, Sent::InSession];
const SESSIONLESS: &[Sent] = &[Sent::Legacy, Sent::BeforeHandshake];
const FIRST: &[Sent] = &[Sent::BeforeHandshake];
const IN_SESSION: &[Sent] = &[Sent::InSession];
const KEPT: &[Sent] = &[Sent::BeforeHandshake, Sent::InSession];

struct Row(&'static [Sent], RangeInclusive<u16>, Shape, &'static [&'static str], Meaning);

/// The first row that fits decides. With none, the response is an [`Meaning::Outcome`].
const TABLE: [Row; 25] = {
    use Meaning::*;
    use Shape::*;
    [
        // A modern server's refusals of a legacy request.
        Row(LEGACY, 400..=400, Code(MODERN_CODES), ANY_WORDS, RefusesEra),
        Row(LEGACY, 400..=400, Code(&[INVALID_PARAMS]), ENVELOPE_WORDS, RefusesEra),
        // A legacy server's refusals of a modern request.
        Row(MODERN, 400..=400, Code(MODERN_CODES), ANY_WORDS, Outcome),
        Row(MODERN, 400..=400, NotFromHandler, VERSION_WORDS, RefusesEra),
        Row(MODERN, 400..=400, NotFromHandler, DEMAND_WORDS, RefusesEra),
        Row(MODERN, 400..=400, MayBeFromTransport, SESSION_WORDS, MayBeRefusal),
        // A modern server's own guard, of tokens for one, fails a probe in the same way.
        Row(IN_DOUBT, 400..=400, MayBeFromTransport, ANY_WORDS, MayBeRefusal),
        Row(IN_DOUBT, 422..=422, NotFromHandler, RUST_SDK_WORDS, RefusesEra),
        // npm `mcp-proxy` with authentication answers so to a request with no session.
        Row(IN_DOUBT, 401..=401, Code(TRANSPORT_CODES), ANY_WORDS, MayBeRefusal),
        // Refusals of a request that has no session.
        Row(SESSIONLESS, 400..=400, NotFromHandler, DEMAND_WORDS, DemandsSession),
        Row(FIRST, 200..=200, AnyError, GO_SDK_WORDS, DemandsSession),
        Row(FIRST, 422..=422, NotFromHandler, RUST_SDK_WORDS, DemandsSession),
        Row(FIRST, 400..=400, MayBeFromTransport, ANY_WORDS, MayBeRefusal),
        // Refusals of a session, with any status.
        Row(KEPT, 400..=599, Unaddressed, SESSION_WORDS, NamesSession),
        Row(KEPT, 400..=499, MayBeFromTransport, SESSION_WORDS, NamesSession),
        Row(KEPT, 500..=599, Code(TRANSPORT_CODES), SESSION_WORDS, NamesSession),
        Row(KEPT, 500..=599, Code(&[-32001]), ANY_WORDS, MayBeRefusal),
        Row(KEPT, 400..=407, Code(TRANSPORT_CODES), ANY_WORDS, MayBeRefusal),
        Row(KEPT, 404..=404, MayBeFromTransport, ANY_WORDS, MayBeRefusal),
        Row(KEPT, 410..=410, MayBeFromTransport, ANY_WORDS, MayBeRefusal),
        // Failures that say less.
        Row(IN_SESSION, 400..=599, AnyError, SESSION_WORDS, MayHaveLostSession),
        Row(IN_SESSION, 400..=599, Code(&[METHOD_NOT_FOUND, INVALID_PARAMS]), ANY_WORDS, Outcome),
        Row(IN_SESSION, 429..=429, Any, ANY_WORDS, Outcome),
        Row(IN_SESSION, 400..=599, Any, ANY_WORDS, MayHaveLostSession),
        Row(IN_SESSION, 200..=200, AnyError, SESSION_WORDS, MayHaveLostSession),
    ]
};

pub fn classify(sent: Sent, reply: &Reply) -> Meaning {
    let fits = |Row(_, _, shape, words, _): &&Row| reply.content.is(*shape) && reply.has_any(words);
    rows_for(sent, reply.status).find(fits).map_or(Meaning::Outcome, |Row(.., meaning)| *meaning)
}

/// Whether a replica that does not know the session has refused the request. Another request may
/// meet another replica and so shows nothing, which leaves only the transports' own phrases.
pub fn is_from_other_replica(reply: &Reply) -> bool {
    let is_whole_text = UNKNOWN_SESSION_TEXTS.contains(&reply.words.trim());
    classify(Sent::InSession, reply) == Meaning::NamesSession
        && (is_whole_text || reply.has_any(DEMAND_WORDS))
}

/// Whether an answer to `server/discover` that names no modern revision shows that the server does
/// not know the method. Any other error may be the request's own fault.
pub fn is_unknown_discover(reply: &Reply) -> bool {
    match reply.content {
        Content::NotJsonRpc | Content::Error(INTERNAL_ERROR) => false,
        content => is_success(reply.status) || content.code() == Some(METHOD_NOT_FOUND),
    }
}

/// Whether the head must be held until the first message has been read. A success in a session is
/// not, so that its stream stays live.
pub fn needs_message(sent: Sent, status: u16) -> bool {
    rows_for(sent, status).next().is_some() && (sent, status) != (Sent::InSession, 200)
}

fn rows_for(sent: Sent, status: u16) -> impl Iterator<Item = &'static Row> {
    const ROWS: &[Row] = &TABLE;
    let fits =
        move |Row(forms, statuses, ..): &&Row| forms.contains(&sent) && statuses.contains(&status);
    ROWS.iter().filter(fits)
}

/// What a status says by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success,
    /// The caller needs other credentials.
    Challenge,
    /// The request belongs at another URL.
    Misdirected,
    /// The server does not take such a request.
    Unsupported,
    /// The same request may succeed later.
    Unavailable,
    ServerError,
    Other,
}

impl Status {
    pub fn of(status: u16) -> Self {
        match status {
            200..=299 => Self::Success,
            300..=399 | 421 => Self::Misdirected,
            401 | 403 | 407 => Self::Challenge,
            400 | 404..=406 | 415 | 422 | 501 => Self::Unsupported,
            408 | 429 | 431 | 502..=504 => Self::Unavailable,
            500..=599 => Self::ServerError,
            _ => Self::Other,
        }
    }
}

fn is_success(status: u16) -> bool {
    Status::of(status) == Status::Success
}

/// Whether the status is one under which a server sends JSON-RPC.
pub fn may_be_json_rpc(status: u16) -> bool {
    is_success(status) || matches!(status, 400 | 404 | 500)
}

/// Whether a callout may have been refused for where it went, or for what the route would have added.
pub fn may_have_missed_server(status: u16) -> bool {
    matches!(Status::of(status), Status::Misdirected | Status::Challenge) || status == 404
}

/// Whether a legacy server may answer so to `server/discover`, as one with a list of methods does.
pub fn forbids_method(status: u16) -> bool {
    status == 403 || Status::of(status) == Status::Unsupported
}

/// Whether a proxy says that it has had no answer from the server.
pub fn is_from_gateway(status: u16) -> bool {
    matches!(status, 502..=504)
}

/// Whether a legacy server has said that it offers no GET stream.
pub fn offers_no_stream(status: u16) -> bool {
    status == 405
}

#[cfg(test)]
mod tests;
