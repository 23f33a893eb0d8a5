//! What the chart makes of its values, and the mistakes that it refuses.

use serde_json::{Value, json};
use serde_json_path::JsonPath;
use support::chart::render;
use support::read_yaml;

fn select(resources: &[Value], path: &str) -> Vec<Value> {
    let resources = json!(resources);
    JsonPath::parse(path).unwrap().query(&resources).all().into_iter().cloned().collect()
}

fn kinds(example: &str) -> Vec<Value> {
    let mut kinds = select(&render(example, &json!({})).unwrap(), "$[*].kind");
    kinds.dedup();
    kinds
}

#[test]
fn both_instances_get_the_image_the_pull_secret_and_the_settings() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let image = format!("registry.example.com/mcp-bridge@{digest}");
    for (example, api, url, secret, settings) in [
        ("istio-waypoint", "TrafficExtension", "oci://", "$..imagePullSecret", "$..pluginConfig"),
        ("istio-sidecar", "WasmPlugin", "oci://", "$..imagePullSecret", "$..pluginConfig"),
        ("envoy-gateway", "WasmPlugin", "", "$..pullSecretRef.name", "$..wasm[*].config"),
    ] {
        let values = json!({
            "istio": {"api": api},
            "image": {"digest": digest, "pullSecret": "registry"},
            "settings": {"policy_headers": true, "limits": {"max_buffered_bytes": 67_108_864}},
        });
        let resources = render(example, &values).unwrap();
        assert_eq!(select(&resources, "$..url"), vec![json!(format!("{url}{image}")); 2]);
        assert_eq!(select(&resources, secret), ["registry"; 2]);
        let expected = ["outer", "inner"].map(|role| {
            let limits = &values["settings"]["limits"];
            json!({"role": role, "translate": "when_needed", "policy_headers": true, "limits": limits})
        });
        assert_eq!(select(&resources, settings), expected, "{example}");
    }
}

#[test]
fn the_examples_add_nothing_that_reaches_other_hosts_or_replaces_a_resource() {
    for example in ["istio-gateway", "istio-gateway-api", "istio-waypoint"] {
        assert_eq!(kinds(example), ["ConfigMap", "TrafficExtension"]);
    }
    assert_eq!(kinds("istio-sidecar"), ["ConfigMap", "EnvoyFilter", "TrafficExtension"]);
    let sidecar = render("istio-sidecar", &json!({})).unwrap();
    assert_eq!(select(&sidecar, "$..configPatches[*]..destinationPort"), [8080]);
}

#[test]
fn the_example_for_envoy_gateway_needs_no_feature_that_is_off_by_default() {
    assert_eq!(
        kinds("envoy-gateway"),
        ["BackendTrafficPolicy", "EnvoyExtensionPolicy", "EnvoyProxy"]
    );
    let resources = render("envoy-gateway", &json!({})).unwrap();
    assert_eq!(select(&resources, "$..lua"), [""; 0]);
    assert_eq!(select(&resources, "$[*].spec.targetRefs[*].kind"), ["HTTPRoute"; 2]);
    assert_eq!(select(&resources, "$[*].spec.mergeType"), ["StrategicMerge"; 3]);
}

#[test]
fn the_patch_policy_names_the_listener_and_the_target_as_envoy_gateway_does() {
    for (gateway, listener, target) in [
        (json!({"listener": "https"}), "mcp/edge/https", ["Gateway", "edge"]),
        (json!({"port": 443}), "tcp-443", ["Gateway", "edge"]),
        (json!({"mergedClass": "eg"}), "mcp/edge/http", ["GatewayClass", "eg"]),
    ] {
        let mut values = json!({"envoyGateway": {"patchPolicy": true, "gateway": gateway}});
        values["envoyGateway"]["gateway"]["name"] = json!("edge");
        let resources = render("envoy-gateway", &values).unwrap();
        assert_eq!(select(&resources, "$[*].spec.jsonPatches[*].name"), [listener]);
        assert_eq!(select(&resources, "$[*].spec.targetRef['kind', 'name']"), target);
    }
}

#[test]
fn a_waypoint_gets_its_bootstrap_override_in_its_own_namespace() {
    let values = json!({"istio": {"waypointNamespace": "shared"}});
    let resources = render("istio-waypoint", &values).unwrap();
    assert_eq!(select(&resources, "$[?@.kind == 'ConfigMap'].metadata.namespace"), ["shared"; 2]);
    let patch = read_yaml(select(&resources, "$..deployment")[0].as_str().unwrap());
    let found = |path| select(std::slice::from_ref(&patch), path).remove(0);
    let volume =
        resources.iter().find(|each| each["metadata"]["name"] == found("$..configMap.name"));
    let file = volume.unwrap()["data"].as_object().unwrap().keys().next().unwrap();
    let folder = found("$..mountPath");
    assert_eq!(found("$..env[0].value"), format!("{}/{file}", folder.as_str().unwrap()));
}

#[test]
fn a_mistake_is_refused_with_the_name_of_the_value_to_change() {
    let wiki = json!({"name": "wiki", "host": "wiki.example.com", "path": "/mcp"});
    let route = json!([{"kind": "HTTPRoute", "name": "mcp"}]);
    let gateway = [
        (json!({"proxy": ""}), "Set proxy"),
        (json!({"selecter": {"istio": "ingress"}}), "selecter"),
        (json!({"settings": {"policy_header": true}}), "policy_header"),
        (json!({"settings": {"translate": "when-needed"}}), "translate"),
        (json!({"settings": {"role": "inner"}}), "role"),
        (json!({"image": {"repository": ""}}), "image.repository"),
        (json!({"image": {"repository": "registry.example.com/mcp-bridge:0.2.0"}}), "repository"),
        (json!({"image": {"tag": "0.1.0"}}), "image.tag"),
        (json!({"targetRefs": route}), "either selector or targetRefs"),
        (json!({"settings": {"servers": []}}), "settings.servers"),
        (json!({"settings": {"paths": ["*/mcp"]}}), "settings.paths"),
        (json!({"settings": {"servers": [{"name": "a", "path": "/mcp"}]}}), "needs a host and"),
        (json!({"settings": {"servers": [wiki, wiki]}}), "servers[1].name"),
        (json!({"settings": {"sse_path": "/events"}}), "sse_path"),
        (json!({"istio": {"ports": [8080]}}), "istio-sidecar only"),
        (json!({"istio": {"waypointNamespace": "a"}}), "istio-waypoint only"),
        (json!({"overloadManager": {"heapMiB": 1}}), "heapMiB"),
        (json!({"monitoring": {"alerts": true}}), "monitoring.podMonitor"),
        (json!({"istio": {"api": "EnvoyFilter"}, "image": {"pullSecret": "a"}}), "pullSecret"),
        (
            json!({"istio": {"failStrategy": "FAIL_OPEN"}, "settings": {"policy_headers": true}}),
            "policy_headers",
        ),
    ];
    let sidecar = [
        (json!({"istio": {"ports": []}}), "istio.ports"),
        (json!({"istio": {"sidecarResource": {"enabled": true}}}), "egressHosts"),
        (json!({"istio": {"affinity": {"host": "a", "hashOn": "sessionId"}}}), "Use sourceIp"),
    ];
    let waypoint = [
        (json!({"targetRefs": []}), "either selector or targetRefs"),
        (json!({"targetRefs": [], "selector": {"app": "a"}}), "needs targetRefs"),
        (json!({"targetRefs": route}), "not the kind HTTPRoute"),
        (json!({"listenerTimeouts": true}), "listenerTimeouts"),
        (json!({"monitoring": {"podMonitor": true}}), "monitoring.podLabels"),
    ];
    let envoy_gateway = [
        (json!({"targetRefs": [{"kind": "Gateway", "name": "a"}]}), "takes HTTPRoute"),
        (json!({"envoyGateway": {"patchPolicy": true}}), "envoyGateway.gateway.name"),
        (json!({"settings": {"sse_path": "/sse"}}), "Lua helper"),
    ];
    for (example, cases) in [
        ("istio-gateway", &gateway[..]),
        ("istio-sidecar", &sidecar),
        ("istio-waypoint", &waypoint),
        ("envoy-gateway", &envoy_gateway),
    ] {
        for (values, fix) in cases {
            let error = render(example, values).expect_err(&values.to_string());
            assert!(error.contains(fix), "{values}: {error}");
        }
    }
}
