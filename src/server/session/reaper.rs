//! Ends the shared sessions with legacy servers that have fallen idle or been evicted.
//!
//! All that it needs is in shared data, so any VM can do it, whichever opened the session.

use crate::protocol::cookies::COOKIE;
use crate::protocol::http::{self, Headers};
use crate::runtime::event::Callout;
use crate::runtime::stats::{Loss, Stat};
use crate::runtime::worker::Runtime;
use crate::server::http_sse;
use crate::state::Millis;
use crate::state::table;
use crate::state::upstream_sessions::{self, Location, UpstreamEntry};

const IDLE: &str = "an idle session with it has been ended. To keep sessions longer, raise limits.upstream_session_idle_ms";
pub const EVICTED: &str =
    "a session with it has been evicted. To keep more, raise limits.max_upstream_sessions";

/// More at once could trip a cluster's circuit breaker.
const MAX_DELETIONS: usize = 64;
const MIN_INTERVAL: Millis = 20;
const MAX_INTERVAL: Millis = 30_000;

/// How often a worker looks whether a sweep is due.
pub fn reaper_interval(runtime: &Runtime) -> Millis {
    (runtime.config.limits.upstream_session_idle_ms / 2).clamp(MIN_INTERVAL, MAX_INTERVAL)
}

/// Returns the DELETEs to send, and the time until it should be called again.
pub fn reap_idle_sessions(runtime: &Runtime) -> (Vec<Callout>, Millis) {
    let (store, now) = (runtime.store(), runtime.platform.now());
    let is_due = upstream_sessions::next_sweep(store).is_some_and(|at| at <= now);
    let deletions = if is_due && upstream_sessions::claim_sweep(store, now) {
        sweep(runtime, now)
    } else {
        Vec::new()
    };
    let until_next =
        upstream_sessions::next_sweep(store).map_or(Millis::MAX, |at| at.saturating_sub(now));
    (deletions, until_next.clamp(MIN_INTERVAL, reaper_interval(runtime)))
}

fn sweep(runtime: &Runtime, now: Millis) -> Vec<Callout> {
    let idle_after = runtime.config.limits.upstream_session_idle_ms;
    let mut earliest = None::<Millis>;
    let mut is_in_use = |entry: &mut UpstreamEntry| {
        let idle_at = match entry {
            UpstreamEntry::Open(record) if record.requests_in_flight == 0 => {
                record.last_used + idle_after
            }
            UpstreamEntry::Open(_) => now + idle_after,
            UpstreamEntry::Opening { until } => *until,
        };
        if now < idle_at {
            earliest = Some(earliest.map_or(idle_at, |earliest| earliest.min(idle_at)));
        }
        now < idle_at
    };
    let removed = table::sweep(runtime.store(), &mut is_in_use, MAX_DELETIONS);
    // A sweep reads the whole table, so sessions that fall idle close together share one.
    let next = if removed.len() >= MAX_DELETIONS {
        Some(now)
    } else {
        earliest.map(|at| at.max(now + idle_after / 16))
    };
    if let Some(next) = next {
        upstream_sessions::sweep_no_later_than(runtime.store(), next);
    }
    removed.into_iter().filter_map(|entry| deletion(runtime, entry, IDLE)).collect()
}

/// It has no credentials, because none are stored. A server that wants some keeps the session until
/// its own timeout.
pub fn deletion(runtime: &Runtime, entry: UpstreamEntry, why: &'static str) -> Option<Callout> {
    let UpstreamEntry::Open(record) = entry else { return None };
    let Location { server, target, cookies, .. } = record.location;
    // A client's cookie goes on holding its session. A record of format 1 may name no cluster.
    let is_ended = !record.ownership.is_held_by_client && !target.cluster.is_empty();
    // The exchange that holds an HTTP+SSE session ends it.
    let id = record.id.filter(|id| is_ended && !http_sse::is_session(id))?;
    runtime
        .platform
        .count(Stat::Losses { server: server.as_str().into(), loss: Loss::DiscardedSession }, 1);
    runtime.warn(why, format_args!("server {server}: {why}"));
    let mut headers = Headers::default();
    headers.add(http::METHOD, "DELETE");
    headers.add(http::PATH, target.path);
    headers.add(http::AUTHORITY, target.authority);
    headers.add(http::ACCEPT, http::JSON_OR_EVENT_STREAM);
    headers.add(http::PROTOCOL_VERSION, record.version);
    headers.add(http::SESSION_ID, id);
    if !cookies.is_empty() {
        headers.add(COOKIE, cookies);
    }
    if let Some(server) = runtime.config.server_named(&server) {
        headers = headers.or(&server.callout.added_headers());
    }
    let timeout = runtime.config.limits.callout_timeout_ms;
    Some(Callout { cluster: target.cluster, headers, body: Vec::new(), timeout })
}
