//! Gets a held call's messages to the client: on its POST, on the session's GET, or by resumption.

use std::collections::VecDeque;

use super::held_call_ref::HeldCallRef;
use super::responder::Phase;
use super::session::{STREAM_GRACE, Session};
use crate::protocol::sse;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Resource, Signal};
use crate::runtime::inbox::Closure;
use crate::runtime::stop::Stop;
use crate::state::sessions::GetStream;
use crate::state::{Address, Millis};

/// The values of `retry:` for a client that should come back at once, and for one that need not.
pub const REOPEN_AT_ONCE_MS: u32 = 10;
pub const REOPEN_MS: u32 = 1000;

/// How long a result waits for the GET that fetches it.
const COLLECTION_WAIT: Millis = 30_000;

/// How long events may wait for a resuming GET while the server works for the client.
const DEPARTURE_WAIT: Millis = 5000;

/// How long the POST may take to close after its last write.
const CLOSE_WAIT: Millis = 1000;

/// How often the same events are sent again. Each GET gets a copy, which Envoy holds until it is read.
const MAX_REPEATS: usize = 4;

pub struct ClientChannel<'a> {
    session: &'a Session<'a>,
    pub reference: HeldCallRef,
    /// There once the POST has ended early, so that only resuming GETs reach the client.
    resumption: Option<Resumption>,
    /// The POST has ended with no message, so the response goes on the session's GET.
    responds_on_get: bool,
}

struct Resumption {
    /// Events by number, kept until a GET shows that the client has them.
    outbox: VecDeque<(u32, String)>,
    permit: Permit,
    waiting: Option<Address>,
    /// The last event that was sent to a GET, and the last that a GET took.
    sent_up_to: u32,
    taken_up_to: u32,
    repeats: usize,
    uncollected_since: Option<Millis>,
}

impl<'a> ClientChannel<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        session.exchange.task.accept_signals();
        Self {
            session,
            reference: HeldCallRef::first(session.exchange),
            resumption: None,
            responds_on_get: false,
        }
    }

    pub fn can_resume(&self) -> bool {
        self.session.can_resume() && !self.responds_on_get
    }

    /// Ends the POST, for a client that reads its GET only then.
    pub fn move_to_get(&mut self) {
        let exchange = self.session.exchange;
        if self.resumption.is_some()
            || !self.has_channel()
            || exchange.responder.phase() == Phase::Done
        {
            return;
        }
        self.responds_on_get = true;
        exchange.task.outlive_stream();
        match exchange.responder.phase() {
            Phase::Held => exchange.responder.accept(),
            _ => exchange.responder.end_with_events(sse::KEEPALIVE.to_owned()),
        }
    }

    /// Whether the client is listening on a GET, or is about to.
    pub fn has_channel(&self) -> bool {
        self.resumption.is_some()
            || self.session.current().stream.is_open_or_expected(self.session.exchange.task.now())
    }

    /// Whether a GET of the client's is there now.
    pub fn has_open_channel(&self) -> bool {
        match &self.resumption {
            Some(resumption) => resumption.waiting.is_some(),
            None => matches!(self.session.current().stream, GetStream::Open(_)),
        }
    }

    /// Fails if the client has left. Once its POST has ended, the only sign of that is that no GET comes.
    pub fn require_client(&self) -> Result<(), Stop> {
        let now = self.session.exchange.task.now();
        let has_left = match &self.resumption {
            Some(resumption) => {
                resumption.uncollected_since.is_some_and(|since| now > since + DEPARTURE_WAIT)
            }
            None => self.responds_on_get && !self.has_channel(),
        };
        if has_left { Err(Stop::Closed) } else { Ok(()) }
    }

    /// Sends a progress notification at once, or drops it if the client has no stream to take it.
    pub fn report_progress(&mut self, notification: &str) -> Result<(), Stop> {
        let event = sse::message(notification);
        if self.resumption.is_some() || (!self.has_channel() && self.can_resume()) {
            return self.send_by_resumption(&event);
        }
        self.send_progress()?;
        self.notify(event);
        Ok(())
    }

    pub async fn ask(&mut self, questions: String) -> Result<(), Stop> {
        let why = "The server needs input, but the client has no open GET stream that can take the request";
        if self.try_ask(questions).await? {
            Ok(())
        } else {
            Err(Stop::failed(why).because(Cause::CannotAsk))
        }
    }

    /// Says whether there was a way to send the requests.
    pub async fn try_ask(&mut self, requests: String) -> Result<bool, Stop> {
        self.send_progress()?;
        if self.resumption.is_none() && self.push_on_get(&requests).await? {
            return Ok(true);
        }
        if self.can_resume() {
            self.send_by_resumption(&requests)?;
        }
        Ok(self.can_resume())
    }

    /// Sends on the notifications that the server has made so far. The call's own stream can take
    /// only one more write, so with no other way they wait for the result.
    pub fn send_progress(&mut self) -> Result<(), Stop> {
        let (task, responder) = (&self.session.exchange.task, &self.session.exchange.responder);
        if !(1..=task.limits().max_stream_bytes).contains(&responder.backlog_bytes()) {
            return Ok(());
        }
        if self.resumption.is_some() {
            return self.send_by_resumption("");
        }
        if let GetStream::Open(stream) = self.session.current().stream {
            task.send(stream, Signal::Push { events: responder.take_backlog(), from: None });
        }
        Ok(())
    }

    fn send_by_resumption(&mut self, events: &str) -> Result<(), Stop> {
        let responder = &self.session.exchange.responder;
        let point = sse::resumption_point(&self.reference.advance().to_text(), REOPEN_AT_ONCE_MS);
        let events = responder.take_backlog() + events + &point;
        if self.resumption.is_none() && responder.has_room_for(&events) {
            self.leave_post(events);
            return Ok(());
        }
        self.keep_for_resumption(events)
    }

    /// Sends events on the session's GET if that is open, and drops them otherwise.
    pub fn notify(&self, events: String) {
        if let (GetStream::Open(stream), None) = (self.session.current().stream, &self.resumption) {
            self.session.exchange.task.send(stream, Signal::Push { events, from: None });
        }
    }

    /// Delivers the call's response.
    pub async fn conclude(&mut self, message: String) -> Result<(), Stop> {
        let (task, responder) = (&self.session.exchange.task, &self.session.exchange.responder);
        let event = sse::message(&message);
        if responder.has_room_for(&event) {
            let is_last_write = responder.phase() == Phase::AwaitingLastWrite;
            responder.respond(200, message);
            if is_last_write {
                self.repeat_if_cut_short(&event).await?;
            }
            return Ok(());
        }
        let events = responder.take_backlog() + &event;
        drop((message, event));
        if !self.can_resume() {
            if !self.push_on_get(&events).await? {
                let why = "The result is too large for a response that has already begun, and the client has no GET stream that can take it";
                return Err(Stop::failed(why).because(Cause::BufferLimit));
            }
            responder.end_with_events(String::new());
            return Ok(());
        }
        // After an error with no id, the TypeScript client would open a second plain GET.
        let last_point = sse::resumption_point(&self.reference.advance().to_text(), REOPEN_MS);
        self.keep_for_resumption(events + &last_point)?;
        let deadline = task.now() + COLLECTION_WAIT.min(task.limits().input_timeout_ms);
        while self
            .resumption
            .as_ref()
            .is_some_and(|resumption| resumption.taken_up_to < self.reference.number)
        {
            self.on_signal(task.next_signal(deadline).await?.ok_or(Stop::Closed)?);
        }
        Ok(())
    }

    /// Takes a signal that the call itself has no use for.
    pub fn on_signal(&mut self, signal: Signal) {
        let task = &self.session.exchange.task;
        match (&signal, &mut self.resumption) {
            (Signal::Resume { session, after, from }, Some(resumption))
                if self.session.key == Some(*session) =>
            {
                resumption.outbox.retain(|(number, _)| number > after);
                if let Some(replaced) = resumption.waiting.replace(*from) {
                    task.send(replaced, Signal::Undelivered);
                }
                self.serve_waiting_get();
            }
            (Signal::Delivered, Some(resumption)) => {
                resumption.taken_up_to = resumption.sent_up_to;
                resumption.uncollected_since = None;
            }
            _ => task.bounce(&signal),
        }
    }

    /// The SDK clients take a response on the GET, even after their POST has been reset.
    async fn repeat_if_cut_short(&mut self, event: &str) -> Result<(), Stop> {
        let task = &self.session.exchange.task;
        task.outlive_stream();
        let _held = task.account.reserve(event.len());
        if task.wait(Some(task.now() + CLOSE_WAIT), |inbox| inbox.closure()).await?
            == Some(Closure::CutShort)
        {
            self.push_on_get(event).await?;
        }
        Ok(())
    }

    /// Says whether the session's GET took the events. It waits for one that is about to open.
    async fn push_on_get(&mut self, events: &str) -> Result<bool, Stop> {
        let task = &self.session.exchange.task;
        // It would only break the stream.
        if events.len() > task.limits().max_stream_bytes {
            let what = "The server's message is too large for the client's GET stream";
            return if self.can_resume() {
                Ok(false)
            } else {
                Err(Stop::over_limit(200, "max_stream_bytes", what))
            };
        }
        let _held = task.account.reserve(events.len())?;
        let give_up = task.now() + task.limits().callout_timeout_ms + STREAM_GRACE;
        let mut refused_by = Vec::new();
        while task.now() < give_up && refused_by.len() < 2 {
            let (deadline, target) = match self.session.current().stream {
                GetStream::Open(stream) if refused_by.contains(&stream) => return Ok(false),
                GetStream::Open(stream) => (give_up, Some(stream)),
                GetStream::Expected { until, .. } if task.now() < until => {
                    (until.min(give_up), None)
                }
                _ => return Ok(false),
            };
            if let Some(stream) = target {
                task.send(
                    stream,
                    Signal::Push { events: events.to_owned(), from: Some(task.address) },
                );
            }
            loop {
                match task.next_signal(deadline).await? {
                    Some(Signal::Delivered) => return Ok(true),
                    Some(Signal::Undelivered) => break refused_by.extend(target),
                    Some(Signal::Listening(_)) if target.is_none() => break,
                    Some(other) => self.on_signal(other),
                    None => break,
                }
            }
        }
        Ok(false)
    }

    /// Ends the POST with `events`, which end with a resumption point.
    fn leave_post(&mut self, events: String) {
        let exchange = self.session.exchange;
        exchange.task.outlive_stream();
        exchange.responder.end_with_events(events);
        self.resumption = Some(Resumption {
            outbox: VecDeque::new(),
            permit: exchange.task.account.empty_permit(Resource::Bytes),
            waiting: None,
            sent_up_to: 0,
            taken_up_to: 0,
            repeats: 0,
            uncollected_since: None,
        });
    }

    /// Keeps `events` for a resuming GET, under the latest reference's number.
    fn keep_for_resumption(&mut self, events: String) -> Result<(), Stop> {
        if self.resumption.is_none() {
            let mut start = self.reference;
            start.number = 0;
            self.leave_post(sse::resumption_point(&start.to_text(), REOPEN_AT_ONCE_MS));
        }
        let Some(resumption) = &mut self.resumption else { return Ok(()) };
        let kept: usize = resumption.outbox.iter().map(|(_, events)| events.len()).sum();
        let charged = resumption.permit.resize(kept + events.len());
        // A call that has been told to give way may still hand its error to a GET that is waiting.
        if charged.is_ok() || self.session.exchange.task.account.is_revoked() {
            resumption.outbox.push_back((self.reference.number, events));
            resumption.uncollected_since.get_or_insert(self.session.exchange.task.now());
            self.serve_waiting_get();
        }
        charged
    }

    fn serve_waiting_get(&mut self) {
        let Some(resumption) = &mut self.resumption else { return };
        let Some(&(last, _)) = resumption.outbox.back() else { return };
        let Some(get) = resumption.waiting.take() else { return };
        resumption.repeats = if resumption.sent_up_to == last { resumption.repeats + 1 } else { 0 };
        resumption.sent_up_to = last;
        let signal = if resumption.repeats > MAX_REPEATS {
            Signal::Undelivered
        } else {
            let events = resumption.outbox.iter().map(|(_, events)| events.as_str()).collect();
            Signal::Push { events, from: None }
        };
        self.session.exchange.task.send(get, signal);
    }
}

impl Drop for ClientChannel<'_> {
    fn drop(&mut self) {
        if let Some(get) = self.resumption.as_ref().and_then(|resumption| resumption.waiting) {
            self.session.exchange.task.send(get, Signal::Undelivered);
        }
    }
}
