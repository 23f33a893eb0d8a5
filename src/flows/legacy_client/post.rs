//! A POST in a session of the bridge's, or in none: which flow each kind of message takes.

use super::{answer, call, initialize, session_changes, subscribe};
use crate::client::Exchange;
use crate::client::session::Session;
use crate::flows::attempt::{Attempt, Pending};
use crate::policy::Passage;
use crate::protocol::batch::{Batch, MAX_MESSAGES};
use crate::protocol::error::RpcError;
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::method::Method;
use crate::protocol::revision::Feature;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::server::profile;

pub async fn serve(exchange: &Exchange, pending: &mut Pending) -> Result<Attempt, Stop> {
    let (responder, gate) = (&exchange.responder, exchange.gate(Passage::LEGACY_TO_MODERN));
    let parsed = pending.body.parse()?;
    let single = responder.note_message(&parsed);
    // Any session id that an `initialize` has is stale, and plays no part.
    if single.as_ref().is_some_and(initialize::is_initialize) {
        return Ok(Attempt::NeedsOtherForm);
    }
    let session = Session::load(exchange)?;
    let batch = single.map_or_else(|| gate.read(&parsed), |request| gate.read_single(request))?;
    if batch.is_array() {
        check_batch(&session, &batch)?;
    }
    let Some(request) = batch.request.as_ref().filter(|request| !is_local_notification(request))
    else {
        gate.check(batch.request.as_ref())?;
        if let Some(notification) = &batch.request {
            session.set_filter_state(notification);
        }
        let only = batch.messages().next().filter(|_| batch.len == 1);
        if let Some(Message::Response(response)) = only {
            if let Some(call) = answer::deliver(&session, &response, true)? {
                drop(parsed);
                pending.take_body(exchange)?;
                return Box::pin(answer::carry_trip(exchange, call)).await.map(Attempt::Served);
            }
        } else {
            act_on_other_messages(&session, &batch)?;
        }
        responder.accept();
        return Ok(Attempt::Served(Outcome::Bridged));
    };
    gate.check_name(request)?;
    session.set_filter_state(request);
    if batch.is_array() {
        act_on_other_messages(&session, &batch)?;
    }
    let is_first_try = pending.earlier.is_none()
        && exchange.request.sse_session.is_none()
        && session.key.is_some();
    let ending = match (request.method, request.id.map(|id| id.raw().to_owned())) {
        (Method::Ping, Some(id)) => {
            responder.require_allowed_origin()?;
            responder.respond(200, jsonrpc::result(&id, "{}"));
            Ok(Outcome::Bridged)
        }
        (Method::SetLevel | Method::Unsubscribe, Some(id)) => {
            Box::pin(session_changes::change(&session, request, &id)).await
        }
        (Method::Subscribe, Some(id)) => {
            let uri = subscribe::uri_of(request)?;
            drop(parsed);
            pending.take_body(exchange)?;
            Box::pin(subscribe::subscribe(&session, &uri, &id)).await
        }
        (Method::Initialize, _) => {
            Err(RpcError::invalid_request("initialize must be a request of its own").into())
        }
        // Its stream would bring the other era's messages, and would escape the limits on streams.
        (Method::Listen, _) => Err(RpcError::method_not_found(&request.method_name).into()),
        _ if is_first_try && profile::is_rolled_back_for_caller(exchange) => {
            return Ok(Attempt::NeedsOtherForm);
        }
        _ => {
            let (sent, approved) = call::prepare(&session, request).await?;
            drop(parsed);
            return call::send(sent, approved, pending).await;
        }
    };
    ending.map(Attempt::Served)
}

/// A notification that has no meaning for a modern server.
fn is_local_notification(request: &Request<'_>) -> bool {
    request.id.is_none()
        && matches!(
            request.method,
            Method::Initialized | Method::RootsChanged | Method::Cancelled | Method::Progress
        )
}

fn check_batch(session: &Session<'_>, batch: &Batch<'_>) -> Result<(), RpcError> {
    let revision = session.revision();
    if !revision.supports(Feature::Batches) {
        return Err(RpcError::invalid_request(format!(
            "Revision {} has no batches",
            revision.as_str()
        )));
    }
    if batch.len == 0 {
        return Err(RpcError::invalid_request(format!(
            "A batch must hold 1 to {MAX_MESSAGES} messages"
        )));
    }
    if let Some(request) = &batch.request {
        session.exchange.responder.note_request(request, true);
    }
    Ok(())
}

/// Delivers answers and cancellations. The other notifications of a batch are dropped.
fn act_on_other_messages(session: &Session<'_>, batch: &Batch<'_>) -> Result<(), Stop> {
    for message in batch.messages() {
        if matches!(message, Message::Request(Request { id: Some(_), .. })) {
            continue;
        }
        session.exchange.responder.require_allowed_origin()?;
        match message {
            Message::Response(response) => _ = answer::deliver(session, &response, false)?,
            Message::Request(notification) if notification.method == Method::Cancelled => {
                if let Some(id) = notification.param("requestId") {
                    session.cancel(id.raw());
                }
            }
            Message::Request(_) => {}
        }
    }
    Ok(())
}
