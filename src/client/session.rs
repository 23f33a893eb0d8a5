//! The session that a request names: its record, or what its id can rebuild of that.

use std::cell::Cell;

use super::exchange::Exchange;
use super::quirks;
use crate::config::UpstreamEra;
use crate::protocol::error::{RpcError, excerpt};
use crate::protocol::http;
use crate::protocol::json::Document;
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::revision::{Feature, Revision};
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::event::Signal;
use crate::runtime::stats::Stat;
use crate::runtime::stop::Stop;
use crate::state::session_id::{Negotiated, SessionId};
use crate::state::sessions::{GetStream, SessionRecord};
use crate::state::table::{Change, Value};
use crate::state::{Key, Millis};
use crate::translate::envelope::Envelope;

/// How long a client may take to open its GET, after `initialize` or after the last one closed.
pub const STREAM_GRACE: Millis = 3000;

pub struct Session<'a> {
    pub exchange: &'a Exchange,
    /// `None` for a request without a session id.
    pub key: Option<Key>,
    /// As it was when the request arrived.
    pub record: SessionRecord,
    /// Anyone can make up an id, so a record is created only for a request that the route has let
    /// through.
    may_store: Cell<bool>,
    _permit: Permit,
}

impl<'a> Session<'a> {
    pub fn load(exchange: &'a Exchange) -> Result<Self, Stop> {
        let (request, responder) = (&exchange.request, &exchange.responder);
        let session = match request.session_id() {
            Some(id) => Self::find(exchange, id)?,
            None => {
                let negotiated =
                    Negotiated::undeclared(request.revision.unwrap_or(Revision::UNSTATED));
                Self::with(exchange, None, SessionRecord::new(negotiated), true)?
            }
        };
        responder.log.set_revision(session.revision());
        responder.note_origin(session.record.negotiated.origin);
        if session.record.deleted || request.server.upstream_era == UpstreamEra::Legacy {
            return Err(Stop::unknown_session());
        }
        if request.revision.is_none()
            && let Some(version) = request.headers.text(http::PROTOCOL_VERSION)
        {
            let why = format!("Unsupported MCP-Protocol-Version: {}", excerpt(&version));
            return Err(RpcError::invalid_request(why).into());
        }
        if request.sse_session.is_some() {
            let GetStream::Open(stream) = session.record.stream else {
                return Err(stream_is_elsewhere());
            };
            responder.use_sse_stream(stream);
        }
        Ok(session)
    }

    fn find(exchange: &'a Exchange, id: &[u8]) -> Result<Self, Stop> {
        let endpoint = exchange.request.endpoint();
        let id = SessionId::decode(id, &endpoint).ok_or_else(Stop::unknown_session)?;
        let key = key(exchange, &endpoint, id.random);
        match exchange.task.table(exchange.limits().max_sessions).get(key) {
            Some(record) => Self::with(exchange, Some(key), record, true),
            None if id.negotiated.is_well_formed() => {
                Self::with(exchange, Some(key), SessionRecord::new(id.negotiated), false)
            }
            None => Err(Stop::unknown_session()),
        }
    }

    /// A session that is not stored yet, and its id. `in_id` is what the id carries of `record`.
    pub fn create(
        exchange: &'a Exchange,
        record: SessionRecord,
        in_id: Negotiated,
    ) -> Result<(Self, String), Stop> {
        let (endpoint, random) = (exchange.request.endpoint(), exchange.platform().random());
        let session = Self::with(exchange, Some(key(exchange, &endpoint, random)), record, false)?;
        Ok((session, SessionId { random, negotiated: in_id }.encode(&endpoint)))
    }

    fn with(
        exchange: &'a Exchange,
        key: Option<Key>,
        record: SessionRecord,
        may_store: bool,
    ) -> Result<Self, Stop> {
        // A stream keeps the subscribed URIs in up to three filters besides.
        let _permit =
            exchange.task.account.reserve(record.heap_bytes() + 3 * record.subscription_bytes())?;
        Ok(Self { exchange, key, record, may_store: Cell::new(may_store), _permit })
    }

    pub fn revision(&self) -> Revision {
        self.record.negotiated.revision
    }

    pub fn may_store(&self) -> bool {
        self.may_store.get()
    }

    /// Call it once the server has answered the request.
    pub fn allow_storing(&self) {
        self.may_store.set(true);
    }

    /// The record as it is now.
    pub fn current(&self) -> SessionRecord {
        let table = self.exchange.task.table(self.exchange.limits().max_sessions);
        self.key.and_then(|key| table.get(key)).unwrap_or_else(|| self.rebuilt())
    }

    /// Edits the record, which is rebuilt first if it has been evicted. `change` may run again.
    pub fn update<T: Default>(&self, mut change: impl FnMut(&mut SessionRecord) -> T) -> T {
        let mut outcome = T::default();
        self.edit(&mut |record| outcome = change(record));
        outcome
    }

    fn edit(&self, change: &mut dyn FnMut(&mut SessionRecord)) {
        let Some(key) = self.key.filter(|_| self.may_store()) else {
            return change(&mut self.rebuilt());
        };
        let edit = |stored: &mut Option<_>| change(stored.get_or_insert_with(|| self.rebuilt()));
        if self.exchange.task.update(self.exchange.limits().max_sessions, key, edit)
            == Change::Added
        {
            self.exchange.platform().count(Stat::Gauge(SessionRecord::TABLE), 1);
        }
    }

    fn rebuilt(&self) -> SessionRecord {
        SessionRecord::new(self.record.negotiated.clone())
    }

    pub fn end(&self) {
        self.update(|record| {
            *record =
                SessionRecord { deleted: true, ..SessionRecord::new(record.negotiated.clone()) }
        });
        self.publish(Signal::SessionEnded);
    }

    pub fn publish(&self, signal: Signal) {
        if let Some(key) = self.key {
            self.exchange.task.publish(key, signal);
        }
    }

    /// Lets the session's end and its other signals reach the exchange.
    pub fn subscribe(&self) {
        if let Some(key) = self.key {
            self.exchange.task.subscribe(key);
        }
    }

    pub fn accept_cancellation(&self, request_id: &str) {
        self.subscribe();
        self.exchange.task.be_cancellable_as(request_digest(request_id));
    }

    pub fn cancel(&self, request_id: &str) {
        self.publish(Signal::Cancel(request_digest(request_id)));
    }

    /// Whether the client would resume this request's stream if it ended early.
    pub fn can_resume(&self) -> bool {
        let has_get = || self.current().stream.is_open_or_expected(self.exchange.task.now());
        self.key.is_some()
            && self.reconnects()
            && self.exchange.responder.can_stream()
            && (!quirks::of(&self.exchange.request).may_not_resume || has_get())
    }

    /// Whether the client reopens a stream that ends, and honours `retry:`.
    pub fn reconnects(&self) -> bool {
        self.revision().supports(Feature::Reconnection)
            && !quirks::of(&self.exchange.request).never_reconnects
    }

    /// It declares sampling, elicitation and roots only where the bridge has a way to ask.
    pub fn envelope(&self) -> Envelope {
        let client = &self.record.negotiated.client;
        let with_inputs = client.inputs.any()
            && self.exchange.request.server.input_requests
            && (self.record.stream.is_open_or_expected(self.exchange.task.now())
                || self.can_resume());
        Envelope::new(client, with_inputs, self.record.log_level)
    }

    pub fn set_filter_state(&self, request: &Request<'_>) {
        let log = &self.exchange.responder.log;
        if log.is_filter_state_on() {
            let info = Document::parse(self.record.negotiated.client.client_info.as_bytes());
            log.set_filter_state(info.as_ref().ok().map(Document::root), request);
        }
    }
}

fn key(exchange: &Exchange, endpoint: &str, random: [u8; 16]) -> Key {
    let request = &exchange.request;
    Key::of(&[request.server.name.as_bytes(), endpoint.as_bytes(), &random, &request.principal])
}

fn request_digest(id: &str) -> Key {
    Key::of(&[jsonrpc::id_key(id).as_bytes()])
}

fn stream_is_elsewhere() -> Stop {
    let why =
        "The session's SSE stream is closed, or is on another replica: HTTP+SSE needs affinity";
    Stop::refused(404, Cause::UnknownSession, RpcError::invalid_request(why))
}
