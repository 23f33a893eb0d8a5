//! The state that a caller's tools have left in a session, so that no call succeeds in another one.
//!
//! The session in which a tool has run is noted in the client's cookie, or else in a table that
//! outlives the session. A call that would run elsewhere gets one error in place of that.

use super::lease::{Storage, UpstreamSession, id_digest};
use super::owner::{self, Holder, Owner};
use crate::client::ClientRequest;
use crate::runtime::stats::Loss;
use crate::runtime::worker::Runtime;
use crate::server::profile;
use crate::state::Key;
use crate::state::kept_state::{self, KeptState, MAX_SESSIONS, Scope, StatefulSession};
use crate::state::profiles::ServerProfile;
use crate::state::session_cookie::{CookieValue, HeldSession, SessionCookie};
use crate::state::table::Table;

/// A longer description of the server is left out of a cookie.
const MAX_SERVER_INFO_BYTES: usize = 512;

/// Whether any client of the request's caller may have left state in a session.
pub fn has_kept_state(runtime: &Runtime, request: &ClientRequest, profile: &ServerProfile) -> bool {
    let is_noted = || {
        let (store, now) = (runtime.store(), runtime.platform.now());
        let capacity = kept_state::capacity(runtime.config.limits.max_upstream_sessions);
        let (identity, _) = owner::identity_of(request, &*runtime.platform);
        let kept = Table { store, capacity, now }.get::<KeptState>(identity).unwrap_or_default();
        kept.sessions.iter().any(|session| session.id.is_some())
    };
    request.session_cookies.iter().any(SessionCookie::is_sealed)
        || (profile.has_kept_state && is_noted())
}

impl Owner<'_> {
    /// Whether the client has state in a session, by whichever route.
    pub fn has_state(&self) -> bool {
        let is_own = |each: &StatefulSession| each.scope.client == self.scope.client;
        self.sealed_cookie().is_some()
            || self.noted().iter().any(|each| is_own(each) && each.id.is_some())
    }

    /// For a call that goes to a modern server, where none of that state is.
    pub fn give_up_state(&self) {
        self.forget_state(self.sealed_cookie(), &|scope| scope.client == self.scope.client);
    }

    fn forget_state(&self, cookie: Option<&SessionCookie>, is_lost: &dyn Fn(Scope) -> bool) {
        if let Some(cookie) = cookie {
            self.exchange.responder.set_cookie(&cookie.with_value(CookieValue::Unused));
        }
        self.edit_noted(&|sessions| sessions.retain(|each| !is_lost(each.scope)));
        self.exchange.debug(format_args!("the session with the caller's state is lost"));
        let why = "a session in which tools have run is gone, and its caller has been told";
        self.exchange.report_loss(Loss::DiscardedSession, why);
    }

    fn sealed_cookie(&self) -> Option<&SessionCookie> {
        let request = &self.exchange.request;
        let client = owner::cookie_client(request, &self.client);
        request.session_cookies.iter().find(|own| own.is_sealed() && own.scope.client == client)
    }

    fn noted(&self) -> Vec<StatefulSession> {
        let table = self.exchange.task.table(self.capacity());
        table.get::<KeptState>(self.state_key()).unwrap_or_default().sessions
    }

    fn edit_noted(&self, edit: &dyn Fn(&mut Vec<StatefulSession>)) {
        self.exchange.task.update(
            self.capacity(),
            self.state_key(),
            |kept: &mut Option<KeptState>| {
                let mut sessions = kept.take().unwrap_or_default().sessions;
                edit(&mut sessions);
                sessions.drain(..sessions.len().saturating_sub(MAX_SESSIONS));
                *kept =
                    (!sessions.is_empty()).then_some(KeptState { tenant: self.tenant, sessions });
            },
        );
    }

    fn note(&self, id: Option<[u8; 8]>) {
        let session = StatefulSession { scope: self.scope, id };
        if !self.noted().contains(&session) {
            profile::edit_server(self.exchange, |profile| profile.has_kept_state = true);
            self.edit_noted(&|sessions| {
                sessions.retain(|each| each.scope != self.scope);
                sessions.push(session);
            });
        }
    }

    /// A session under a key of format 1 may have state, of which nothing is noted.
    pub fn note_inherited_session(&self) {
        if self.inherited.is_some() && self.noted().iter().all(|each| each.scope != self.scope) {
            self.note(id_digest(self.inherited.as_deref()));
        }
    }

    fn state_key(&self) -> Key {
        self.cookie().map_or(self.identity, |cookie| cookie.key(self.identity))
    }

    fn capacity(&self) -> usize {
        kept_state::capacity(self.exchange.limits().max_upstream_sessions)
    }
}

impl UpstreamSession<'_> {
    /// Whether the owner's tools have run in another session than this.
    pub fn lacks_earlier_state(&self) -> bool {
        let owner = self.owner;
        match owner.cookie() {
            // A cookie that does not open was sealed for other credentials.
            Some(cookie) if cookie.is_sealed() => {
                owner.held.as_ref().is_none_or(|held| held.id != self.record.id)
            }
            _ if owner.holder == Holder::Request => false,
            _ => {
                let id = id_digest(self.record.id.as_deref());
                owner.noted().iter().any(|each| each.scope == owner.scope && each.id != id)
            }
        }
    }

    /// For the call that tells the owner of the loss. The next one runs.
    pub fn give_up_earlier_state(&self) {
        let cookie = self.owner.cookie().filter(|cookie| cookie.is_sealed());
        self.owner.forget_state(cookie, &|scope| scope == self.owner.scope);
    }

    /// Whether a tool's effect on the session would be lost, and the operator has not accepted that.
    pub fn would_lose_state(&self) -> bool {
        self.owner.holder == Holder::Request
            && self.record.id.is_some()
            && self.owner.exchange.request.server.anonymous_sessions.is_none()
    }

    /// Gives the response a cookie with which the client has a session of its own from now on.
    pub fn offer_cookie(&self) {
        let exchange = self.owner.exchange;
        match (&self.owner.holder, self.owner.offer.filter(|_| self.record.id.is_some())) {
            (Holder::PendingCookie(cookie), Some(_)) => exchange.responder.set_cookie(cookie),
            (_, Some(scope)) => exchange.responder.set_cookie(&owner::new_cookie(exchange, scope)),
            (_, None) => {}
        }
    }

    /// The same for a client that has begun to depend on its caller's session, and must stay there.
    pub fn offer_shared_cookie(&self) {
        let exchange = self.owner.exchange;
        let is_shared = self.owner.holder == Holder::Caller && self.record.id.is_some();
        if let Some(scope) = self.owner.offer.filter(|_| is_shared) {
            let cookie = owner::new_cookie(exchange, scope).with_value(CookieValue::Shared);
            exchange.responder.set_cookie(&cookie);
        }
    }

    /// Notes that a tool which is not read-only may have run.
    pub fn note_state(&mut self) {
        let owner = self.owner;
        let keeps_none =
            || profile::server(owner.exchange).gave_session.is_some_and(|own| !own.value);
        if owner.holder == Holder::Request || (self.record.id.is_none() && keeps_none()) {
            return;
        }
        let is_held = self.record.ownership.is_held_by_client;
        if self.record.id.is_some() && self.sealed().is_some() {
            if !is_held {
                self.update(|record| record.ownership.is_held_by_client = true);
            }
            return self.renew_cookie();
        }
        owner.note(id_digest(self.record.id.as_deref()));
        self.offer_shared_cookie();
    }

    /// Brings the client's cookie up to date with a session that has its state.
    pub fn renew_cookie(&self) {
        let is_current = self.record.ownership.is_held_by_client
            && self.storage != Storage::PerRequest
            && self.owner.held.as_ref().is_none_or(|held| held.id == self.record.id);
        if let Some(cookie) = is_current.then(|| self.sealed()).flatten()
            && Some(&cookie) != self.owner.cookie()
        {
            self.owner.exchange.responder.set_cookie(&cookie);
        }
    }

    pub fn as_held(&self) -> HeldSession {
        let record = &self.record;
        let is_short = record.server_info.len() <= MAX_SERVER_INFO_BYTES;
        HeldSession {
            id: record.id.clone(),
            version: record.version.clone(),
            cookies: record.location.cookies.clone(),
            server_info: if is_short { record.server_info.clone() } else { String::new() },
            offers: record.offers,
            needs_log_level: record.needs_log_level,
        }
    }

    /// `None` if the owner has no cookie, or the session is too large for one.
    fn sealed(&self) -> Option<SessionCookie> {
        self.owner.cookie()?.holding(self.owner.identity, &self.as_held())
    }
}
