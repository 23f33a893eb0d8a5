//! A modern request that goes to the server as it came, and what its response says of the era.

use crate::flows::client_request::ClientRequest;
use crate::flows::era::{self, Era, Evidence};
use crate::flows::parts::{Exchange, ServerResponse, Watch, ignore_requests};
use crate::flows::policy::{Approved, Passage};
use crate::flows::{peers, quirks, untranslated};
use crate::protocol::http;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Request, Response};
use crate::protocol::meta::RESULT_TYPE;
use crate::protocol::method::Method;
use crate::protocol::revision::Revision;
use crate::runtime::body::{Body, Parsed};
use crate::runtime::event::Callout;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::translate::handshake::{Discovery, lists_legacy_revision};

/// A legacy server's refusal of a modern request. It is still held, and the client can be given it.
pub struct Refusal {
    response: ServerResponse,
    /// The body, or the one message of an event stream.
    body: Body,
}

impl Refusal {
    pub fn is_turned_away(&self) -> bool {
        !self.response.may_be_json_rpc()
    }

    pub fn relay(self, exchange: &Exchange) -> Ending {
        if self.response.is_event_stream() {
            exchange.responder.respond(200, String::from_utf8_lossy(&self.body.bytes).into_owned());
        } else {
            self.response.relay(&exchange.responder, Vec::new(), self.body);
        }
        Ok(Outcome::Passed)
    }
}

/// Under any other version header, a dual-era server may take the request as legacy and check nothing.
pub fn passage_to_modern(request: &ClientRequest) -> Passage {
    let is_repeated = || request.headers.all(http::PROTOCOL_VERSION).nth(1).is_some();
    match request.revision.is_some_and(Revision::is_modern) && !is_repeated() {
        true => Passage::ModernToModern,
        false => Passage::LegacyToDualEra,
    }
}

/// Passes a request to a modern server, and watches for a sign that it has been rolled back.
pub async fn pass(exchange: &Exchange, request: Approved) -> Ending {
    if !era::is_detected(exchange) {
        exchange.forward(request, Watch::Nothing);
        return Ok(Outcome::Passed);
    }
    exchange.forward(request, Watch::Response);
    watch_for_rollback(exchange).await
}

/// Gives the client the response to a request that has gone to a modern server.
pub async fn watch_for_rollback(exchange: &Exchange) -> Ending {
    let mut response = exchange.response(None).await?;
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

/// Sends the request as it came. `None` once the client has its response, which it does unless the
/// server has refused the request, unrun, as a legacy one would.
pub async fn try_as_modern(
    exchange: &Exchange,
    approved: Approved,
    request: &Request<'_>,
    era: Era,
) -> Result<Option<Refusal>, Stop> {
    let (responder, upstream) = (&exchange.responder, exchange.upstream());
    exchange.forward(approved, Watch::Response);
    let mut response = exchange.response(None).await?;
    let (id, is_discovery) =
        (request.id.map_or("null", Json::raw), request.method == Method::Discover);
    // Some legacy servers let no method through that they do not know.
    let is_turned_away = is_discovery
        && era != Era::Modern
        && matches!(response.status, 403 | 405 | 406 | 415 | 422 | 501);
    // The Rust SDK turns a probe away, so a call may be the first to show that it is legacy.
    let may_lack_session = !is_discovery && era != Era::Modern && response.status == 422;
    if !(response.may_be_json_rpc() || is_turned_away || may_lack_session)
        || response.head.is_compressed()
        || !upstream.has_sent_response()
    {
        return responder.release(Outcome::Passed).map(|_| None);
    }
    let is_modern = |answer: &Response<'_>| match answer.outcome {
        Ok(result) if !is_discovery => result.get(RESULT_TYPE).is_some(),
        _ => {
            era::is_modern_error(answer)
                || (is_discovery && !matches!(Discovery::of(answer), Discovery::NotModern))
        }
    };
    // These pass while the bridge reads along: a stream cannot be held and then relayed byte for
    // byte, and a request that may have run must not be repeated.
    if (response.is_event_stream() && era == Era::Modern)
        || (!is_discovery && response.status != 400 && !may_lack_session)
    {
        responder.observe();
        match response.read_answer(responder, id, &mut ignore_requests, is_modern).await? {
            Some(true) if era != Era::Modern && response.is_success() => {
                era::report(exchange, Evidence::Discovered)
            }
            Some(false) if era == Era::Modern => {
                exchange.task.outlive_stream();
                era::was_rolled_back(exchange, &upstream).await?;
            }
            Some(false) => peers::note_probe_miss(exchange, false),
            _ => {}
        }
        return Ok(None);
    }
    let body = match response.is_event_stream() {
        true => {
            let raw = response
                .read_answer(responder, id, &mut ignore_requests, |answer| {
                    answer.json.raw().to_owned()
                })
                .await?;
            let Some(raw) = raw else {
                return response.end_unanswered(responder).await.map(|_| None);
            };
            Body::new(&exchange.task.account, raw.into_bytes())?
        }
        false => response.whole_body().await?,
    };
    let is_legacy = match body.parse()?.message() {
        _ if may_lack_session => quirks::demands_handshake(response.status, &body)?,
        Some(Message::Response(answer)) if is_modern(&answer) => {
            if let Ok(result) = answer.outcome {
                era::report(exchange, Evidence::Discovered);
                if lists_legacy_revision(result) {
                    era::gauge::note_dual_era(exchange);
                }
            }
            false
        }
        Some(Message::Response(answer)) => {
            is_discovery
                || (era::may_be_legacy_refusal(&answer) && !quirks::was_read_under(id, &answer))
        }
        _ => true,
    };
    let refusal = Refusal { response, body };
    if is_legacy && era == Era::Modern && !era::is_detected(exchange) {
        era::warn_not_modern(exchange);
    }
    if is_legacy && (era != Era::Modern || era::was_rolled_back(exchange, &upstream).await?) {
        peers::admit(exchange);
        return Ok(Some(refusal));
    }
    refusal.relay(exchange).map(|_| None)
}

/// The server's own answer to a discovery whose trip was spent on a handshake that failed, so that
/// the client can still fall back. `None` if a callout does not reach the server.
pub async fn ask_again(
    exchange: &Exchange,
    body: &Body,
    parsed: &Parsed<'_>,
) -> Result<Option<ServerResponse>, Stop> {
    let upstream = exchange.upstream();
    let original = untranslated::approve(exchange, Passage::ModernToUnknown, body, parsed).await?;
    let timeout = exchange.limits().callout_timeout_ms;
    let response = upstream.call(Callout { timeout, ..upstream.repeat(original, None) }).await?;
    Ok(response.ok().filter(|response| response.may_be_json_rpc() && !response.is_turned_away()))
}

/// The server has refused the request's legacy form as a modern one does, and has not run it.
pub async fn repeat(exchange: &Exchange, body: &Body, parsed: &Parsed<'_>) -> Ending {
    if !era::is_detected(exchange) {
        let why =
            "The server refuses legacy requests, but upstream_era is legacy for it in mcp-bridge";
        exchange.warn("stated era", why);
        return Err(Stop::failed(why).with_status(502));
    }
    era::report(exchange, Evidence::LegacyRefused);
    let upstream = exchange.upstream();
    let original = untranslated::approve(exchange, Passage::ModernToUnknown, body, parsed).await?;
    if era::probe(exchange, &upstream).await?.evidence == Evidence::Discovered {
        let response = upstream.call(upstream.repeat(original, None)).await?;
        return response
            .map_err(|failure| upstream.explain(failure))?
            .relay_unchanged(&exchange.responder);
    }
    peers::set_needs_modern(exchange, true);
    exchange.responder.redirect_to_same_url()
}
