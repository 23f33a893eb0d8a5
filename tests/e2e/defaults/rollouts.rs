//! A route leads to servers of both eras at once.

use std::thread;

use serde_json::{Value, json};
use support::rollout::{self, PODS, Rollout, Tally, WEIGHTED};
use support::{Call, CookieJar, EnvoyConfig, Gateway, LegacyServer, ModernServer, Upstream, rpc};

use crate::fixtures::*;

#[track_caller]
fn assert_each_call_ran_once(tally: &Tally) {
    assert!(tally.failures.is_empty() && tally.run_twice == 0, "{tally:#?}");
    assert_eq!(tally.runs.iter().sum::<usize>(), tally.calls, "{tally:#?}");
    assert!(tally.runs.iter().all(|&runs| runs > 0), "one server had no call: {tally:#?}");
}

#[test]
fn no_call_fails_or_runs_twice_with_a_canary_with_pods_of_both_eras_or_while_weights_move() {
    let rollout = Rollout::start(EnvoyConfig::new());
    for path in [WEIGHTED, PODS] {
        thread::scope(|scope| {
            for index in 0..40 {
                let (rollout, client) = (&rollout, rollout.envoy.client().at(path));
                // Half of each era are anonymous, and so are one caller to the bridge.
                let client =
                    if index % 4 < 2 { with_token(&client, &index.to_string()) } else { client };
                scope.spawn(move || rollout.run_raw_client(&client, index % 2 == 0, 5));
            }
        });
        println!("{path}");
        assert_each_call_ran_once(&rollout.tally());
    }

    rollout.move_under_sdk_clients(&[0, 30, 70, 100, 50, 0], 20);
    assert_each_call_ran_once(&rollout.tally());
}

/// A request with `x-pool` goes to the old server, but for two values: `slow` holds the tool list, and
/// `unlucky` takes modern calls to the new server. Its tool has an argument that goes into a header.
fn canary() -> Gateway {
    let properties = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let tools =
        json!([{"name": "echo", "inputSchema": {"type": "object", "properties": properties}}]);
    let (old, new) = (LegacyServer::new().without_sessions(), ModernServer::new().tools(tools));
    // A call that waits for a held list must fail the test before that callout times out.
    let config = EnvoyConfig::new().bridge(json!({"limits": {"callout_timeout_ms": 120_000}}));
    Gateway::shared(config, move |call| {
        let is_modern = call.header("mcp-protocol-version") == Some(rpc::MODERN);
        match (call.header("x-pool"), call.kind(), is_modern) {
            (None, ..) | (Some("unlucky"), "tools/call", true) => new.serve(call),
            (Some("slow"), "tools/list", _) => call.hold(),
            (_, _, true) => call.error(400, -32000, "Bad Request: Unsupported protocol version"),
            (_, _, false) => old.serve(call),
        }
    })
}

fn echo_region() -> Value {
    rpc::tool_call(1, "echo", json!({"region": "eu"}))
}

#[test]
fn a_tool_list_that_the_old_server_has_refused_is_fetched_for_the_next_call_to_the_new_one() {
    let gateway = canary();
    let session = gateway.session(LATEST);
    for _ in 0..5 {
        session.with_header("x-pool", "old").follow(|own| own.post(echo_region())).result();
    }
    session.follow(|own| own.post(echo_region())).result();
    assert_eq!(gateway.upstream.last("tools/call").header("mcp-param-region"), Some("eu"));
}

#[test]
fn a_call_to_the_new_server_does_not_wait_for_a_tool_list_from_the_old_one() {
    let gateway = canary();
    let (session, other_session) = (gateway.session(LATEST), gateway.session(LATEST));
    let old = gateway.with_header("x-pool", "old");
    old.follow(|own| own.post_modern(echo_region())).result();
    gateway.follow(|own| own.post_modern(rpc::request(1, "server/discover", json!({})))).result();
    let _slow_call = other_session.with_header("x-pool", "slow").post(echo_region()).start();
    let _slow_list = gateway.upstream.next_held();

    session.follow(|own| own.post(echo_region())).result();
    assert_eq!(gateway.upstream.last("tools/call").header("mcp-param-region"), Some("eu"));
}

#[test]
fn a_call_whose_tools_only_old_pods_were_asked_for_goes_to_an_old_pod() {
    let gateway = canary();
    let session = gateway.session(LATEST).with_header("x-pool", "unlucky");
    session.follow(|own| own.post(echo_region())).result();
    let calls = gateway.upstream.received("tools/call");
    let versions: Vec<_> = calls.iter().map(|call| call.header("mcp-protocol-version")).collect();
    assert_eq!(versions, [Some(LATEST)]);
}

#[test]
fn a_call_is_redirected_if_the_weights_move_while_it_waits_for_the_probe() {
    for is_modern_client in [false, true] {
        let (old, new) = (Upstream::start(Call::hold), Upstream::start(Call::hold));
        let envoy = rollout::start_envoy(EnvoyConfig::new(), [old.port(), new.port()]);
        let client = with_token(&envoy.client().at(WEIGHTED), "ada");
        let (call, modern_weight, probed) = match is_modern_client {
            true => (client.post_modern(echo_region()), 0, &old),
            false => {
                (client.with_header("mcp-protocol-version", LATEST).post(echo_region()), 100, &new)
            }
        };
        rollout::set_modern_weight(&envoy, modern_weight);
        let call = call.start();
        let probe = probed.next_held();

        rollout::set_modern_weight(&envoy, 100 - modern_weight);
        old.set_handler(serve_legacy_only);
        new.set_handler(serve_modern_only);
        if is_modern_client {
            serve_legacy_only(probe)
        } else {
            serve_modern_only(probe)
        }
        let response = call.response().finish();
        assert_eq!(response.status, 307, "{response:?}");
    }
}

fn serve_legacy_only(call: Call) {
    match call.header("mcp-protocol-version") {
        Some(rpc::MODERN) => call.error(400, -32000, "Unsupported protocol version"),
        _ => LegacyServer::new().without_sessions().serve(call),
    }
}

fn serve_modern_only(call: Call) {
    match call.header("mcp-protocol-version") {
        Some(rpc::MODERN) => ModernServer::new().serve(call),
        _ => call.error(400, -32022, "Unsupported protocol version"),
    }
}

#[test]
fn whoever_has_state_in_the_legacy_servers_session_is_told_when_a_modern_one_takes_over() {
    let gateway = Gateway::new(counting_server().handler());
    let (ada, mut jar) = (with_token(&gateway, "ada"), CookieJar::new(&gateway));
    let legacy = gateway.session(LATEST);
    let legacy_count =
        |client: &support::Client| client.post(rpc::tool_call(1, "count", json!({})));
    for response in [ada.follow(count), jar.send(count), legacy.follow(legacy_count)] {
        assert_eq!(counted(response), "1");
    }

    gateway.upstream.set_handler(ModernServer::new().handler());
    assert_eq!(legacy.follow(legacy_count).status, 404);
    assert_reports_loss(&ada.follow(count).result());
    assert_reports_loss(&jar.send(count).result());
    assert_eq!([counted(ada.follow(count)), counted(jar.send(count))], ["{}", "{}"]);
}
