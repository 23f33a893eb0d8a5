//! `initialize`, sent on as `server/discover` and answered from that.

use crate::client::quirks;
use crate::client::session::{STREAM_GRACE, Session};
use crate::client::{Exchange, cors};
use crate::config::Translate;
use crate::flows::attempt::{Attempt, Pending};
use crate::policy::Passage;
use crate::protocol::error::INVALID_PARAMS;
use crate::protocol::http::{self, Headers};
use crate::protocol::json::{Document, Json, Pieces};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::listen::Offers;
use crate::protocol::method::Method;
use crate::protocol::revision::Feature;
use crate::runtime::cause::Cause;
use crate::runtime::stats::{Ending, Loss, Outcome, Stat};
use crate::runtime::stop::Stop;
use crate::server::classify::{self, Reply, Sent};
use crate::server::era::Evidence;
use crate::server::probe::Discovered;
use crate::server::{self, NotRun, Purpose, Reviewed, ignore_requests, profile};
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

pub fn is_initialize(request: &Request<'_>) -> bool {
    request.method == Method::Initialize && request.id.is_some()
}

pub async fn serve(exchange: &Exchange, pending: &mut Pending) -> Result<Attempt, Stop> {
    let (responder, gate) = (&exchange.responder, exchange.gate(Passage::LEGACY_TO_MODERN));
    let parsed = pending.body.parse()?;
    let request = &gate
        .read(&parsed)?
        .request
        .ok_or_else(|| Stop::failed("The body has no request").because(Cause::Internal))?;
    let revision = handshake::negotiate(request)?;
    if exchange.request.sse_session.is_some() {
        Session::load(exchange)?;
    }
    gate.check_name(request)?;
    responder.log.set_revision(revision);
    responder.log.set_filter_state(request.param("clientInfo"), request);
    let client = declaration(request, sessions::DECLARATION_BYTES);
    let envelope = Envelope::new(&client, exchange.request.server.input_requests, None);
    let discover = envelope.wrap_as(request, Method::Discover, Pieces::default());
    let discover =
        gate.own_message(Method::Discover.as_str(), None, discover).with(envelope.headers(None));
    let response =
        server::send(exchange, discover, Purpose::Handshake, pending.earlier.take()).await?;
    let mut response = match server::review(exchange, response, Sent::Modern).await? {
        Reviewed::Response(response) if response.may_be_json_rpc() => response,
        Reviewed::Response(response) => {
            return response.pass_on(responder, Outcome::Failed).await.map(Attempt::Served);
        }
        Reviewed::NotRun(proof) => {
            drop(parsed);
            return Ok(pending.refused(proof));
        }
    };
    let (id, status) = (request.id.map_or("null", Json::raw), response.status);
    let call = Call { id, method: Method::Initialize, revision, wraps_output: false };
    let read = |answer: &Response<'_>| {
        responder.log.note_error(answer.error_code());
        let is_unknown = classify::is_unknown_discover(&Reply::of_response(status, answer));
        (judge(answer, call), Discovered::of(answer).report(exchange), is_unknown)
    };
    let ending = match response.read_answer(responder, id, &mut ignore_requests, read).await? {
        Some((DiscoverOutcome::Discovered(result), ..)) => {
            answer_initialize(exchange, request, &response.head, &result)
        }
        Some((_, false, true)) if response.is_from_server(exchange) => {
            profile::report(exchange, Evidence::RefusedModern);
            drop(parsed);
            return Ok(pending.refused(NotRun::of_handshake(response)));
        }
        Some((DiscoverOutcome::Incompatible(error), ..)) => {
            responder.log.note_cause(Cause::WrongEra, Some(INVALID_PARAMS));
            responder.respond(200, error);
            Ok(Outcome::Failed)
        }
        Some((DiscoverOutcome::NotModern(Some(error)), ..)) => {
            responder.respond(200, error);
            Ok(Outcome::Failed)
        }
        Some(_) => {
            Err(Stop::failed("The server's answer to server/discover names no modern version")
                .because(Cause::WrongEra))
        }
        None => response.end_unanswered(responder).await,
    };
    ending.map(Attempt::Served)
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
    let request = &exchange.request;
    if exchange.platform().can_turn_get_into_post() {
        profile::edit_server(exchange, |profile| profile.has_lua_helper = true);
        return true;
    }
    let old_id = request.session_id().and_then(|id| SessionId::decode(id, &request.endpoint()));
    request.has_bridge_session()
        && (profile::server(exchange).has_lua_helper
            || old_id.is_some_and(|id| id.negotiated.offers.any()))
}

/// Opens the session. `discovered` is the result of `server/discover`, and `head` came with it.
fn answer_initialize(
    exchange: &Exchange,
    request: &Request<'_>,
    head: &Headers,
    discovered: &str,
) -> Ending {
    let (responder, revision) = (&exchange.responder, handshake::negotiate(request)?);
    let discovered = Document::parse(discovered.as_bytes())
        .map_err(|syntax| Stop::failed(syntax.to_string()).because(Cause::Internal))?;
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
        && (!revision.supports(Feature::Reconnection)
            || quirks::of(&exchange.request).never_reconnects)
    {
        exchange.report_loss(Loss::DroppedCapability, "a client's elicitation, sampling or roots are not carried, because it gets no GET stream. If the server serves legacy clients itself, set translate to when_needed");
    }
    let is_dual_era = handshake::lists_legacy_revision(discovered.root());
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
    session.allow_storing();
    session
        .update(|record| record.stream = if offers.any() { expected } else { GetStream::Absent });
    let headers =
        cors::browser_headers(head).with(http::CONTENT_TYPE, http::JSON).with(http::SESSION_ID, id);
    responder.send_local(200, headers, message.into_bytes());
    Ok(Outcome::Bridged)
}
