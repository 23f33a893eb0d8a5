//! Sending a client's request to the server. Envoy forwards a request only once, so any later try
//! needs a [`NotRun`], and goes by callout or by a redirect of the client.

use super::callout::{self, CalloutResult};
use super::classify::{self, Meaning, Sent};
use super::era::Evidence;
use super::response::ServerResponse;
use super::{http_sse, probe, profile};
use crate::client::{Exchange, Watch};
use crate::policy::{Approved, Passage};
use crate::runtime::cause::Cause;
use crate::runtime::event::Callout;
use crate::runtime::stats::{Ending, Outcome, Stat};
use crate::runtime::stop::Stop;
use crate::state::Millis;

/// How often one request is sent again while servers refuse its era.
pub const MAX_RESENDS: usize = 24;

/// Enough to meet each of a few replicas, if the cluster takes them in turn.
const REPLICA_ATTEMPTS: usize = 8;

/// The proof that no server has run the request so far.
pub struct NotRun {
    pub reason: Reason,
    /// It is still held, and the client can be given it.
    refusal: Option<Box<ServerResponse>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    OtherEra,
    /// The server wants a session, or does not know the one that was named.
    Session,
    /// A request of the bridge's own has taken its place on the route.
    Displaced,
    /// A callout has been turned away, as a probe is too.
    MissedServer,
}

/// What a request is for, which decides the ways that a later try can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It runs no tool, so a callout that fails does no harm.
    Handshake,
    Call,
    /// A call in a session that one replica of several knows.
    CallOnOneReplica,
    /// Its response does not end, so no callout can take it.
    Stream,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub enum Reviewed {
    /// The response belongs to the client.
    Response(ServerResponse),
    NotRun(NotRun),
}

impl Reason {
    fn as_str(self) -> &'static str {
        match self {
            Self::OtherEra => "other_era",
            Self::Session => "session",
            Self::Displaced => "displaced",
            Self::MissedServer => "missed_server",
        }
    }
}

impl NotRun {
    pub(super) fn new(reason: Reason, refusal: Option<ServerResponse>) -> Self {
        Self { reason, refusal: refusal.map(Box::new) }
    }

    /// For a request of the client's that runs no tool, whatever the server has made of it.
    pub fn of_handshake(response: ServerResponse) -> Self {
        Self::new(Reason::OtherEra, Some(response))
    }

    pub fn has_refusal(&self) -> bool {
        self.refusal.is_some()
    }

    /// Gives the client the refusal as the server sent it.
    pub async fn relay(self, exchange: &Exchange, outcome: Outcome) -> Ending {
        match self.refusal {
            Some(refusal) => refusal.pass_on(&exchange.responder, outcome).await,
            None => Err(Stop::failed("The server has refused the request's era")
                .because(Cause::WrongEra)
                .with_status(502)),
        }
    }

    /// Every further try of a request passes here.
    pub(super) fn spend(self, exchange: &Exchange, way: &str) {
        let reason = self.reason.as_str();
        exchange.task.count(|server| Stat::Resends { server, reason });
        exchange.debug(format_args!("not run ({reason}), so sent again by {way}"));
    }
}

/// Sends the request, and returns the server's response as soon as its head has come. `earlier` is
/// needed if the exchange has sent anything on its route before.
pub async fn send(
    exchange: &Exchange,
    request: Approved,
    purpose: Purpose,
    earlier: Option<NotRun>,
) -> Result<ServerResponse, Stop> {
    match earlier {
        None => send_on_route(exchange, request, None).await,
        Some(proof) => Box::pin(resend(exchange, proof, request, purpose)).await,
    }
}

/// Envoy's route timeout bounds the wait unless `deadline` does.
pub async fn send_on_route(
    exchange: &Exchange,
    request: Approved,
    deadline: Option<Millis>,
) -> Result<ServerResponse, Stop> {
    if exchange.forwarded().is_some() {
        return Err(Stop::failed("The request may have run, so it is not sent again")
            .because(Cause::Internal));
    }
    exchange.forward(request, Watch::Response);
    ServerResponse::on_route(exchange, deadline).await
}

async fn resend(
    exchange: &Exchange,
    proof: NotRun,
    request: Approved,
    purpose: Purpose,
) -> Result<ServerResponse, Stop> {
    if purpose == Purpose::Handshake {
        let callout = callout::of_approved(exchange, request, None);
        let callout = Callout { timeout: probe::PROBE_TIMEOUT, ..callout };
        let response = callout::call(exchange, callout).await?.ok();
        let Some(response) = response.filter(ServerResponse::has_reached_server) else {
            return Err(redirect(exchange, proof));
        };
        proof.spend(exchange, "callout");
        return Ok(response);
    }
    if purpose == Purpose::Stream
        || !has_passed_policy(exchange, &proof, &request)
        || !profile::do_callouts_reach_server(exchange)
    {
        return Err(redirect(exchange, proof));
    }
    proof.spend(exchange, "callout");
    let callout = callout::of_approved(exchange, request, None);
    let response = call_in_session(exchange, callout, purpose == Purpose::CallOnOneReplica).await?;
    response.map_err(|failure| callout::explain(exchange, failure))
}

/// A callout skips policy, so it may carry only what the route has let through.
fn has_passed_policy(exchange: &Exchange, proof: &NotRun, request: &Approved) -> bool {
    let gate = exchange.gate(Passage::NO_MESSAGE);
    proof.reason != Reason::Displaced
        && exchange.forwarded().is_some_and(|seen| gate.has_policy_seen(seen, request))
}

/// For a request that is about to go by the second hop. One that policy has not seen is redirected.
pub fn spend_on_second_hop(
    exchange: &Exchange,
    earlier: Option<NotRun>,
    request: &Approved,
) -> Result<(), Stop> {
    match earlier {
        Some(proof) if !has_passed_policy(exchange, &proof, request) => {
            return Err(redirect(exchange, proof));
        }
        Some(proof) => proof.spend(exchange, "the second hop"),
        None => {}
    }
    Ok(())
}

/// Has the client send the request again, for a new trip on the route. That ends the exchange.
pub fn redirect(exchange: &Exchange, proof: NotRun) -> Stop {
    if proof.reason == Reason::OtherEra {
        profile::report(exchange, Evidence::Redirected);
    }
    proof.spend(exchange, "redirect");
    let why = "The request has not run: follow this redirect, or send the request again";
    exchange.responder.redirect(why, false);
    Stop::Closed
}

/// A callout cannot choose its replica, so one in a replicated session is sent until it meets the
/// replica that knows the session.
pub(super) async fn call_in_session(
    exchange: &Exchange,
    callout: Callout,
    is_replicated: bool,
) -> Result<CalloutResult, Stop> {
    if http_sse::is_in_session(&callout) {
        return Box::pin(http_sse::call(exchange, callout)).await;
    }
    for _ in (1..REPLICA_ATTEMPTS).filter(|_| is_replicated) {
        let _copy = exchange.task.account.reserve(callout.body.len())?;
        let mut response = match callout::call(exchange, callout.clone()).await? {
            Ok(response) => response,
            failure => return Ok(failure),
        };
        if !response.is_from_other_replica().await? {
            return Ok(Ok(response));
        }
        NotRun::new(Reason::Session, None).spend(exchange, "callout");
    }
    callout::call(exchange, callout).await
}

/// A server with both transports could have run the request, but would not refuse a probe alike.
pub(super) async fn has_only_http_sse(
    exchange: &Exchange,
    refusal: &mut ServerResponse,
) -> Result<bool, Stop> {
    if !matches!(refusal.status, 404 | 405) || !http_sse::may_want_get(exchange, refusal).await? {
        return Ok(false);
    }
    if profile::server(exchange).is_http_sse {
        return Ok(true);
    }
    let fingerprint = refusal.peek().await?.fingerprint();
    if probe::send(exchange).await?.is_none_or(|control| control.fingerprint() != fingerprint) {
        return Ok(false);
    }
    let session = http_sse::open(exchange).await?;
    session.iter().for_each(|id| http_sse::close(exchange, id));
    Ok(session.is_some())
}

/// Finds out whether the server has refused the era of a request, and so has not run it.
pub async fn review(
    exchange: &Exchange,
    mut response: ServerResponse,
    sent: Sent,
) -> Result<Reviewed, Stop> {
    if sent == Sent::ModernInDoubt && Box::pin(has_only_http_sse(exchange, &mut response)).await? {
        profile::report(exchange, Evidence::RefusedModern);
        return Ok(Reviewed::NotRun(NotRun::new(Reason::OtherEra, Some(response))));
    }
    if !classify::needs_message(sent, response.status) {
        return Ok(Reviewed::Response(response));
    }
    // A refusal that policy has made must never lead to a callout.
    if !response.is_from_server(exchange) {
        Box::pin(redirect_if_other_cluster_refuses(exchange, &mut response, sent)).await?;
        return Ok(Reviewed::Response(response));
    }
    let reply = Box::pin(response.peek()).await?;
    let is_modern = matches!(sent, Sent::Modern | Sent::ModernInDoubt);
    let is_refused = match classify::classify(sent, &reply) {
        Meaning::RefusesEra => true,
        Meaning::MayBeRefusal if is_modern && profile::is_detected(exchange) => {
            let control = Box::pin(probe::send(exchange)).await?;
            control.is_some_and(|control| control.fingerprint() == reply.fingerprint())
        }
        _ => false,
    };
    if !is_refused {
        return Ok(Reviewed::Response(response));
    }
    let evidence = if is_modern { Evidence::RefusedModern } else { Evidence::RefusedLegacy };
    profile::report(exchange, evidence);
    Ok(Reviewed::NotRun(NotRun::new(Reason::OtherEra, Some(response))))
}

/// Envoy chooses the cluster again when a header is edited, and the weights may have moved by then.
/// Callouts would still go to the first cluster, so only the client can send such a request again.
pub(super) async fn redirect_if_other_cluster_refuses(
    exchange: &Exchange,
    response: &mut ServerResponse,
    sent: Sent,
) -> Result<(), Stop> {
    let is_refused = classify::needs_message(sent, response.status)
        && response.is_from_upstream_of_route(exchange)
        && profile::may_redirect(exchange)
        && classify::classify(sent, &response.peek().await?) == Meaning::RefusesEra;
    match is_refused {
        true => Err(redirect(exchange, NotRun::new(Reason::OtherEra, None))),
        false => Ok(()),
    }
}
