//! What the bridge knows of particular clients, where they differ from the specification or from
//! each other.

use super::request::ClientRequest;
use crate::protocol::json::Document;
use crate::protocol::revision::Revision;
use crate::state::session_id::Negotiated;

#[derive(Clone, Copy)]
pub struct ClientQuirks {
    /// It gives up at its second broken stream, unless one has ended cleanly in between.
    pub stops_after_two_resets: bool,
    /// It logs an event of any other name than `message` as an error.
    pub logs_unknown_events: bool,
    /// It sends nothing else, not even a cancellation, until its answer's POST has had its 202.
    pub sends_one_post_at_a_time: bool,
    /// It sends `server/discover` only if it can fall back to `initialize`.
    pub falls_back: bool,
    /// It follows a 307, and returns the cookie that this sets.
    pub returns_cookies: bool,
    /// It drops a stream at a `retry:` line, and reopens and resumes nothing, whatever its revision.
    pub never_reconnects: bool,
    /// Only a GET that it has opened shows that it would resume a stream.
    pub may_not_resume: bool,
}

const NONE: ClientQuirks = ClientQuirks {
    stops_after_two_resets: false,
    logs_unknown_events: false,
    sends_one_post_at_a_time: false,
    falls_back: false,
    returns_cookies: false,
    never_reconnects: false,
    may_not_resume: false,
};

const PYTHON_SDK: ClientQuirks = ClientQuirks {
    stops_after_two_resets: true,
    logs_unknown_events: true,
    sends_one_post_at_a_time: true,
    ..NONE
};

/// By the start of `User-Agent`. Only version 2 of the Python SDK uses `httpx2`.
const CLIENTS: [(&str, ClientQuirks); 4] = [
    ("python-httpx2/", ClientQuirks { falls_back: true, returns_cookies: true, ..PYTHON_SDK }),
    ("python-httpx/", PYTHON_SDK),
    (
        "Java-http-client",
        ClientQuirks { never_reconnects: true, logs_unknown_events: true, ..NONE },
    ),
    // The official Go SDK opens a GET and resumes, and mcp-go does neither.
    ("Go-http-client/", ClientQuirks { may_not_resume: true, ..NONE }),
];

pub fn of(request: &ClientRequest) -> ClientQuirks {
    let agent = request.headers.get("user-agent").unwrap_or_default();
    let known = CLIENTS.iter().find(|(prefix, _)| agent.starts_with(prefix.as_bytes()));
    known.map_or(NONE, |&(_, quirks)| quirks)
}

/// The Rust SDK reads no stream while it waits for the head of a POST's response. It sends no
/// `User-Agent`. Under another name it shows by declaring elicitation in 2025-03-26.
pub fn may_wait_for_head(negotiated: &Negotiated) -> bool {
    let client = &negotiated.client;
    let is_named = Document::parse(client.client_info.as_bytes())
        .is_ok_and(|info| info.root().get("name").is_some_and(|name| name.is_str("rmcp")));
    is_named
        || (negotiated.revision == Revision::V2025_03_26 && client.inputs.elicitation.is_some())
}
