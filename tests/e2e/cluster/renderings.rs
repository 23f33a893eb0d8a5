//! What the API server says of each rendering.

use serde_json::{Value, json};
use support::chart::render;
use support::manifests;

use crate::api_server::ApiServer;

/// Each example as it is, and with every option that it can have.
fn renderings(istio_api: &str, merges_extensions: bool) -> Vec<Value> {
    let image = json!({"digest": format!("sha256:{}", "0".repeat(64)), "pullSecret": "registry"});
    let other_port = json!({"number": 9090, "protocol": "HTTP", "name": "metrics"});
    let sidecar = json!({"istio": {
        "ports": [8080, 8081],
        "affinity": {"host": "mcp-server.mcp.svc.cluster.local"},
        "sidecarResource": {
            "enabled": true,
            "egressHosts": ["./*"],
            "outboundTrafficPolicy": "REGISTRY_ONLY",
            "otherPorts": [other_port],
        },
    }});
    let envoy_gateway = json!({
        "listenerTimeouts": true,
        "monitoring": {"accessLog": true},
        "targetRefs": [{"kind": "HTTPRoute", "name": "mcp", "sectionName": "billing"}],
        "envoyGateway": {
            "lua": true,
            "otherLua": [{"type": "Inline", "inline": "-- empty"}],
            "patchPolicy": true,
            "pinFilterOrder": true,
            "moreTlsAlgorithms": true,
            "gateway": {"name": "mcp", "namespace": "istio-ingress"},
        },
    });
    let options = [
        ("istio-gateway", json!({"listenerTimeouts": true, "monitoring": {"accessLog": true}})),
        ("istio-gateway-api", json!({"listenerTimeouts": true})),
        ("istio-sidecar", sidecar),
        ("istio-waypoint", json!({"istio": {"failStrategy": "FAIL_OPEN"}})),
        ("envoy-gateway", envoy_gateway),
    ];
    let mut resources = Vec::new();
    for (example, mut all_options) in options {
        all_options["image"] = image.clone();
        for mut values in [json!({}), all_options] {
            values["istio"]["api"] = json!(istio_api);
            values["envoyGateway"]["mergeExtensions"] = json!(merges_extensions);
            resources.extend(render(example, &values).unwrap());
        }
    }
    for example in ["istio-gateway", "istio-gateway-api"] {
        resources.extend(render(example, &json!({"istio": {"api": "EnvoyFilter"}})).unwrap());
    }
    resources
}

#[track_caller]
fn assert_accepted(server: &ApiServer, resources: &[Value]) {
    let accepted = server.check(resources).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(accepted.lines().count(), resources.len());
}

#[track_caller]
fn assert_refused(server: &ApiServer, resources: &[Value], why: &str) {
    let error = server.check(resources).expect_err(why);
    assert!(error.contains(why), "{error}");
}

pub fn all_are_accepted(server: &ApiServer) {
    assert_accepted(server, &renderings("TrafficExtension", true));
    assert_accepted(server, &renderings("WasmPlugin", false));
    assert_accepted(server, &manifests().into_values().flatten().collect::<Vec<_>>());
}

pub fn those_for_the_oldest_releases_are_accepted(server: &ApiServer) {
    assert_accepted(server, &renderings("WasmPlugin", false));
    let mut plain = manifests();
    plain.retain(|file, _| !file.contains("traffic-extension"));
    let extension_policy = plain.remove("envoy-gateway/extension-policy.yaml").unwrap();
    assert_accepted(server, &plain.into_values().flatten().collect::<Vec<_>>());

    assert_refused(server, &extension_policy, r#"unknown field "mergeType""#);
    let default_api = render("istio-gateway", &json!({})).unwrap();
    assert_refused(server, &default_api, r#"no matches for kind "TrafficExtension""#);
}

/// The first two break only a CEL rule.
pub fn broken_ones_are_refused(server: &ApiServer) {
    let gateway = json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "mcp"}]);
    for (example, key, value, why) in [
        ("istio-gateway", "targetRefs", &gateway, "only one of targetRefs or selector can be set"),
        ("envoy-gateway", "targetRefs", &gateway, "mergeType can only be used with xRoute targets"),
        ("istio-waypoint", "phase", &json!("AUTH"), "Unsupported value"),
        ("istio-sidecar", "selecter", &json!({}), "unknown field"),
    ] {
        let values = json!({"overloadManager": {"enabled": false}});
        let mut resource = render(example, &values).unwrap().pop().unwrap();
        resource["spec"][key] = value.clone();
        assert_refused(server, &[resource], why);
    }
}
