//! `resources/subscribe`.
//!
//! A listen filter is fixed once open, so the subscribing POST becomes a listen stream itself. For
//! a client that reopens its GET, that only covers the gap until the new GET is acknowledged. For
//! any other, it stays open and carries the updates.

use super::listen::{self, Listen};
use crate::client::session::Session;
use crate::protocol::error::{METHOD_NOT_FOUND, RpcError};
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::listen::Filter;
use crate::protocol::sse;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Resource, Signal};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::notification_relay::{NotificationRelay, RelayEvent};
use crate::state::sessions::{GetStream, SUBSCRIPTION_BYTES, SessionRecord, Subscription};
use crate::state::{Address, Millis};

/// The POST's listen overlaps the old GET's and the new one's by this much, for events in flight.
const OVERLAP: Millis = 20;

fn unsupported(why: &str) -> Stop {
    RpcError::new(METHOD_NOT_FOUND, format!("Cannot subscribe: {why}")).into()
}

fn too_many() -> Stop {
    let what = "This session has too many subscriptions, or over 16 KiB of URIs";
    Stop::over_limit(200, "max_subscriptions_per_session", what)
}

pub fn uri_of(request: &Request<'_>) -> Result<String, Stop> {
    let uri = request.text_param("uri")?;
    if uri.len() > SUBSCRIPTION_BYTES { Err(too_many()) } else { Ok(uri.into_owned()) }
}

pub async fn subscribe(session: &Session<'_>, uri: &str, id: &str) -> Ending {
    // A legacy client hands an error to its caller only if the status is 200.
    listen_for(session, uri, jsonrpc::result(id, "{}")).await.map_err(|stop| match stop.status() {
        Some(503 | 504) => stop.with_status(200),
        _ => stop,
    })
}

async fn listen_for(session: &Session<'_>, uri: &str, subscribed: String) -> Ending {
    let (exchange, record) = (session.exchange, &session.record);
    let (responder, account) = (&exchange.responder, &exchange.task.account);
    if exchange.request.sse_session.is_some() {
        return Err(unsupported(
            "the HTTP+SSE transport has no stream that could carry the updates",
        ));
    }
    let moves_to_get = session.reconnects()
        && record.negotiated.offers.updates
        && record.stream.is_open_or_expected(exchange.task.now());
    let carried = CarriedSubscription { session, uri };
    if !carried.add()? {
        responder.require_allowed_origin()?;
        responder.respond(200, subscribed);
        return Ok(Outcome::Bridged);
    }
    let _subscription = account.take(Resource::SUBSCRIPTIONS, 1)?;
    let _filters = account.reserve(4 * uri.len())?;
    session.subscribe();
    let own = Filter { uris: vec![uri.to_owned()], ..Filter::default() };
    let mut asked = own.clone();
    if moves_to_get {
        asked.lists = record.negotiated.offers.lists;
        asked.uris.extend(session.current().uris_on_get().into_iter().filter(|other| other != uri));
    }
    let was_stored = session.may_store();
    let mut relay = match listen::open(session, &asked).await? {
        Listen::Acknowledged(relay, honoured) if honoured.has_uri(uri) => relay,
        Listen::Acknowledged(..) => {
            return Err(unsupported("the server does not report updates of this resource"));
        }
        Listen::Declined(said) => {
            return Err(unsupported(&["the server cannot listen: ", &said].concat()));
        }
        Listen::Relayed(outcome) => return Ok(outcome),
    };
    exchange.task.accept_signals();
    if !was_stored {
        carried.add()?;
    }
    let interim = InterimListen { session, relay: &mut relay, filter: &asked, on_get: Vec::new() };
    if moves_to_get && carried.move_to_get(interim).await? {
        responder.respond(200, subscribed);
        return Ok(Outcome::Bridged);
    }
    carried.set_update_stream(carried.update_stream(), carried.update_stream());
    if !responder.can_stream() {
        return Err(unsupported(
            "the updates need a stream, and this request does not accept text/event-stream",
        ));
    }
    let _stream = account.take(Resource::STREAMS, 1)?;
    relay.begin(sse::message(&subscribed));
    responder.forget_request();
    // It may have been unsubscribed while the server was being asked.
    while session.key.is_none() || carried.is_in(&session.current()) {
        loop {
            match relay
                .next(None, &mut |message| listen::translate(exchange, message, &own))
                .await?
            {
                RelayEvent::Signal(Signal::Resubscribed) => break,
                RelayEvent::Signal(_) | RelayEvent::Tick => {}
                RelayEvent::Ended => {
                    responder.end_with_events(String::new());
                    return Ok(Outcome::Bridged);
                }
            }
        }
    }
    Ok(Outcome::Bridged)
}

/// A subscription in the session's record, for as long as this exchange carries it.
struct CarriedSubscription<'a> {
    session: &'a Session<'a>,
    uri: &'a str,
}

enum Addition {
    Added,
    AlreadyCarried,
}

impl CarriedSubscription<'_> {
    /// False if a stream carries the URI already.
    fn add(&self) -> Result<bool, Stop> {
        let (uri, limit) = (self.uri, self.session.exchange.limits().max_subscriptions_per_session);
        let addition = self.session.update(|record| {
            let has_get = matches!(record.stream, GetStream::Open(_));
            record
                .subscriptions
                .retain(|each| each.uri != uri || each.update_stream.is_some() || has_get);
            if record.subscriptions.iter().any(|each| each.uri == uri && !each.is_opening) {
                return Some(Addition::AlreadyCarried);
            }
            if record.subscriptions.len() >= limit
                || record.subscription_bytes() + uri.len() > SUBSCRIPTION_BYTES
            {
                return None;
            }
            record.subscriptions.push(Subscription {
                uri: uri.to_owned(),
                update_stream: self.update_stream(),
                is_opening: true,
            });
            Some(Addition::Added)
        });
        Ok(matches!(addition.ok_or_else(too_many)?, Addition::Added))
    }

    fn update_stream(&self) -> Option<Address> {
        Some(self.session.exchange.task.address)
    }

    fn is_in(&self, record: &SessionRecord) -> bool {
        record.subscriptions.iter().any(|each| each.update_stream == self.update_stream())
    }

    /// It also marks the subscription as acknowledged.
    fn set_update_stream(&self, from: Option<Address>, to: Option<Address>) {
        self.session.update(|record| {
            for each in record
                .subscriptions
                .iter_mut()
                .filter(|each| each.uri == self.uri && each.update_stream == from)
            {
                each.update_stream = to;
                each.is_opening = false;
            }
        });
    }

    /// Says whether the GET has reopened with the URI.
    async fn move_to_get(&self, mut interim: InterimListen<'_, '_>) -> Result<bool, Stop> {
        interim.overlap().await?;
        self.set_update_stream(self.update_stream(), None);
        self.session.publish(Signal::Resubscribed);
        let waited = interim.wait_for_get().await;
        if waited.is_err() || !interim.on_get.iter().any(|uri| uri == self.uri) {
            self.set_update_stream(None, self.update_stream());
            return waited.map(|()| false);
        }
        interim.overlap().await.map(|()| true)
    }
}

impl Drop for CarriedSubscription<'_> {
    fn drop(&mut self) {
        self.session.update(|record| {
            record.subscriptions.retain(|each| each.update_stream != self.update_stream())
        });
    }
}

/// The listen stream of a subscribing POST, while it stands in for the GET.
struct InterimListen<'a, 'b> {
    session: &'a Session<'a>,
    relay: &'a mut NotificationRelay<'b>,
    filter: &'a Filter,
    /// What the GET last said that it carries.
    on_get: Vec<String>,
}

impl InterimListen<'_, '_> {
    /// Waits for the session's other subscribes too: each breaks the GET again, and one that
    /// began earlier does not cover this URI.
    async fn wait_for_get(&mut self) -> Result<(), Stop> {
        let task = &self.session.exchange.task;
        let give_up = task.now() + task.limits().callout_timeout_ms;
        loop {
            let (now, record) = (task.now(), self.session.current());
            let is_settled = |each: &Subscription| {
                !each.is_opening
                    && (each.update_stream.is_some() || self.on_get.contains(&each.uri))
            };
            let deadline = match record.stream {
                _ if record.subscriptions.iter().all(is_settled) => return Ok(()),
                GetStream::Open(_) if now < give_up => give_up,
                GetStream::Expected { until, .. } if now < until.min(give_up) => until.min(give_up),
                _ => return Ok(()),
            };
            drop(record);
            self.step(deadline).await?;
        }
    }

    async fn overlap(&mut self) -> Result<(), Stop> {
        let task = &self.session.exchange.task;
        let deadline = task.now() + OVERLAP;
        while task.now() < deadline {
            self.step(deadline).await?;
        }
        Ok(())
    }

    /// Notifications are kept for the POST's own response.
    async fn step(&mut self, deadline: Millis) -> Result<(), Stop> {
        let (exchange, filter) = (self.session.exchange, self.filter);
        match self
            .relay
            .next(Some(deadline), &mut |message| listen::translate(exchange, message, filter))
            .await?
        {
            RelayEvent::Signal(Signal::Listening(uris)) => self.on_get = uris,
            RelayEvent::Ended => {
                return Err(
                    Stop::failed("The server ended the subscription").because(Cause::EndedEarly)
                );
            }
            RelayEvent::Signal(_) | RelayEvent::Tick => {}
        }
        Ok(())
    }
}
