//! The session's GET, in Streamable HTTP and in the HTTP+SSE transport of 2024-11-05.

use super::answer;
use super::listen::{self, Listen};
use crate::client::channel::{REOPEN_AT_ONCE_MS, REOPEN_MS};
use crate::client::held_call_ref::HeldCallRef;
use crate::client::quirks;
use crate::client::request::STREAM_PARAMETER;
use crate::client::session::{STREAM_GRACE, Session};
use crate::client::{Exchange, Phase, cors};
use crate::policy::Passage;
use crate::protocol::http;
use crate::protocol::listen::{Filter, Lists, Offers};
use crate::protocol::revision::Revision;
use crate::protocol::sse;
use crate::runtime::event::{Resource, Signal};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::notification_relay::{NotificationRelay, RelayEvent};
use crate::state::Millis;
use crate::state::session_id::Negotiated;
use crate::state::sessions::{GetStream, SessionRecord, Subscription};

/// A server may end a listen stream whose filter is empty, so an empty one asks for this.
const PLACEHOLDER_URI: &str = "mcp-bridge://keep-open";

pub async fn get(exchange: &Exchange) -> Ending {
    let (responder, account) = (&exchange.responder, &exchange.task.account);
    let session = Session::load(exchange)?;
    exchange.gate(Passage::LEGACY_TO_MODERN).check(None)?;
    exchange.read_body().await?;
    let last_event = exchange.request.headers.text(http::LAST_EVENT_ID).unwrap_or_default();
    if let Some(reference) = HeldCallRef::parse(exchange, &last_event)? {
        return answer::resume(&session, reference).await;
    }
    if exchange.request.sse_session.is_some() {
        return responder.refuse_stream();
    }
    let mut claim = GetClaim { session: &session, after_reset: false };
    let offers = session.record.negotiated.offers;
    if !offers.any() || !exchange.platform().can_turn_get_into_post() {
        return claim.refuse();
    }
    let reconnects = session.reconnects();
    let stops_after_two_resets = quirks::of(&exchange.request).stops_after_two_resets;
    // A stream that ends cleanly at once makes such a client forget the reset before it.
    let after_reset = match session.record.stream {
        GetStream::Expected { after_reset, .. } => after_reset,
        _ => stops_after_two_resets && session.may_store(),
    };
    if reconnects && after_reset {
        responder.require_allowed_origin()?;
        return claim.ask_to_reopen();
    }
    let _stream = account.take(Resource::STREAMS, 1)?;
    let mut asked = Filter { lists: offers.lists, uris: claim.announce() };
    let mut subscriptions = account.empty_permit(Resource::SUBSCRIPTIONS);
    subscriptions.take_over(asked.uris.len());
    if asked.is_empty() {
        asked.uris.push(PLACEHOLDER_URI.to_owned());
    }
    let is_rebuilt = !session.may_store();
    let (mut relay, honoured) = match listen::open(&session, &asked).await? {
        Listen::Acknowledged(relay, honoured) => (relay, honoured),
        Listen::Relayed(outcome) => return Ok(outcome),
        Listen::Declined(_) => return claim.refuse(),
    };
    // With no record, the stream before this one may have been reset by a restart.
    let may_follow_reset = is_rebuilt && reconnects && stops_after_two_resets;
    if may_follow_reset || !session.current().uris_on_get().iter().all(|uri| asked.has_uri(uri)) {
        return claim.ask_to_reopen();
    }
    relay.begin(opening(&session));
    claim.after_reset = stops_after_two_resets;
    claim.serve(&mut relay, &asked, &honoured).await?;
    // A 2025-11-25 client reopens a stream that ended cleanly. Older ones, if any, one that broke.
    if reconnects && responder.phase() == Phase::Streaming {
        claim.after_reset = false;
        responder.end_with_events(String::new());
    }
    Ok(Outcome::Bridged)
}

fn opening(session: &Session<'_>) -> String {
    if session.reconnects() {
        sse::retry(REOPEN_MS)
    } else if quirks::of(&session.exchange.request).logs_unknown_events {
        sse::KEEPALIVE.to_owned()
    } else {
        // Early TypeScript clients reopen only after an event with an id, and ignore other names.
        let id = session.exchange.platform().random_number();
        format!("event: open\nid: {id:016x}\ndata: {{}}\n\n")
    }
}

pub async fn open_http_sse(exchange: &Exchange) -> Ending {
    let (request, responder) = (&exchange.request, &exchange.responder);
    let negotiated = Negotiated::undeclared(Revision::V2024_11_05);
    responder.log.set_revision(negotiated.revision);
    if !exchange.platform().can_turn_get_into_post() {
        exchange.warn("helper", "HTTP+SSE needs the Lua helper ahead of the bridge, with a pattern that matches sse_path");
        return responder.refuse_stream();
    }
    let _stream = exchange.task.account.take(Resource::STREAMS, 1)?;
    let (mut session, id) =
        Session::create(exchange, SessionRecord::new(negotiated.clone()), negotiated)?;
    let asked = Filter { lists: Lists::ALL, uris: vec![PLACEHOLDER_URI.to_owned()] };
    let (mut relay, honoured) = match listen::open(&session, &asked).await? {
        Listen::Acknowledged(relay, honoured) => (relay, honoured),
        Listen::Relayed(outcome) => return Ok(outcome),
        Listen::Declined(_) => return responder.refuse_stream(),
    };
    // Its POSTs end with 202, so none can become a listen stream for `resources/subscribe`.
    session.record.negotiated.offers = Offers { lists: honoured.lists, updates: false };
    session.record.negotiated.origin = cors::accepted_origin(request, &relay.response.head);
    let separator = if request.query.is_empty() { "?" } else { "&" };
    let mut endpoint = String::new();
    sse::write_event(
        &mut endpoint,
        "endpoint",
        &[&request.target(), separator, STREAM_PARAMETER, &id].concat(),
    );
    relay.begin(endpoint);
    let served = GetClaim { session: &session, after_reset: false }
        .serve(&mut relay, &asked, &honoured)
        .await;
    session.end();
    served.map(|()| Outcome::Bridged)
}

/// This exchange's claim to be the session's GET.
struct GetClaim<'a> {
    session: &'a Session<'a>,
    /// How the next GET should take the end of this one.
    after_reset: bool,
}

impl GetClaim<'_> {
    fn open(&self) -> GetStream {
        GetStream::Open(self.session.exchange.task.address)
    }

    fn expected(&self, within: Millis) -> GetStream {
        GetStream::Expected {
            until: self.session.exchange.task.now() + within,
            after_reset: self.after_reset,
        }
    }

    /// Changes the record's stream, unless another GET is open. Returns the URIs that a GET carries.
    fn set(&self, stream: GetStream) -> Vec<String> {
        self.session.update(|record| {
            if record.stream == self.open() || !matches!(record.stream, GetStream::Open(_)) {
                record.stream = stream;
            }
            record.uris_on_get()
        })
    }

    /// Lets held calls know that a GET is on its way.
    fn announce(&self) -> Vec<String> {
        self.set(self.expected(self.session.exchange.limits().callout_timeout_ms))
    }

    fn refuse(&self) -> Ending {
        self.set(GetStream::Absent);
        self.session.exchange.responder.refuse_stream()
    }

    fn ask_to_reopen(&self) -> Ending {
        self.set(self.expected(STREAM_GRACE));
        self.session.exchange.responder.end_with_events(sse::retry(REOPEN_AT_ONCE_MS));
        Ok(Outcome::Bridged)
    }

    /// Relays notifications and pushes until the server's stream ends or this one must be reset.
    async fn serve(
        &mut self,
        relay: &mut NotificationRelay<'_>,
        asked: &Filter,
        honoured: &Filter,
    ) -> Result<(), Stop> {
        let (session, exchange) = (self.session, self.session.exchange);
        session.subscribe();
        exchange.task.accept_signals();
        let uris = session.update(|record| {
            record.stream = self.open();
            (!record.deleted).then(|| record.uris_on_get())
        });
        let mut wanted =
            Filter { lists: honoured.lists, uris: uris.ok_or_else(Stop::session_ended)? };
        let mut has_changed = true;
        loop {
            if std::mem::take(&mut has_changed) {
                if !wanted.uris.iter().all(|uri| asked.has_uri(uri)) {
                    // A response cannot end before the server's does, so the stream is broken off.
                    self.after_reset = true;
                    relay.write(sse::retry(REOPEN_AT_ONCE_MS));
                    exchange.responder.reset();
                    return Ok(());
                }
                let carried = wanted.uris.iter().filter(|uri| honoured.has_uri(uri));
                session.publish(Signal::Listening(carried.cloned().collect()));
            }
            match relay
                .next(None, &mut |message| listen::translate(exchange, message, &wanted))
                .await?
            {
                RelayEvent::Signal(Signal::Push { events, from }) => {
                    let pushed = relay.push(events);
                    if let Some(from) = from {
                        let receipt =
                            if pushed.is_ok() { Signal::Delivered } else { Signal::Undelivered };
                        exchange.task.send(from, receipt);
                    }
                    self.after_reset |= pushed.is_err();
                    pushed?;
                }
                RelayEvent::Signal(Signal::Resubscribed) => {
                    wanted.uris = session.current().uris_on_get();
                    has_changed = true;
                }
                RelayEvent::Signal(Signal::Listening(_)) => {
                    if matches!(session.current().stream, other @ GetStream::Open(_) if other != self.open())
                    {
                        exchange.responder.reset();
                        return Ok(());
                    }
                }
                RelayEvent::Signal(other) => exchange.task.bounce(&other),
                RelayEvent::Tick => self.restore(&wanted),
                RelayEvent::Ended => return Ok(()),
            }
        }
    }

    /// Puts the stream back into a record that has been evicted.
    fn restore(&self, wanted: &Filter) {
        if self.session.current().stream == GetStream::Absent {
            let on_get = |uri: &String| Subscription {
                uri: uri.clone(),
                update_stream: None,
                is_opening: false,
            };
            self.session.update(|record| {
                record.stream = self.open();
                record.subscriptions = wanted.uris.iter().map(on_get).collect();
            });
        }
    }
}

impl Drop for GetClaim<'_> {
    fn drop(&mut self) {
        let soon = self.session.exchange.task.now() + STREAM_GRACE;
        let was_open = self.session.update(|record| {
            let was_open = record.stream == self.open();
            match &mut record.stream {
                GetStream::Expected { until, .. } => *until = soon.min(*until),
                stream if was_open => *stream = self.expected(STREAM_GRACE),
                _ => {}
            }
            was_open
        });
        if was_open {
            self.session.publish(Signal::Listening(Vec::new()));
        }
    }
}
