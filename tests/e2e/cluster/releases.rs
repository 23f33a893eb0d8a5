//! Installing, upgrading and removing the chart with Helm, as the docs say to.

use serde_json::{Value, json};
use support::manifests;
use support::tools::output_of;

use crate::api_server::ApiServer;

const KINDS: &str = "trafficextensions,wasmplugins,envoyfilters,envoyextensionpolicies,backendtrafficpolicies,podmonitors,prometheusrules";
const GATEWAY_API: &str = "gateway.networking.k8s.io";

fn resource(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn uninstall(server: &ApiServer) {
    output_of(server.helm().args(["uninstall", "mcp-bridge"]));
    assert_eq!(server.installed(KINDS), [""; 0]);
}

fn mentions(server: &ApiServer, text: &str) -> usize {
    let specs: Value = server.installed(KINDS).iter().map(|each| each["spec"].clone()).collect();
    specs.to_string().matches(text).count()
}

#[track_caller]
fn assert_stopped(server: &ApiServer, values: &Value, fix: &str) {
    let error = server.install("envoy-gateway", values, &[]).expect_err(fix);
    assert!(error.contains(fix), "{error}");
}

/// The route of the example for Envoy Gateway. Its Gateway is in another namespace.
pub fn add_route(server: &ApiServer) {
    let parents = json!({"parentRefs": [{"name": "edge", "namespace": "default"}]});
    let route = resource(&format!("{GATEWAY_API}/v1"), "HTTPRoute", "mcp", "mcp", parents);
    server.apply(&[route]).unwrap();
}

pub fn each_example_installs_upgrades_and_uninstalls(server: &ApiServer) {
    let monitoring = json!({"podMonitor": true, "alerts": true, "podLabels": {"app": "proxy"}});
    let upgrade = json!({"image": {"tag": "9.9.9"}, "monitoring": monitoring});
    for example in
        ["istio-gateway", "istio-gateway-api", "istio-sidecar", "istio-waypoint", "envoy-gateway"]
    {
        server.install(example, &json!({}), &[]).unwrap();
        assert_eq!(mentions(server, "when_needed"), 2, "{example}");
        server.install(example, &upgrade, &[]).unwrap();
        assert_eq!(mentions(server, "mcp-bridge:9.9.9"), 2, "{example}");
        uninstall(server);
    }
}

pub fn the_chart_takes_over_from_the_plain_manifests(server: &ApiServer) {
    server.apply(&manifests()["istio/wasm-plugin-waypoint.yaml"]).unwrap();
    let values = json!({"istio": {"api": "WasmPlugin"}});
    server.install("istio-waypoint", &values, &["--take-ownership"]).unwrap();
    assert_eq!(server.installed("wasmplugins").len(), 2);

    // A change of API leaves one pair, not two.
    server.install("istio-waypoint", &json!({}), &[]).unwrap();
    assert_eq!((server.installed("wasmplugins").len(), mentions(server, "oci://")), (0, 2));
    uninstall(server);
}

pub fn a_selector_that_matches_no_pod_gets_a_warning(server: &ApiServer) {
    let containers = json!({"containers": [{"name": "istio-proxy", "image": "auto"}]});
    let mut pod = resource("v1", "Pod", "mcp", "gateway", containers);
    pod["metadata"]["labels"] = json!({"istio": "ingress"});
    server.apply(&[pod]).unwrap();
    for (label, is_warned) in [("ingressgateway", true), ("ingress", false)] {
        let values = json!({"selector": {"istio": label}});
        let notes = server.install("istio-gateway", &values, &["--dry-run=server"]).unwrap();
        assert_eq!(notes.contains("WARNING: no pod"), is_warned, "{notes}");
    }
}

pub fn a_missing_pull_secret_or_route_stops_the_install(server: &ApiServer) {
    let values = json!({"image": {"pullSecret": "registry"}});
    assert_stopped(server, &values, "no Secret registry");
    output_of(server.kubectl().args(["create", "secret", "generic", "registry"]));
    server.install("envoy-gateway", &values, &["--dry-run=server"]).unwrap();

    let misspelt = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "mpc"}]});
    assert_stopped(server, &misspelt, "no HTTPRoute mpc");
    assert_eq!(server.installed(KINDS), [""; 0]);
}

pub fn a_waypoint_in_another_namespace_stops_the_install(server: &ApiServer) {
    let service = resource("v1", "Service", "mcp", "mcp-server", json!({"ports": [{"port": 80}]}));
    server.apply(&[service]).unwrap();
    let install = |values| server.install("istio-waypoint", &values, &["--dry-run=server"]);
    for labelled in ["service/mcp-server", "namespace/mcp"] {
        let label =
            |labels: [&str; 2]| output_of(server.kubectl().args(["label", labelled]).args(labels));
        label(["istio.io/use-waypoint=waypoint", "istio.io/use-waypoint-namespace=istio-ingress"]);
        let error = install(json!({})).expect_err(labelled);
        assert!(error.contains("set istio.waypointNamespace to istio-ingress"), "{error}");
        install(json!({"istio": {"waypointNamespace": "istio-ingress"}})).unwrap();
        label(["istio.io/use-waypoint-", "istio.io/use-waypoint-namespace-"]);
    }
}

pub fn a_patch_for_a_listener_that_envoy_lacks_stops_the_install(server: &ApiServer) {
    let listeners = ["docs", "mcp"].map(|name| {
        json!({"name": name, "hostname": format!("{name}.example.com"), "port": 80, "protocol": "HTTP"})
    });
    let spec = json!({"gatewayClassName": "eg", "listeners": listeners});
    server
        .apply(&[resource(&format!("{GATEWAY_API}/v1"), "Gateway", "mcp", "shared", spec)])
        .unwrap();
    let values = |listener| {
        let gateway = json!({"name": "shared", "listener": listener});
        json!({"envoyGateway": {"patchPolicy": true, "gateway": gateway}})
    };
    assert_stopped(server, &values("mcp"), r#"{"80":"docs"}"#);
    server.install("envoy-gateway", &values("docs"), &["--dry-run=server"]).unwrap();
}

pub fn a_route_with_a_timeout_gets_a_warning(server: &ApiServer) {
    let values = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "timed"}]});
    for (timeouts, is_warned) in [
        (json!({"request": "30s"}), true),
        (json!({"backendRequest": "30s"}), true),
        (json!({"request": "0s"}), false),
    ] {
        let spec = json!({"rules": [{"timeouts": timeouts}]});
        server
            .apply(&[resource(&format!("{GATEWAY_API}/v1"), "HTTPRoute", "mcp", "timed", spec)])
            .unwrap();
        let notes = server.install("envoy-gateway", &values, &["--dry-run=server"]).unwrap();
        assert_eq!(notes.contains("WARNING: the HTTPRoute timed"), is_warned, "{notes}");
    }
}

pub fn an_install_that_would_displace_a_policy_is_stopped(server: &ApiServer) {
    let policy = |kind: &str, namespace: &str, target: [&str; 2], mut spec: Value| {
        spec["targetRefs"] = json!([{"group": GATEWAY_API, "kind": target[0], "name": target[1]}]);
        resource("gateway.envoyproxy.io/v1alpha1", kind, namespace, "theirs", spec)
    };
    let code = json!({"type": "Image", "image": {"url": "registry.example.com/firewall:1"}});
    let lists = json!({
        "wasm": [{"name": "firewall", "code": code}],
        "lua": [{"type": "Inline", "inline": "-- empty"}],
    });
    let (gateway, route) = (["Gateway", "edge"], ["HTTPRoute", "mcp"]);
    let policies = [
        policy("EnvoyExtensionPolicy", "default", gateway, lists.clone()),
        policy("ClientTrafficPolicy", "default", gateway, json!({})),
        policy("BackendTrafficPolicy", "mcp", route, json!({})),
    ];
    server.apply(&policies).unwrap();

    let mut values = json!({
        "listenerTimeouts": true,
        "envoyGateway": {"lua": true, "gateway": {"name": "edge", "namespace": "default"}},
    });
    for (key, fix) in [
        ("trafficPolicy", json!(false)),
        ("otherWasm", lists["wasm"].clone()),
        ("otherLua", lists["lua"].clone()),
    ] {
        assert_stopped(server, &values, &format!("envoyGateway.{key}"));
        values["envoyGateway"][key] = fix;
    }
    assert_stopped(server, &values, "set listenerTimeouts to false");
    values["listenerTimeouts"] = json!(false);
    server.install("envoy-gateway", &values, &[]).unwrap();
    assert_eq!(mentions(server, "firewall:1"), 1);
    uninstall(server);

    server.apply(&[policy("EnvoyExtensionPolicy", "mcp", route, json!({}))]).unwrap();
    assert_stopped(server, &values, "already has the EnvoyExtensionPolicy theirs");
    values["checkCluster"] = json!(false);
    server.install("envoy-gateway", &values, &["--dry-run=server"]).unwrap();
}
