//! A legacy server's session stays with the cluster and the replica that opened it.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use support::sdk::{self, ConnectOptions, LegacyMode, Release, ServerKind, backend};
use support::{Envoy, EnvoyConfig, Gateway, LegacyServer, UPSTREAM_PORT, Upstream, rpc};

use crate::fixtures::*;

const CALLS: u32 = 20;

fn reference_config(replicas: [u16; 3]) -> EnvoyConfig {
    let config = EnvoyConfig::from_file("envoy/envoy-callouts.yaml").in_current_mode();
    (UPSTREAM_PORT..)
        .zip(replicas)
        .fold(config, |config, (configured, real)| config.port(configured, real))
}

#[test]
fn the_reference_config_keeps_sdk_clients_on_one_session_of_one_replica() {
    let replicas = [(); 3].map(|()| backend::start(ServerKind::LegacyTs(LegacyMode::SessionsSse)));
    let settings =
        json!({"callout": {"cluster": "listener"}, "modern_only_clients": ["driver-ts"]});
    let config = reference_config(replicas.each_ref().map(sdk::Server::port));
    let envoy = Envoy::start(config.bridge(settings));
    // The TypeScript client probes first. The Python one does not, and keeps any cookie that it gets.
    for release in Release::MODERN {
        let options = ConnectOptions::new(&envoy.url("/mcp")).header("authorization", "Bearer a");
        assert_counts_to(&mut sdk::Client::connect(release, &options), CALLS);
    }
}

#[test]
fn the_reference_config_sends_every_callout_by_the_route() {
    let replicas = [(); 3].map(|()| Upstream::start(LegacyServer::new().handler()));
    let envoy = Envoy::start(reference_config(replicas.each_ref().map(Upstream::port)));
    assert_echoed(&envoy.client().post_modern(echo_call()).send());

    let requests = || replicas.iter().flat_map(Upstream::requests);
    support::wait_until("the session's DELETE", || {
        requests().any(|request| request.kind() == "DELETE")
    });
    for request in requests() {
        assert_eq!(
            (request.path.as_str(), request.header("host"), request.header(backend::KEY_HEADER)),
            (backend::PATH, Some(backend::HOST), Some(backend::KEY)),
            "{request:?}"
        );
    }
    let handshakes = replicas.each_ref().map(|replica| replica.received("initialize").len());
    assert_eq!(replicas.each_ref().map(|replica| replica.received("DELETE").len()), handshakes);
}

#[test]
fn stateful_session_needs_no_callout_settings() {
    let replicas = [(); 3].map(|()| Upstream::start(LegacyServer::new().handler()));
    let config = reference_config(replicas.each_ref().map(Upstream::port));
    let config = config.bridge(json!({"modern_only_clients": ["raw-client"]}));
    let envoy = Envoy::start(config);
    let count = |kind| replicas.iter().map(|replica| replica.received(kind).len()).sum::<usize>();

    let probing = with_token(&envoy.client(), "probes");
    discover(&probing).result();
    for _ in 0..CALLS {
        assert_echoed(&probing.post_modern(echo_call()).send());
    }
    assert_eq!((count("initialize"), count("tools/call")), (1, CALLS as usize));

    let pinned = with_token(&envoy.client(), "does-not-probe");
    for _ in 0..CALLS {
        assert_echoed(&pinned.post_modern(echo_call()).send());
    }
}

#[test]
fn each_pool_keeps_its_own_session() {
    let tools = json!(
        ["echo", "heavy"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}))
    );
    let server = || LegacyServer::new().tools(tools.clone()).handler();
    let second_pool = Upstream::start(server());
    let config = EnvoyConfig::new()
        .bridge(json!({"policy_headers": true}))
        .cluster("heavy", second_pool.port())
        .route(
            "{match: {prefix: /, headers: [{name: mcp-name, string_match: {exact: heavy}}]},
          route: {cluster: heavy, timeout: 0s}}",
        );
    let gateway = Gateway::dedicated(config, server());
    let client = with_token(&gateway, "a");

    for tool in ["echo", "heavy"].repeat(5) {
        assert_echoed(&client.post_modern(rpc::tool_call(1, tool, json!({"n": 1}))).send());
    }
    for (pool, tool) in [(&gateway.upstream, "echo"), (&second_pool, "heavy")] {
        assert_eq!(pool.received("initialize").len(), 1, "{tool}: {:?}", pool.kinds());
        assert!(pool.received("tools/call").iter().all(|call| call.params()["name"] == tool));
    }
}

#[test]
fn a_cookie_that_changes_with_each_call_is_sent_back_beside_the_clients_own() {
    let server = LegacyServer::new();
    let calls = AtomicUsize::new(0);
    let gateway = named("plain", move |call| match call.kind() {
        "initialize" => server.serve(call.with_header("set-cookie", "turn=0; Path=/; HttpOnly")),
        "tools/call" => {
            let cookie = format!("turn={}; Path=/", calls.fetch_add(1, Ordering::Relaxed) + 1);
            server.serve(call.with_header("set-cookie", cookie));
        }
        _ => server.serve(call),
    });
    let client = with_token(&gateway, "a").with_header("cookie", "login=alice");
    discover(&client).result();

    for turn in 0..3 {
        session_used(&gateway.upstream, &client);
        let call = gateway.upstream.last("tools/call");
        let mut cookies: Vec<_> = call.header("cookie").unwrap().split("; ").collect();
        cookies.sort_unstable();
        assert_eq!(cookies, ["login=alice", &format!("turn={turn}")]);
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
}
