//! `subscriptions/listen`, served from a legacy server's GET stream and `resources/subscribe`.

use super::request::{self, ModernRequest};
use super::{call, relay};
use crate::client::Exchange;
use crate::flows::attempt::{Attempt, Pending};
use crate::policy::Checked;
use crate::protocol::http::Headers;
use crate::protocol::json::{self, Document, Pieces};
use crate::protocol::jsonrpc::{Message, Request};
use crate::protocol::listen::{Filter, Offers};
use crate::protocol::method::Method;
use crate::protocol::sse;
use crate::runtime::body::Body;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Interest, Resource, Signal, StreamAction};
use crate::runtime::peer::{CHECK_INTERVAL, Link};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::first_hop::FirstHop;
use crate::server::notification_relay::{NotificationRelay, RelayEvent};
use crate::server::session::{Declined, Membership, Owner, Storage, UpstreamSession};
use crate::server::{self, Purpose, Reason, Reviewed, ServerResponse, classify, hop};
use crate::state;
use crate::translate::handshake::discover_result;
use crate::translate::to_modern;

pub async fn serve(
    request: &ModernRequest<'_>,
    owner: &Owner<'_>,
    pending: &mut Pending,
) -> Result<Attempt, Declined> {
    let (exchange, account) = (request.exchange, &request.exchange.task.account);
    let asked = filter_of(exchange, &request::message_in(&pending.body.parse()?)?)?;
    let has_hop = Box::pin(hop::is_available(exchange)).await?;
    let mut session = UpstreamSession::unopened(owner, !has_hop);
    session.needs_handshake = true;
    call::acquire(request, &mut session, pending).await?;
    let _filter = account.reserve(asked.uris.iter().map(String::len).sum())?;
    let permits = (
        account.take(Resource::STREAMS, 1)?,
        account.take(Resource::SUBSCRIPTIONS, asked.uris.len())?,
    );
    // A GET cannot be repeated by callout, so a session that the server has lost had better show first.
    if session.storage == Storage::Table && !session.is_new && session.record.offers.any() {
        session.renew_if_lost().await?;
    }
    session.offer_shared_cookie();
    session.report_losses(request.method);
    let offers = session.record.offers.and(Offers { lists: asked.lists, updates: true });
    let uris = if offers.updates { asked.uris } else { Vec::new() };
    let mut honoured = Filter { lists: offers.lists, uris: Vec::new() };

    // With nothing to deliver it still takes the route, so that its policy applies.
    let is_empty = honoured.is_empty() && uris.is_empty();
    let checked = request.check(&request::message_in(&pending.body.parse()?)?)?;
    if session.is_http_sse() || (has_hop && !is_empty) {
        pending.take_body(exchange)?;
        let sharing = share_get(request, &mut session, checked, Filter { uris, ..honoured });
        return Ok(Attempt::Served(Box::pin(sharing).await?));
    }
    let (sent, purpose) = match is_empty {
        true => (request.ping(checked, &session), Purpose::Call),
        false => (hop::as_get(exchange, checked).with(session.headers()), Purpose::Stream),
    };
    let response = server::send(exchange, sent, purpose, pending.earlier.take()).await?;
    let offers_no_stream = !is_empty && classify::offers_no_stream(response.status);
    let mut response = match session.review(response, !offers_no_stream).await? {
        Reviewed::Response(response) => response,
        Reviewed::NotRun(proof) if proof.reason == Reason::OtherEra => {
            return Ok(pending.refused(proof));
        }
        Reviewed::NotRun(_) if is_empty => {
            return Ok(Attempt::Served(end_empty(request, &session)?));
        }
        Reviewed::NotRun(proof) => return Err(server::redirect(exchange, proof).into()),
    };
    pending.take_body(exchange)?;
    let ending = if is_empty && !response.is_blocked() && response.is_from_server(exchange) {
        end_empty(request, &session)
    } else if offers_no_stream || (response.is_success() && !response.is_event_stream()) {
        withdraw_offers(&mut session);
        end_empty(request, &session)
    } else if response.is_success() {
        relay_get(request, &mut session, response, uris, &mut honoured).await
    } else {
        response.relay_failure(&exchange.responder).await
    };
    exchange.responder.conclude(ending);
    if account.is_revoked() {
        drop(permits);
    }
    if session.storage == Storage::Table {
        exchange.task.outlive_stream();
        for uri in &honoured.uris {
            session.request(Method::Unsubscribe, &uri_params(uri)).await?;
        }
    }
    Ok(Attempt::Served(Outcome::Bridged))
}

/// With the second hop, the listen is one of the members of the session's GET.
async fn share_get(
    request: &ModernRequest<'_>,
    session: &mut UpstreamSession<'_>,
    checked: Checked,
    asked: Filter,
) -> Result<Outcome, Declined> {
    let exchange = request.exchange;
    let first_hop = request.take_first_hop(checked.clone(), session).await?;
    // Without the hop the listen takes the route itself, from the client's own address.
    if !first_hop.passes_route(request.ping(checked.clone(), session)).await? {
        return Err(hop::give_up(exchange, "was denied").into());
    }
    if asked.is_empty() {
        return Ok(end_empty(request, session)?);
    }
    if !first_hop.can_stream() {
        if !hop::is_known_available(exchange) {
            let why = "A listen to an HTTP+SSE server needs the cluster mcp_bridge_hop";
            return Err(Stop::failed(why).because(Cause::Misconfigured).with_status(502).into());
        }
        // The route has now let the caller through, so its next try gets a stream.
        session.leave_for_next_try()?;
        return Err(hop::redirect(exchange).into());
    }
    let holder = match session.join_stream(&checked, Interest::Changes(asked.uris.clone())).await? {
        Membership::Member(holder) => holder,
        Membership::NotOffered => {
            withdraw_offers(session);
            return Ok(end_empty(request, session)?);
        }
        Membership::Failed(head) => return Err(after_refusal(session, head).await?.into()),
    };
    let mut honoured = Filter { lists: asked.lists, uris: Vec::new() };
    for uri in asked.uris {
        if !honoured.has_uri(&uri) {
            let reply = session.request(Method::Subscribe, &uri_params(&uri)).await?;
            honoured.uris.extend(reply.is_some_and(|reply| reply.is_success()).then_some(uri));
        }
    }
    if honoured.is_empty() {
        return Ok(end_empty(request, session)?);
    }
    first_hop.begin();
    exchange.responder.log.record_outcome(Outcome::Bridged);
    let acknowledgement = to_modern::acknowledgement(&honoured, &request.id);
    exchange.task.act(StreamAction::Write(sse::message(&acknowledgement)));
    relay_changes(request, session, &first_hop, &holder, &honoured).await?;
    exchange.responder.flush();
    exchange.responder.end_with_events(closing_event(request, session)?);
    Ok(Outcome::Bridged)
}

/// How a listen ends whose session's GET has failed, with this head if there was one.
async fn after_refusal(
    session: &mut UpstreamSession<'_>,
    head: Option<Headers>,
) -> Result<Stop, Declined> {
    let exchange = session.owner.exchange;
    // On its own route, the client gets policy's verdict on its own address.
    if let Some(own) =
        head.as_ref().filter(|head| head.has(state::hop::HEADER) && head.status() < 500)
    {
        return Ok(hop::give_up(exchange, &format!("got status {}", own.status())));
    }
    if !session.is_new && session.renew_if_lost().await?.is_some() {
        session.leave_for_next_try()?;
        return Ok(hop::redirect(exchange));
    }
    let Some(head) = head else {
        return Ok(Stop::failed("The session's stream could not be opened")
            .because(Cause::Unavailable)
            .with_status(502));
    };
    Ok(hop::relay_refusal(exchange, &head))
}

/// Returns when the GET has ended, or the client's stream has had all that one may.
async fn relay_changes(
    request: &ModernRequest<'_>,
    session: &mut UpstreamSession<'_>,
    first_hop: &FirstHop<'_>,
    holder: &Link,
    honoured: &Filter,
) -> Result<(), Stop> {
    let task = &request.exchange.task;
    task.subscribe(session.owner.key);
    let mut check_at = task.now() + CHECK_INTERVAL;
    loop {
        match task.next_signal(first_hop.flush().min(check_at)).await? {
            Some(Signal::Message { text, .. } | Signal::Changed(text)) => {
                if let Some(Message::Request(change)) =
                    Body::new(&task.account, text.into_bytes())?.parse()?.message()
                    && relay::take_notification(session, &change).is_some()
                    && honoured.admits(&change)
                    && !first_hop.notify(&to_modern::subscribed(&change, &request.id))?
                {
                    return Ok(());
                }
            }
            Some(signal) if holder.peer.is_gone_by(&signal) => return Ok(()),
            None if task.now() >= check_at => {
                check_at = task.now() + CHECK_INTERVAL;
                if holder.peer.is_gone_at_check(task) {
                    return Ok(());
                }
                // The cleanup after another worker's trap resets the count.
                session.update(|own| own.requests_in_flight = own.requests_in_flight.max(1));
            }
            _ => {}
        }
    }
}

fn filter_of(exchange: &Exchange, request: &Request<'_>) -> Result<Filter, Stop> {
    let limit = exchange.limits().max_subscriptions_per_session;
    let asked = Filter::of(request, limit + 1).unwrap_or_default();
    if asked.uris.len() > limit {
        let what = "The filter names too many resources";
        return Err(Stop::over_limit(400, "max_subscriptions_per_session", what));
    }
    Ok(asked)
}

/// The session's `server/discover` promises no notifications from now on.
fn withdraw_offers(session: &mut UpstreamSession<'_>) {
    session.update(|record| {
        if let Ok(promised) = Document::parse(record.discovered.as_bytes()) {
            record.discovered = discover_result(promised.root(), Offers::default());
        }
        record.offers = Offers::default();
    });
}

/// Adds to `honoured` each of `uris` that it subscribes to.
async fn relay_get(
    request: &ModernRequest<'_>,
    session: &mut UpstreamSession<'_>,
    response: ServerResponse,
    uris: Vec<String>,
    honoured: &mut Filter,
) -> Ending {
    let exchange = request.exchange;
    let translate = |session: &UpstreamSession<'_>, honoured: &Filter, message: &Request<'_>| {
        let notification =
            relay::take_notification(session, message).filter(|own| honoured.admits(own))?;
        Some(to_modern::subscribed(notification, &request.id))
    };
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
        let mut catch_up = |_| relay.catch_up(&mut |message| translate(session, honoured, message));
        let deadline = exchange.task.now() + 2 * exchange.limits().callout_timeout_ms;
        let subscribing = session.request(Method::Subscribe, &params);
        let reply = exchange.task.with_signals(deadline, subscribing, &mut catch_up).await?;
        if !reply.flatten().is_some_and(|reply| reply.is_success()) {
            honoured.uris.pop();
        }
    }
    if honoured.is_empty() {
        return end_empty(request, session);
    }
    relay.begin(sse::message(&to_modern::acknowledgement(honoured, &request.id)));
    exchange.task.subscribe(session.owner.key);
    exchange.task.accept_signals();
    loop {
        match relay.next(None, &mut |message| translate(session, honoured, message)).await? {
            RelayEvent::Signal(Signal::Changed(notification)) => {
                let notification = Body::new(&exchange.task.account, notification.into_bytes())?;
                if let Some(Message::Request(change)) = notification.parse()?.message()
                    && honoured.admits(&change)
                {
                    relay.push(sse::message(&to_modern::subscribed(&change, &request.id)))?;
                }
            }
            RelayEvent::Signal(other) => exchange.task.bounce(&other),
            // The cleanup after another worker's trap resets these fields, so they are set again.
            RelayEvent::Tick => session.update(|stored| {
                stored.requests_in_flight = stored.requests_in_flight.max(1);
                stored.has_listener = true;
            }),
            RelayEvent::Ended => {
                exchange.responder.end_with_events(closing_event(request, session)?);
                return Ok(Outcome::Bridged);
            }
        }
    }
}

/// Answers a listen that can deliver nothing.
fn end_empty(request: &ModernRequest<'_>, session: &UpstreamSession<'_>) -> Ending {
    let acknowledgement =
        sse::message(&to_modern::acknowledgement(&Filter::default(), &request.id));
    request.exchange.responder.end_with_events(acknowledgement + &closing_event(request, session)?);
    Ok(Outcome::Bridged)
}

/// The event that tells the client that the server has ended the subscription.
fn closing_event(
    request: &ModernRequest<'_>,
    session: &UpstreamSession<'_>,
) -> Result<String, Stop> {
    let result = to_modern::subscription_meta(&request.id).object();
    Ok(sse::message(&request.own_response(&result, &session.record.server_info)?))
}

fn uri_params(uri: &str) -> String {
    Pieces::default().member("uri", &json::quote(uri)).object()
}
