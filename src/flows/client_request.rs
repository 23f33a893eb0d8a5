//! The head of a client's request: which server it is for, and who sent it. It never changes.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use crate::config::{self, Endpoint, Server};
use crate::protocol::http::{self, Headers};
use crate::protocol::revision::Revision;
use crate::runtime::budget::{Account, Permit};
use crate::runtime::event::{Credentials, Resource};
use crate::runtime::platform::Platform;
use crate::runtime::shares::Groups;
use crate::runtime::stop::Stop;
use crate::runtime::worker::Runtime;
use crate::state::workers::GroupId;
use crate::state::{Address, Key, session_id};

/// In the query of a POST, it names the HTTP+SSE stream that takes the response.
pub const STREAM_PARAMETER: &str = "mcp_bridge_stream=";

/// These may name a proxy in front of the callers, and so do not show that a caller is known.
const PROXY_CREDENTIALS: [&str; 2] = ["proxy-authorization", "x-forwarded-client-cert"];

/// What an exchange takes besides its head and its bodies: its flow's state, and its task.
const EXCHANGE_BYTES: usize = 11 * 1024;

pub struct ClientRequest {
    pub server: Rc<Server>,
    pub headers: Headers,
    /// The path that takes the server's messages.
    pub path: String,
    /// Without [`STREAM_PARAMETER`].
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
    pub fn new(endpoint: Endpoint, headers: Headers, platform: &dyn Platform) -> Self {
        let target = headers.text(http::PATH).unwrap_or_default();
        let (path, query) = http::split_target(&target);
        let (mut other_pairs, mut sse_session) = (Vec::new(), None);
        for pair in query.split('&').filter(|_| !query.is_empty()) {
            match pair.strip_prefix(STREAM_PARAMETER) {
                Some(session) => sse_session = sse_session.or(Some(session)),
                None => other_pairs.push(pair),
            }
        }
        Self {
            query: other_pairs.join("&"),
            sse_session: sse_session.map(String::from),
            opens_sse: endpoint.sse_messages_path.is_some(),
            path: endpoint.sse_messages_path.unwrap_or_else(|| path.to_owned()),
            revision: headers.text(http::PROTOCOL_VERSION).and_then(|text| Revision::parse(&text)),
            principal: principal(&endpoint.server, &headers, platform).unwrap_or_default(),
            server_key: OnceCell::new(),
            server: endpoint.server,
            headers,
        }
    }

    pub fn authority(&self) -> Cow<'_, str> {
        self.headers.text(http::AUTHORITY).unwrap_or_default()
    }

    /// The path and the query that the server should see.
    pub fn target(&self) -> String {
        http::join_target(&self.path, &self.query)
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
        let server = self.server_key();
        let mut parts = vec![&server.0[..], &self.principal, self.query.as_bytes()];
        parts.extend(self.credential_parts());
        Key::of(&parts)
    }

    /// The same, but it stays when a principal's token is refreshed.
    pub fn lasting_caller_key(&self) -> Key {
        match self.principal.is_empty() {
            true => self.caller_key(),
            false => Key::of(&[&self.server_key().0, &self.principal, self.query.as_bytes()]),
        }
    }

    pub fn is_credential(&self, header: &str) -> bool {
        let principal = self.server.principal.as_ref().and_then(|source| source.header.as_deref());
        principal == Some(header)
            || self.server.credential_headers.iter().any(|name| name == header)
    }

    pub fn credentials(&self) -> Credentials {
        let headers = self.headers.filtered(|name| self.is_credential(name));
        Credentials { headers, query: self.query.clone() }
    }

    /// A query alone does not count: it is as likely to be a setting that many callers share. Where
    /// the operator names a principal, nothing else counts.
    pub fn is_anonymous(&self) -> bool {
        if self.server.principal.is_some() {
            return self.principal.is_empty();
        }
        let names_caller = |(name, value): (&str, &[u8])| {
            self.is_credential(name) && !PROXY_CREDENTIALS.contains(&name) && !value.is_empty()
        };
        !self.headers.iter().any(names_caller)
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

    fn credential_parts(&self) -> impl Iterator<Item = &[u8]> {
        let names = self.server.credential_headers.iter();
        names.flat_map(|name| self.headers.all(name).flat_map(|value| [name.as_bytes(), value]))
    }
}

fn principal(server: &Server, headers: &Headers, platform: &dyn Platform) -> Option<Vec<u8>> {
    let source = server.principal.as_ref()?;
    match &source.header {
        Some(header) => Some(headers.all(header).collect::<Vec<_>>().join(&b'\n')),
        None => {
            let payload = source.jwt_payload.as_deref().unwrap_or("payload");
            platform.jwt_claim(payload, source.jwt_claim.as_deref()?)
        }
    }
}
