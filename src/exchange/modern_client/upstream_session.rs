//! One request's use of a session with a legacy server. A session is never shared between callers.

use super::handshake::{self, OrDeclined};
use super::reaper;
use crate::config::AnonymousSessions;
use crate::exchange::parts::{Exchange, Upstream, ignore_requests};
use crate::exchange::quirks;
use crate::exchange::runtime::budget::Permit;
use crate::exchange::runtime::event::{Callout, Resource, Signal};
use crate::exchange::runtime::stop::Stop;
use crate::protocol::error::RpcError;
use crate::protocol::http;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::method::Method;
use crate::protocol::revision::Revision;
use crate::state::table::{Change, Value};
use crate::state::upstream_sessions::{self, UpstreamEntry, UpstreamRecord};
use crate::state::{Key, Millis};
use crate::translate::declaration::Declaration;
use crate::translate::envelope::Received;

const DECLARATION_BYTES: usize = 64 * 1024;

/// Each answer copies the client's headers, and one chunk can hold thousands of requests.
const MAX_ANSWERS_AT_ONCE: usize = 64;

/// Whom a session belongs to: one server, one caller, one Origin and one client.
pub struct Caller<'a> {
    pub exchange: &'a Exchange,
    /// The client's stream may be gone by the time of the last callouts.
    pub upstream: Upstream,
    client: Declaration,
    key: Key,
    _permit: Permit,
}

pub struct UpstreamSession<'a> {
    pub caller: &'a Caller<'a>,
    pub record: UpstreamRecord,
    /// The session is in the table. If not, it is this request's alone and ends with it.
    pub is_shared: bool,
    /// This request ran its handshake.
    pub is_new: bool,
    is_listener: bool,
    /// For what the server said of itself, which may be large.
    permit: Permit,
}

enum Claim {
    Found(Box<UpstreamRecord>),
    WaitUntil(Millis),
    OpenForAll,
    OpenOwn,
}

/// How a request of the bridge's own has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    Succeeded,
    Failed,
    SessionGone,
}

impl<'a> Caller<'a> {
    pub fn new(exchange: &'a Exchange, envelope: &Received<'_>) -> Result<Self, Stop> {
        let request = &exchange.request;
        let revision = request.revision.unwrap_or(Revision::NEWEST_MODERN);
        let client = Declaration::new(
            envelope.client_info,
            Some(envelope.capabilities),
            revision,
            DECLARATION_BYTES,
        );
        let (origin, declared) =
            (request.headers.get(http::ORIGIN).unwrap_or_default(), client.capabilities(true));
        let key = Key::of(&[
            &request.caller_key().0,
            origin,
            client.client_info.as_bytes(),
            declared.as_bytes(),
        ]);
        let _permit = exchange.task.account.reserve(client.client_info.len() + declared.len())?;
        Ok(Self { exchange, upstream: exchange.upstream(), client, key, _permit })
    }

    fn update(&self, change: &mut dyn FnMut(&mut Option<UpstreamEntry>)) {
        let task = &self.exchange.task;
        if let Change::Evicted(key, value) =
            task.update(task.limits().max_upstream_sessions, self.key, change)
        {
            // Others may be waiting for the evicted handshake.
            task.publish(key, Signal::Finished);
            if let Some(deletion) = UpstreamEntry::from_bytes(&value)
                .and_then(|entry| reaper::deletion(&task.runtime, entry))
            {
                task.start_unawaited_callout(deletion);
            }
        }
    }

    fn claim(&self, is_listener: bool, may_wait: bool) -> Claim {
        let (request, now) = (&self.exchange.request, self.exchange.task.now());
        let may_share = !request.is_anonymous()
            || request.server.anonymous_sessions == AnonymousSessions::Shared;
        let mut claim = Claim::OpenOwn;
        self.update(&mut |entry| {
            claim = match entry {
                // A session has room for one GET stream.
                Some(UpstreamEntry::Open(record))
                    if is_listener && record.has_listener && record.id.is_some() =>
                {
                    Claim::OpenOwn
                }
                Some(UpstreamEntry::Open(record)) => {
                    record.requests_in_flight += 1;
                    record.has_listener |= is_listener;
                    // Release 0.1.0 stores none.
                    record.target.get_or_insert_with(|| self.upstream.target());
                    Claim::Found(record.clone())
                }
                Some(UpstreamEntry::Opening { until }) if now < *until && may_wait => {
                    Claim::WaitUntil(*until)
                }
                Some(UpstreamEntry::Opening { until }) if now < *until => Claim::OpenOwn,
                _ if may_share => {
                    *entry = Some(UpstreamEntry::Opening {
                        until: now + 2 * self.exchange.limits().callout_timeout_ms,
                    });
                    Claim::OpenForAll
                }
                _ => Claim::OpenOwn,
            }
        });
        claim
    }
}

/// Getting one and giving it back.
impl<'a> UpstreamSession<'a> {
    pub async fn acquire(
        caller: &'a Caller<'a>,
        is_listener: bool,
    ) -> Result<OrDeclined<Self>, Stop> {
        let task = &caller.exchange.task;
        let mut claim = caller.claim(is_listener, true);
        if let Claim::WaitUntil(until) = claim {
            task.wait_for_other(caller.key, until).await?;
            claim = caller.claim(is_listener, false);
        }
        let permit = task.account.empty_permit(Resource::Bytes);
        let mut session = match claim {
            Claim::Found(record) => Self {
                caller,
                record: *record,
                is_shared: true,
                is_new: false,
                is_listener,
                permit,
            },
            _ => {
                let is_for_all = matches!(claim, Claim::OpenForAll);
                // Others may be waiting, and a half-opened session would never be deleted.
                let opening = handshake::open(caller.exchange, &caller.upstream, &caller.client);
                let opened = task.uninterrupted(Box::pin(opening)).await.map(|opened| {
                    let session = |record| Self {
                        caller,
                        record,
                        is_shared: false,
                        is_new: true,
                        is_listener,
                        permit,
                    };
                    opened.map(session).map(|session| session.shared_if(is_for_all))
                });
                if is_for_all {
                    caller.update(&mut |entry| {
                        _ = entry.take_if(|entry| matches!(entry, UpstreamEntry::Opening { .. }))
                    });
                    task.publish(caller.key, Signal::Finished);
                }
                task.check_interruption()?;
                match opened? {
                    Ok(session) => session,
                    Err(declined) => return Ok(Err(declined)),
                }
            }
        };
        session.permit.resize(session.record.description_bytes())?;
        Ok(Ok(session))
    }

    /// A handshake with a server that has no sessions is kept even for an anonymous caller.
    fn shared_if(mut self, is_for_all: bool) -> Self {
        let (caller, task) = (self.caller, &self.caller.exchange.task);
        if (!is_for_all && self.record.id.is_some())
            || self.record.description_bytes() > upstream_sessions::MAX_BYTES
        {
            return self;
        }
        let target = Some(caller.upstream.target());
        let stored = UpstreamRecord {
            requests_in_flight: 1,
            has_listener: self.is_listener,
            target,
            ..self.record.clone()
        };
        caller.update(&mut |entry| {
            self.is_shared = !matches!(entry, Some(UpstreamEntry::Open(_)));
            if self.is_shared {
                *entry = Some(UpstreamEntry::Open(Box::new(stored.clone())));
            }
        });
        upstream_sessions::sweep_no_later_than(
            task.runtime.store(),
            task.now() + task.limits().upstream_session_idle_ms,
        );
        self
    }

    /// Edits the stored session, if it is still this one.
    pub fn update(&self, mut change: impl FnMut(&mut UpstreamRecord)) {
        if self.is_shared {
            self.caller.update(&mut |entry| match entry {
                Some(UpstreamEntry::Open(stored)) if stored.id == self.record.id => change(stored),
                _ => {}
            });
        }
    }

    /// Drops a session that the server does not know.
    pub fn forget(&mut self) {
        let id = self.record.id.take();
        if std::mem::take(&mut self.is_shared) {
            self.caller.update(&mut |entry| {
                _ = entry.take_if(
                    |entry| matches!(entry, UpstreamEntry::Open(stored) if stored.id == id),
                )
            });
        }
    }

    /// Replaces a session that the server does not know.
    pub async fn renew(&mut self) -> Result<OrDeclined<()>, Stop> {
        self.forget();
        Ok(Box::pin(Self::acquire(self.caller, self.is_listener))
            .await?
            .map(|session| *self = session))
    }
}

/// The bridge's own messages in it.
impl UpstreamSession<'_> {
    pub fn callout(&self, body: String) -> Callout {
        self.caller.upstream.own_request(&handshake::session_headers(&self.record), body)
    }

    pub async fn request(&self, method: Method, params: &str) -> Result<RequestOutcome, Stop> {
        let exchange = self.caller.exchange;
        let id = exchange.fresh_id();
        let Ok(mut response) = self
            .caller
            .upstream
            .call(self.callout(jsonrpc::request(Some(&id), method, params)))
            .await?
        else {
            return Ok(RequestOutcome::Failed);
        };
        if matches!(response.status, 400 | 404) {
            let is_gone = quirks::is_session_gone(
                self.record.id.is_some(),
                &id,
                response.status,
                &response.whole_body().await?,
            )?;
            return Ok(if is_gone { RequestOutcome::SessionGone } else { RequestOutcome::Failed });
        }
        let is_result = |answer: &Response<'_>| answer.outcome.is_ok();
        Ok(
            match response
                .read_answer(&exchange.responder, &id, &mut ignore_requests, is_result)
                .await?
            {
                Some(true) => RequestOutcome::Succeeded,
                _ => RequestOutcome::Failed,
            },
        )
    }

    /// Answers a request from the server at once, since a modern client cannot be asked.
    pub fn answer_server(&self, request: &Request<'_>, id: Json<'_>) {
        let task = &self.caller.exchange.task;
        if task.new_callouts() < MAX_ANSWERS_AT_ONCE {
            task.start_unawaited_callout(self.callout(match request.method {
                Method::Ping => jsonrpc::result(id.raw(), "{}"),
                _ => jsonrpc::error(
                    Some(id.raw()),
                    &RpcError::method_not_found(&request.method_name),
                ),
            }));
        }
    }
}

impl Drop for UpstreamSession<'_> {
    fn drop(&mut self) {
        let task = &self.caller.exchange.task;
        self.update(|stored| {
            stored.requests_in_flight = stored.requests_in_flight.saturating_sub(1);
            stored.has_listener &= !self.is_listener;
            stored.last_used = task.now();
        });
        if !self.is_shared && self.record.id.is_some() {
            let mut deletion = self.callout(String::new());
            deletion.headers = deletion
                .headers
                .edited(&[http::set(http::METHOD, "DELETE"), http::unset(http::CONTENT_TYPE)]);
            task.start_unawaited_callout(deletion);
        }
    }
}
