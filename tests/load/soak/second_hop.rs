//! Modern clients of a legacy server that never answer, leave, or do not read a flood.

use std::thread;
use std::time::{Duration, Instant};

use driver::process;
use serde_json::{Value, json};
use support::{Call, Client, Gateway, LegacyServer, Mode, Request, rpc};

use crate::cases::run_all;
use crate::gauges::{self, check_all_freed};
use crate::peers;
use crate::report::Report;

const CALLERS_OF_EACH_KIND: usize = 50;
const FLOOD_LASTS: Duration = Duration::from_secs(5);
const MAX_GROWTH_MIB: f64 = 256.0;

#[derive(Clone, Copy, Debug)]
enum Departure {
    BeforeTheQuestion,
    WhileAsked,
    DuringTheRetry,
    WhileListening,
}

fn call(client: &Client, tool: &str, mut params: Value) -> Request {
    params["name"] = json!(tool);
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": {"roots": {}}});
    client.post_modern(rpc::request(1, "tools/call", params))
}

/// `ask` asks and then waits for good, and `flood` sends until it is cut off.
fn run_tool(call: Call) {
    let floods = call.params()["name"] == "flood";
    let stream = call.sse();
    thread::spawn(move || {
        if !floods {
            stream.event(rpc::request(0, "roots/list", json!({})));
        }
        let (start, padding) = (Instant::now(), "x".repeat(60_000));
        let message =
            rpc::notification("com.example/noted", json!({"padding": padding})).to_string();
        while floods && start.elapsed() < FLOOD_LASTS && stream.event(&message) {}
        while !floods && !stream.is_disconnected() {
            thread::sleep(Duration::from_millis(100));
        }
    });
}

fn admitted(gateway: &Gateway, name: &str) -> Client {
    let client = peers::caller(gateway, name);
    client.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    client
}

fn depart(client: &Client, departure: Departure) {
    let ask = |params| call(client, "ask", params);
    match departure {
        Departure::BeforeTheQuestion => drop(ask(json!({})).start()),
        Departure::WhileAsked => {
            assert!(ask(json!({})).send().result()["requestState"].is_string())
        }
        Departure::DuringTheRetry => {
            let state = ask(json!({})).send().result()["requestState"].take();
            let retry = json!({"requestState": state, "inputResponses": {"0": {"roots": []}}});
            assert!(ask(retry).start().stays_silent(Duration::from_millis(100)));
        }
        Departure::WhileListening => {
            drop(client.post_modern(peers::listen()).open().next_message())
        }
    }
}

pub fn run(mode: Mode, report: &mut Report) {
    use Departure::*;

    let limits = json!({"input_timeout_ms": 5000, "upstream_session_idle_ms": 8000});
    let capabilities = json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}});
    let hold_open = |get: Call| {
        let stream = get.sse();
        thread::spawn(move || {
            while !stream.is_disconnected() {
                thread::sleep(Duration::from_millis(100));
            }
        });
    };
    let server = LegacyServer::new().capabilities(capabilities);
    let server = server.on("tools/call", run_tool).on("GET", hold_open);
    let gateway =
        Gateway::dedicated(peers::config(mode, limits).with_second_hop(), server.handler());

    let kinds = [BeforeTheQuestion, WhileAsked, DuringTheRetry, WhileListening];
    let cases: Vec<_> =
        (0..CALLERS_OF_EACH_KIND).flat_map(|number| kinds.map(|kind| (kind, number))).collect();
    let left = run_all(&cases, |&(kind, number)| {
        depart(&admitted(&gateway, &format!("{kind:?}-{number}")), kind);
    });
    let measured = format!("{} of {} clients left", left.len(), cases.len());
    report.check(measured, "all", left.len() == cases.len());
    check_all_freed(report, &gateway.envoy, &gauges::OF_THE_BRIDGE);

    let before = process::peak_resident_mib(gateway.envoy.pid());
    let unread = call(&admitted(&gateway, "flooded"), "flood", json!({})).start();
    thread::sleep(FLOOD_LASTS);
    let growth = process::peak_resident_mib(gateway.envoy.pid()) - before;
    let measured = format!("A flood that nobody read grew Envoy by {growth:.0} MiB");
    report.check(measured, format!("under {MAX_GROWTH_MIB} MiB"), growth < MAX_GROWTH_MIB);
    drop(unread);
    check_all_freed(report, &gateway.envoy, &gauges::OF_THE_BRIDGE);
}
