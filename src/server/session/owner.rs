//! Whose session a modern request uses. None is shared between callers that the bridge can tell apart.

use super::reaper;
use crate::client::{ClientRequest, Exchange, identity, quirks};
use crate::config::AnonymousSessions;
use crate::protocol::cookies::COOKIE;
use crate::protocol::http;
use crate::runtime::budget::Permit;
use crate::runtime::event::Signal;
use crate::runtime::platform::Platform;
use crate::runtime::stop::Stop;
use crate::server::hop;
use crate::state::Key;
use crate::state::kept_state::Scope;
use crate::state::profiles::ServerProfile;
use crate::state::session_cookie::{CookieValue, HeldSession, SessionCookie};
use crate::state::table::{Change, Tenant, Value};
use crate::state::upstream_sessions::UpstreamEntry;
use crate::translate::declaration::Declaration;
use crate::translate::envelope::Received;

/// What a modern client's exchange takes in memory beyond what every exchange is charged.
const FLOW_BYTES: usize = 3 * 1024;

const DECLARATION_BYTES: usize = 64 * 1024;

/// A client's own jar has one for each request that it sent before it had any.
const MAX_COOKIES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The client that has returned this cookie.
    Cookie(SessionCookie),
    /// A client that is known to return cookies, once a redirect has given it this one.
    PendingCookie(SessionCookie),
    /// All clients that declare the same, and have the same principal or else credentials.
    Caller,
    /// Nothing shows who sent the request, so its session ends with it.
    Request,
}

pub struct Owner<'a> {
    pub exchange: &'a Exchange,
    pub client: Declaration,
    pub holder: Holder,
    /// Of its entry in the table of sessions.
    pub key: Key,
    /// The caller at this server, whichever client it uses.
    pub identity: Key,
    pub scope: Scope,
    pub tenant: Tenant,
    /// The session in its cookie.
    pub held: Option<HeldSession>,
    /// The scope of the cookie that it may be offered. `None` if it has one, or is to get none.
    pub(super) offer: Option<Scope>,
    /// The session that is stored for it under a key of format 1, which may have state.
    pub(super) inherited: Option<String>,
    _permit: Permit,
}

/// The caller's key, and whether it has a name. A name stays when a token is refreshed.
pub(super) fn identity_of(request: &ClientRequest, platform: &dyn Platform) -> (Key, bool) {
    if !request.principal.is_empty() {
        return (request.key_of(&request.principal, |_| false), true);
    }
    match request
        .server
        .principal
        .is_none()
        .then(|| identity::verified_subjects(platform))
        .flatten()
    {
        Some(subjects) => {
            let may_hold_token = |header: &str| header == "authorization" || header == COOKIE;
            (request.key_of(&subjects.0, |header| !may_hold_token(header)), true)
        }
        None => (request.caller_key(), false),
    }
}

/// The part of a cookie's scope that tells one jar's clients and URLs apart. It leaves out the
/// capabilities, which a client may change from one request to the next.
pub(super) fn cookie_client(request: &ClientRequest, client: &Declaration) -> [u8; 4] {
    let (endpoint, origin) = (request.endpoint(), request.headers.get(http::ORIGIN));
    let (query, info) = (request.query.as_bytes(), client.client_info.as_bytes());
    Key::of(&[endpoint.as_bytes(), query, origin.unwrap_or_default(), info]).short()
}

pub(super) fn cookie_name_digest(name: &str) -> [u8; 8] {
    Key::of(&[name.as_bytes()]).short()
}

impl<'a> Owner<'a> {
    pub fn of(
        exchange: &'a Exchange,
        envelope: &Received<'_>,
        profile: &ServerProfile,
    ) -> Result<Self, Stop> {
        let (request, settings) = (&*exchange.request, &*exchange.request.server);
        let client =
            Declaration::new(envelope.client_info, Some(envelope.capabilities), DECLARATION_BYTES);
        let (origin, capabilities) = (request.headers.get(http::ORIGIN), client.capabilities(true));
        let declared =
            [origin.unwrap_or_default(), client.client_info.as_bytes(), capabilities.as_bytes()];
        let (cluster, route) = (exchange.route_cluster(), exchange.platform().route_name());
        let route = route.as_deref().filter(|name| !name.is_empty()).unwrap_or(cluster);
        let scope = Scope {
            client: Key::of(&declared).short(),
            route: Key::of(&[route.as_bytes()]).short(),
        };
        let cookie_scope = Scope { client: cookie_client(request, &client), ..scope };

        let (identity, has_name) = identity_of(request, exchange.platform());
        let is_servers = |name: &str| profile.cookie_names.contains(&cookie_name_digest(name));
        let is_known = has_name
            || (settings.principal.is_none()
                && identity::has_credentials(settings, &request.headers, is_servers));
        let may_share = is_known || settings.anonymous_sessions == Some(AnonymousSessions::Shared);
        // Where the operator has said whose session it is, that stands.
        let takes_cookie =
            request.principal.is_empty() && (is_known || settings.anonymous_sessions.is_none());
        let returned = returned_cookie(request, cookie_scope).filter(|_| takes_cookie);
        let keeps_no_sessions = profile.gave_session.is_some_and(|handshake| !handshake.value);
        let old_key = format_1_key(request, cluster, declared);
        let inherited = stored_id(exchange, old_key).filter(|_| returned.is_none() && may_share);
        let offer = Some(cookie_scope)
            .filter(|_| takes_cookie && returned.is_none() && inherited.is_none());
        let holder = match (returned, offer) {
            (Some(cookie), _) if cookie.value != CookieValue::Shared => {
                Holder::Cookie(cookie.clone())
            }
            (_, Some(scope))
                if quirks::of(request).returns_cookies
                    && !request.was_given_cookie
                    && !keeps_no_sessions =>
            {
                Holder::PendingCookie(new_cookie(exchange, scope))
            }
            _ if may_share => Holder::Caller,
            _ => Holder::Request,
        };
        let (key, held) = match &holder {
            _ if inherited.is_some() => (old_key, None),
            Holder::Cookie(cookie) | Holder::PendingCookie(cookie) => {
                (Key::of(&[&cookie.key(identity).0, cluster.as_bytes()]), cookie.session(identity))
            }
            Holder::Caller | Holder::Request => {
                (Key::of(&[&identity.0, cluster.as_bytes(), &Key::of(&declared).0]), None)
            }
        };
        let tenant = Tenant {
            address: Key::of(&[exchange.client_ip().as_bytes()]).short(),
            credentials: Key::of(&Vec::from_iter(request.credential_parts())).short(),
        };
        let bytes = FLOW_BYTES + client.client_info.len() + capabilities.len();
        let _permit = exchange.task.account.reserve(bytes)?;
        Ok(Self {
            exchange,
            client,
            holder,
            key,
            identity,
            scope,
            tenant,
            held,
            offer,
            inherited,
            _permit,
        })
    }

    pub fn cookie(&self) -> Option<&SessionCookie> {
        match &self.holder {
            Holder::Cookie(cookie) | Holder::PendingCookie(cookie) => Some(cookie),
            Holder::Caller | Holder::Request => None,
        }
    }

    /// Whether the client can answer a server's questions, and the bridge can carry them.
    pub async fn can_be_asked(&self) -> Result<bool, Stop> {
        Ok(self.client.inputs.any()
            && self.exchange.request.server.input_requests
            && Box::pin(hop::is_available(self.exchange)).await?)
    }

    /// For the debug log.
    pub fn describe(&self) -> &'static str {
        match self.holder {
            Holder::Cookie(_) | Holder::PendingCookie(_) => "the cookie's",
            Holder::Caller => "the caller's",
            Holder::Request => "this request's alone",
        }
    }

    pub(super) fn has_entry(&self) -> bool {
        stored_id(self.exchange, self.key).is_some()
    }

    pub(super) fn update(&self, change: &mut dyn FnMut(&mut Option<UpstreamEntry>)) {
        update_entry(self.exchange, self.key, change);
    }
}

pub(super) fn new_cookie(exchange: &Exchange, scope: Scope) -> SessionCookie {
    SessionCookie::new(scope, exchange.task.now(), exchange.platform().random())
}

/// Of several, the one that has state decides, and otherwise the first.
fn returned_cookie(request: &ClientRequest, scope: Scope) -> Option<&SessionCookie> {
    let mut own = request.session_cookies.iter().take(MAX_COOKIES).filter(|own| own.scope == scope);
    own.clone().find(|cookie| cookie.value != CookieValue::Unused).or_else(|| own.next())
}

/// A session that is stored under this key stays there until it falls idle.
fn format_1_key(request: &ClientRequest, cluster: &str, declared: [&[u8]; 3]) -> Key {
    let server = request.server_key();
    let mut caller = vec![&server.0[..], &request.principal, request.query.as_bytes()];
    caller.extend(request.credential_parts().filter(|_| request.principal.is_empty()));
    let at_cluster = Key::of(&[&Key::of(&caller).0, cluster.as_bytes()]);
    let [origin, client_info, capabilities] = declared;
    Key::of(&[&at_cluster.0, origin, client_info, capabilities])
}

fn stored_id(exchange: &Exchange, key: Key) -> Option<String> {
    match exchange.task.table(exchange.limits().max_upstream_sessions).get(key)? {
        UpstreamEntry::Open(record) => record.id,
        UpstreamEntry::Opening { .. } => None,
    }
}

pub(super) fn update_entry(
    exchange: &Exchange,
    key: Key,
    change: &mut dyn FnMut(&mut Option<UpstreamEntry>),
) {
    let task = &exchange.task;
    let capacity = task.limits().max_upstream_sessions;
    let Change::Evicted(key, value) = task.update(capacity, key, change) else { return };
    // Others may be waiting for the evicted handshake.
    task.publish(key, Signal::Finished);
    let evicted = UpstreamEntry::from_bytes(&value);
    if let Some(deletion) =
        evicted.and_then(|entry| reaper::deletion(&task.runtime, entry, reaper::EVICTED))
    {
        task.start_unawaited_callout(deletion);
    }
}
