//! The examples' filter chains, in real Envoy.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use support::chart::render;
use support::filters::bearer;
use support::{
    Client, Connection, Envoy, EnvoyConfig, Gateway, LegacyServer, ModernServer, Request, Upstream,
    rpc, wait_for,
};

use crate::control_planes;

fn resources(example: &str) -> Vec<Value> {
    render(example, &json!({})).unwrap()
}

pub fn modern_gateway(config: EnvoyConfig) -> Gateway {
    let server = ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()));
    Gateway::dedicated(config, server.handler())
}

pub fn alice_at(gateway: &Gateway, host: &str) -> Client {
    gateway.with_header("authorization", bearer("alice")).with_header("host", host)
}

#[test]
fn envoy_gateway_with_no_lua_serves_all_but_the_get_stream() {
    let gateway = modern_gateway(control_planes::envoy_gateway(&resources("envoy-gateway")));
    let session = alice_at(&gateway, "mcp.example.com").session("2025-06-18");
    assert_eq!(session.call_tool("echo", json!({})).result(), rpc::text_result("{}"));
    assert_eq!(session.call_tool(control_planes::RESERVED_TOOL, json!({})).status, 403);
    assert_eq!(session.get().send().status, 405);
}

#[test]
fn on_a_gateway_the_named_host_is_served_and_the_others_are_untouched() {
    let gateway = modern_gateway(control_planes::istio(&resources("istio-gateway")));
    for host in ["mcp.example.com", "MCP.example.com:8443"] {
        let session = alice_at(&gateway, host).session("2025-06-18");
        assert_eq!(session.call_tool("echo", json!({})).result(), rpc::text_result("{}"));
        assert_eq!(session.get().open().status, 200);
    }

    let seen_by_server = |gateway: &Gateway| {
        let other = alice_at(gateway, "docs.example.com");
        let before = gateway.upstream.requests().len();
        other.post(rpc::initialize("2025-06-18", json!({}))).send();
        other.at("/sse").get().send();
        other.get().header("mcp-session-id", "mcpb").send();
        let requests = gateway.upstream.requests().split_off(before).into_iter();
        let seen = requests.map(|mut seen| {
            seen.headers.remove("x-request-id");
            format!("{} {:?} {}", seen.path, seen.headers, seen.text())
        });
        seen.collect::<Vec<_>>()
    };
    let without_bridge = seen_by_server(&modern_gateway(control_planes::istio(&[])));
    assert_eq!(without_bridge.len(), 3);
    assert_eq!(seen_by_server(&gateway), without_bridge);
}

#[test]
fn the_access_log_has_the_bridges_fields_and_no_line_for_other_requests() {
    let find = |example: &str, pointer: &str| {
        let resources = render(example, &json!({"monitoring": {"accessLog": true}})).unwrap();
        resources.iter().find_map(|resource| resource.pointer(pointer)).unwrap().clone()
    };
    let log = find("istio-gateway", "/spec/configPatches/0/patch/value/typed_config/access_log/0");
    let setting = find("envoy-gateway", "/spec/telemetry/accessLog/settings/1");
    assert_eq!(setting["format"]["json"], log["typed_config"]["log_format"]["json_format"]);
    assert_eq!(
        setting["matches"][0],
        log["filter"]["extension_filter"]["typed_config"]["expression"]
    );

    let config = control_planes::istio(&resources("istio-gateway"))
        .edit_manager(|manager| manager["access_log"] = json!([log]));
    let gateway = modern_gateway(config);
    alice_at(&gateway, "docs.example.com").post(rpc::initialize("2025-06-18", json!({}))).send();
    alice_at(&gateway, "mcp.example.com").post(rpc::initialize("2025-06-18", json!({}))).send();
    let line = wait_for("a line", || gateway.envoy.access_log().into_iter().next());
    assert_eq!(
        json!([line["host"], line["client_name"], line["revision"], line["outcome"]]),
        json!(["mcp.example.com", "raw-client", "2025-06-18", "bridged"])
    );
}

/// `RequestAuthentication` lets a request with no token pass, and only the policy behind the bridge stops it.
#[test]
fn a_caller_with_no_token_gets_no_session_and_no_call_past_an_authorization_policy() {
    let config = control_planes::istio(&resources("istio-waypoint")).edit_filters(|filters| {
        for filter in filters {
            if let Some(requires) = filter.pointer_mut("/typed_config/rules/0/requires") {
                let either = json!([requires, {"allow_missing": {}}]);
                *requires = json!({"requires_any": {"requirements": either}});
            }
            let policy = "/typed_config/rules/policies/reserved/permissions";
            if let Some(permissions) = filter.pointer_mut(policy) {
                *permissions = json!([{"any": true}]);
            }
        }
    });
    let gateway = modern_gateway(config);
    let session = gateway.with_header("authorization", bearer("admin")).session("2025-06-18");
    let call = rpc::tool_call(1, "echo", json!({}));
    for request in [
        gateway.post(rpc::initialize("2025-06-18", json!({}))),
        gateway.post_modern(call.clone()),
        session.post(call).without("authorization"),
        session.get().without("authorization"),
    ] {
        let response = request.send();
        assert_eq!((response.status, response.header("mcp-session-id")), (403, None));
    }
    assert!(gateway.upstream.received("tools/call").is_empty());
}

/// Of 30 legacy sessions with two replicas, how many work when the caller's proxy hashes as `rule` says.
fn working_sessions(rule: &Value) -> usize {
    let hash = &rule["spec"]["trafficPolicy"]["loadBalancer"]["consistentHash"];
    let policy = match hash.get("httpHeaderName") {
        Some(name) => json!({"header": {"header_name": name}}),
        None => json!({"connection_properties": {"source_ip": hash["useSourceIp"]}}),
    };
    let replicas = [(); 2].map(|()| Upstream::start(LegacyServer::new().handler()));
    let mut config = EnvoyConfig::new()
        .edit_filters(|filters| drop(filters.drain(..filters.len() - 1)))
        .edit_virtual_host(|host| host["routes"][0]["route"]["hash_policy"] = json!([policy]))
        .edit(|bootstrap| {
            let cluster = &mut bootstrap["static_resources"]["clusters"][0];
            cluster["lb_policy"] = json!("RING_HASH");
            let endpoints = replicas.iter().map(|replica| {
                let address = json!({"address": "127.0.0.1", "port_value": replica.port()});
                json!({"endpoint": {"address": {"socket_address": address}}})
            });
            cluster["load_assignment"]["endpoints"][0]["lb_endpoints"] = endpoints.collect();
        });
    for replica in &replicas {
        config = config.port(replica.port(), replica.port());
    }
    let envoy = Envoy::start(config);
    let works = |source: &Ipv4Addr| {
        let send = |request: Request| {
            let mut connection = Connection::open_from(*source, envoy.port());
            connection.write(request.to_bytes());
            connection.response().finish()
        };
        let opened = send(envoy.client().post(rpc::initialize("2025-06-18", json!({}))));
        let call = envoy.client().post(rpc::tool_call(1, "echo", json!({})));
        send(call.header("mcp-session-id", opened.header("mcp-session-id").unwrap())).status == 200
    };
    let working = (1..=30).map(|last| Ipv4Addr::new(127, 0, 0, last)).filter(works).count();
    assert!(replicas.iter().all(|replica| !replica.received("initialize").is_empty()));
    working
}

#[test]
fn the_default_affinity_keeps_a_legacy_servers_sessions_and_the_session_id_does_not() {
    let rule = |values: Value| {
        let mut resources = render("istio-sidecar", &values).unwrap().into_iter();
        resources.find(|resource| resource["kind"] == "DestinationRule").unwrap()
    };
    assert_eq!(working_sessions(&rule(json!({"istio": {"affinity": {"host": "a"}}}))), 30);
    let by_session = json!({
        "istio": {"affinity": {"host": "a", "hashOn": "sessionId"}},
        "settings": {"upstream_era": "modern"},
    });
    assert!(working_sessions(&rule(by_session)) < 30);
}
