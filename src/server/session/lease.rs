//! Finding or opening the owner's session, and giving it back.

use super::handshake::{self, Declined, OnRoute};
use super::owner::{self, Holder, Owner};
use crate::client::quirks;
use crate::protocol::cookies;
use crate::protocol::http::{self, HeaderEdit};
use crate::runtime::budget::Permit;
use crate::runtime::event::{Callout, Resource, Signal};
use crate::runtime::inbox::CalloutFailure;
use crate::server::send::{self, NotRun, Reason};
use crate::server::{callout, http_sse, profile};
use crate::state::session_cookie::HeldSession;
use crate::state::upstream_sessions::{self, UpstreamEntry, UpstreamRecord};
use crate::state::{Key, Millis};

pub struct UpstreamSession<'a> {
    pub owner: &'a Owner<'a>,
    pub record: UpstreamRecord,
    pub storage: Storage,
    /// This request ran its handshake.
    pub is_new: bool,
    /// The request cannot go to the server ahead of a handshake.
    pub needs_handshake: bool,
    /// This request has the session's one GET stream.
    is_listener: bool,
    /// For what the server said of itself, which may be large.
    permit: Permit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// There has been no handshake yet.
    Unopened,
    /// It is in the table, for the owner's other requests too.
    Table,
    /// It is this request's alone, and ends with it.
    PerRequest,
    /// Only the client's word shows that it exists, so it is neither stored nor deleted.
    HeldByClient,
}

enum Claim {
    Found(Box<UpstreamRecord>, Storage),
    /// Another request is running the handshake.
    WaitUntil(Millis),
    Missing,
}

pub(super) fn id_digest(id: Option<&str>) -> Option<[u8; 8]> {
    id.map(|id| Key::of(&[id.as_bytes()]).short())
}

impl<'a> UpstreamSession<'a> {
    pub fn unopened(owner: &'a Owner<'a>, is_listener: bool) -> Self {
        Self {
            owner,
            record: UpstreamRecord::default(),
            storage: Storage::Unopened,
            is_new: false,
            needs_handshake: is_listener,
            is_listener,
            permit: owner.exchange.task.account.empty_permit(Resource::Bytes),
        }
    }

    /// Finds the owner's session, or opens one. A handshake is a callout only for a caller whom the
    /// route has let through. For any other it takes the request's place on the route, or else the
    /// session stays unopened, so that the request can go first.
    pub async fn acquire(
        &mut self,
        on_route: OnRoute<'_>,
        earlier: &mut Option<NotRun>,
    ) -> Result<(), Declined> {
        if self.find().await? {
            return Ok(());
        }
        let exchange = self.owner.exchange;
        let needs_route = profile::server(exchange).leaves_streams_open;
        if let Some(proof) = earlier.take_if(|_| needs_route) {
            return Err(send::redirect(exchange, proof).into());
        }
        if earlier.is_some() {
            profile::note_authorization(exchange, true);
            return self.open_or_redirect().await;
        }
        if !needs_route && profile::has_passed_authorization(exchange) {
            match self.open_by_callout().await {
                Err(Declined::Unreached(CalloutFailure::Silent)) => {}
                Err(Declined::Unreached(_) | Declined::Unanswered(_))
                    if !profile::do_callouts_reach_server(exchange) => {}
                opened => return opened,
            }
        } else if !needs_route
            && !self.needs_handshake
            && !quirks::of(&exchange.request).returns_cookies
        {
            return Ok(());
        }
        self.describe_anew(on_route, earlier).await.map(drop)
    }

    /// Says whether the owner has a session.
    pub async fn find(&mut self) -> Result<bool, Declined> {
        if self.find_in_table().await? {
            return Ok(true);
        }
        // A second listen cannot have the same session.
        match self.owner.held.as_ref().filter(|_| !self.is_listener || !self.owner.has_entry()) {
            Some(held) => self.take_held(held.clone()).map(|()| true),
            None => Ok(false),
        }
    }

    /// It waits for a handshake that another request is running.
    async fn find_in_table(&mut self) -> Result<bool, Declined> {
        let mut claim = self.claim();
        if let Claim::WaitUntil(until) = claim {
            self.owner.exchange.task.wait_for_other(self.owner.key, until).await?;
            claim = self.claim();
        }
        let Claim::Found(record, storage) = claim else { return Ok(false) };
        self.take(*record, storage).map(|()| true)
    }

    /// Runs a handshake whether or not the owner has a session, and returns the result of
    /// `server/discover` that it gives.
    pub async fn describe_anew(
        &mut self,
        on_route: OnRoute<'_>,
        earlier: &mut Option<NotRun>,
    ) -> Result<String, Declined> {
        let exchange = self.owner.exchange;
        if let Some(proof) = earlier.take_if(|_| profile::server(exchange).leaves_streams_open) {
            return Err(send::redirect(exchange, proof).into());
        }
        let route = earlier.is_none().then_some(on_route);
        earlier.get_or_insert_with(|| NotRun::new(Reason::Displaced, None));
        let record = Box::pin(handshake::open(self.owner, route)).await?;
        profile::note_authorization(exchange, true);
        let description = record.discovered.clone();
        self.adopt(record).map(|()| description)
    }

    /// For a request that the route has let through, and that has not run. A callout never ends if the
    /// server leaves its stream open, so the handshake then takes the route with the client's next try.
    pub(super) async fn open_or_redirect(&mut self) -> Result<(), Declined> {
        let (exchange, opened) = (self.owner.exchange, self.open_by_callout().await);
        if !matches!(opened, Err(Declined::Unreached(CalloutFailure::Silent))) {
            return opened;
        }
        profile::edit_server(exchange, |profile| profile.leaves_streams_open = true);
        Err(send::redirect(exchange, NotRun::new(Reason::Session, None)).into())
    }

    /// Only for a caller whom the route has let through. Requests that come together share one handshake.
    pub async fn open_by_callout(&mut self) -> Result<(), Declined> {
        let (owner, task) = (self.owner, &self.owner.exchange.task);
        let mut is_awaited = false;
        if owner.holder != Holder::Request {
            let until = task.now() + 2 * task.limits().callout_timeout_ms;
            owner.update(&mut |entry| {
                is_awaited = entry.is_none();
                entry.get_or_insert(UpstreamEntry::Opening { until });
            });
            if !is_awaited && self.find_in_table().await? {
                return Ok(());
            }
        }
        // Others may be waiting, and a half-opened session would never be deleted.
        let opened = task.uninterrupted(Box::pin(handshake::open(owner, None))).await;
        let adopted = opened.and_then(|record| self.adopt(record));
        if is_awaited {
            owner.update(&mut |entry| {
                entry.take_if(|entry| matches!(entry, UpstreamEntry::Opening { .. }));
            });
            task.publish(owner.key, Signal::Finished);
        }
        task.check_interruption()?;
        adopted
    }

    /// Makes a new session the owner's, unless another request has been quicker. A handshake with a
    /// server that has no sessions is kept even for an anonymous caller.
    pub(super) fn adopt(&mut self, mut record: UpstreamRecord) -> Result<(), Declined> {
        let held = self.owner.held.as_ref();
        record.ownership.replaces = held.and_then(|held| id_digest(held.id.as_deref()));
        self.is_new = true;
        self.take(record, Storage::PerRequest)?;
        if self.owner.holder != Holder::Request || self.record.id.is_none() {
            self.store()?;
        }
        Ok(())
    }

    /// Puts the session into the table. If that has another one of the owner's, it changes to that.
    pub(super) fn store(&mut self) -> Result<(), Declined> {
        let mut stored = handshake::for_table(&self.record);
        (stored.requests_in_flight, stored.has_listener) = (1, self.is_listener);
        let mut is_stored = false;
        self.owner.update(&mut |entry| {
            is_stored = match entry {
                // With no session there is only a description, of which the newest is best.
                Some(UpstreamEntry::Open(other)) => other.id.is_none() || !self.accepts(other),
                _ => true,
            };
            if is_stored {
                *entry = Some(UpstreamEntry::Open(Box::new(stored.clone())));
            }
        });
        self.schedule_sweep();
        if is_stored {
            self.storage = Storage::Table;
        } else if let Claim::Found(record, storage) = self.claim() {
            self.release();
            self.take(*record, storage)?;
        }
        Ok(())
    }

    /// Whether a stored session is the one that the owner's cookie names, or has replaced that.
    fn accepts(&self, record: &UpstreamRecord) -> bool {
        self.owner.held.as_ref().is_none_or(|held| {
            record.id == held.id || record.ownership.replaces == id_digest(held.id.as_deref())
        })
    }

    fn claim(&self) -> Claim {
        let (now, mut claim) = (self.owner.exchange.task.now(), Claim::Missing);
        self.owner.update(&mut |entry| {
            entry.take_if(
                |entry| matches!(entry, UpstreamEntry::Opening { until } if now >= *until),
            );
            claim = match entry {
                Some(UpstreamEntry::Opening { until }) => Claim::WaitUntil(*until),
                // It was left for one anonymous request, which takes it out of the table.
                Some(UpstreamEntry::Open(record))
                    if record.id.is_some() && self.owner.holder == Holder::Request =>
                {
                    let taken = Claim::Found(record.clone(), Storage::PerRequest);
                    *entry = None;
                    taken
                }
                // A session has room for one GET stream.
                Some(UpstreamEntry::Open(record))
                    if self.is_listener && record.has_listener && record.id.is_some() =>
                {
                    Claim::Missing
                }
                Some(UpstreamEntry::Open(record)) if self.accepts(record) => {
                    record.requests_in_flight += 1;
                    record.has_listener |= self.is_listener;
                    Claim::Found(record.clone(), Storage::Table)
                }
                _ => Claim::Missing,
            };
        });
        claim
    }

    fn take(&mut self, record: UpstreamRecord, storage: Storage) -> Result<(), Declined> {
        (self.record, self.storage) = (record, storage);
        // A client that sent back a cookie which changes would count as a new caller each time.
        if self.record.id.is_some() {
            self.owner.exchange.responder.withhold_cookies();
        }
        Ok(self.permit.resize(self.record.description_bytes())?)
    }

    /// Uses a session that the client has named.
    pub fn take_held(&mut self, held: HeldSession) -> Result<(), Declined> {
        let HeldSession { id, version, cookies, server_info, offers, needs_log_level } = held;
        let (mut location, mut ownership) =
            (handshake::location(self.owner), handshake::ownership(self.owner));
        // The client can write them, so they must not replace a cookie that authentication has seen.
        let own = self.owner.exchange.request.headers.text(cookies::COOKIE).unwrap_or_default();
        location.cookies = cookies::without(&cookies, &own);
        location.is_replicated |= !cookies.is_empty();
        ownership.is_held_by_client = true;
        let record = UpstreamRecord {
            id,
            version,
            server_info,
            offers,
            needs_log_level,
            location,
            ownership,
            ..UpstreamRecord::default()
        };
        self.take(record, Storage::HeldByClient)
    }

    /// Puts an anonymous request's unused session into the table, for its next try to take.
    pub fn leave_for_next_try(&mut self) -> Result<(), Declined> {
        match self.storage {
            Storage::PerRequest if self.owner.holder == Holder::Request => self.store(),
            _ => Ok(()),
        }
    }

    /// Keeps an anonymous request's session until the retry that resumes its call, or until it is idle.
    pub fn lend(&mut self) {
        if self.storage == Storage::PerRequest {
            let lent = UpstreamEntry::Open(Box::new(handshake::for_table(&self.record)));
            let exchange = self.owner.exchange;
            owner::update_entry(exchange, self.loan_key(), &mut |entry| {
                *entry = Some(lent.clone())
            });
            self.schedule_sweep();
            self.storage = Storage::HeldByClient;
        }
    }

    /// Makes the session end with this request, if it was lent to this caller.
    pub fn take_back(&mut self) {
        let mut was_lent = false;
        let exchange = self.owner.exchange;
        owner::update_entry(exchange, self.loan_key(), &mut |entry| {
            was_lent = entry.take().is_some()
        });
        if was_lent {
            self.storage = Storage::PerRequest;
        }
    }

    fn loan_key(&self) -> Key {
        Key::of(&[&self.owner.key.0, self.record.id.as_deref().unwrap_or_default().as_bytes()])
    }

    fn schedule_sweep(&self) {
        let task = &self.owner.exchange.task;
        let idle_at = task.now() + task.limits().upstream_session_idle_ms;
        upstream_sessions::sweep_no_later_than(task.runtime.store(), idle_at);
    }

    /// A session beside the owner's, which ends when it is dropped. `None` if the server gives none.
    pub(super) async fn open_aside(owner: &'a Owner<'a>) -> Result<Option<Self>, Declined> {
        let record = match Box::pin(handshake::open(owner, None)).await {
            Ok(record) if record.id.is_some() => record,
            Err(Declined::Stopped(stop)) => return Err(stop.into()),
            _ => return Ok(None),
        };
        let mut aside = Self::unopened(owner, false);
        aside.take(record, Storage::PerRequest).map(|()| Some(aside))
    }

    /// For a session that was opened only to see whether the server keeps any.
    pub fn close_if_unused(&mut self) {
        let is_unused = |entry: &mut UpstreamEntry| matches!(entry, UpstreamEntry::Open(stored) if stored.id == self.record.id && stored.requests_in_flight == 1);
        let mut is_removed = false;
        if self.is_new && self.storage == Storage::Table {
            self.owner.update(&mut |entry| is_removed = entry.take_if(is_unused).is_some());
        }
        if is_removed {
            self.storage = Storage::PerRequest;
        }
    }

    /// Edits the session, and the stored one if that is still this one.
    pub fn update(&mut self, change: impl Fn(&mut UpstreamRecord)) {
        change(&mut self.record);
        if self.storage == Storage::Table {
            self.owner.update(&mut |entry| match entry {
                Some(UpstreamEntry::Open(stored)) if stored.id == self.record.id => change(stored),
                _ => {}
            });
        }
    }

    /// Drops a session that the server does not know.
    pub fn forget(&mut self) {
        let id = std::mem::take(&mut self.record).id;
        if std::mem::replace(&mut self.storage, Storage::Unopened) == Storage::Table {
            self.owner.update(&mut |entry| {
                entry.take_if(|entry| matches!(entry, UpstreamEntry::Open(own) if own.id == id));
            });
        }
    }

    /// Anyone can make up a cookie, so one does not show that the route has let its holder through.
    pub fn may_call_out(&self) -> bool {
        self.storage != Storage::HeldByClient
            || profile::has_passed_authorization(self.owner.exchange)
    }

    pub fn headers(&self) -> Vec<HeaderEdit> {
        handshake::session_headers(&self.record, &self.owner.exchange.request)
    }

    pub fn callout(&self, body: String) -> Callout {
        callout::own_request(self.owner.exchange, &self.headers(), body)
    }

    fn release(&mut self) {
        let (task, is_listener) = (&self.owner.exchange.task, self.is_listener);
        self.update(|stored| {
            stored.requests_in_flight = stored.requests_in_flight.saturating_sub(1);
            stored.has_listener &= !is_listener;
            stored.last_used = task.now();
        });
        let Some(id) = self.record.id.as_ref().filter(|_| self.storage == Storage::PerRequest)
        else {
            return;
        };
        if http_sse::is_session(id) {
            http_sse::close(self.owner.exchange, id);
        } else {
            let mut deletion = self.callout(String::new());
            let edits = [http::set(http::METHOD, "DELETE"), http::unset(http::CONTENT_TYPE)];
            deletion.headers = deletion.headers.edited(&edits);
            task.start_unawaited_callout(deletion);
        }
    }
}

impl Drop for UpstreamSession<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
