//! The requests by which a client takes part in a held call: its answers, and its resuming GETs.

use super::held_call_ref::HeldCallRef;
use super::session::Session;
use crate::exchange::runtime::event::Signal;
use crate::exchange::runtime::stats::{Ending, Outcome};
use crate::exchange::runtime::stop::Stop;
use crate::protocol::error::RpcError;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Response;

/// Sends an answer to its call. One that is late, repeated or unknown is dropped there or here.
pub fn deliver(session: &Session<'_>, response: &Response<'_>) -> Result<(), Stop> {
    let exchange = session.exchange;
    let id = response.id.and_then(Json::as_str).unwrap_or_default();
    if let (Some(key), Some(reference)) = (session.key, HeldCallRef::parse(exchange, &id)?) {
        let (message, credentials) =
            (response.json.raw().to_owned(), exchange.request.credentials());
        exchange.task.send(
            reference.call,
            Signal::Answer { session: key, number: reference.number, message, credentials },
        );
    }
    Ok(())
}

/// Holds a GET until the call has something to say, and then answers it whole. So it needs no
/// stream from the server, and what it carries may have any size.
pub async fn resume(session: &Session<'_>, reference: HeldCallRef) -> Ending {
    let (exchange, task) = (session.exchange, &session.exchange.task);
    exchange.responder.require_allowed_origin()?;
    session.subscribe();
    task.accept_signals();
    let resume = Signal::Resume {
        session: session.key.unwrap_or_default(),
        after: reference.number,
        from: task.address,
    };
    task.send(reference.call, resume);
    // The call may wait out one round's answers and then its retry.
    let deadline = task.now() + 2 * exchange.limits().input_timeout_ms;
    loop {
        match task.next_signal(deadline).await? {
            Some(Signal::Push { events, .. }) => {
                task.send(reference.call, Signal::Receipt(true));
                exchange.responder.end_with_events(events);
                return Ok(Outcome::Bridged);
            }
            Some(Signal::Receipt(false)) | None => {
                let error = RpcError::invalid_request("The call of this stream has ended");
                return Err(Stop::refused(410, "unknown_call", error));
            }
            Some(_) => {}
        }
    }
}
