//! The head of a client's request: which server it is for, and who sent it. It never changes.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::identity;
use crate::config::{self, Endpoint, Server};
use crate::policy::Approved;
use crate::protocol::cookies::{self, COOKIE};
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::mirror;
use crate::protocol::revision::{self, Revision};
use crate::runtime::budget::{Account, Permit};
use crate::runtime::event::{Credentials, Resource};
use crate::runtime::platform::Platform;
use crate::runtime::shares::Groups;
use crate::runtime::stop::Stop;
use crate::runtime::worker::Runtime;
use crate::state::session_cookie::{self, SessionCookie};
use crate::state::workers::GroupId;
use crate::state::{Address, Key, session_id};

/// In the query of a POST, it names the HTTP+SSE stream that takes the response.
pub const STREAM_PARAMETER: &str = "mcp_bridge_stream=";

/// In a query, it shows that the request follows a redirect that set the bridge's cookie.
pub const COOKIE_PARAMETER: &str = "mcp_bridge_cookie=set";

/// What an exchange takes besides its head and its bodies: its flow's state, and its task.
const EXCHANGE_BYTES: usize = 11 * 1024;

pub struct ClientRequest {
    pub server: Rc<Server>,
    /// Without the bridge's cookies and [`COOKIE_PARAMETER`].
    pub headers: Headers,
    /// What takes those two out of the request that Envoy holds.
    pub removals: Vec<HeaderEdit>,
    pub session_cookies: Vec<SessionCookie>,
    /// It has [`COOKIE_PARAMETER`].
    pub was_given_cookie: bool,
    /// The path that takes the server's messages.
    pub path: String,
    /// Without the bridge's parameters.
    pub query: String,
    /// The request is the GET that opens an HTTP+SSE session.
    pub opens_sse: bool,
    /// The value of [`STREAM_PARAMETER`].
    pub sse_session: Option<String>,
    /// What `MCP-Protocol-Version` says, if the bridge knows that revision.
    pub revision: Option<Revision>,
    /// Empty if the operator names no principal, or the request has none.
    pub principal: Vec<u8>,
    server_key: OnceCell<Key>,
}

impl ClientRequest {
    pub fn new(endpoint: Endpoint, sent: Headers, platform: &dyn Platform) -> Self {
        let target = sent.text(http::PATH).unwrap_or_default().into_owned();
        let (path, query) = http::split_target(&target);
        let (mut other_pairs, mut sse_session, mut was_given_cookie) = (Vec::new(), None, false);
        for pair in query.split('&').filter(|_| !query.is_empty()) {
            match pair.strip_prefix(STREAM_PARAMETER) {
                Some(session) => sse_session = sse_session.or(Some(session)),
                None if pair == COOKIE_PARAMETER => was_given_cookie = true,
                None => other_pairs.push(pair),
            }
        }
        let query = other_pairs.join("&");
        let (session_cookies, cookie_removal) = session_cookies(&sent);
        let mut removals = Vec::from_iter(cookie_removal);
        if was_given_cookie {
            removals.push(http::set(http::PATH, http::join_target(path, &query)));
        }
        let headers = sent.edited(&removals);
        Self {
            removals,
            session_cookies,
            was_given_cookie,
            query,
            sse_session: sse_session.map(String::from),
            opens_sse: endpoint.sse_messages_path.is_some(),
            path: endpoint.sse_messages_path.unwrap_or_else(|| path.to_owned()),
            revision: headers.text(http::PROTOCOL_VERSION).and_then(|text| Revision::parse(&text)),
            principal: identity::principal(&endpoint.server, &headers, platform)
                .unwrap_or_default(),
            server_key: OnceCell::new(),
            server: endpoint.server,
            headers,
        }
    }

    /// Whether its head is a modern request's. A version that the bridge does not know counts as
    /// modern, unless it is an earlier date.
    pub fn has_modern_head(&self) -> bool {
        // Some legacy clients send the newest version that their SDK knows, whatever was negotiated.
        if self.session_id().is_some() && !self.headers.has(mirror::METHOD) {
            return false;
        }
        let version = self.headers.text(http::PROTOCOL_VERSION);
        self.revision.is_some_and(Revision::is_modern)
            || (!self.has_bridge_session()
                && version.is_some_and(|text| !revision::is_legacy_version(&text)))
    }

    /// Whether it names one revision, which is modern and known to the bridge. Under any other
    /// version header, a dual-era server may take a request as legacy and check nothing.
    pub fn has_modern_version(&self) -> bool {
        self.revision.is_some_and(Revision::is_modern) && !self.repeats_version()
    }

    /// The same for a revision that is newer than any that the bridge knows.
    pub fn has_later_version(&self) -> bool {
        let version = self.headers.text(http::PROTOCOL_VERSION).unwrap_or_default();
        revision::is_later_version(&version) && !self.repeats_version()
    }

    fn repeats_version(&self) -> bool {
        self.headers.all(http::PROTOCOL_VERSION).nth(1).is_some()
    }

    pub fn authority(&self) -> Cow<'_, str> {
        self.headers.text(http::AUTHORITY).unwrap_or_default()
    }

    /// The path and the query that the server should see.
    pub fn target(&self) -> String {
        http::join_target(&self.path, &self.query)
    }

    /// The path in the client's own URL. A gateway ahead of this proxy may have rewritten it.
    /// `None` if another proxy has passed the request on, and has not said.
    pub fn original_target(&self) -> Option<Cow<'_, str>> {
        let original = self.headers.text("x-envoy-original-path");
        match original.filter(|path| path.starts_with('/')) {
            None if self.headers.has("x-forwarded-client-cert") => None,
            original => original.or_else(|| self.headers.text(http::PATH)),
        }
    }

    /// The headers and the body of an approved request, for a trip that is not this request's own.
    /// `credentials` replace the request's, and must be known to be the same caller's.
    pub fn message_for(
        &self,
        request: Approved,
        credentials: Option<&Credentials>,
    ) -> (Headers, Vec<u8>) {
        let (edits, body) = request.into_parts();
        let mut headers = self.headers.clone().edited(&edits).with(http::PATH, self.target());
        if let Some(credentials) = credentials {
            headers = headers.filtered(|name| !self.is_credential(name)).or(&credentials.headers);
        }
        (headers, body.unwrap_or_default())
    }

    pub fn session_id(&self) -> Option<&[u8]> {
        self.sse_session
            .as_deref()
            .map(str::as_bytes)
            .or_else(|| self.headers.get(http::SESSION_ID))
    }

    /// Whether it names a session of the bridge's, and not one of the server's.
    pub fn has_bridge_session(&self) -> bool {
        self.sse_session.is_some()
            || self.session_id().is_some_and(|id| id.starts_with(session_id::PREFIX.as_bytes()))
    }

    /// What a session id is bound to. It has no port, because replicas may differ in that.
    pub fn endpoint(&self) -> String {
        let mut endpoint =
            [http::host_name(&self.authority()), config::endpoint_path(&self.path)].concat();
        endpoint.make_ascii_lowercase();
        endpoint
    }

    /// What a server's era is kept under.
    pub fn server_key(&self) -> Key {
        *self.server_key.get_or_init(|| {
            let authority = self.authority().to_ascii_lowercase();
            let path = config::endpoint_path(&self.path);
            Key::of(&[self.server.name.as_bytes(), authority.as_bytes(), path.as_bytes()])
        })
    }

    /// What all callers of one URL share is kept under this key. A query may select other tools.
    pub fn public_key(&self) -> Key {
        match self.query.is_empty() {
            true => self.server_key(),
            false => Key::of(&[b"public", &self.server_key().0, self.query.as_bytes()]),
        }
    }

    /// What is private to this caller at this server is kept under this key.
    pub fn caller_key(&self) -> Key {
        self.key_of(&self.principal, |_| true)
    }

    /// The key of a caller with this name, and with those of the request's credentials and user
    /// headers that `counts` accepts.
    pub fn key_of(&self, name: &[u8], counts: impl Fn(&str) -> bool) -> Key {
        let (server, identity) = (self.server_key(), identity::parts(&self.server, &self.headers));
        let mut parts = vec![&server.0[..], name, self.query.as_bytes()];
        for (header, value) in identity.iter().filter(|(header, _)| counts(header)) {
            parts.extend([header.as_bytes(), value]);
        }
        Key::of(&parts)
    }

    fn is_credential(&self, header: &str) -> bool {
        let principal = self.server.principal.as_ref().and_then(|source| source.header.as_deref());
        principal == Some(header)
            || self.server.credential_headers.iter().any(|name| name == header)
    }

    pub fn credentials(&self) -> Credentials {
        let headers = self.headers.filtered(|name| self.is_credential(name));
        Credentials { headers, query: self.query.clone() }
    }

    pub fn open_account(self: &Rc<Self>, runtime: &Runtime, address: Address) -> Rc<Account> {
        let (request, platform) = (Rc::clone(self), Rc::clone(&runtime.platform));
        Account::new(&runtime.budget, address, Box::new(move || request.groups(&*platform)))
    }

    /// The memory that the request's exchange takes besides its bodies.
    pub fn exchange_bytes(&self) -> usize {
        // The path, the query and the credentials are kept twice.
        EXCHANGE_BYTES + 2 * self.headers.bytes()
    }

    pub fn charge_exchange(&self, account: &Rc<Account>) -> Result<[Permit; 2], Stop> {
        Ok([account.take(Resource::Exchanges, 1)?, account.reserve(self.exchange_bytes())?])
    }

    /// The groups in which the request competes for the limits that callers share.
    pub fn groups(&self, platform: &dyn Platform) -> Groups {
        let mut hasher = DefaultHasher::new();
        let mut group = |parts: &[&[u8]]| {
            parts.hash(&mut hasher);
            GroupId(hasher.finish())
        };
        let address = if self.principal.is_empty() { platform.client_ip() } else { None };
        [
            group(&[&self.principal, address.unwrap_or_default().as_bytes()]),
            group(&self.credential_parts().collect::<Vec<_>>()),
            group(&[self.session_id().unwrap_or_default()]),
        ]
    }

    /// The name and the value of each credential header, as they were sent.
    pub fn credential_parts(&self) -> impl Iterator<Item = &[u8]> {
        let names = self.server.credential_headers.iter();
        names.flat_map(|name| self.headers.all(name).flat_map(|value| [name.as_bytes(), value]))
    }
}

/// The bridge's cookies, and the edit that takes them out of the request.
fn session_cookies(headers: &Headers) -> (Vec<SessionCookie>, Option<HeaderEdit>) {
    let lists: Vec<_> = headers.all(COOKIE).map(String::from_utf8_lossy).collect();
    let (own, others): (Vec<&str>, Vec<&str>) = lists
        .iter()
        .flat_map(|list| cookies::pairs(list))
        .partition(|pair| pair.starts_with(session_cookie::PREFIX));
    let parse = |pair: &&str| SessionCookie::parse(cookies::name(pair), pair.split_once('=')?.1);
    let rest = (!others.is_empty()).then(|| others.join("; ").into());
    (own.iter().filter_map(parse).collect(), (!own.is_empty()).then(|| (COOKIE.into(), rest)))
}
