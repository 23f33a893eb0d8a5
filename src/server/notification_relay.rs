//! A long-lived stream from the server, relayed to a client stream that the bridge also pushes into.

use std::collections::VecDeque;

use super::response::{Part, ServerResponse};
use crate::client::Exchange;
use crate::protocol::jsonrpc::{Message, Request};
use crate::protocol::{batch, sse};
use crate::runtime::body::Body;
use crate::runtime::budget::Permit;
use crate::runtime::event::{Resource, Signal, StreamAction};
use crate::runtime::pace::Pace;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::state::Millis;

pub struct NotificationRelay<'a> {
    exchange: &'a Exchange,
    pub response: ServerResponse,
    /// Set once the client's stream has begun.
    next_keepalive: Option<Millis>,
    pace: Pace,
    /// Pushes that wait for their turn.
    waiting: VecDeque<String>,
    waiting_bytes: usize,
    permit: Permit,
}

pub enum RelayEvent {
    Signal(Signal),
    /// The deadline has passed, or a keep-alive has just gone out.
    Tick,
    Ended,
}

enum Arrival {
    Part(Part),
    Signal(Signal),
}

/// What the client gets of a server's message, if anything.
pub type Translate<'a> = &'a mut dyn FnMut(&Request<'_>) -> Option<String>;

impl<'a> NotificationRelay<'a> {
    pub fn new(exchange: &'a Exchange, response: ServerResponse) -> Self {
        exchange.task.act(StreamAction::KeepOpen);
        Self {
            exchange,
            response,
            next_keepalive: None,
            pace: Pace::new(exchange.limits().max_stream_bytes),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            permit: exchange.task.account.empty_permit(Resource::Bytes),
        }
    }

    /// Opens the client's stream with `events`, and then the notifications that have come so far.
    pub fn begin(&mut self, events: String) {
        let responder = &self.exchange.responder;
        responder.begin_stream();
        responder.log.record_outcome(Outcome::Bridged);
        self.write(events + &responder.take_backlog());
        self.schedule_keepalive();
    }

    /// For a few bytes, or for what the server has just sent: Envoy stops reading from a server
    /// whose client does not read.
    pub fn write(&self, events: String) {
        self.exchange.task.act(StreamAction::Write(events));
    }

    /// For what comes from another exchange, which nothing but the bridge can slow down.
    pub fn push(&mut self, events: String) -> Result<(), Stop> {
        let waiting_bytes = self.waiting_bytes + events.len();
        if waiting_bytes > self.exchange.limits().max_stream_bytes {
            return Err(Stop::over_limit(
                200,
                "max_stream_bytes",
                "Too much is waiting for the stream",
            ));
        }
        self.permit.resize(waiting_bytes)?;
        self.waiting_bytes = waiting_bytes;
        self.waiting.push_back(events);
        self.write_due_pushes();
        Ok(())
    }

    /// Relays notifications until something else happens. Before the client's stream has begun they
    /// are kept for it, and `deadline` must be given.
    pub async fn next(
        &mut self,
        deadline: Option<Millis>,
        translate: Translate<'_>,
    ) -> Result<RelayEvent, Stop> {
        let task = &self.exchange.task;
        loop {
            let next_push = self.write_due_pushes();
            let tick_at = deadline.or(self.next_keepalive);
            let arrival = task.wait(tick_at.into_iter().chain(next_push).min(), |inbox| {
                let part = self.response.next_part(inbox).map(|part| part.map(Arrival::Part));
                part.transpose().or_else(|| inbox.take_signal().map(Arrival::Signal).map(Ok))
            });
            match arrival.await?.transpose()? {
                Some(Arrival::Part(Part::Message(body))) => self.relay(&body, translate)?,
                Some(Arrival::Part(Part::Comment)) => {}
                Some(Arrival::Part(Part::End)) => return Ok(RelayEvent::Ended),
                Some(Arrival::Signal(signal)) => return Ok(RelayEvent::Signal(signal)),
                None if tick_at.is_some_and(|at| task.now() < at) => {}
                None => {
                    if self.next_keepalive.is_some() {
                        self.write(sse::KEEPALIVE.to_owned());
                        self.schedule_keepalive();
                    }
                    return Ok(RelayEvent::Tick);
                }
            }
        }
    }

    /// Takes what the server has sent so far, without waiting.
    pub fn catch_up(&mut self, translate: Translate<'_>) -> Result<(), Stop> {
        loop {
            match self.exchange.task.look(|inbox| self.response.next_part(inbox))? {
                Some(Part::Message(body)) => self.relay(&body, translate)?,
                Some(Part::Comment) => {}
                Some(Part::End) | None => return Ok(()),
            }
        }
    }

    /// `body` is one message or, from a 2025-03-26 server, an array of them.
    fn relay(&self, body: &Body, translate: Translate<'_>) -> Result<(), Stop> {
        let parsed = body.parse()?;
        for item in
            parsed.root().into_iter().flat_map(batch::items).take(batch::MAX_SERVER_MESSAGES)
        {
            let Ok(Message::Request(message)) = Message::parse(item) else { continue };
            match translate(&message) {
                Some(notification) if self.next_keepalive.is_some() => {
                    self.write(sse::message(&notification))
                }
                Some(notification) => self.exchange.responder.queue_notification(&notification)?,
                None => {}
            }
        }
        Ok(())
    }

    fn schedule_keepalive(&mut self) {
        self.next_keepalive = Some(self.exchange.task.now() + self.exchange.limits().keepalive_ms);
    }

    /// Returns when the next push that still waits is due.
    fn write_due_pushes(&mut self) -> Option<Millis> {
        let (task, limits) = (&self.exchange.task, self.exchange.limits());
        while let Some(bytes) = self.waiting.front().map(String::len) {
            let mut all_streams = task.runtime.pushes.borrow_mut();
            // A stream within its even share does not wait for what the others have taken.
            let even_share =
                limits.max_pushed_bytes / task.runtime.budget.held(Resource::STREAMS).max(1);
            let worker_allows_at = all_streams
                .ready_at(bytes, limits.max_pushed_bytes)
                .min(self.pace.ready_at(bytes, even_share));
            let due = self.pace.ready_at(bytes, limits.max_stream_bytes).max(worker_allows_at);
            if due > task.now() {
                return Some(due);
            }
            all_streams.add(bytes, task.now());
            self.pace.add(bytes, task.now());
            self.waiting_bytes -= bytes;
            self.permit.take_over(self.waiting_bytes);
            let events = self.waiting.pop_front()?;
            self.write(events);
        }
        None
    }
}
