//! A request that the bridge has sent to its own listener. See `server::hop` for its other side.

mod session_stream;

use std::rc::Rc;

use crate::client::{ClientRequest, Exchange, Watch};
use crate::policy::{Approved, Checked};
use crate::protocol::http::{self, Headers};
use crate::protocol::sse;
use crate::runtime::budget::Account;
use crate::runtime::event::Signal;
use crate::runtime::inbox::{Inbox, Source};
use crate::runtime::pace::Pace;
use crate::runtime::peer::{CHECK_INTERVAL, Link};
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::runtime::task::{Beside, Task};
use crate::runtime::worker::Runtime;
use crate::server::{ServerResponse, hop};
use crate::state::hop::{CLUSTER, Cargo, HEADER, Mark};
use crate::state::{Address, Millis};

/// A server ends its stream just after its response. Waiting for that keeps the connection usable.
const END_WAIT: Millis = 50;

/// What a signal takes in a queue, besides the bytes that it carries.
const SIGNAL_BYTES: usize = 256;

pub fn start_second_hop(
    runtime: &Rc<Runtime>,
    address: Address,
    request: Rc<ClientRequest>,
    mark: Mark,
) -> Task {
    let account = match mark {
        Mark::Carry { groups, .. } => {
            Account::new(&runtime.budget, address, Box::new(move || groups))
        }
        _ => request.open_account(runtime, address),
    };
    let server_name = Rc::clone(&request.server.name);
    Task::new(runtime, account, address, server_name, true, move |task| async move {
        let exchange = Exchange::new(task, request);
        // It is no client's request, so it is not counted as one.
        let status = match serve(&exchange, mark).await {
            Ok(()) => 202,
            Err(stop) => {
                if let Stop::Refused(refusal) = &stop {
                    exchange.warn("second hop", &refusal.error.message);
                    exchange.task.count_refusal(refusal.cause);
                }
                503
            }
        };
        exchange.responder.send_local(status, Headers::default(), Vec::new());
    })
}

async fn serve(exchange: &Exchange, mark: Mark) -> Result<(), Stop> {
    let _permits = exchange.request.charge_exchange(&exchange.task.account)?;
    exchange.task.log([("mcp_bridge.outcome", Some("second_hop".into()))]);
    exchange.task.accept_signals();
    match mark {
        Mark::Probe | Mark::Open => keep_open(exchange, mark).await,
        Mark::Chunk => {
            exchange.read_body().await?;
            let head = Headers::default().with(http::CONTENT_TYPE, http::EVENT_STREAM);
            exchange.responder.send_local(200, head, sse::KEEPALIVE.into());
            Ok(())
        }
        Mark::Carry { sender, cargo, .. } => Box::pin(carry(exchange, sender, cargo)).await,
    }
}

/// A filter cannot start a stream, and can write into one only after a chunk that is not its last.
/// So the request goes round once more for a chunk. Over HTTP/1.1 the end follows as an empty chunk
/// of its own, and that is held.
async fn keep_open(exchange: &Exchange, mark: Mark) -> Result<(), Stop> {
    let (task, responder) = (&exchange.task, &exchange.responder);
    exchange.forward(Checked::default().untranslated(None), Watch::Response);
    let response = ServerResponse::on_route(exchange, None).await?;
    // Where the hop's route is missing, the request has gone to the server.
    let has_gone_round = exchange.platform().route_cluster().is_some_and(|own| own == CLUSTER);
    if has_gone_round && response.is_success() && !task.has_response_ended() {
        responder.edit_head(vec![hop::address_header(exchange), http::unset(http::CONTENT_LENGTH)]);
        if mark == Mark::Open {
            responder.hold_end();
            task.wait(None, Inbox::take_signal).await?;
        }
    }
    responder.release(Outcome::Passed).map(drop)
}

async fn carry(exchange: &Exchange, sender: Address, cargo: Cargo) -> Result<(), Stop> {
    let task = &exchange.task;
    exchange.read_body().await?;
    // The request's own headers may choose another route.
    exchange.route_cluster();
    task.send(sender, Signal::Attached { from: task.address });
    let signal = task.next_signal(task.now() + task.limits().callout_timeout_ms).await?;
    let Some(Signal::Ride { headers, body, .. }) = signal else { return Ok(()) };
    // The server gets the headers that the client's own request had at the bridge.
    let request = Approved::of_held_call(&exchange.request.headers, &headers, body);
    if cargo != Cargo::Call {
        return session_stream::hold(exchange, request, &headers, cargo).await;
    }
    drop(headers);
    let sender = Link::new(task, sender);
    exchange.forward(request, Watch::Response);
    let mut piping = std::pin::pin!(pipe_response(exchange, &sender));
    loop {
        let check_at = task.now() + CHECK_INTERVAL;
        loop {
            match task.beside(piping.as_mut(), || check_at).await? {
                Beside::Done(()) => return Ok(()),
                Beside::Signal(signal) if sender.peer.is_gone_by(&signal) => {
                    let has_ended = |inbox: &mut Inbox| {
                        inbox.response(Source::OwnRoute).has_ended.then_some(())
                    };
                    return task.wait(Some(task.now() + END_WAIT), has_ended).await.map(drop);
                }
                Beside::Signal(_) => {}
                Beside::Due if sender.peer.is_gone_at_check(task) => return Ok(()),
                Beside::Due => break,
            }
        }
    }
}

async fn pipe_response(exchange: &Exchange, sender: &Link) -> Result<(), Stop> {
    let (task, response) = (&exchange.task, ServerResponse::on_route(exchange, None).await?);
    let (from, mut end) = (task.address, task.has_response_ended());
    sender.send(Signal::RideHead { from, head: head_for_sender(exchange, &response), end });
    let mut pace = Pace::new(task.limits().max_stream_bytes);
    while !end {
        let arrived = task.wait(None, |inbox| {
            let response = inbox.response(Source::OwnRoute);
            (response.unread_bytes() > 0 || response.has_ended).then(|| response.take_body())
        });
        let bytes = arrived.await?.flatten().map(|body| body.bytes).unwrap_or_default();
        // One response may be as large as a body may, whatever the limit on streams.
        if response.is_event_stream() {
            charge(exchange, &mut pace, bytes.len())?;
        }
        end = task.has_response_ended();
        sender.send(Signal::RideChunk { from, bytes, end });
    }
    Ok(())
}

/// The hop's header marks a response that is not the server's.
fn head_for_sender(exchange: &Exchange, response: &ServerResponse) -> Headers {
    let mark = (!response.is_from_server(exchange)).then(|| "local".into());
    Headers::clone(&response.head).edited(&[(HEADER.into(), mark)])
}

/// Nothing slows a server down whose stream goes into a queue, so one that is too fast is cut off.
fn charge(exchange: &Exchange, pace: &mut Pace, bytes: usize) -> Result<(), Stop> {
    let (limits, now) = (exchange.limits(), exchange.task.now());
    if pace.ready_at(bytes, limits.max_stream_bytes + limits.max_body_bytes) > now {
        let what = "A stream was cut off, because its server sent too fast";
        return Err(Stop::over_limit(200, "max_stream_bytes", what));
    }
    pace.add(bytes + SIGNAL_BYTES, now);
    Ok(())
}
