//! What has arrived for an exchange, and has not been taken yet. All of it counts against its account.

use std::collections::VecDeque;
use std::rc::Rc;

use super::body::{Body, Chunks};
use super::budget::{self, Account, Permit};
use super::cause::Cause;
use super::event::{CalloutId, Event, Signal};
use super::stop::Stop;
use crate::protocol::error::RpcError;
use crate::protocol::http::Headers;
use crate::state::{Address, Key};

/// An exchange takes its signals as they come, so this many wait only if something is wrong.
const MAX_SIGNALS: usize = 256;

pub struct Inbox {
    account: Rc<Account>,
    max_body_bytes: usize,
    request: Chunks,
    has_request_ended: bool,
    own_response: ArrivingResponse,
    ridden_response: ArrivingResponse,
    /// The exchange whose POST carries this one's current trip.
    retry_post: Option<Address>,
    /// If this callout fails, the ridden response will never come.
    callout_of_ride: Option<CalloutId>,
    /// Responses to earlier callouts than this are dropped.
    pub(super) latest_callout: CalloutId,
    pub(super) callout: Option<Result<(Headers, Body), CalloutFailure>>,
    /// `None` while the exchange has no use for signals.
    pub(super) signals: Option<VecDeque<(Signal, Permit)>>,
    /// The digest of the id by which the client can cancel the exchange.
    pub(super) cancellable_as: Option<Key>,
    pub(super) outlives_stream: bool,
    pub(super) defers_interruptions: bool,
    pub(super) closed: Option<Closure>,
    pub(super) interruption: Option<Stop>,
}

/// Which request a response that arrives in pieces belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    OwnRoute,
    /// A later trip, on another request of the same client.
    Ride,
}

#[derive(Default)]
pub struct ArrivingResponse {
    pub head: Option<Headers>,
    /// `None` once nothing reads it any more.
    body: Option<Chunks>,
    pub has_ended: bool,
    is_discarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    Ordinary,
    /// Envoy could not take what was last written.
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalloutFailure {
    Silent,
    Transport,
}

impl ArrivingResponse {
    pub fn unread_bytes(&self) -> usize {
        self.body.as_ref().map_or(0, Chunks::len)
    }

    /// What has arrived since this was last called.
    pub fn take_body(&mut self) -> Option<Body> {
        self.body.as_mut().map(Chunks::take)
    }

    pub(super) fn discard(&mut self) {
        self.body = None;
        self.is_discarded = true;
    }

    fn is_awaited(&self) -> bool {
        !self.has_ended && !self.is_discarded
    }

    fn begin(account: &Rc<Account>, head: Headers, end: bool) -> Self {
        Self {
            head: Some(head),
            body: Some(Chunks::new(account)),
            has_ended: end,
            is_discarded: false,
        }
    }

    fn push(&mut self, chunk: Vec<u8>, end: bool) -> Result<(), Stop> {
        self.has_ended = end;
        self.body.as_mut().map_or(Ok(()), |body| body.push(chunk))
    }
}

/// Taking.
impl Inbox {
    pub fn has_request_begun(&self) -> bool {
        self.has_request_ended || self.request.len() > 0
    }

    pub fn take_request(&mut self) -> Option<Body> {
        self.has_request_ended.then(|| self.request.take())
    }

    pub fn response(&mut self, source: Source) -> &mut ArrivingResponse {
        match source {
            Source::OwnRoute => &mut self.own_response,
            Source::Ride => &mut self.ridden_response,
        }
    }

    pub fn take_callout(&mut self) -> Option<Result<(Headers, Body), CalloutFailure>> {
        self.callout.take()
    }

    pub fn take_signal(&mut self) -> Option<Signal> {
        self.signals.as_mut()?.pop_front().map(|(signal, _)| signal)
    }

    /// The other signals keep their places.
    pub fn take_signal_if(&mut self, is_wanted: impl Fn(&Signal) -> bool) -> Option<Signal> {
        let signals = self.signals.as_mut()?;
        let position = signals.iter().position(|(signal, _)| is_wanted(signal))?;
        signals.remove(position).map(|(signal, _)| signal)
    }

    /// Whether a [`Signal::Message`] is waiting.
    pub fn has_message(&self) -> bool {
        self.signals.iter().flatten().any(|(signal, _)| matches!(signal, Signal::Message { .. }))
    }

    /// For a latest callout that nothing waits for, and whose failure must end the wait for the ride.
    pub fn tie_ride_to_callout(&mut self) {
        self.callout_of_ride = Some(self.latest_callout);
    }

    pub fn closure(&self) -> Option<Closure> {
        self.closed
    }
}

/// Filing.
impl Inbox {
    pub(super) fn new(account: &Rc<Account>, has_body: bool, max_body_bytes: usize) -> Self {
        Self {
            account: Rc::clone(account),
            max_body_bytes,
            request: Chunks::new(account),
            has_request_ended: !has_body,
            own_response: ArrivingResponse::default(),
            ridden_response: ArrivingResponse::default(),
            retry_post: None,
            callout_of_ride: None,
            latest_callout: CalloutId::default(),
            callout: None,
            signals: None,
            cancellable_as: None,
            outlives_stream: false,
            defers_interruptions: false,
            closed: None,
            interruption: None,
        }
    }

    pub(super) fn expect_ride(&mut self, retry_post: Address) {
        (self.retry_post, self.callout_of_ride) = (Some(retry_post), None);
        self.ridden_response = ArrivingResponse::default();
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(&self.account, false, 0);
    }

    /// Returns the receipt for a signal that it does not take.
    pub(super) fn file(&mut self, event: Event) -> Option<(Address, Signal)> {
        if let Event::Signal(Signal::Check { from, to }) = event {
            return Some((from, Signal::Alive(to)));
        }
        let bounce = if let Event::Signal(signal) = &event { signal.bounce() } else { None };
        match self.try_to_file(event) {
            Ok(true) => return None,
            Ok(false) => {}
            Err(stop) => _ = self.interruption.get_or_insert(stop),
        }
        bounce
    }

    fn try_to_file(&mut self, event: Event) -> Result<bool, Stop> {
        match event {
            Event::Wake => {}
            Event::RequestBody { chunk, end } => {
                if self.has_request_ended && !chunk.is_empty() {
                    return Err(
                        RpcError::invalid_request("The body is over its content-length").into()
                    );
                }
                if self.request.len() + chunk.len() > self.max_body_bytes {
                    return Err(Stop::request_too_large());
                }
                self.request.push(chunk)?;
                self.has_request_ended |= end;
            }
            Event::ResponseHead { headers, end } => {
                self.own_response = ArrivingResponse::begin(&self.account, headers, end)
            }
            Event::ResponseBody { chunk, end } => self.own_response.push(chunk, end)?,
            Event::CalloutResponse { id, response } if self.callout_of_ride == Some(id) => {
                let status = response.map_or(502, |(head, _)| head.status());
                if status >= 300 && self.ridden_response.is_awaited() {
                    let why = format!("The request has failed with HTTP status {status}");
                    return Err(Stop::failed(why).because(Cause::of_status(status)));
                }
            }
            Event::CalloutResponse { id, .. } if id != self.latest_callout => {}
            Event::CalloutResponse { response, .. } => {
                // It stands if the body cannot be held, so that an uninterrupted wait ends too.
                self.callout = Some(Err(CalloutFailure::Transport));
                if let Some((head, body)) = response {
                    self.callout = Some(Ok((head, Body::new(&self.account, body)?)));
                }
            }
            Event::Signal(signal) => return self.file_signal(signal),
            Event::Misconfigured(fix) => {
                return Err(Stop::refused(500, Cause::Misconfigured, RpcError::internal(fix)));
            }
            Event::Closed { was_cut_short: true } => self.closed = Some(Closure::CutShort),
            Event::Closed { was_cut_short: false } => self.closed = Some(Closure::Ordinary),
        }
        Ok(true)
    }

    fn file_signal(&mut self, signal: Signal) -> Result<bool, Stop> {
        match signal {
            Signal::Cancel(id) if self.cancellable_as == Some(id) => return Err(Stop::Cancelled),
            Signal::SessionEnded => return Err(Stop::session_ended()),
            Signal::Revoked(resource) => return Err(budget::exhausted(resource)),
            Signal::RideHead { from, head, end } if self.retry_post == Some(from) => {
                self.ridden_response = ArrivingResponse::begin(&self.account, head, end);
            }
            Signal::RideChunk { from, bytes, end } if self.retry_post == Some(from) => {
                self.ridden_response.push(bytes, end)?
            }
            Signal::RideBroken { from }
                if self.retry_post == Some(from) && self.ridden_response.is_awaited() =>
            {
                return Err(Stop::failed(
                    "The retry was broken off, by the server or with the POST that carried it",
                )
                .because(Cause::EndedEarly));
            }
            Signal::Cancel(_)
            | Signal::RideHead { .. }
            | Signal::RideChunk { .. }
            | Signal::RideBroken { .. } => return Ok(false),
            // These are for held calls only, and a client can forge the reference that addresses them.
            Signal::Answer { .. } | Signal::Resume { .. } if self.cancellable_as.is_none() => {
                return Ok(false);
            }
            signal => {
                let Some(signals) =
                    self.signals.as_mut().filter(|signals| signals.len() < MAX_SIGNALS)
                else {
                    return Ok(false);
                };
                let permit = self.account.reserve(signal.heap_bytes())?;
                signals.push_back((signal, permit));
            }
        }
        Ok(true)
    }
}
