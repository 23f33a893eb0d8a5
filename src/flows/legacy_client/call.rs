//! A request or a notification that goes to the server by its route, in the modern form.

use super::held_call;
use super::sent_call::{CallOutcome, SentCall};
use super::session::Session;
use crate::flows::parts::{Exchange, Upstream, Watch, cors};
use crate::flows::policy::Passage;
use crate::flows::{era, tool_cache};
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::runtime::body::Body;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;

/// Checks the request against policy, translates it and forwards it.
pub async fn send<'a>(
    session: &'a Session<'a>,
    request: &Request<'_>,
) -> Result<SentCall<'a>, Stop> {
    let (exchange, envelope) = (session.exchange, session.envelope());
    if let Some(id) = request.id {
        session.accept_cancellation(id.raw());
    }
    let page_request = |upstream: &Upstream, id: &str, params| {
        upstream.own_request(
            &envelope.headers(Some(Method::ListTools)),
            envelope.request(id, Method::ListTools, params),
        )
    };
    let checked =
        tool_cache::check(exchange, Passage::LegacyToModern, request, &page_request).await?;
    let body = envelope.wrap(request)?;
    let sent = SentCall::new(session, request, checked, envelope)?;
    exchange.forward(sent.approve(body), Watch::Response);
    Ok(sent)
}

/// Waits for the server's response, and gives it to the client. `body` is the client's request.
pub async fn finish(sent: SentCall<'_>, body: Body) -> Ending {
    let (exchange, responder) = (sent.session.exchange, &sent.session.exchange.responder);
    // Only a retry needs it again.
    let body = sent.may_need_input().then_some(body);
    let Some(id) = &sent.id else { return finish_notification(exchange).await };
    let mut response = exchange.response(None).await?;
    if !response.may_be_json_rpc() {
        return responder.release(Outcome::Failed);
    }
    if response.is_event_stream() && responder.can_stream() {
        responder.begin_stream();
    }
    let outcome = sent.read_outcome(&mut response, id).await?;
    let may_be_legacy =
        matches!(outcome, None | Some(CallOutcome::Complete { may_be_legacy: true, .. }));
    if response.status == 400
        && may_be_legacy
        && era::was_rolled_back(exchange, &exchange.upstream()).await?
    {
        return Err(Stop::unknown_session());
    }
    match (outcome, body) {
        (Some(CallOutcome::Complete { message, succeeded, .. }), _) => {
            responder.respond(200, message);
            Ok(Outcome::of(succeeded))
        }
        (Some(outcome), Some(body)) => {
            drop(response);
            Box::pin(held_call::run(sent, body, outcome)).await
        }
        (Some(CallOutcome::LacksHeaders(message) | CallOutcome::LacksTasks(message)), None) => {
            responder.respond(200, message);
            Ok(Outcome::Failed)
        }
        (Some(CallOutcome::InputRequired(_) | CallOutcome::Task(_)), None) => Err(Stop::failed(
            "The server needs input from the client or has made a task, but input_requests is off for it in mcp-bridge",
        )),
        (None, _) => response.end_unanswered(responder).await,
    }
}

async fn finish_notification(exchange: &Exchange) -> Ending {
    let response = exchange.response(None).await?;
    // A legacy server ignores a notification that it does not know, and a 400 or 404 would end
    // the client's session.
    if !response.is_success() && !matches!(response.status, 400 | 404) {
        return exchange.responder.release(Outcome::Failed);
    }
    exchange.responder.send_local(202, cors::browser_headers(&response.head), Vec::new());
    Ok(Outcome::of(response.is_success()))
}
