//! Whom a session with a legacy server belongs to, and its entry in the table. It is never shared
//! between callers that the bridge can tell apart.

use std::cell::Cell;

use super::reaper;
use crate::config::AnonymousSessions;
use crate::flows::parts::{Exchange, Upstream};
use crate::protocol::http;
use crate::runtime::budget::Permit;
use crate::runtime::event::Signal;
use crate::runtime::stop::Stop;
use crate::state::Key;
use crate::state::table::{Change, Value};
use crate::state::upstream_sessions::{Location, UpstreamEntry};
use crate::translate::declaration::Declaration;
use crate::translate::envelope::Received;

/// What a modern client's exchange takes in memory beyond what `dispatch` charges to every exchange.
const FLOW_BYTES: usize = 3 * 1024;

const DECLARATION_BYTES: usize = 64 * 1024;

/// How the request's era probe ended, which decides what a successful handshake proves of the era.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probed {
    No,
    /// It found no modern server.
    Refused,
    /// The server turned it away unread, as a modern one might do to this caller alone.
    TurnedAway,
}

/// One server, cluster, caller, Origin and client.
pub struct Caller<'a> {
    pub exchange: &'a Exchange,
    /// The client's stream may be gone by the time of the last callouts.
    pub upstream: Upstream,
    pub client: Declaration,
    pub key: Key,
    /// The table had an entry for it when the request arrived.
    pub has_session: bool,
    pub probe: Probed,
    /// A response has shown a balancer that pins by cookie.
    pub has_seen_balancer: Cell<bool>,
    /// A digest of the client's IP address.
    pub address: [u8; 8],
    _permit: Permit,
}

impl<'a> Caller<'a> {
    pub fn new(
        exchange: &'a Exchange,
        envelope: &Received<'_>,
        probe: Probed,
    ) -> Result<Self, Stop> {
        let (request, upstream) = (&exchange.request, exchange.upstream());
        let client =
            Declaration::new(envelope.client_info, Some(envelope.capabilities), DECLARATION_BYTES);
        let (origin, declared) =
            (request.headers.get(http::ORIGIN).unwrap_or_default(), client.capabilities(true));
        let key_of = |caller: Key| {
            Key::of(&[&caller.0, origin, client.client_info.as_bytes(), declared.as_bytes()])
        };
        let is_stored = |&key: &Key| {
            exchange
                .task
                .table(exchange.limits().max_upstream_sessions)
                .get::<UpstreamEntry>(key)
                .is_some()
        };
        let key = key_of(Key::of(&[
            &request.lasting_caller_key().0,
            upstream.route_cluster().as_bytes(),
        ]));
        // Release 0.1.0 keeps a session by the credentials, whatever the cluster.
        let stored = Some(key)
            .filter(is_stored)
            .or_else(|| Some(key_of(request.caller_key())).filter(is_stored));
        Ok(Self {
            exchange,
            key: stored.unwrap_or(key),
            has_session: stored.is_some(),
            probe,
            has_seen_balancer: Cell::new(false),
            address: Key::of(&[exchange.platform().client_ip().unwrap_or_default().as_bytes()])
                .short(),
            _permit: exchange
                .task
                .account
                .reserve(FLOW_BYTES + client.client_info.len() + declared.len())?,
            upstream,
            client,
        })
    }

    /// Whether its requests use one session, or each has its own.
    pub fn may_share(&self) -> bool {
        let request = &self.exchange.request;
        !request.is_anonymous()
            || request.server.anonymous_sessions == Some(AnonymousSessions::Shared)
    }

    pub fn location(&self, cookies: String) -> Location {
        Location {
            server: self.exchange.request.server.name.to_string(),
            target: self.upstream.target(),
            is_replicated: self.has_seen_balancer.get() || !cookies.is_empty(),
            cookies,
            opened_from: self.address,
        }
    }

    pub fn update(&self, change: &mut dyn FnMut(&mut Option<UpstreamEntry>)) {
        let task = &self.exchange.task;
        if let Change::Evicted(key, value) =
            task.update(task.limits().max_upstream_sessions, self.key, change)
        {
            // Others may be waiting for the evicted handshake.
            task.publish(key, Signal::Finished);
            let evicted = UpstreamEntry::from_bytes(&value);
            if let Some(deletion) =
                evicted.and_then(|entry| reaper::deletion(&task.runtime, entry, reaper::EVICTED))
            {
                task.start_unawaited_callout(deletion);
            }
        }
    }
}
