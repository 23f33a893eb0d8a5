//! The manifests' plugin configuration and order, in real Envoy.

use std::fs;

use serde_json::{Value, json};
use support::filters::bearer;
use support::{EnvoyConfig, Gateway, ModernServer, manifests, read_yaml, repository_root, rpc};

use crate::control_planes::{self, RESERVED_TOOL};

fn resources(files: &[&str]) -> Vec<Value> {
    let manifests = manifests();
    files.iter().flat_map(|file| manifests[*file].clone()).collect()
}

/// The bridge works, after authentication and before authorization, and answers GET with `get_status`.
fn assert_bridges(what: &str, config: EnvoyConfig, get_status: u16) {
    let server = ModernServer::new().capabilities(json!({"tools": {"listChanged": true}}));
    let gateway = Gateway::shared(
        config,
        server.on("subscriptions/listen", |call| drop(call.acknowledge_listen())).handler(),
    );
    let session = gateway.with_header("authorization", bearer("alice")).session("2025-06-18");

    // Larger than either control plane's default buffer.
    let arguments = json!({"text": "x".repeat(1_500_000)});
    assert!(
        session.call_tool("echo", arguments.clone()).result()
            == rpc::text_result(&arguments.to_string()),
        "{what}"
    );
    let anonymous_ping = session.post(rpc::request(1, "ping", json!({}))).without("authorization");
    assert_eq!(
        anonymous_ping.send().status,
        401,
        "{what}: the bridge answered before authentication"
    );
    assert_eq!(
        session.call_tool(RESERVED_TOOL, json!({})).status,
        403,
        "{what}: authorization saw no Mcp-Name"
    );
    assert_eq!(session.get().open().status, get_status, "{what}");
}

#[test]
fn istios_extension_apis_load_the_bridge() {
    for (api, get_status) in [("traffic-extension", 200), ("wasm-plugin", 405)] {
        for place in ["gateway", "sidecar", "waypoint"] {
            let file = format!("istio/{api}-{place}.yaml");
            assert_bridges(&file, control_planes::istio(&resources(&[&file])), get_status);
        }
    }
}

#[test]
fn istios_envoy_filters_load_the_bridge_and_the_helper() {
    let helper_alone = ["istio/wasm-plugin-gateway.yaml", "istio/envoy-filter-get-body.yaml"];
    for files in [&["istio/envoy-filter.yaml"][..], &helper_alone] {
        assert_bridges(&files.join(" and "), control_planes::istio(&resources(files)), 200);
    }
}

#[test]
fn envoy_gateways_policy_loads_the_bridge_with_the_default_order_and_the_pinned_one() {
    let files = ["envoy-gateway/extension-policy.yaml", "envoy-gateway/envoy-proxy.yaml"];
    for files in [&files[..1], &files] {
        assert_bridges(&files.join(" and "), control_planes::envoy_gateway(&resources(files)), 200);
    }
}

#[test]
fn the_resources_of_one_manifest_for_istio_select_the_same_proxies() {
    for (file, resources) in manifests().iter().filter(|(file, _)| file.starts_with("istio/")) {
        let scope = |resource: &Value| {
            let spec = &resource["spec"];
            json!([
                resource["metadata"]["namespace"],
                spec["selector"],
                spec["targetRefs"],
                spec["match"]
            ])
        };
        assert!(resources.iter().all(|resource| scope(resource) == scope(&resources[0])), "{file}");
    }
}

fn lua_scripts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if text.contains("envoy_on_request") => vec![text],
        Value::Array(items) => items.iter().flat_map(lua_scripts).collect(),
        Value::Object(members) => members.values().flat_map(lua_scripts).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn everything_that_can_carry_the_lua_helper_carries_it_unchanged() {
    let folder = repository_root().join("envoy");
    let helper = fs::read_to_string(folder.join("get-body.lua")).unwrap();
    let mut files = manifests();
    let carriers = ["TrafficExtension", "EnvoyFilter", "EnvoyExtensionPolicy"];
    files.retain(|_, resources| carriers.iter().any(|kind| resources[0]["kind"] == *kind));
    files.remove("istio/envoy-filter-timeouts.yaml");
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "yaml") {
            files.insert(
                path.display().to_string(),
                vec![read_yaml(&fs::read_to_string(path).unwrap())],
            );
        }
    }
    assert!(!files.is_empty());
    for (file, documents) in files {
        assert_eq!(lua_scripts(&documents.into()), [&helper], "{file}");
    }
}
