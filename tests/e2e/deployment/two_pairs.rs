//! Two pairs in one chain, as when a `WasmPlugin` and a `TrafficExtension` select the same proxy, or
//! two releases of the chart do. The first outer instance that a request is meant for serves it.

use serde_json::{Value, json};
use support::{Call, Client, EnvoyConfig, Gateway, LegacyServer, Mode, ModernServer, rpc};

const OUTER: usize = 1;
const INNER: usize = 2;

#[derive(Clone, Copy)]
enum Order {
    /// Outer, inner, outer, inner.
    Consecutive,
    /// Outer, outer, inner, inner, which is what equal priorities give in Istio.
    Interleaved,
}

fn with_settings(instance: &Value, suffix: &str, settings: &Value) -> Value {
    let mut instance = instance.clone();
    let name = json!(format!("{}_{suffix}", instance["name"].as_str().unwrap()));
    instance["name"] = name.clone();
    let plugin = &mut instance["typed_config"]["config"];
    let mut own: Value =
        serde_json::from_str(plugin["configuration"]["value"].as_str().unwrap()).unwrap();
    own.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    plugin["configuration"]["value"] = json!(own.to_string());
    if plugin["vm_config"]["vm_id"] != "" {
        plugin["vm_config"]["vm_id"] = name.clone();
    }
    plugin["name"] = name;
    instance
}

fn two_pairs(mode: Mode, order: Order, first: &Value, second: &Value) -> EnvoyConfig {
    EnvoyConfig::in_mode(mode).edit_filters(|filters| {
        let [outer_1, inner_1] = [OUTER, INNER].map(|at| with_settings(&filters[at], "1", first));
        let [outer_2, inner_2] = [OUTER, INNER].map(|at| with_settings(&filters[at], "2", second));
        let instances = match order {
            Order::Consecutive => [outer_1, inner_1, outer_2, inner_2],
            Order::Interleaved => [outer_1, outer_2, inner_1, inner_2],
        };
        filters.splice(OUTER..=INNER, instances);
    })
}

fn duplicates() -> [EnvoyConfig; 2] {
    [(Mode::Paired, Order::Consecutive), (Mode::PairedSharedVm, Order::Interleaved)]
        .map(|(mode, order)| two_pairs(mode, order, &json!({}), &json!({})))
}

fn modern_server() -> impl Fn(Call) + Send + Sync {
    ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
        .on("prompts/get", |call| {
            call.sse().result(json!({"messages": [], "resultType": "complete"}))
        })
        .on("resources/read", |call| call.error(400, -32020, "Header mismatch"))
        .handler()
}

fn assert_serves_a_legacy_client(client: &Client) {
    let session = client.session("2025-06-18");
    let arguments = json!({"text": "x".repeat(100_000)});
    let echoed = session.call_tool("echo", arguments.clone()).result();
    assert!(echoed == rpc::text_result(&arguments.to_string()));
    assert_eq!(session.call("prompts/get", json!({"name": "a"})).result(), json!({"messages": []}));
    assert_eq!(session.get().open().status, 200);
}

fn assert_passes_a_modern_client(client: &Client) {
    let send = |method, params| client.post_modern(rpc::request(1, method, params)).send();
    assert_eq!(send("server/discover", json!({})).result()["supportedVersions"][0], "2026-07-28");
    assert_eq!(send("tools/call", json!({"name": "echo"})).result()["resultType"], "complete");
    send("resources/read", json!({"uri": "test://a"})).expect_error(400, -32020);
}

#[test]
fn a_second_pair_changes_nothing_in_front_of_a_modern_server() {
    for config in duplicates() {
        let gateway = Gateway::shared(config, modern_server());
        assert_serves_a_legacy_client(&gateway);
        assert_passes_a_modern_client(&gateway);
        assert_eq!(gateway.upstream.received("tools/call").len(), 2);
    }
}

#[test]
fn a_second_pair_lets_a_server_ask_its_client() {
    for config in duplicates() {
        let server = ModernServer::new()
            .capabilities(json!({"tools": {"listChanged": true}}))
            .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
            .on("prompts/get", |call| {
                if call.params().get("inputResponses").is_some() {
                    return call.complete(json!({"messages": []}));
                }
                let requests = json!({"roots": {"method": "roots/list"}});
                call.result(json!({"resultType": "input_required", "inputRequests": requests}));
            });
        let gateway = Gateway::shared(config, server.handler());
        let session = gateway.session_with("2025-06-18", json!({"roots": {}}));
        let mut stream = session.get().open();
        let asking = session.post(rpc::request(1, "prompts/get", json!({"name": "ask"}))).start();
        let question = stream.next_message();
        assert_eq!(session.answer(&question["id"], json!({"roots": []})).status, 202);
        assert_eq!(asking.response().finish().result(), json!({"messages": []}));
    }
}

#[test]
fn a_second_pair_changes_nothing_in_front_of_a_legacy_server() {
    for config in duplicates() {
        let gateway = Gateway::shared(config, LegacyServer::new().handler());
        let session = gateway.session("2025-06-18");
        assert_eq!(session.call_tool("echo", json!({})).result(), rpc::text_result("{}"));
        assert_eq!(session.get().send().status, 405);
        assert_eq!(session.delete().status, 200);
        let bridged = gateway.post_modern(rpc::tool_call(1, "echo", json!({}))).send();
        assert_eq!(bridged.result()["resultType"], "complete");
    }
}

#[test]
fn two_pairs_for_different_hosts_each_serve_their_own() {
    let hosts = ["billing", "wiki"];
    let [first, second] = hosts.map(
        |host| json!({"paths": [], "servers": [{"name": host, "host": host, "path": "/mcp"}]}),
    );
    let config = two_pairs(Mode::PairedSharedVm, Order::Interleaved, &first, &second);
    let gateway = Gateway::dedicated(config, modern_server());
    for host in hosts {
        assert_serves_a_legacy_client(&gateway.with_header("host", host));
        assert_passes_a_modern_client(&gateway.with_header("host", host));
        gateway.envoy.wait_for_stat(&format!("mcp_bridge.sessions_opened.server.{host}"), 1);
    }
}
