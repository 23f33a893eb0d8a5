//! Sending a request by the second hop: a callout to a cluster that leads back to the listener.
//!
//! A callout's response comes whole, and a routed request's ends with its client's. But the exchange
//! that such a callout starts sees its response chunk by chunk, and can pass that on by signals.

use super::{callout, profile};
use crate::client::Exchange;
use crate::policy::{Approved, Checked, Passage};
use crate::protocol::http::{self, Headers};
use crate::protocol::jsonrpc;
use crate::protocol::method::Method;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Callout, Interest, Signal};
use crate::runtime::inbox::Inbox;
use crate::runtime::stats;
use crate::runtime::stop::Stop;
use crate::state::hop::{CAPACITY, CLUSTER, Cargo, HEADER, Mark, Outcome};
use crate::state::{self, Address, Key, Millis};

const SUCCESS_LASTS: Millis = 600_000;
const FAILURE_LASTS: Millis = 60_000;

/// The longest that Envoy takes. The two exchanges end the callout themselves.
const NO_TIMEOUT: Millis = i32::MAX as Millis;

/// The subject of the [`Outcome`] that says whether the hop works.
const HOP: &str = "hop";

/// How the holder of a session's GET has answered a [`Signal::Join`].
pub struct Joined {
    /// Empty if the server has not sent it yet.
    pub head: Headers,
    /// Where an HTTP+SSE server takes messages.
    pub endpoint: Option<String>,
}

/// What is known without a probe.
pub fn is_known_available(exchange: &Exchange) -> bool {
    outcome(exchange, HOP) == Some(true)
}

/// Whether the hop works for this caller. Where the cluster is there and the route is not, the
/// probe reaches the server, as a `ping` with no session.
pub async fn is_available(exchange: &Exchange) -> Result<bool, Stop> {
    let request = &exchange.request;
    // The client gets none of the server's head, so only the bridge could add its CORS headers.
    if request.headers.has(http::ORIGIN) && request.server.allowed_origins.is_empty() {
        return Ok(false);
    }
    if let Some(has_passed) = outcome(exchange, HOP) {
        return Ok(has_passed);
    }
    let probe = callout_with(exchange, Mark::Probe, exchange.limits().callout_timeout_ms);
    let response = Box::pin(callout::call(exchange, probe)).await?.ok();
    let has_passed = response.as_ref().is_some_and(|own| address_in(exchange, &own.head).is_some());
    let refusal = response.as_ref().filter(|_| !has_passed);
    if let Some(refusal) = refusal {
        warn(exchange, &format!("got status {}", refusal.status));
    }
    // Policy may have refused only this tool, or only for now.
    if refusal.is_none_or(|own| !matches!(own.status, 403 | 429)) {
        note_outcome(exchange, HOP, has_passed);
    }
    Ok(has_passed)
}

/// For a request that has not run. Its next try, and the caller's other requests, go without the hop.
pub fn give_up(exchange: &Exchange, problem: &str) -> Stop {
    warn(exchange, problem);
    note_outcome(exchange, HOP, false);
    redirect(exchange)
}

pub fn redirect(exchange: &Exchange) -> Stop {
    let why = "The request has not run: follow this redirect, or send the request again";
    exchange.responder.redirect(why, false);
    Stop::Closed
}

/// Gives the client the status and the challenge of a response that has come by the hop.
pub fn relay_refusal(exchange: &Exchange, head: &Headers) -> Stop {
    let challenge = head.filtered(|name| name == "www-authenticate" || name == "retry-after");
    exchange.responder.send_local(head.status(), challenge, Vec::new());
    exchange.responder.log.note_cause(Cause::of_status(head.status()), None);
    exchange.responder.log.record_outcome(stats::Outcome::Failed);
    Stop::Closed
}

fn warn(exchange: &Exchange, problem: &str) {
    let advice = format!(
        "a request through the cluster {CLUSTER} {problem}, so modern clients get no questions and no HTTP+SSE servers. The cluster must lead to this listener and have its route, and the filters must accept the client's headers from Envoy's own address"
    );
    exchange.warn("hop", &advice);
}

pub(super) fn outcome(exchange: &Exchange, subject: &str) -> Option<bool> {
    let known: Outcome = exchange.task.table(CAPACITY).get(outcome_key(exchange, subject))?;
    (exchange.task.now() < known.until).then_some(known.has_passed)
}

pub(super) fn note_outcome(exchange: &Exchange, subject: &str, has_passed: bool) {
    let until = exchange.task.now() + if has_passed { SUCCESS_LASTS } else { FAILURE_LASTS };
    let known = Some(Outcome { has_passed, until });
    exchange.task.update(CAPACITY, outcome_key(exchange, subject), |stored| *stored = known);
}

fn outcome_key(exchange: &Exchange, subject: &str) -> Key {
    Key::of(&[&profile::caller_key(exchange).0, subject.as_bytes()])
}

/// The header by which the exchange that keeps a response open makes itself known.
pub fn address_header(exchange: &Exchange) -> http::HeaderEdit {
    let task = &exchange.task;
    http::set(HEADER, state::hop::seal(task.runtime.store(), b"address", &task.address))
}

pub(super) fn address_in(exchange: &Exchange, head: &Headers) -> Option<Address> {
    state::hop::open(exchange.task.runtime.store(), b"address", &head.text(HEADER)?)
}

/// It has the client's headers, for the filters ahead of the bridge, and a body that runs nothing.
fn callout_with(exchange: &Exchange, mark: Mark, timeout: Millis) -> Callout {
    let (task, request) = (&exchange.task, &exchange.request);
    let mut own = Headers::default();
    own.add(http::METHOD, "POST");
    own.add(http::PATH, request.target());
    own.add(http::AUTHORITY, request.authority().as_bytes());
    own.add(HEADER, mark.to_text(task.runtime.store(), task.now()));
    let body = jsonrpc::request(Some("0"), Method::Ping, "{}").into_bytes();
    let headers = own.or(&request.headers.without_framing());
    Callout { cluster: CLUSTER.to_owned(), headers, body, timeout }
}

/// The client's request as a GET.
pub fn as_get(exchange: &Exchange, checked: Checked) -> Approved {
    let empty = exchange.gate(Passage::NO_MESSAGE).translated(checked, String::new());
    empty.with([http::set(http::METHOD, "GET")])
}

/// Sends a request, and returns the exchange that carries it. The client's own request must have
/// passed the whole chain, because later filters see this one come from Envoy's address. If the
/// hop fails, a client whose request has not run is redirected.
pub async fn send(exchange: &Exchange, request: Approved, cargo: Cargo) -> Result<Address, Stop> {
    let carrier = try_to_send(exchange, request, cargo).await?;
    carrier.ok_or_else(|| give_up(exchange, "did not come back to the bridge"))
}

/// The same for a client's request that has run. `None` if the hop fails.
pub async fn try_to_send(
    exchange: &Exchange,
    request: Approved,
    cargo: Cargo,
) -> Result<Option<Address>, Stop> {
    let task = &exchange.task;
    let groups = exchange.request.groups(exchange.platform());
    task.accept_signals();
    let mark = Mark::Carry { sender: task.address, groups, cargo };
    task.start_callout(callout_with(exchange, mark, NO_TIMEOUT));
    let attached_or_ended = |inbox: &mut Inbox| {
        let attached = inbox.take_signal_if(|signal| matches!(signal, Signal::Attached { .. }));
        attached.map(Some).or_else(|| inbox.take_callout().map(|_| None))
    };
    let deadline = task.now() + task.limits().callout_timeout_ms;
    let Some(Some(Signal::Attached { from })) =
        task.wait(Some(deadline), attached_or_ended).await?
    else {
        return Ok(None);
    };
    let (headers, body) =
        exchange.request.message_for(request.with([http::unset(http::EXPECT)]), None);
    task.send(from, Signal::Ride { headers, body, relays_challenge: false });
    Ok(Some(from))
}

/// Asks the holder of a session's GET for some of its messages. `None` if it is gone.
pub async fn join(
    exchange: &Exchange,
    holder: Address,
    interest: Interest,
) -> Result<Option<Joined>, Stop> {
    let task = &exchange.task;
    task.accept_signals();
    task.send(holder, Signal::Join { from: task.address, to: holder, interest });
    let is_answer = |signal: &Signal| matches!(signal, Signal::Joined { from, .. } | Signal::Gone(from) if *from == holder);
    let deadline = task.now() + task.limits().callout_timeout_ms;
    Ok(match task.wait(Some(deadline), |inbox| inbox.take_signal_if(is_answer)).await? {
        Some(Signal::Joined { head, endpoint, .. }) => Some(Joined { head, endpoint }),
        _ => None,
    })
}
