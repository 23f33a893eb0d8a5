//! `initialize`, sent on as `server/discover` and answered from that.

use super::session::{STREAM_GRACE, Session};
use crate::config::Translate;
use crate::flows::era::{self, Evidence};
use crate::flows::parts::{Exchange, Watch, cors, ignore_requests};
use crate::flows::policy::{Approved, Passage};
use crate::flows::{peers, untranslated};
use crate::protocol::http::{self, Headers};
use crate::protocol::json::{Document, Json, Pieces};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::listen::Offers;
use crate::protocol::method::Method;
use crate::protocol::revision::Feature;
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stats::{Ending, Loss, Outcome, Stat};
use crate::runtime::stop::Stop;
use crate::state::session_id::{self, Negotiated, SessionId};
use crate::state::sessions::{self, GetStream, SessionRecord};
use crate::translate::declaration::Declaration;
use crate::translate::envelope::Envelope;
use crate::translate::handshake::{self, Discovery};
use crate::translate::to_legacy::{self, Call};

enum DiscoverOutcome {
    Discovered(String),
    Incompatible(String),
    /// With the server's error, if it gave one.
    NotModern(Option<String>),
}

fn declaration(request: &Request<'_>, budget: usize) -> Declaration {
    Declaration::new(request.param("clientInfo"), request.param("capabilities"), budget)
}

pub async fn initialize(
    exchange: &Exchange,
    request: &Request<'_>,
    body: &Body,
    parsed: &Parsed<'_>,
) -> Ending {
    let (responder, gate) = (&exchange.responder, exchange.gate(Passage::LegacyToModern));
    let revision = handshake::negotiate(request)?;
    let is_sse = exchange.request.sse_session.is_some();
    if is_sse {
        Session::load(exchange)?;
    }
    gate.read(parsed)?;
    gate.check_name(request)?;
    responder.log.set_revision(revision);
    responder.log.set_filter_state(request.param("clientInfo"), request);
    let client = declaration(request, sessions::DECLARATION_BYTES);
    let envelope = Envelope::new(&client, exchange.request.server.input_requests, None);
    let discover = envelope.wrap_as(request, Method::Discover, Pieces::default());
    let upstream = exchange.upstream();
    exchange.forward(
        gate.own_message(Method::Discover.as_str(), None, discover).with(envelope.headers(None)),
        Watch::Response,
    );

    let mut response = exchange.response(None).await?;
    if !response.may_be_json_rpc() {
        return responder.release(Outcome::Failed);
    }
    let id = request.id.map_or("null", Json::raw);
    let call = Call { id, method: Method::Initialize, revision, wraps_output: false };
    let outcome = response
        .read_answer(responder, id, &mut ignore_requests, |answer| {
            responder.log.note_error(answer.error_code());
            judge(answer, call)
        })
        .await?;
    if !era::is_detected(exchange)
        && (matches!(outcome, Some(DiscoverOutcome::NotModern(_)))
            || (outcome.is_none() && response.status == 400))
        && upstream.has_sent_response()
    {
        era::warn_not_modern(exchange);
    }
    let is_refusal = (outcome.is_some() && response.status < 500) || response.status == 400;
    match &outcome {
        Some(DiscoverOutcome::Discovered(result)) => {
            era::report(exchange, Evidence::Discovered);
            return answer_initialize(exchange, request, &response.head, result);
        }
        Some(DiscoverOutcome::Incompatible(_)) => {}
        // A repeat skips policy, so it must never follow a refusal that policy made.
        _ if is_sse || !era::is_detected(exchange) || !upstream.has_sent_response() => {}
        _ => match Box::pin(era::probe(exchange, &upstream)).await?.evidence {
            Evidence::ProbeRefused => {
                peers::set_needs_modern(exchange, false);
                let repeat =
                    upstream.repeat(for_legacy_server(exchange, body, parsed).await?, None);
                let response = upstream.call(repeat).await?;
                return response
                    .map_err(|failure| upstream.explain(failure))?
                    .relay_unchanged(responder);
            }
            // No callout gets through, so the client's next `initialize` must show the era.
            Evidence::ProbeBlocked | Evidence::ProbeUnanswered
                if is_refusal && !peers::needs_modern(exchange) =>
            {
                era::report(exchange, Evidence::ProbeRefused);
                return responder.redirect_to_same_url();
            }
            _ => {}
        },
    }
    match outcome {
        Some(DiscoverOutcome::Incompatible(error) | DiscoverOutcome::NotModern(Some(error))) => {
            responder.respond(200, error);
            Ok(Outcome::Failed)
        }
        Some(_) => {
            Err(Stop::failed("The server's answer to server/discover names no modern version"))
        }
        None => response.end_unanswered(responder).await,
    }
}

/// The `initialize` as it came, less a session id of the bridge's, which the server would refuse.
pub async fn for_legacy_server(
    exchange: &Exchange,
    body: &Body,
    parsed: &Parsed<'_>,
) -> Result<Approved, Stop> {
    let approved =
        untranslated::approve(exchange, untranslated::passage_to_legacy(exchange), body, parsed)
            .await?;
    Ok(approved.with(exchange.request.has_bridge_session().then(|| http::unset(http::SESSION_ID))))
}

fn judge(answer: &Response<'_>, call: Call<'_>) -> DiscoverOutcome {
    match Discovery::of(answer) {
        Discovery::Modern(result) => DiscoverOutcome::Discovered(result.raw().to_owned()),
        Discovery::Incompatible(versions) => {
            let error = handshake::no_common_version(versions, call.revision);
            DiscoverOutcome::Incompatible(jsonrpc::error(Some(call.id), &error))
        }
        Discovery::NotModern => DiscoverOutcome::NotModern(
            answer.outcome.is_err().then(|| to_legacy::response(answer, call)),
        ),
    }
}

/// The helper leaves no mark on a POST in a session. So for a client that initializes again with
/// its old id, an earlier mark must show that the helper is there, or else what that id promised.
fn has_lua_helper(exchange: &Exchange) -> bool {
    let (request, has_seen_mark) = (&exchange.request, &exchange.task.runtime.has_seen_lua_mark);
    if exchange.platform().can_turn_get_into_post() {
        has_seen_mark.set(true);
        return true;
    }
    let old_id = request.session_id().and_then(|id| SessionId::decode(id, &request.endpoint()));
    request.has_bridge_session()
        && (has_seen_mark.get() || old_id.is_some_and(|id| id.negotiated.offers.any()))
}

/// Opens the session. `discovered` is the result of `server/discover`, and `head` came with it.
pub fn answer_initialize(
    exchange: &Exchange,
    request: &Request<'_>,
    head: &Headers,
    discovered: &str,
) -> Ending {
    let (responder, revision) = (&exchange.responder, handshake::negotiate(request)?);
    let discovered = Document::parse(discovered.as_bytes())
        .map_err(|syntax| Stop::failed(syntax.to_string()))?;
    let mut offers = handshake::offers(discovered.root());
    let sse_session =
        exchange.request.sse_session.as_ref().map(|_| Session::load(exchange)).transpose()?;
    if let Some(session) = &sse_session {
        offers = offers.and(session.record.negotiated.offers);
    } else if !has_lua_helper(exchange) && offers.any() {
        offers = Offers::default();
        let why = if exchange.request.has_bridge_session() {
            "a legacy client gets no notifications, because the Lua helper is missing or its initialize has an old session id"
        } else {
            "legacy clients get no notifications, because the Lua helper is not ahead of the bridge"
        };
        exchange.report_loss(Loss::DroppedCapability, why);
    }
    let client = declaration(request, sessions::DECLARATION_BYTES);
    if client.inputs.any() && !exchange.request.server.input_requests {
        exchange.report_loss(Loss::DroppedCapability, "a client's elicitation, sampling or roots are not carried, because input_requests is off");
    } else if client.inputs.any()
        && !offers.any()
        && sse_session.is_none()
        && !revision.supports(Feature::Reconnection)
    {
        exchange.report_loss(Loss::DroppedCapability, "a client's elicitation, sampling or roots are not carried, because it gets no GET stream. If the server serves legacy clients itself, set translate to when_needed");
    }
    let is_dual_era = handshake::lists_legacy_revision(discovered.root());
    if is_dual_era {
        era::gauge::note_dual_era(exchange);
    }
    if is_dual_era && exchange.request.server.translate == Translate::WhenPossible {
        exchange.report_loss(Loss::DiscardedSession, "a legacy client is bridged though the server serves its revision, so it has no session there. To keep such state, set translate to when_needed");
    }
    let result = handshake::initialize_result(discovered.root(), revision, &client, offers);
    let message = jsonrpc::result(request.id.map_or("null", Json::raw), &result);
    let negotiated = Negotiated {
        revision,
        offers,
        origin: cors::accepted_origin(&exchange.request, head),
        client,
    };
    responder.log.set_revision(revision);
    responder.note_origin(negotiated.origin);
    exchange.task.count(|server| Stat::SessionsOpened { server, revision });
    if let Some(session) = sse_session {
        session.update(|record| record.negotiated = negotiated.clone());
        responder.respond(200, message);
        return Ok(Outcome::Bridged);
    }
    let mut in_id = negotiated.clone();
    if in_id.client.client_info.len() + in_id.client.capabilities.len()
        > session_id::DECLARATION_BYTES
    {
        in_id.client = declaration(request, session_id::DECLARATION_BYTES);
    }
    let (session, id) = Session::create(exchange, SessionRecord::new(negotiated), in_id)?;
    let expected =
        GetStream::Expected { until: exchange.task.now() + STREAM_GRACE, after_reset: false };
    session.admit();
    session
        .update(|record| record.stream = if offers.any() { expected } else { GetStream::Absent });
    let headers =
        cors::browser_headers(head).with(http::CONTENT_TYPE, http::JSON).with(http::SESSION_ID, id);
    responder.send_local(200, headers, message.into_bytes());
    Ok(Outcome::Bridged)
}
