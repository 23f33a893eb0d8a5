//! A request or a notification that goes to the server by its route, in the modern form.

use super::held_call;
use super::sent_call::{CallOutcome, SentCall};
use crate::client::session::Session;
use crate::client::{Exchange, cors};
use crate::flows::attempt::{Attempt, Pending};
use crate::policy::{Approved, Passage};
use crate::protocol::jsonrpc::Request;
use crate::runtime::body::Body;
use crate::runtime::cause::Cause;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::classify::{Sent, Status};
use crate::server::tools::{self, Lister};
use crate::server::{self, Purpose, Reviewed, ServerResponse};

/// Checks the request against policy, and translates it.
pub async fn prepare<'a>(
    session: &'a Session<'a>,
    request: &Request<'_>,
) -> Result<(SentCall<'a>, Approved), Stop> {
    let (exchange, envelope) = (session.exchange, session.envelope());
    if let Some(id) = request.id {
        session.accept_cancellation(id.raw());
    }
    let lister = Lister::Modern(&envelope);
    let call =
        tools::check_or_refuse(exchange, Passage::LEGACY_TO_MODERN, request, &lister).await?;
    let body = envelope.wrap(request)?;
    let sent = SentCall::new(session, request, call, envelope)?;
    let approved = sent.approve(body);
    Ok((sent, approved))
}

pub async fn send(
    sent: SentCall<'_>,
    approved: Approved,
    pending: &mut Pending,
) -> Result<Attempt, Stop> {
    let exchange = sent.session.exchange;
    let response = server::send(exchange, approved, Purpose::Call, pending.earlier.take()).await?;
    if sent.id.is_none() {
        return finish_notification(exchange, response).await.map(Attempt::Served);
    }
    match server::review(exchange, response, Sent::Modern).await? {
        Reviewed::NotRun(proof) => Ok(pending.refused(proof)),
        Reviewed::Response(response) => {
            finish(sent, response, pending.take_body(exchange)?).await.map(Attempt::Served)
        }
    }
}

/// Gives the client the server's response. `body` is the client's request.
async fn finish(sent: SentCall<'_>, mut response: ServerResponse, body: Body) -> Ending {
    let responder = &sent.session.exchange.responder;
    // Only a retry needs it again.
    let body = sent.may_need_input().then_some(body);
    if !response.may_be_json_rpc() {
        return response.pass_on(responder, Outcome::Failed).await;
    }
    response.begin_client_stream(responder);
    let outcome = sent.read_outcome(&mut response, sent.id.as_deref().unwrap_or_default()).await?;
    match (outcome, body) {
        (Some(CallOutcome::Complete { message, succeeded }), _) => {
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
        ).because(Cause::InputRequestsOff)),
        (None, _) => response.end_unanswered(responder).await,
    }
}

async fn finish_notification(exchange: &Exchange, response: ServerResponse) -> Ending {
    // A legacy server ignores a notification that it does not know, and a refusal would end the
    // client's session.
    if !matches!(response.kind(), Status::Success | Status::Unsupported) {
        return response.pass_on(&exchange.responder, Outcome::Failed).await;
    }
    exchange.responder.send_local(202, cors::browser_headers(&response.head), Vec::new());
    Ok(Outcome::of(response.is_success()))
}
