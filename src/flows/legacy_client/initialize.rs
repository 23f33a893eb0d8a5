//! A legacy client's `initialize`: whether the server or the bridge answers it.

use super::handshake;
use crate::config::{Translate, UpstreamEra};
use crate::flows::era::{self, Era, Evidence, Purpose};
use crate::flows::parts::{Exchange, ServerResponse, Upstream, Watch, ignore_requests};
use crate::flows::peers;
use crate::protocol::http;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Request, Response};
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stats::{Ending, Outcome};
use crate::translate::handshake::negotiate;

/// Any session id that the request has is stale, and plays no part.
pub async fn serve(
    exchange: &Exchange,
    request: &Request<'_>,
    body: &Body,
    parsed: &Parsed<'_>,
) -> Ending {
    let server = &exchange.request.server;
    if let Ok(revision) = negotiate(request) {
        exchange.responder.log.set_revision(revision);
    }
    let bridged = || handshake::initialize(exchange, request, body, parsed);
    if exchange.request.sse_session.is_some() {
        return bridged().await;
    }
    let era = match era::known(exchange, Purpose::Open) {
        Some(Era::Legacy) => Era::Legacy,
        _ if peers::needs_modern(exchange) => return bridged().await,
        _ => era::determine(exchange, Purpose::Open).await?,
    };
    if era == Era::Modern && server.translate == Translate::WhenPossible {
        return bridged().await;
    }
    let upstream = exchange.upstream();
    exchange.forward(handshake::for_legacy_server(exchange, body, parsed).await?, Watch::Response);
    let response = exchange.response(None).await?;
    if era == Era::Modern {
        return after_modern_server(exchange, request, &upstream, response).await;
    }
    after_other_server(exchange, request, &upstream, response, era).await
}

/// A dual-era server that gives the client a session serves it better than the bridge could.
async fn after_modern_server(
    exchange: &Exchange,
    request: &Request<'_>,
    upstream: &Upstream,
    response: ServerResponse,
) -> Ending {
    if !upstream.has_sent_response() || !(response.may_be_json_rpc() || response.status == 405) {
        return exchange.responder.release(Outcome::Passed);
    }
    let gave_session = response.is_success() && response.head.has(http::SESSION_ID);
    if response.is_success() {
        peers::note_handshake(exchange, gave_session);
        // A stated era may be wrong, so it shows nothing by itself.
        if era::is_detected(exchange) {
            era::gauge::note_dual_era(exchange);
        }
    } else if response.status == 400 {
        era::gauge::note_modern_only(exchange);
    }
    if gave_session {
        exchange.responder.release(Outcome::Passed)
    } else {
        bridge_after_all(exchange, request, upstream).await
    }
}

async fn after_other_server(
    exchange: &Exchange,
    request: &Request<'_>,
    upstream: &Upstream,
    mut response: ServerResponse,
    era: Era,
) -> Ending {
    let responder = &exchange.responder;
    if response.status == 200 && era != Era::Legacy && era != Era::Unknown {
        responder.observe();
        let is_result = |answer: &Response<'_>| answer.outcome.is_ok();
        // A compressed response cannot be read, but only a success comes with a session.
        if response.head.has(http::SESSION_ID)
            || response
                .read_answer(
                    responder,
                    request.id.map_or("", Json::raw),
                    &mut ignore_requests,
                    is_result,
                )
                .await?
                == Some(true)
        {
            era::report(exchange, Evidence::Initialized);
        }
        return Ok(Outcome::Passed);
    }
    if response.status != 400 {
        return responder.release(Outcome::Passed);
    }
    let refusal = response.whole_body().await?;
    if era::holds_modern_error(&refusal)? && upstream.has_sent_response() {
        if exchange.request.server.upstream_era != UpstreamEra::Legacy {
            era::report(exchange, Evidence::LegacyRefused);
            return bridge_after_all(exchange, request, upstream).await;
        }
        era::gauge::note_modern_only(exchange);
        exchange.warn(
            "stated era",
            "it refuses initialize as a modern server does, but its upstream_era is legacy",
        );
    }
    response.relay(responder, Vec::new(), refusal);
    Ok(Outcome::Passed)
}

/// The `initialize` has been forwarded already, so `server/discover` goes by callout. If that fails,
/// the client is redirected, and its next try is translated.
async fn bridge_after_all(
    exchange: &Exchange,
    request: &Request<'_>,
    upstream: &Upstream,
) -> Ending {
    exchange.responder.log.set_filter_state(request.param("clientInfo"), request);
    peers::set_needs_modern(exchange, true);
    match Box::pin(era::probe(exchange, upstream)).await?.discovered {
        Some((head, result)) => handshake::answer_initialize(exchange, request, &head, &result),
        None => exchange.responder.redirect_to_same_url(),
    }
}
