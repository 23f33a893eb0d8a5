//! Checking that nothing is left behind.

use std::thread::sleep;
use std::time::{Duration, Instant};

use support::Envoy;

use crate::report::Report;

pub const STREAMS: &str = "mcp_bridge.streams";
pub const HELD_CALLS: &str = "mcp_bridge.held_calls";
pub const SUBSCRIPTIONS: &str = "mcp_bridge.subscriptions";
pub const BUFFERED_BYTES: &str = "mcp_bridge.buffered_bytes";

/// Session records stay by design, so `mcp_bridge.sessions` is not here.
pub const OF_THE_BRIDGE: [&str; 4] = [STREAMS, HELD_CALLS, SUBSCRIPTIONS, BUFFERED_BYTES];
const OF_ENVOY: [&str; 2] =
    ["http.mcp.downstream_rq_active", "cluster.mcp_server.upstream_rq_active"];

const PATIENCE: Duration = Duration::from_secs(15);

/// Waits for the gauges of the bridge, and Envoy's of open requests, to return to zero.
///
/// A gauge that never appeared proves nothing, so Envoy's and those in `used` must have.
pub fn check_all_freed(report: &mut Report, envoy: &Envoy, used: &[&str]) {
    let is_gauge = |name: &str| OF_THE_BRIDGE.contains(&name) || OF_ENVOY.contains(&name);
    let start = Instant::now();
    let left = loop {
        let mut stats = envoy.stats();
        stats.retain(|name, value| *value > 0 && is_gauge(name));
        if stats.is_empty() || start.elapsed() > PATIENCE {
            break stats;
        }
        sleep(Duration::from_millis(50));
    };
    envoy.assert_healthy();
    let stats = envoy.stats();
    let missing: Vec<_> =
        used.iter().chain(&OF_ENVOY).filter(|name| !stats.contains_key(**name)).collect();
    let is_met = left.is_empty() && missing.is_empty();
    let measured = if is_met {
        "Every gauge at zero, no trap".to_owned()
    } else {
        format!("Gauges left: {left:?}; never seen: {missing:?}")
    };
    report.check(measured, "all zero", is_met);
}
