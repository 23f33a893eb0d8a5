//! One request's use of a session with a legacy server.

use super::caller::{Caller, Probed};
use super::handshake::{self, Opener, OrDeclined};
use super::resumption::ResumptionPoint;
use crate::flows::era::{self, Evidence};
use crate::flows::parts::ignore_requests;
use crate::flows::{peers, quirks};
use crate::protocol::cookies;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::method::Method;
use crate::runtime::budget::Permit;
use crate::runtime::event::{Callout, Resource, Signal};
use crate::runtime::stats::Loss;
use crate::runtime::stop::Stop;
use crate::state::Millis;
use crate::state::upstream_sessions::{self, UpstreamEntry, UpstreamRecord};

/// Each answer copies the client's headers, and one chunk can hold thousands of requests.
const MAX_ANSWERS_AT_ONCE: usize = 64;

/// A change goes to every worker.
const MAX_CHANGE_BYTES: usize = 4096;

pub struct UpstreamSession<'a> {
    pub caller: &'a Caller<'a>,
    pub record: UpstreamRecord,
    pub kind: Kind,
    /// This request ran its handshake.
    pub is_new: bool,
    is_listener: bool,
    /// For what the server said of itself, which may be large.
    permit: Permit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It is in the table, for the caller's other requests too.
    Shared,
    /// It is this request's alone, and ends with it.
    Own,
    /// The client holds its id in a `requestState`, to resume a call. It is neither stored nor deleted.
    Lent,
    /// There has been no handshake yet.
    Unopened,
}

enum Claim {
    Found(Box<UpstreamRecord>, Kind),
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

fn claim(caller: &Caller<'_>, is_listener: bool, may_wait: bool) -> Claim {
    let (now, mut claim) = (caller.exchange.task.now(), Claim::OpenOwn);
    caller.update(&mut |entry| {
        claim = match entry {
            // It was left for one anonymous request, which takes it out of the table.
            Some(UpstreamEntry::Open(record)) if record.id.is_some() && !caller.may_share() => {
                let taken = Claim::Found(record.clone(), Kind::Own);
                *entry = None;
                taken
            }
            // A session has room for one GET stream.
            Some(UpstreamEntry::Open(record))
                if is_listener && record.has_listener && record.id.is_some() =>
            {
                Claim::OpenOwn
            }
            Some(UpstreamEntry::Open(record)) => {
                record.requests_in_flight += 1;
                record.has_listener |= is_listener;
                record.location.get_or_insert_with(|| caller.location(String::new()));
                Claim::Found(record.clone(), Kind::Shared)
            }
            Some(UpstreamEntry::Opening { until }) if now < *until && may_wait => {
                Claim::WaitUntil(*until)
            }
            Some(UpstreamEntry::Opening { until }) if now < *until => Claim::OpenOwn,
            _ if caller.may_share() => {
                *entry = Some(UpstreamEntry::Opening {
                    until: now + 2 * caller.exchange.limits().callout_timeout_ms,
                });
                Claim::OpenForAll
            }
            _ => Claim::OpenOwn,
        }
    });
    claim
}

/// Getting one and giving it back.
impl<'a> UpstreamSession<'a> {
    fn new(caller: &'a Caller<'a>, record: UpstreamRecord, kind: Kind, is_listener: bool) -> Self {
        let permit = caller.exchange.task.account.empty_permit(Resource::Bytes);
        Self { caller, record, kind, is_new: false, is_listener, permit }
    }

    pub async fn acquire(
        caller: &'a Caller<'a>,
        is_listener: bool,
        opener: Opener,
    ) -> Result<OrDeclined<Self>, Stop> {
        let mut session = Self::new(caller, handshake::no_session(), Kind::Unopened, is_listener);
        let opened = match opener {
            Opener::Later => return Ok(Ok(session)),
            Opener::Callout => session.find_or_open().await?,
            Opener::Route(passage, checked) => {
                let opened = Box::pin(handshake::open(caller, Some((passage, checked)))).await?;
                opened.map(|record| {
                    peers::admit(caller.exchange);
                    session.adopt(record, caller.may_share());
                })
            }
        };
        caller.exchange.task.check_interruption()?;
        if opened.is_ok() && caller.probe != Probed::No {
            let holds_for_all = session.is_new && caller.probe == Probed::Refused;
            era::report(
                caller.exchange,
                if holds_for_all { Evidence::Initialized } else { Evidence::SessionReused },
            );
        }
        // A client that sent back a cookie which changes would count as a new caller each time.
        if session.kind == Kind::Shared && session.record.id.is_some() {
            caller.exchange.responder.withhold_cookies();
        }
        session.permit.resize(session.record.description_bytes())?;
        Ok(opened.map(|()| session))
    }

    /// The session in which a retry resumes its call.
    pub fn named_by(caller: &'a Caller<'a>, point: &ResumptionPoint) -> Self {
        // The client can write the point, so it must not replace a cookie that authentication has seen.
        let own = caller.exchange.request.headers.text(cookies::COOKIE).unwrap_or_default();
        let record = UpstreamRecord {
            id: point.session_id.clone(),
            version: point.version.clone(),
            location: Some(caller.location(cookies::without(&point.cookies, &own))),
            ..handshake::no_session()
        };
        Self::new(caller, record, Kind::Lent, false)
    }

    /// Keeps the session alive for the client's retry, and returns what that retry must bring.
    pub fn lend(&mut self, alias: &str, last_event_id: String) -> ResumptionPoint {
        let ends_session = self.kind == Kind::Own;
        if ends_session {
            self.kind = Kind::Lent;
        }
        ResumptionPoint {
            last_event_id,
            alias: alias.to_owned(),
            session_id: self.record.id.clone(),
            version: self.record.version.clone(),
            cookies: self
                .record
                .location
                .as_ref()
                .map(|location| location.cookies.clone())
                .unwrap_or_default(),
            ends_session,
        }
    }

    async fn find_or_open(&mut self) -> Result<OrDeclined<()>, Stop> {
        let (caller, task) = (self.caller, &self.caller.exchange.task);
        let mut claimed = claim(caller, self.is_listener, true);
        if let Claim::WaitUntil(until) = claimed {
            task.wait_for_other(caller.key, until).await?;
            claimed = claim(caller, self.is_listener, false);
        }
        if let Claim::Found(record, kind) = claimed {
            self.record = *record;
            self.kind = kind;
            return Ok(Ok(()));
        }
        let is_for_all = matches!(claimed, Claim::OpenForAll);
        // Others may be waiting, and a half-opened session would never be deleted.
        let opened = task.uninterrupted(Box::pin(handshake::open(caller, None))).await;
        let opened = opened.map(|opened| opened.map(|record| self.adopt(record, is_for_all)));
        if is_for_all {
            caller.update(&mut |entry| {
                _ = entry.take_if(|entry| matches!(entry, UpstreamEntry::Opening { .. }))
            });
            task.publish(caller.key, Signal::Finished);
        }
        opened
    }

    /// A handshake with a server that has no sessions is kept even for an anonymous caller.
    fn adopt(&mut self, record: UpstreamRecord, is_for_all: bool) {
        let task = &self.caller.exchange.task;
        self.record = record;
        self.kind = Kind::Own;
        self.is_new = true;
        if (!is_for_all && self.record.id.is_some())
            || self.record.description_bytes() > upstream_sessions::MAX_BYTES
        {
            return;
        }
        let stored = UpstreamRecord {
            requests_in_flight: 1,
            has_listener: self.is_listener,
            ..self.record.clone()
        };
        self.caller.update(&mut |entry| {
            self.kind = Kind::Own;
            if !matches!(entry, Some(UpstreamEntry::Open(_))) {
                self.kind = Kind::Shared;
                *entry = Some(UpstreamEntry::Open(Box::new(stored.clone())));
            }
        });
        upstream_sessions::sweep_no_later_than(
            task.runtime.store(),
            task.now() + task.limits().upstream_session_idle_ms,
        );
    }

    /// Puts a session that nothing has used into the table, for the client's next request to take.
    /// Returns `false` if it is too large for that.
    pub fn leave_for_next_request(&mut self) -> bool {
        if self.kind == Kind::Own && self.is_new {
            self.adopt(self.record.clone(), true);
        }
        self.record.description_bytes() <= upstream_sessions::MAX_BYTES
    }

    /// For a session that was opened only to see whether the server keeps any.
    pub fn close_if_new(&mut self) {
        let is_unused = |entry: &mut UpstreamEntry| matches!(entry, UpstreamEntry::Open(stored) if stored.id == self.record.id && stored.requests_in_flight == 1);
        if self.is_new && self.kind == Kind::Shared {
            let mut is_removed = false;
            self.caller.update(&mut |entry| is_removed = entry.take_if(is_unused).is_some());
            if is_removed {
                self.kind = Kind::Own;
            }
        }
    }

    /// Tells the operator what a client that could speak the server's revision would have kept.
    pub fn report_losses(&self, method: Method) {
        let (exchange, request) = (self.caller.exchange, &self.caller.exchange.request);
        if self.record.id.is_none() {
            return;
        }
        if self.is_new && self.caller.client.inputs.any() {
            exchange.report_avoidable_loss(
                Loss::DroppedCapability,
                "it cannot ask a modern client for elicitation, sampling or roots",
            );
        }
        if !self.caller.may_share() && method != Method::Discover {
            exchange.report_avoidable_loss(Loss::DiscardedSession, "each request with no credentials gets a session of its own, so no state carries over. Give the client a credential, or set anonymous_sessions to shared");
        }
        let is_from_elsewhere = self
            .record
            .location
            .as_ref()
            .is_some_and(|location| location.opened_from != self.caller.address);
        if !self.is_new
            && request.principal.is_empty()
            && (method == Method::Discover || is_from_elsewhere)
        {
            exchange.report_avoidable_loss(Loss::SharedSession, "a second client with the same credentials shares a session and its state. Set a principal that tells the callers apart");
        }
    }

    /// Keeps a response's cookies, unless the server has no sessions: anonymous callers share that record.
    pub fn note_cookies(&mut self, head: &Headers) {
        let is_wanted = self.record.id.is_some() && head.has(cookies::SET_COOKIE);
        let Some(location) = self.record.location.as_mut().filter(|_| is_wanted) else { return };
        location.cookies = cookies::updated(&location.cookies, head);
        location.is_replicated = true;
        self.update(|stored| stored.location.clone_from(&self.record.location));
    }

    /// Edits the stored session, if it is still this one.
    pub fn update(&self, mut change: impl FnMut(&mut UpstreamRecord)) {
        if self.kind == Kind::Shared {
            self.caller.update(&mut |entry| match entry {
                Some(UpstreamEntry::Open(stored)) if stored.id == self.record.id => change(stored),
                _ => {}
            });
        }
    }

    /// Drops a session that the server does not know.
    pub fn forget(&mut self) {
        let id = self.record.id.take();
        if std::mem::replace(&mut self.kind, Kind::Unopened) == Kind::Shared {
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
        Ok(Box::pin(Self::acquire(self.caller, self.is_listener, Opener::Callout))
            .await?
            .map(|session| *self = session))
    }
}

/// The bridge's own messages in it.
impl UpstreamSession<'_> {
    pub fn callout(&self, body: String) -> Callout {
        handshake::callout(self.caller, &self.record, body)
    }

    pub fn headers(&self) -> Vec<HeaderEdit> {
        handshake::session_headers(&self.record, &self.caller.exchange.request)
    }

    pub async fn request(&self, method: Method, params: &str) -> Result<RequestOutcome, Stop> {
        let exchange = self.caller.exchange;
        let id = exchange.fresh_id();
        let callout = self.callout(jsonrpc::request(Some(&id), method, params));
        let Ok(mut response) = self.caller.upstream.call(callout).await? else {
            return Ok(RequestOutcome::Failed);
        };
        if response.may_refuse_session() {
            let body = response.whole_body().await?;
            let is_gone =
                quirks::is_session_gone(self.record.id.is_some(), response.status, &body)?;
            return Ok(if is_gone { RequestOutcome::SessionGone } else { RequestOutcome::Failed });
        }
        let is_result = |answer: &Response<'_>| answer.outcome.is_ok();
        let answer =
            response.read_answer(&exchange.responder, &id, &mut ignore_requests, is_result).await?;
        Ok(if answer == Some(true) { RequestOutcome::Succeeded } else { RequestOutcome::Failed })
    }

    /// After a failure that a lost session might explain: drops the session if a `ping` fails too.
    pub async fn forget_if_broken(&mut self) -> Result<(), Stop> {
        let exchange = self.caller.exchange;
        let id = exchange.fresh_id();
        let ping = self.callout(jsonrpc::request(Some(&id), Method::Ping, "{}"));
        let Ok(mut response) = self.caller.upstream.call(ping).await? else { return Ok(()) };
        let blames_session = response
            .read_answer(&exchange.responder, &id, &mut ignore_requests, quirks::blames_session)
            .await?;
        if blames_session.unwrap_or(quirks::may_mean_lost_session(response.status)) {
            self.forget();
        }
        Ok(())
    }

    /// Whether some replica still knows the session. It is taken as replicated from now on.
    pub async fn is_on_another_replica(&mut self) -> Result<bool, Stop> {
        if let Some(location) = &mut self.record.location {
            location.is_replicated = true;
        }
        self.update(|stored| stored.location.clone_from(&self.record.location));
        Ok(self.request(Method::Ping, "{}").await? != RequestOutcome::SessionGone)
    }

    /// Gives the caller's listens a notification of a change that has come on a call's stream.
    pub fn announce_change(&self, notification: &Request<'_>) {
        let text = match notification.method {
            Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => {
                jsonrpc::request(None, notification.method, "{}")
            }
            // In a session of this request's own, the listens are other callers'.
            Method::ResourceUpdated
                if self.kind == Kind::Shared
                    && notification.json.raw().len() <= MAX_CHANGE_BYTES =>
            {
                notification.json.raw().to_owned()
            }
            _ => return,
        };
        self.caller.exchange.task.publish(self.caller.key, Signal::Changed(text));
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
        if self.kind == Kind::Own && self.record.id.is_some() {
            let mut deletion = self.callout(String::new());
            deletion.headers = deletion
                .headers
                .edited(&[http::set(http::METHOD, "DELETE"), http::unset(http::CONTENT_TYPE)]);
            task.start_unawaited_callout(deletion);
        }
    }
}
