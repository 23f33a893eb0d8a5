//! A modern POST: passed to a modern server, or translated for a legacy one.

use super::handshake::Declined;
use super::upstream_session::{Caller, UpstreamSession};
use super::{call, listen, strict};
use crate::exchange::era::{self, Era, Evidence, Purpose};
use crate::exchange::parts::{Exchange, Phase, ServerResponse, Watch, ignore_requests};
use crate::exchange::policy::{Approved, Passage};
use crate::exchange::runtime::body::{Body, Parsed};
use crate::exchange::runtime::stats::{Ending, Outcome};
use crate::exchange::runtime::stop::Stop;
use crate::exchange::untranslated;
use crate::protocol::http;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Response};
use crate::protocol::method::Method;
use crate::protocol::mirror;
use crate::protocol::revision::Revision;
use crate::translate::handshake::Discovery;

pub async fn post(exchange: &Exchange) -> Ending {
    let claimed = exchange.request.headers.text(mirror::METHOD).map(|name| Method::parse(&name));
    // Discovery is how a modern client starts, so its few bytes are kept in case of a rollback.
    let is_kept = claimed == Some(Method::Discover)
        && era::is_detected(exchange)
        && !exchange.request.headers.expects_continue();
    if !is_kept && era::known(exchange, Purpose::Open) == Some(Era::Modern) {
        exchange.responder.log.set_method(claimed.map_or("unknown", Method::as_str));
        if let Some(checked) = exchange.gate(passage_to_modern(exchange)).check_unread()? {
            return pass(exchange, checked.untranslated(None)).await;
        }
    }
    Box::pin(serve(exchange, exchange.read_body().await?)).await
}

pub async fn serve(exchange: &Exchange, body: Body) -> Ending {
    let parsed = body.parse()?;
    let request = exchange.responder.note_message(&parsed);
    let discovery = request
        .filter(|request| request.method == Method::Discover)
        .and_then(|request| request.id.map(Json::raw));
    let is_bridged = exchange.request.server.bridge_modern_clients;
    let mut era = match discovery {
        Some(era::PROBE_ID) => Era::Unknown,
        _ => {
            era::determine(exchange, if is_bridged { Purpose::Open } else { Purpose::Continue })
                .await?
        }
    };
    if era == Era::Modern {
        let approved =
            untranslated::approve(exchange, passage_to_modern(exchange), &body, &parsed).await?;
        let Some(id) = discovery else {
            drop(parsed);
            drop(body);
            return pass(exchange, approved).await;
        };
        if !pass_discovery(exchange, approved, id).await? {
            return Ok(Outcome::Passed);
        }
        era = Era::Unproven;
    }
    if era == Era::Unknown || !is_bridged {
        return leave_to_server(exchange, &body, &parsed, era).await;
    }
    let passage = if era::is_disputed(exchange) {
        Passage::ModernToFormerlyModern
    } else {
        Passage::ModernToLegacy
    };
    let request = strict::check(exchange, passage, &parsed)?;
    let Some(envelope) = request.envelope else {
        // Modern HTTP defines no notification, and a legacy one could reach another caller's request.
        exchange.responder.accept();
        return Ok(Outcome::Bridged);
    };
    let caller = Caller::new(exchange, &envelope)?;
    let has_made_trip = exchange.responder.phase() != Phase::Awaiting;
    let session =
        match UpstreamSession::acquire(&caller, request.message.method == Method::Listen).await? {
            Ok(session) => session,
            Err(Declined::Modern) if !has_made_trip => {
                era::report(exchange, Evidence::LegacyRefused);
                return leave_to_server(exchange, &body, &parsed, Era::Unknown).await;
            }
            // The callout may be what is wrong, while the route leads to a modern server.
            Err(_) if era == Era::Unproven && !has_made_trip => {
                return leave_to_server(exchange, &body, &parsed, era).await;
            }
            Err(declined) => return declined.ending(exchange).await,
        };
    if era == Era::Unproven {
        era::report(
            exchange,
            if session.is_new { Evidence::Initialized } else { Evidence::SessionReused },
        );
    }
    let mut call = call::Call::new(session, passage, &request)?;
    if request.message.method == Method::Listen {
        let asked = listen::filter_of(exchange, &request.message)?;
        let checked = exchange.gate(passage).check(Some(&request.message))?;
        drop(parsed);
        drop(body);
        return Box::pin(listen::listen(call, checked, asked)).await;
    }
    if has_made_trip {
        return call.answer_discovery();
    }
    if let Err(declined) = Box::pin(call.send(&request.message)).await? {
        return declined.ending(exchange).await;
    }
    drop(parsed);
    Box::pin(call.finish(Some(body))).await
}

/// Under any other version header, a dual-era server may take the request as legacy and check nothing.
fn passage_to_modern(exchange: &Exchange) -> Passage {
    let request = &exchange.request;
    let is_repeated = request.headers.all(http::PROTOCOL_VERSION).nth(1).is_some();
    match request.revision.is_some_and(Revision::is_modern) && !is_repeated {
        true => Passage::ModernToModern,
        false => Passage::LegacyToDualEra,
    }
}

/// Passes a request whose server may not check its headers.
async fn leave_to_server(
    exchange: &Exchange,
    body: &Body,
    parsed: &Parsed<'_>,
    era: Era,
) -> Ending {
    let passage =
        if era == Era::Legacy { Passage::LegacyToLegacy } else { Passage::ModernToUnknown };
    exchange.forward(untranslated::approve(exchange, passage, body, parsed).await?, Watch::Nothing);
    Ok(Outcome::Passed)
}

/// Passes a request to a modern server, and watches for a sign that it has been rolled back.
async fn pass(exchange: &Exchange, request: Approved) -> Ending {
    let Some(mut response) = send(exchange, request).await? else { return Ok(Outcome::Passed) };
    if response.status != 400 || response.head.is_compressed() {
        return exchange.responder.release(Outcome::Passed);
    }
    let refusal = response.whole_body().await?;
    if !era::holds_modern_error(&refusal)? {
        era::was_rolled_back(exchange, &exchange.upstream()).await?;
    }
    response.relay(&exchange.responder, Vec::new(), refusal);
    Ok(Outcome::Passed)
}

/// The same for a discovery. True if the server has been rolled back, and the response is still held.
async fn pass_discovery(exchange: &Exchange, request: Approved, id: &str) -> Result<bool, Stop> {
    let (responder, upstream) = (&exchange.responder, exchange.upstream());
    let Some(mut response) = send(exchange, request).await? else { return Ok(false) };
    let is_modern = |answer: &Response<'_>| {
        era::is_modern_error(answer) || !matches!(Discovery::of(answer), Discovery::NotModern)
    };
    if response.is_event_stream() {
        // A stream cannot be held and then relayed as it came, so only the next discovery is bridged.
        responder.observe();
        if response.read_answer(responder, id, &mut ignore_requests, is_modern).await?
            == Some(false)
        {
            exchange.task.outlive_stream();
            era::was_rolled_back(exchange, &upstream).await?;
        }
        return Ok(false);
    }
    if !response.may_be_json_rpc() || response.head.is_compressed() {
        return responder.release(Outcome::Passed).map(|_| false);
    }
    let body = response.whole_body().await?;
    let is_modern =
        matches!(body.parse()?.message(), Some(Message::Response(answer)) if is_modern(&answer));
    if !is_modern
        && era::was_rolled_back(exchange, &upstream).await?
        && exchange.request.server.bridge_modern_clients
    {
        return Ok(true);
    }
    response.relay(responder, Vec::new(), body);
    Ok(false)
}

/// Forwards the request. Returns its response, unless the operator has stated the era.
async fn send(exchange: &Exchange, request: Approved) -> Result<Option<ServerResponse>, Stop> {
    if !era::is_detected(exchange) {
        exchange.forward(request, Watch::Nothing);
        return Ok(None);
    }
    exchange.forward(request, Watch::Response);
    exchange.response(None).await.map(Some)
}
