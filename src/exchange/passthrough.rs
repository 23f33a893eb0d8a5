//! Legacy requests that carry no session of the bridge's. Whether they need the bridge depends on
//! the server's era. Those that do not pass byte for byte, but never with a header that lies.

use super::era::{self, Era, Evidence, Purpose};
use super::parts::{Exchange, ServerResponse, Watch, ignore_requests};
use super::policy::{Approved, Passage};
use super::runtime::body::Body;
use super::runtime::stats::{Ending, Outcome};
use super::runtime::stop::Stop;
use super::{legacy_client, modern_client, untranslated};
use crate::config::UpstreamEra;
use crate::protocol::http;
use crate::protocol::jsonrpc::{Request, Response};
use crate::protocol::meta;
use crate::protocol::method::Method;
use crate::translate::handshake;

pub async fn get_or_delete(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let checked = exchange.gate(Passage::LegacyToLegacy).check(None)?;
    let purpose = if request.opens_sse { Purpose::Open } else { Purpose::Continue };
    let mut body = None;
    if request.session_id().is_none()
        && era::known(exchange, purpose).is_none_or(|era| era == Era::Modern)
    {
        body = Some(exchange.read_body().await?);
        match era::determine(exchange, purpose).await? {
            Era::Modern if request.opens_sse => {
                return Box::pin(legacy_client::open_http_sse(exchange)).await;
            }
            Era::Modern => return exchange.responder.refuse_stream(),
            _ => {}
        }
    }
    exchange.forward(checked.untranslated(body.as_ref()), Watch::Nothing);
    Ok(Outcome::Passed)
}

pub async fn post(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let has_session = request.session_id().is_some();
    // Only the body shows an `initialize`, but a client that waits for `100 Continue` sends none.
    if (has_session || request.headers.expects_continue())
        && let Some(checked) = exchange.gate(Passage::LegacyToLegacy).check_unread()?
        && matches!(era::known(exchange, Purpose::Continue), Some(Era::Legacy | Era::Unproven))
    {
        return pass(exchange, checked.untranslated(None)).await;
    }
    let body = exchange.read_body().await?;
    let parsed = body.parse()?;
    let message = exchange.responder.note_message(&parsed);
    let initialize = message
        .as_ref()
        .filter(|message| message.method == Method::Initialize && message.id.is_some());
    if initialize.is_none()
        && message.as_ref().is_some_and(|message| message.meta(meta::PROTOCOL_VERSION).is_some())
    {
        drop(parsed);
        return Box::pin(modern_client::serve(exchange, body)).await;
    }
    if let Some(Ok(revision)) = initialize.map(handshake::negotiate) {
        exchange.responder.log.set_revision(revision);
    }
    let purpose = if initialize.is_some() { Purpose::Open } else { Purpose::Continue };
    let era = era::determine(exchange, purpose).await?;
    if era == Era::Modern && (initialize.is_some() || !has_session) {
        drop(parsed);
        return Box::pin(legacy_client::serve(exchange, body)).await;
    }
    let passage =
        if era == Era::Modern { Passage::LegacyToDualEra } else { Passage::LegacyToLegacy };
    let approved = untranslated::approve(exchange, passage, &body, &parsed).await?;
    if let Some(initialize) = initialize {
        return pass_initialize(exchange, approved, initialize, era).await;
    }
    drop(parsed);
    drop(body);
    pass(exchange, approved).await
}

async fn pass(exchange: &Exchange, request: Approved) -> Ending {
    let Some(mut response) = send(exchange, request).await? else { return Ok(Outcome::Passed) };
    let Some((refusal, is_modern)) = read_refusal(exchange, &mut response).await? else {
        return exchange.responder.release(Outcome::Passed);
    };
    if is_modern && exchange.request.session_id().is_some() {
        return Err(Stop::unknown_session());
    }
    response.relay(&exchange.responder, Vec::new(), refusal);
    Ok(Outcome::Passed)
}

async fn pass_initialize(
    exchange: &Exchange,
    request: Approved,
    initialize: &Request<'_>,
    era: Era,
) -> Ending {
    let (responder, upstream) = (&exchange.responder, exchange.upstream());
    let Some(mut response) = send(exchange, request).await? else { return Ok(Outcome::Passed) };
    if response.status == 200 && era == Era::Unproven {
        responder.observe();
        let id = initialize.id.map_or("", |id| id.raw());
        let is_result = |answer: &Response<'_>| answer.outcome.is_ok();
        // A compressed response cannot be read, but only a success comes with a session.
        if response.head.has(http::SESSION_ID)
            || response.read_answer(responder, id, &mut ignore_requests, is_result).await?
                == Some(true)
        {
            era::report(exchange, Evidence::Initialized);
        }
        return Ok(Outcome::Passed);
    }
    let Some((refusal, is_modern)) = read_refusal(exchange, &mut response).await? else {
        return responder.release(Outcome::Passed);
    };
    if is_modern {
        if let Some((head, result)) = Box::pin(era::probe(exchange, &upstream)).await?.discovered {
            return legacy_client::answer_initialize(exchange, initialize, &head, &result);
        }
        exchange.warn(
            "modern",
            "it is modern, but probes do not reach it. Set its callout, or upstream_era: modern",
        );
    }
    response.relay(responder, Vec::new(), refusal);
    Ok(Outcome::Passed)
}

/// Forwards the request. Returns its response, unless that can say nothing new of the era.
async fn send(exchange: &Exchange, request: Approved) -> Result<Option<ServerResponse>, Stop> {
    if exchange.request.server.upstream_era == UpstreamEra::Legacy {
        exchange.forward(request, Watch::Nothing);
        return Ok(None);
    }
    exchange.forward(request, Watch::Response);
    exchange.response(None).await.map(Some)
}

/// The body of a 400, and whether it shows that the server is modern.
async fn read_refusal(
    exchange: &Exchange,
    response: &mut ServerResponse,
) -> Result<Option<(Body, bool)>, Stop> {
    if response.status != 400 {
        return Ok(None);
    }
    let refusal = response.whole_body().await?;
    let is_modern = era::holds_modern_error(&refusal)?;
    if is_modern {
        era::report(exchange, Evidence::LegacyRefused);
    }
    Ok(Some((refusal, is_modern)))
}
