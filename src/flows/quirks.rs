//! What the bridge knows of particular SDKs, where they differ from the specification or from each
//! other.

use super::client_request::ClientRequest;
use crate::protocol::error::{INVALID_REQUEST, excerpt};
use crate::protocol::jsonrpc::{Message, Response};
use crate::protocol::revision::Revision;
use crate::runtime::body::Body;
use crate::runtime::stop::Stop;
use crate::state::request_ids;
use crate::state::session_id::Negotiated;

#[derive(Clone, Copy, Default)]
pub struct ClientQuirks {
    /// It gives up at its second broken stream, unless one has ended cleanly in between.
    pub tires_of_resets: bool,
    /// It logs an event of any other name than `message` as an error.
    pub logs_unknown_events: bool,
    /// It sends nothing else, not even a cancellation, until its answer's POST has had its 202.
    pub sends_one_post_at_a_time: bool,
    /// It sends `server/discover` only if it can fall back to `initialize`.
    pub falls_back: bool,
}

/// By the start of `User-Agent`.
const CLIENTS: [(&str, ClientQuirks); 1] = [(
    "python-httpx",
    ClientQuirks {
        tires_of_resets: true,
        logs_unknown_events: true,
        sends_one_post_at_a_time: true,
        falls_back: true,
    },
)];

pub fn of_client(request: &ClientRequest) -> ClientQuirks {
    let agent = request.headers.get("user-agent").unwrap_or_default();
    let known = CLIENTS.iter().find(|(prefix, _)| agent.starts_with(prefix.as_bytes()));
    known.map(|&(_, quirks)| quirks).unwrap_or_default()
}

/// The Rust SDK reads no stream while it waits for the head of a POST's response. It sends no
/// `User-Agent`. Under another name it shows by declaring elicitation in 2025-03-26.
pub fn may_wait_for_head(negotiated: &Negotiated) -> bool {
    let client = &negotiated.client;
    client.client_info.contains(r#""name":"rmcp""#)
        || (negotiated.revision == Revision::V2025_03_26 && client.inputs.elicitation.is_some())
}

/// Whether a response names a request of the bridge's, which shows that the server has read its id.
fn names_own_request(response: &Response<'_>) -> bool {
    let number = response.id.and_then(|id| id.raw().trim_matches('"').parse().ok());
    number.is_some_and(|number| request_ids::ALL.contains(&number))
}

/// Whether it has a code with which the SDKs' transports refuse a request before any handler sees it.
fn is_from_transport(response: &Response<'_>) -> bool {
    matches!(response.error_code(), Some(-32000 | -32001 | INVALID_REQUEST))
}

/// The words of a refusal are looked for no further than this.
const MAX_REFUSAL_BYTES: usize = 1024;

/// How servers say that they do not know a session: the status, and words of the error's message.
/// The first list is for an error that names no request, and the second for one that names ours.
const SESSION_GONE: [(u16, &[&str], &[&str]); 3] = [
    (410, &[""], &[""]),
    (404, &[""], &["session not found"]),
    (400, &["session", "not initialized"], &["session id"]),
];

/// Whether a server refused a request of the bridge's, without running it, because it does not know
/// the session.
pub fn is_session_gone(has_session: bool, status: u16, body: &Body) -> Result<bool, Stop> {
    let row =
        SESSION_GONE.iter().find(|(own, ..)| *own == status && (has_session || status == 400));
    let Some(&(_, if_unread, if_read)) = row else { return Ok(false) };
    let parsed = body.parse()?;
    let (text, words) = match parsed.message() {
        Some(Message::Response(response)) => {
            let message = excerpt(&response.error_message().unwrap_or_default()).to_owned();
            match names_own_request(&response) {
                false => (message, if_unread),
                true if is_from_transport(&response) => (message, if_read),
                true => return Ok(false),
            }
        }
        _ => (
            String::from_utf8_lossy(body.bytes.get(..MAX_REFUSAL_BYTES).unwrap_or(&body.bytes))
                .into_owned(),
            if_unread,
        ),
    };
    let text = text.to_ascii_lowercase();
    Ok(words.iter().any(|words| text.contains(words)))
}

/// Whether [`demands_handshake`] can hold under this status.
pub fn may_demand_handshake(status: u16) -> bool {
    matches!(status, 200 | 422)
}

/// Whether a server refused a request that had no session, without running it, in the way of the
/// Rust SDK (422) or of the Go SDK (200). The TypeScript and Python SDKs answer 400.
pub fn demands_handshake(status: u16, first_message: &Body) -> Result<bool, Stop> {
    if first_message.bytes.len() > MAX_REFUSAL_BYTES {
        return Ok(false);
    }
    if status == 422 {
        return Ok(first_message.bytes.ends_with(b"expect initialize request"));
    }
    let parsed = first_message.parse()?;
    let Some(Message::Response(response)) = parsed.message() else { return Ok(false) };
    let message = response.error_message().unwrap_or_default();
    Ok(message.starts_with("method \"")
        && message.ends_with("\" is invalid during session initialization"))
}

/// Whether some server fails with this status, and no JSON-RPC, in a session that it has lost.
pub fn may_mean_lost_session(status: u16) -> bool {
    matches!(status, 400 | 404 | 409 | 410 | 422 | 500)
}

/// Whether an error's words suggest a lost session. That is no proof that the request has not run.
pub fn blames_session(answer: &Response<'_>) -> bool {
    let message = excerpt(&answer.error_message().unwrap_or_default()).to_ascii_lowercase();
    message.contains("session") || message.contains("initializ")
}

/// Whether a refusal names a request of the bridge's, which shows that the server has read it.
pub fn was_read(refusal: &Body) -> Result<bool, Stop> {
    let parsed = refusal.parse()?;
    let Some(Message::Response(response)) = parsed.message() else { return Ok(false) };
    Ok(!is_from_transport(&response) && names_own_request(&response))
}

/// The same for a client's request with this `id`, which has gone to the server unchanged.
pub fn was_read_under(id: &str, refusal: &Response<'_>) -> bool {
    !is_from_transport(refusal)
        && refusal.id.is_some_and(|own| !own.is_null())
        && refusal.answers(id)
}
