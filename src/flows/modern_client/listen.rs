//! `subscriptions/listen`, served from a legacy server's GET stream and `resources/subscribe`.

use super::call::Call;
use super::upstream_session::{Kind, RequestOutcome};
use crate::flows::notification_relay::{NotificationRelay, RelayEvent};
use crate::flows::parts::{Exchange, Watch};
use crate::flows::policy::Checked;
use crate::protocol::http;
use crate::protocol::json::{self, Document, Pieces};
use crate::protocol::jsonrpc::{Message, Request};
use crate::protocol::listen::{Filter, Offers};
use crate::protocol::method::Method;
use crate::protocol::sse;
use crate::runtime::body::Body;
use crate::runtime::event::{Resource, Signal};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::translate::handshake::discover_result;
use crate::translate::to_modern;

pub fn filter_of(exchange: &Exchange, request: &Request<'_>) -> Result<Filter, Stop> {
    let limit = exchange.limits().max_subscriptions_per_session;
    let asked = Filter::of(request, limit + 1).unwrap_or_default();
    if asked.uris.len() > limit {
        return Err(Stop::over_limit(
            400,
            "max_subscriptions_per_session",
            "The filter names too many resources",
        ));
    }
    Ok(asked)
}

pub async fn listen(mut call: Call<'_>, checked: Checked, asked: Filter) -> Ending {
    let (exchange, account) = (call.exchange, &call.exchange.task.account);
    let _filter = account.reserve(asked.uris.iter().map(String::len).sum())?;
    let permits = (
        account.take(Resource::STREAMS, 1)?,
        account.take(Resource::SUBSCRIPTIONS, asked.uris.len())?,
    );
    // A GET cannot be repeated by callout, so a session that the server has lost must show first.
    if call.session.kind == Kind::Shared
        && call.session.record.offers.any()
        && call.session.request(Method::Ping, "{}").await? == RequestOutcome::SessionGone
        && let Err(declined) = call.session.renew().await?
    {
        return declined.ending(exchange).await;
    }
    let offers = call.session.record.offers.and(Offers { lists: asked.lists, updates: true });
    let uris = if offers.updates { asked.uris } else { Vec::new() };
    let mut honoured = Filter { lists: offers.lists, uris: Vec::new() };
    if honoured.is_empty() && uris.is_empty() {
        call.send_ping(checked)?;
        return call.finish(None).await;
    }
    exchange.responder.conclude(relay_get(&call, checked, uris, &mut honoured).await);
    if account.is_revoked() {
        drop(permits);
    }
    if call.session.kind == Kind::Shared {
        exchange.task.outlive_stream();
        for uri in &honoured.uris {
            call.session.request(Method::Unsubscribe, &uri_params(uri)).await?;
        }
    }
    Ok(Outcome::Bridged)
}

/// Adds to `honoured` each of `uris` that it subscribes to.
async fn relay_get(
    call: &Call<'_>,
    checked: Checked,
    uris: Vec<String>,
    honoured: &mut Filter,
) -> Ending {
    let (exchange, responder) = (call.exchange, &call.exchange.responder);
    exchange.forward(
        call.approve(checked, String::new()).with([http::set(http::METHOD, "GET")]),
        Watch::Response,
    );
    let mut response = exchange.response(None).await?;
    if response.status == 405 || (response.is_success() && !response.is_event_stream()) {
        call.session.update(|stored| {
            if let Ok(promised) = Document::parse(stored.discovered.as_bytes()) {
                stored.discovered = discover_result(promised.root(), Offers::default());
            }
            stored.offers = Offers::default();
        });
        return call.end_empty_listen();
    }
    if !response.is_success() {
        return response.relay_failure(responder).await;
    }
    let mut relay = NotificationRelay::new(exchange, response);
    // Only now, because callouts skip the policy that the GET has passed.
    for uri in uris {
        if honoured.has_uri(&uri) {
            continue;
        }
        let params = uri_params(&uri);
        // Added before the server answers, so that it is unsubscribed if the client leaves meanwhile.
        honoured.uris.push(uri);
        // The server may wait for the answer to a request on its stream before it answers this one.
        let mut catch_up = |_| relay.catch_up(&mut |message| translate(call, honoured, message));
        let deadline = exchange.task.now() + 2 * exchange.limits().callout_timeout_ms;
        let subscribing = call.session.request(Method::Subscribe, &params);
        if exchange.task.with_signals(deadline, subscribing, &mut catch_up).await?
            != Some(RequestOutcome::Succeeded)
        {
            honoured.uris.pop();
        }
    }
    if honoured.is_empty() {
        return call.end_empty_listen();
    }
    relay.begin(sse::message(&to_modern::acknowledgement(honoured, &call.id)));
    exchange.task.subscribe(call.session.caller.key);
    exchange.task.accept_signals();
    loop {
        match relay.next(None, &mut |message| translate(call, honoured, message)).await? {
            RelayEvent::Signal(Signal::Changed(notification)) => {
                let notification = Body::new(&exchange.task.account, notification.into_bytes())?;
                if let Some(Message::Request(change)) = notification.parse()?.message()
                    && honoured.admits(&change)
                {
                    relay.push(sse::message(&to_modern::subscribed(&change, &call.id)))?;
                }
            }
            RelayEvent::Signal(other) => exchange.task.bounce(&other),
            // The cleanup after another worker's trap resets these fields, so they are set again.
            RelayEvent::Tick => call.session.update(|stored| {
                stored.requests_in_flight = stored.requests_in_flight.max(1);
                stored.has_listener = true;
            }),
            RelayEvent::Ended => {
                responder.end_with_events(call.end_of_listen()?);
                return Ok(Outcome::Bridged);
            }
        }
    }
}

fn translate(call: &Call<'_>, honoured: &Filter, message: &Request<'_>) -> Option<String> {
    let notification =
        call.take_notification(message).filter(|message| honoured.admits(message))?;
    Some(to_modern::subscribed(notification, &call.id))
}

fn uri_params(uri: &str) -> String {
    Pieces::default().member("uri", &json::quote(uri)).object()
}
