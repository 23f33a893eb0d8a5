//! A POST in a session of the bridge's, or in none: which flow each kind of message takes.

use super::session::Session;
use super::{answer, call, initialize, session_changes, subscribe};
use crate::flows::parts::Exchange;
use crate::flows::policy::Passage;
use crate::protocol::batch::{Batch, MAX_MESSAGES};
use crate::protocol::error::RpcError;
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::method::Method;
use crate::protocol::revision::Feature;
use crate::runtime::body::Body;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;

pub async fn post(exchange: &Exchange) -> Ending {
    serve(exchange, exchange.read_body().await?).await
}

pub async fn serve(exchange: &Exchange, body: Body) -> Ending {
    let (responder, gate) = (&exchange.responder, exchange.gate(Passage::LegacyToModern));
    let parsed = body.parse()?;
    let single = responder.note_message(&parsed);
    if let Some(initialize) = single
        .as_ref()
        .filter(|request| request.method == Method::Initialize && request.id.is_some())
    {
        return Box::pin(initialize::serve(exchange, initialize, &body, &parsed)).await;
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
            if let Some(call) = answer::offer(&session, &response)? {
                drop(parsed);
                drop(body);
                return Box::pin(answer::carry_trip(exchange, call)).await;
            }
        } else {
            act_on_other_messages(&session, &batch)?;
        }
        responder.accept();
        return Ok(Outcome::Bridged);
    };
    gate.check_name(request)?;
    session.set_filter_state(request);
    if batch.is_array() {
        act_on_other_messages(&session, &batch)?;
    }
    match (request.method, request.id.map(|id| id.raw().to_owned())) {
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
            drop(body);
            Box::pin(subscribe::subscribe(&session, &uri, &id)).await
        }
        (Method::Initialize, _) => {
            Err(RpcError::invalid_request("initialize must be a request of its own").into())
        }
        // Its stream would bring the other era's messages, and would escape the limits on streams.
        (Method::Listen, _) => Err(RpcError::method_not_found(&request.method_name).into()),
        _ => {
            let sent = call::send(&session, request).await?;
            drop(parsed);
            call::finish(sent, body).await
        }
    }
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
            Message::Response(response) => answer::deliver(session, &response)?,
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
