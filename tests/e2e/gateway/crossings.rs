//! How often a call crosses between Envoy and the module. That is much of its cost, and unlike a
//! time it can be counted. The limits are those of Envoy 1.40, which ends each body with an empty
//! chunk; earlier releases may make fewer callbacks.

use support::{EnvoyConfig, Gateway, Mode, ModernServer, Request, wait_for, wait_until};

use crate::fixtures::*;

const ADMIN_PORT: u16 = 9901;
/// Ticks and upkeep add crossings to some calls, so the cheapest of this many counts.
const CALLS: usize = 20;

fn set_log_level(gateway: &Gateway, level: &str) {
    let (port, path) = (gateway.envoy.port_for(ADMIN_PORT), format!("/logging?wasm={level}"));
    let response = Request::new(port, "POST", &path).send();
    assert_eq!(response.status, 200, "{response:?}");
}

/// The names of the functions that either side calls for one request.
fn crossings(gateway: &Gateway, request: impl Fn() -> Request) -> Vec<String> {
    let envoy = &gateway.envoy;
    set_log_level(gateway, "trace");
    let instances = if Mode::current() == Mode::Single { 1 } else { 2 };
    let trace_call = |_| {
        let start = envoy.log().len();
        assert_echoed(&request().send());
        wait_for("the stream's end in the trace", || {
            let mut names: Vec<_> =
                envoy.log()[start..].lines().filter_map(called_function).collect();
            // The trace turns the module's own debug lines on too.
            names.retain(|name| name != "proxy_log");
            let ends = names.iter().filter(|name| *name == "proxy_on_delete").count();
            (ends == instances).then_some(names)
        })
    };
    (0..CALLS).map(trace_call).min_by_key(Vec::len).unwrap()
}

fn called_function(line: &str) -> Option<String> {
    let (_, call) =
        line.split_once("[host->vm] ").or_else(|| line.split_once("[vm->host] env."))?;
    Some(call.split_once('(')?.0.to_owned())
}

#[track_caller]
fn assert_at_most(crossings: &[String], single: usize, paired: usize) {
    let limit = if Mode::current() == Mode::Single { single } else { paired };
    println!("{} crossings: {crossings:?}", crossings.len());
    assert!(crossings.iter().any(|name| name == "proxy_increment_metric"), "no host call is seen");
    assert!(crossings.len() <= limit, "{} crossings, over the limit of {limit}", crossings.len());
}

fn gateway() -> Gateway {
    Gateway::dedicated(EnvoyConfig::new().workers(1), ModernServer::new().handler())
}

#[test]
fn a_debug_line_makes_no_crossing_until_envoy_logs_that_level() {
    const LINE: &str = "it is not a request to an MCP endpoint";
    let gateway = gateway();
    let send_other_request = || gateway.at("/other").get().send();
    // The module learns of the new level at its next tick, and an idle worker has none.
    set_log_level(&gateway, "trace");
    send_other_request();
    gateway.envoy.wait_for_log("proxy_on_response_headers");
    let calls: Vec<_> = gateway.envoy.log().lines().filter_map(called_function).collect();
    assert!(calls.iter().all(|name| name != "proxy_log"), "{calls:?}");

    set_log_level(&gateway, "debug");
    gateway.session(LATEST);
    wait_until("a debug line", || {
        send_other_request();
        gateway.envoy.log().contains(LINE)
    });
}

#[test]
fn a_legacy_clients_small_call_makes_few_crossings() {
    let gateway = gateway();
    let session = gateway.session(LATEST);
    assert_at_most(&crossings(&gateway, || session.post(echo_call())), 42, 75);
}

#[test]
fn a_modern_call_to_a_modern_server_makes_few_crossings() {
    let gateway = gateway();
    let crossings = crossings(&gateway, || gateway.post_modern(echo_call()));
    assert_at_most(&crossings, 20, 36);
    let header_maps = crossings.iter().filter(|name| *name == "proxy_get_header_map_pairs");
    assert_eq!(header_maps.count(), 1, "only the request's headers are read whole");
}
