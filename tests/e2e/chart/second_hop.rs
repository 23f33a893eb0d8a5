//! The cluster and the route of the second hop.

use serde_json::{Value, json};
use serde_json_path::JsonPath;
use support::chart::render;
use support::{Call, EnvoyConfig, Gateway, LISTENER_PORT, LegacyServer, rpc};

/// The cluster and then the route, as the example's control plane would add them.
fn patches(example: &str, tls: bool) -> Vec<Value> {
    let mut values = json!({"secondHop": {"port": LISTENER_PORT, "tls": tls}});
    if example == "envoy-gateway" {
        values["envoyGateway"] = json!({"patchPolicy": true, "gateway": {"name": "mcp"}});
    }
    let resources = json!(render(example, &values).unwrap());
    let added = JsonPath::parse("$..[?@.name == 'mcp_bridge_hop' && !@.operation]").unwrap();
    added.query(&resources).all().into_iter().cloned().collect()
}

#[test]
fn both_gateways_get_the_same_and_with_it_a_listen_waits_for_no_byte() {
    let [cluster, route] = &patches("istio-gateway", false)[..] else { panic!("two patches") };
    assert_eq!(patches("envoy-gateway", false), [cluster.clone(), route.clone()]);
    let mut with_tls = patches("istio-gateway", true).remove(0);
    with_tls["name"] = json!("with_tls");

    let config = EnvoyConfig::new().route(&route.to_string()).edit(|bootstrap| {
        let clusters = bootstrap["static_resources"]["clusters"].as_array_mut().unwrap();
        clusters.extend([cluster.clone(), with_tls]);
    });
    let capabilities = json!({"tools": {"listChanged": true}});
    let server = LegacyServer::new().capabilities(capabilities).on("GET", Call::hold);
    let gateway = Gateway::dedicated(config, server.handler());
    let alice = gateway.with_header("authorization", "Bearer alice");
    alice.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let mut listen = alice.post_modern(rpc::request(2, "subscriptions/listen", filter)).open();
    assert_eq!(listen.next_message()["method"], "notifications/subscriptions/acknowledged");
}

#[test]
fn a_proxy_that_cannot_have_it_is_refused() {
    let values = json!({"secondHop": {"port": 8080}});
    assert!(render("istio-waypoint", &values).unwrap_err().contains("secondHop"));
    assert!(render("envoy-gateway", &values).unwrap_err().contains("patchPolicy"));
}
