//! The requests by which a client takes part in a held call: its answers, and its resuming GETs.

use crate::client::held_call_ref::HeldCallRef;
use crate::client::session::Session;
use crate::client::{Exchange, Phase, Watch};
use crate::policy::Approved;
use crate::protocol::error::RpcError;
use crate::protocol::http::Headers;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Response;
use crate::runtime::cause::Cause;
use crate::runtime::event::Signal;
use crate::runtime::inbox::Source;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::ServerResponse;
use crate::state::{Address, Millis};

/// A POST that carries a trip waits this much longer than its call, so it times out only if the call has vanished.
const TRIP_MARGIN: Millis = 1000;

/// Sends an answer to its call. One that is late, repeated or unknown is dropped there or here. An
/// answer that has a POST to itself offers that for the call's next trip to the server, and then
/// the result is the call's address.
pub fn deliver(
    session: &Session<'_>,
    response: &Response<'_>,
    offers_post: bool,
) -> Result<Option<Address>, Stop> {
    let (exchange, task) = (session.exchange, &session.exchange.task);
    exchange.responder.require_allowed_origin()?;
    let id = response.id.and_then(Json::as_str).unwrap_or_default();
    let Some((key, reference)) = session.key.zip(HeldCallRef::parse(exchange, &id)?) else {
        return Ok(None);
    };
    if offers_post {
        task.accept_signals();
    }
    let answer = Signal::Answer {
        session: key,
        number: reference.number,
        message: response.json.raw().to_owned(),
        credentials: exchange.request.credentials(),
        retry_post: offers_post.then_some(task.address),
    };
    task.send(reference.call, answer);
    Ok(offers_post.then_some(reference.call))
}

/// Takes the call's request to the server on this POST's route, and passes the response back to the
/// call as it comes. The POST gets its 202 when that ends, or when the call has no use for it.
pub async fn carry_trip(exchange: &Exchange, call: Address) -> Ending {
    match forward_trip(exchange, call).await {
        // The client has been given the server's 401 or 403.
        Ok(()) if exchange.responder.phase() == Phase::Done => Ok(Outcome::Failed),
        Ok(()) | Err(Stop::Cancelled) => {
            exchange.responder.accept();
            Ok(Outcome::Bridged)
        }
        Err(stop) => {
            exchange.task.send(call, Signal::RideBroken { from: exchange.task.address });
            Err(stop)
        }
    }
}

async fn forward_trip(exchange: &Exchange, call: Address) -> Result<(), Stop> {
    let (task, limits) = (&exchange.task, exchange.limits());
    let signal = task.next_signal(task.now() + limits.callout_timeout_ms).await?;
    let Some(Signal::Ride { headers, body, relays_challenge }) = signal else { return Ok(()) };
    exchange.forward(
        Approved::of_held_call(&exchange.request.headers, &headers, body),
        Watch::Response,
    );
    drop(headers);
    let deadline = task.now() + limits.input_timeout_ms + TRIP_MARGIN;
    let mut until_released =
        |signal: Option<Signal>| signal.map_or(Ok(()), |_| Err(Stop::Cancelled));
    let piping = pipe_response(exchange, call, relays_challenge);
    task.with_signals(deadline, piping, &mut until_released).await.map(drop)
}

async fn pipe_response(
    exchange: &Exchange,
    call: Address,
    relays_challenge: bool,
) -> Result<(), Stop> {
    let (task, response) = (&exchange.task, ServerResponse::on_route(exchange, None).await?);
    let is_challenge = relays_challenge && response.is_challenge();
    let mut end = is_challenge || task.has_response_ended();
    task.send(
        call,
        Signal::RideHead { from: task.address, head: Headers::clone(&response.head), end },
    );
    if is_challenge {
        exchange.responder.release(Outcome::Failed)?;
    }
    while !end {
        let arrived = task.wait(None, |inbox| {
            let response = inbox.response(Source::OwnRoute);
            (response.unread_bytes() > 0 || response.has_ended).then(|| response.take_body())
        });
        let bytes = arrived.await?.flatten().map(|body| body.bytes).unwrap_or_default();
        end = task.has_response_ended();
        task.send(call, Signal::RideChunk { from: task.address, bytes, end });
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
                task.send(reference.call, Signal::Delivered);
                exchange.responder.end_with_events(events);
                return Ok(Outcome::Bridged);
            }
            Some(Signal::Undelivered) | None => {
                let error = RpcError::invalid_request("The call of this stream has ended");
                return Err(Stop::refused(410, Cause::UnknownCall, error));
            }
            Some(_) => {}
        }
    }
}
