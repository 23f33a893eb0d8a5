//! The Origin check and the CORS headers of responses that no server makes.

use super::request::ClientRequest;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, Headers};
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::state::Key;
use crate::state::session_id::AcceptedOrigin;

const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const ALLOW_CREDENTIALS: &str = "access-control-allow-credentials";
const EXPOSE_HEADERS: &str = "access-control-expose-headers";

/// What is known of a request's Origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cors {
    NoOrigin,
    Unknown,
    Allowed { with_credentials: bool },
}

impl Cors {
    /// `accepted` is the Origin that the server accepted when the request's session was opened.
    pub fn of(request: &ClientRequest, accepted: Option<AcceptedOrigin>) -> Self {
        let Some(origin) = request.headers.get(http::ORIGIN) else { return Self::NoOrigin };
        let is_own = |allowed: &String| {
            allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin)
        };
        if request.server.allowed_origins.iter().any(is_own) {
            return Self::Allowed { with_credentials: true };
        }
        match accepted.filter(|accepted| accepted.digest == digest(origin)) {
            Some(AcceptedOrigin { with_credentials, .. }) => Self::Allowed { with_credentials },
            None => Self::Unknown,
        }
    }

    /// For a message that the bridge acts on without asking the server.
    pub fn require_allowed(self) -> Result<(), Stop> {
        if self != Self::Unknown {
            return Ok(());
        }
        let why = "This Origin is neither the one that opened the session nor in allowed_origins";
        Err(Stop::refused(403, Cause::Origin, RpcError::invalid_request(why)))
    }

    pub fn headers(self, request: &ClientRequest) -> Option<Headers> {
        let Self::Allowed { with_credentials } = self else { return None };
        let mut headers = Headers::default();
        headers.add(ALLOW_ORIGIN, request.headers.get(http::ORIGIN)?);
        headers.add(EXPOSE_HEADERS, "Mcp-Session-Id");
        headers.add("vary", "Origin");
        if with_credentials {
            headers.add(ALLOW_CREDENTIALS, "true");
        }
        Some(headers)
    }
}

fn digest(origin: &[u8]) -> [u8; 8] {
    Key::of(&[&origin.to_ascii_lowercase()]).short()
}

/// The request's Origin, which the server has just served with `head`.
pub fn accepted_origin(request: &ClientRequest, head: &Headers) -> Option<AcceptedOrigin> {
    let headers = &request.headers;
    // A page can post a form to any site without a preflight, so that proves no consent.
    let is_form = headers.get(http::METHOD) == Some(b"POST") && !headers.has_media_type(http::JSON);
    let origin = headers.get(http::ORIGIN).filter(|_| !is_form)?;
    let with_credentials = head.get(ALLOW_CREDENTIALS) == Some(b"true");
    Some(AcceptedOrigin { digest: digest(origin), with_credentials })
}

/// The CORS headers and cookies of a server's response, with the session id exposed to scripts.
pub fn browser_headers(head: &Headers) -> Headers {
    let headers = head.filtered(|name| {
        name.starts_with("access-control-") || name == "set-cookie" || name == "vary"
    });
    let mut exposed: Vec<_> = headers.all(EXPOSE_HEADERS).collect();
    let is_session_id =
        |name: &[u8]| name.trim_ascii().eq_ignore_ascii_case(http::SESSION_ID.as_bytes());
    if !headers.has(ALLOW_ORIGIN)
        || exposed.iter().any(|list| list.split(|&byte| byte == b',').any(is_session_id))
    {
        return headers;
    }
    exposed.push(b"Mcp-Session-Id");
    let exposed = exposed.join(&b", "[..]);
    headers.with(EXPOSE_HEADERS, exposed)
}
