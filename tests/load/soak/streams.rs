//! Thousands of GET streams with nothing to say.

use std::thread::sleep;
use std::time::{Duration, Instant};

use driver::{Caller, process};
use serde_json::{Value, json};
use support::{Call, Gateway, Mode, ReplyStream, ResponseStream, rpc};

use crate::gauges::{self, check_all_freed};
use crate::peers::{self, LATEST, LISTEN};
use crate::report::Report;

pub const STREAMS: usize = 5000;
/// Opened together. More would overflow the scripted server's backlog.
const BATCH: usize = 100;
const CHANGED: &str = "notifications/tools/list_changed";

/// A fifth of a microsecond a second for each stream, which is less than any poll would take.
const MAX_POLLING_PERCENT: f64 = 0.1;
const IDLE_WINDOW: Duration = Duration::from_secs(10);
/// The default `keepalive_ms`, in which each stream gets one comment.
const KEEPALIVE: Duration = Duration::from_secs(20);

pub fn run(mode: Mode, report: &mut Report) {
    // Keep-alive comments are work and not polling, so the two are measured apart.
    let gateway = start(mode, json!({"keepalive_ms": 3_600_000}));
    let empty = cpu_percent(&gateway, IDLE_WINDOW);
    let streams = open_all(&gateway);
    let idle = cpu_percent(&gateway, IDLE_WINDOW);
    report.check(
        format!("With {STREAMS} streams and no keep-alives the workers use {idle:.2}% of a CPU; with no streams, {empty:.2}%"),
        format!("under {MAX_POLLING_PERCENT}% more"),
        idle - empty < MAX_POLLING_PERCENT,
    );
    drop((streams, gateway));

    let gateway = start(mode, json!({}));
    let before = process::resident_mib(gateway.envoy.pid());
    let mut streams = open_all(&gateway);
    let percent = cpu_percent(&gateway, KEEPALIVE);
    let kib = (process::resident_mib(gateway.envoy.pid()) - before) * 1024.0 / STREAMS as f64;
    report.note(format!(
        "With the default keep-alives, {percent:.2}% of a CPU, and {kib:.0} KiB a stream"
    ));

    let start = Instant::now();
    for (server, _) in &streams {
        let meta = json!({"io.modelcontextprotocol/subscriptionId": server.id()});
        server.event(rpc::notification(CHANGED, json!({"_meta": meta})));
    }
    let messages = streams.iter_mut().map(|(_, client)| client.next_message());
    let notified = messages.filter(|message| message["method"] == CHANGED).count();
    let seconds = start.elapsed().as_secs_f64();
    let measured = format!("{notified} of {STREAMS} got their notification, in {seconds:.1} s");
    report.check(measured, "all", notified == STREAMS);
    drop(streams);
    check_all_freed(report, &gateway.envoy, &[gauges::STREAMS]);
}

fn start(mode: Mode, limits: Value) -> Gateway {
    let config = peers::config(mode, limits);
    Gateway::dedicated(config, peers::modern_server().on(LISTEN, Call::hold).handler())
}

/// Both ends of a stream for each of [`STREAMS`] sessions. The ends of a pair need not match.
pub fn open_all(gateway: &Gateway) -> Vec<(ReplyStream, ResponseStream)> {
    let initialize = gateway.post(rpc::initialize(LATEST, json!({}))).to_bytes();
    let mut caller = Caller::connect(gateway.port);
    let mut start_get = |_| {
        let id = caller.call(&initialize).header("mcp-session-id").expect("a session id");
        gateway.with_header("mcp-session-id", id).get().start()
    };
    let mut streams = Vec::new();
    while streams.len() < STREAMS {
        let gets: Vec<_> = (0..BATCH).map(&mut start_get).collect();
        let listens: Vec<_> =
            (0..BATCH).map(|_| gateway.upstream.next_held().acknowledge_listen()).collect();
        streams.extend(listens.into_iter().zip(gets.into_iter().map(|get| get.response())));
    }
    gateway.envoy.wait_for_stat("mcp_bridge.streams", STREAMS as u64);
    streams
}

/// Leaves out the other threads, which run no exchange and whose timers only add noise.
fn cpu_percent(gateway: &Gateway, window: Duration) -> f64 {
    // What came before leaves work behind, such as writing the access log.
    sleep(Duration::from_secs(1));
    let before = process::worker_cpu_time(gateway.envoy.pid());
    sleep(window);
    100.0 * (process::worker_cpu_time(gateway.envoy.pid()) - before).div_duration_f64(window)
}
