//! How often a call crosses between Envoy and the module. That is much of its cost, and unlike a
//! time it can be counted. The limits are those of Envoy 1.40, which ends each body with an empty
//! chunk; earlier releases may make fewer callbacks.

use support::{EnvoyConfig, Gateway, Mode, ModernServer, Request, wait_for};

use crate::fixtures::*;

const ADMIN_PORT: u16 = 9901;
/// Ticks and upkeep add crossings to some calls, so the cheapest of this many counts.
const CALLS: usize = 20;

/// The names of the functions that either side calls for one request.
fn crossings(gateway: &Gateway, request: impl Fn() -> Request) -> Vec<String> {
    let envoy = &gateway.envoy;
    let tracing = Request::new(envoy.port_for(ADMIN_PORT), "POST", "/logging?wasm=trace").send();
    assert_eq!(tracing.status, 200, "{tracing:?}");
    let instances = if Mode::current() == Mode::Single { 1 } else { 2 };
    let trace_call = |_| {
        let start = envoy.log().len();
        assert_echoed(&request().send());
        wait_for("the stream's end in the trace", || {
            let names: Vec<_> = envoy.log()[start..].lines().filter_map(called_function).collect();
            let ends = names.iter().filter(|name| *name == "proxy_on_done").count();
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
fn a_legacy_clients_small_call_makes_few_crossings() {
    let gateway = gateway();
    let session = gateway.session(LATEST);
    assert_at_most(&crossings(&gateway, || session.post(echo_call())), 39, 74);
}

#[test]
fn a_modern_call_to_a_modern_server_makes_few_crossings() {
    let gateway = gateway();
    let crossings = crossings(&gateway, || gateway.post_modern(echo_call()));
    assert_at_most(&crossings, 16, 30);
    let header_maps = crossings.iter().filter(|name| *name == "proxy_get_header_map_pairs");
    assert_eq!(header_maps.count(), 1, "only the request's headers are read whole");
}
