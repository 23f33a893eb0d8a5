//! What a modern server checks before it runs a request, and a legacy server does not.

use crate::client::Exchange;
use crate::policy::Passage;
use crate::protocol::error::{self, RpcError};
use crate::protocol::http;
use crate::protocol::jsonrpc::Request;
use crate::protocol::listen::Filter;
use crate::protocol::method::{self, Method};
use crate::protocol::mirror;
use crate::protocol::revision::Revision;
use crate::runtime::body::Parsed;
use crate::runtime::stop::Stop;
use crate::translate::envelope::Received;

/// A message, and its envelope. A notification needs none.
type Inspected<'a> = (Request<'a>, Option<Received<'a>>);

/// Gives the refusal of a client's message the status that a modern server would.
pub fn with_modern_status(stop: Stop) -> Stop {
    match &stop {
        Stop::Refused(refusal)
            if refusal.status == 200 && refusal.error.code != error::INTERNAL_ERROR =>
        {
            let status = error::modern_status(refusal.error.code);
            stop.with_status(status)
        }
        _ => stop,
    }
}

pub fn check<'a>(
    exchange: &Exchange,
    passage: Passage,
    parsed: &'a Parsed<'a>,
) -> Result<Inspected<'a>, Stop> {
    let (message, envelope) = inspect(exchange, passage, parsed).map_err(with_modern_status)?;
    exchange.responder.log.set_filter_state(envelope.and_then(|own| own.client_info), &message);
    Ok((message, envelope))
}

fn inspect<'a>(
    exchange: &Exchange,
    passage: Passage,
    parsed: &'a Parsed<'a>,
) -> Result<Inspected<'a>, Stop> {
    let gate = exchange.gate(passage);
    let batch = gate.read(parsed)?;
    let (false, Some(message)) = (batch.is_array(), batch.request) else {
        return Err(
            RpcError::invalid_request("A modern client sends no batches and no responses").into()
        );
    };
    if message.id.is_none() {
        gate.check_name(&message)?;
        return Ok((message, None));
    }
    let envelope = Received::of(&message)?;
    check_version(exchange, &envelope.version.as_str().unwrap_or_default())?;
    gate.check_name(&message)?;
    if message.method.is_legacy_only() || method::is_legacy_feature(&message.method_name) {
        return Err(RpcError::method_not_found(&message.method_name).into());
    }
    if message.method == Method::Listen && Filter::of(&message, 0).is_none() {
        return Err(RpcError::invalid_params("params.notifications must be an object").into());
    }
    Ok((message, Some(envelope)))
}

fn check_version(exchange: &Exchange, version: &str) -> Result<(), RpcError> {
    let headers = &exchange.request.headers;
    if !headers.has(http::PROTOCOL_VERSION) {
        return Err(mirror::mismatch(http::PROTOCOL_VERSION, "is missing"));
    }
    if headers.all(http::PROTOCOL_VERSION).any(|header| header != version.as_bytes()) {
        return Err(mirror::mismatch(http::PROTOCOL_VERSION, "does not match the body"));
    }
    if !Revision::parse(version).is_some_and(Revision::is_modern) {
        return Err(RpcError::unsupported_version(version));
    }
    Ok(())
}
