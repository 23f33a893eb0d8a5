//! The trip of a client's own request when the second hop takes the real one to the server.
//!
//! It passes the whole chain as a `ping` under the real request's headers, and the bridge then
//! writes its response. On the hop's route that response stays open, so it can be a stream. But a
//! route can have a policy of its own. So unless the server's route has lately let through this
//! caller, from this address and with these mirror headers, the request takes that route instead,
//! and gets its response whole.

use std::cell::Cell;

use super::response::ServerResponse;
use super::{hop, profile, send};
use crate::client::{Exchange, Phase};
use crate::policy::Approved;
use crate::protocol::http;
use crate::runtime::event::{Signal, StreamAction};
use crate::runtime::inbox::{Inbox, Source};
use crate::runtime::peer::Link;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::state::hop::{CLUSTER, Cargo, FILTER_STATE, HEADER, Mark};
use crate::state::{Address, Millis};

const END_WAIT: Millis = 1000;

/// Envoy needs several times their size for the small slices in which unread events wait, so one
/// response takes only this part of `max_stream_bytes`.
const STREAM_BYTES_DIVISOR: usize = 8;

pub struct FirstHop<'a> {
    exchange: &'a Exchange,
    /// The exchange that keeps the response open.
    keeper: Cell<Option<Address>>,
    /// The bridge is not told what a client has read, so this is bounded.
    notification_bytes: Cell<usize>,
    next_keepalive: Cell<Millis>,
}

impl<'a> FirstHop<'a> {
    /// A request that has had its trip on the route takes no other. If the chain or the server
    /// refuses the caller, the client gets that refusal, which ends the exchange.
    pub async fn take(exchange: &'a Exchange, ping: Approved) -> Result<Self, Stop> {
        let keeper = match exchange.forwarded() {
            Some(_) => None,
            None => pass_chain(exchange, ping).await?,
        };
        Ok(Self {
            exchange,
            keeper: Cell::new(keeper),
            notification_bytes: Cell::new(0),
            next_keepalive: Cell::new(exchange.task.now() + exchange.limits().keepalive_ms),
        })
    }

    pub fn can_stream(&self) -> bool {
        self.keeper.get().is_some()
    }

    /// For a request that nothing else would take through the server's route: a listen, a retry, or a
    /// call of an HTTP+SSE server. False if policy there has refused `ping`, on the second hop. If the
    /// server refuses the caller, the client gets that refusal, which ends the exchange.
    pub async fn passes_route(&self, ping: Approved) -> Result<bool, Stop> {
        let (exchange, task) = (self.exchange, &self.exchange.task);
        if !self.can_stream() {
            return Ok(true);
        }
        let carrier = Link::new(task, hop::send(exchange, ping, Cargo::Call).await?);
        task.expect_ride(carrier.peer.address);
        let has_head = |inbox: &mut Inbox| inbox.response(Source::Ride).head.as_ref().map(drop);
        if task.wait(Some(task.now() + task.limits().callout_timeout_ms), has_head).await?.is_none()
        {
            return Ok(false);
        }
        let response = ServerResponse::of_ride(task).await?;
        match response.is_from_server(exchange) {
            true if response.is_blocked() => Err(hop::relay_refusal(exchange, &response.head)),
            is_from_server => Ok(is_from_server),
        }
    }

    /// For a request that policy has refused on the second hop. The server's route must first
    /// judge the client's own request. If it has, the cause is the hop.
    pub fn after_denial(&self) -> Stop {
        if !self.can_stream() {
            return hop::give_up(self.exchange, "was denied");
        }
        profile::note_authorization(self.exchange, false);
        hop::redirect(self.exchange)
    }

    /// It goes out at the next [`Self::flush`]. False once the response has had all that it may.
    pub fn notify(&self, notification: &str) -> Result<bool, Stop> {
        self.notification_bytes.update(|bytes| bytes.saturating_add(notification.len()));
        if self.notification_bytes.get()
            > self.exchange.limits().max_stream_bytes / STREAM_BYTES_DIVISOR
        {
            return Ok(false);
        }
        self.exchange.responder.queue_notification(notification)?;
        if self.exchange.responder.can_stream() {
            self.begin();
        }
        Ok(true)
    }

    pub fn begin(&self) {
        let responder = &self.exchange.responder;
        if self.can_stream() && responder.phase() == Phase::Held {
            responder.begin_stream();
        }
    }

    /// Writes what is queued, and a keep-alive if one is due. Returns when the next is.
    pub fn flush(&self) -> Millis {
        let (responder, now) = (&self.exchange.responder, self.exchange.task.now());
        if now >= self.next_keepalive.get() {
            self.next_keepalive.set(now + self.exchange.limits().keepalive_ms);
            if responder.can_stream() {
                self.begin();
            }
            responder.queue_keepalive();
        }
        responder.flush();
        self.next_keepalive.get()
    }

    pub async fn respond(self, status: u16, message: String) -> Result<(), Stop> {
        let (task, responder) = (&self.exchange.task, &self.exchange.responder);
        // A whole response that came ahead of the hop's end would cost the hop its connection.
        if let Some(keeper) = self.keeper.get().filter(|_| responder.phase() == Phase::Held) {
            self.keeper.set(None);
            task.send(keeper, Signal::Release);
            let has_ended =
                |inbox: &mut Inbox| inbox.response(Source::OwnRoute).has_ended.then_some(());
            task.wait(Some(task.now() + END_WAIT), has_ended).await?;
        }
        responder.respond(status, message);
        Ok(())
    }
}

/// The stream ends cleanly after whatever the exchange writes at once, be it an error.
impl Drop for FirstHop<'_> {
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper.get() {
            self.exchange.responder.keep_open();
            self.exchange.task.release_when_written(keeper);
        }
    }
}

async fn pass_chain(exchange: &Exchange, ping: Approved) -> Result<Option<Address>, Stop> {
    let (task, responder) = (&exchange.task, &exchange.responder);
    let mirror_headers = ping.mirror_headers().to_text();
    let has_passed_route = profile::has_passed_authorization(exchange)
        && (mirror_headers.is_empty() || hop::outcome(exchange, &mirror_headers) == Some(true));
    let is_marked = has_passed_route && hop::is_available(exchange).await?;
    if is_marked {
        let mark = Mark::Open.to_text(task.runtime.store(), task.now());
        task.act(StreamAction::SetFilterState(FILTER_STATE, mark.into()));
    }
    let mut response: ServerResponse = send::send_on_route(exchange, ping, None).await?;
    if let Some(keeper) = hop::address_in(exchange, &response.head) {
        task.act(StreamAction::KeepOpen);
        responder
            .edit_head([http::unset(HEADER)].into_iter().chain(responder.cors_edits()).collect());
        return Ok(Some(keeper));
    }
    let platform = exchange.platform();
    let has_left = platform.is_response_from_upstream();
    if is_marked && has_left {
        let problem = match platform.route_cluster().is_some_and(|own| own == CLUSTER) {
            true => format!("got status {}", response.status),
            false => "was not given its route".to_owned(),
        };
        return Err(hop::give_up(exchange, &problem));
    }
    // However oddly a server answers `ping`, it has let the caller in.
    if !has_left || response.is_blocked() {
        response.relay_failure(responder).await?;
        responder.log.record_outcome(Outcome::Failed);
        return Err(Stop::Closed);
    }
    profile::note_authorization(exchange, true);
    if !mirror_headers.is_empty() {
        hop::note_outcome(exchange, &mirror_headers, true);
    }
    Ok(None)
}
