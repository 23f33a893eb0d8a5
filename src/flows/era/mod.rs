//! The one owner of what is known of a server's era. Flows ask it, and report evidence to it.

pub mod gauge;
mod probe;
pub mod table;

pub use probe::{PROBE_ID, Probe, is_modern_error, may_be_legacy_refusal};
use table::Belief;
pub use table::{Era, Evidence, Purpose};

use super::client_request::ClientRequest;
use super::parts::{Exchange, Upstream};
use super::peers;
use crate::config::UpstreamEra;
use crate::protocol::jsonrpc::Message;
use crate::runtime::body::Body;
use crate::runtime::stop::Stop;
use crate::runtime::worker::Runtime;
use crate::state::eras::{CAPACITY, CachedEra, CallerEra};
use crate::state::table::Table;

pub fn is_detected(exchange: &Exchange) -> bool {
    exchange.request.server.upstream_era == UpstreamEra::Auto
}

/// The era, or `None` if only a probe can tell.
pub fn known(exchange: &Exchange, purpose: Purpose) -> Option<Era> {
    match exchange.request.server.upstream_era {
        UpstreamEra::Modern => Some(Era::Modern),
        UpstreamEra::Legacy => Some(Era::Legacy),
        UpstreamEra::Auto => belief(exchange).era(purpose, exchange.task.now()),
    }
}

/// Whether the server is modern for every caller. It is for a request that has no exchange yet.
pub fn is_known_modern(runtime: &Runtime, request: &ClientRequest) -> bool {
    match request.server.upstream_era {
        UpstreamEra::Modern => true,
        UpstreamEra::Legacy => false,
        UpstreamEra::Auto => {
            let now = runtime.platform.now();
            let table = Table { store: runtime.store(), capacity: CAPACITY, now };
            table.get(request.server_key()) == Some(CachedEra::Modern)
        }
    }
}

pub async fn determine(exchange: &Exchange, purpose: Purpose) -> Result<Era, Stop> {
    if let Some(era) = known(exchange, purpose) {
        return Ok(era);
    }
    if belief(exchange).is_legacy() {
        report(exchange, Evidence::RecheckStarted);
    }
    let probe = Box::pin(probe(exchange, &exchange.upstream())).await?;
    Ok(belief(exchange).era_after_probe(probe.evidence))
}

pub async fn probe(exchange: &Exchange, upstream: &Upstream) -> Result<Probe, Stop> {
    let probe = probe::send(exchange, upstream).await?;
    report(exchange, probe.evidence);
    if probe.evidence == Evidence::Discovered {
        peers::note_callout_reach(exchange, true);
    }
    Ok(probe)
}

/// After a response that no modern server would give: asks whether the server has been rolled back.
pub async fn was_rolled_back(exchange: &Exchange, upstream: &Upstream) -> Result<bool, Stop> {
    Ok(is_detected(exchange)
        && Box::pin(probe(exchange, upstream)).await?.evidence == Evidence::ProbeRefused)
}

pub fn warn_not_modern(exchange: &Exchange) {
    exchange.warn(
        "stated era",
        "it refuses server/discover as a legacy server does, but its upstream_era is modern",
    );
}

/// Whether the server has been modern, and may still be for other callers.
pub fn is_disputed(exchange: &Exchange) -> bool {
    is_detected(exchange) && belief(exchange).server == Some(CachedEra::Disputed)
}

pub fn holds_modern_error(body: &Body) -> Result<bool, Stop> {
    Ok(
        matches!(body.parse()?.message(), Some(Message::Response(response)) if is_modern_error(&response)),
    )
}

/// The one way in which the stored era changes.
pub fn report(exchange: &Exchange, evidence: Evidence) {
    gauge::note(exchange, evidence);
    if !is_detected(exchange) {
        return;
    }
    let (task, request) = (&exchange.task, &exchange.request);
    let (before, now) = (belief(exchange), task.now());
    if before.next(evidence, now) == before {
        return;
    }
    let caller = caller_era(exchange);
    let mut next = Belief::default();
    task.update(CAPACITY, request.server_key(), |server| {
        next = Belief { server: *server, caller }.next(evidence, task.now());
        *server = next.server;
    });
    if next.caller != caller {
        task.update(CAPACITY, request.caller_key(), |stored| *stored = next.caller.map(CallerEra));
    }
}

fn belief(exchange: &Exchange) -> Belief {
    let server = exchange.task.table(CAPACITY).get(exchange.request.server_key());
    Belief { server, caller: if Belief::is_settled(server) { None } else { caller_era(exchange) } }
}

fn caller_era(exchange: &Exchange) -> Option<CachedEra> {
    exchange.task.table(CAPACITY).get(exchange.request.caller_key()).map(|CallerEra(era)| era)
}
