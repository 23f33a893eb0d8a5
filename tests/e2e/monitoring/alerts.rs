//! The chart's PodMonitor and alert rules, in real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use support::chart::render;
use support::tools::Scratch;
use support::{Call, Envoy, EnvoyConfig, Gateway, ModernServer, Upstream, rpc, wait_until};

use crate::prometheus::Prometheus;

fn spec_of(kind: &str) -> Value {
    let values = json!({"monitoring": {"podMonitor": true, "alerts": true}});
    let resources = render("istio-gateway", &values).unwrap();
    resources.iter().find(|resource| resource["kind"] == kind).unwrap()["spec"].clone()
}

/// The job that the Prometheus Operator makes of the PodMonitor, with rules that wait for nothing.
fn prometheus_for(port: u16, folder: &Scratch) -> Prometheus {
    let mut rules = spec_of("PrometheusRule");
    for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
        rule["for"] = json!("0s");
    }
    fs::write(folder.join("rules.yaml"), rules.to_string()).unwrap();
    let endpoint = &spec_of("PodMonitor")["podMetricsEndpoints"][0];
    let relabelling = endpoint["metricRelabelings"]
        .to_string()
        .replace("sourceLabels", "source_labels")
        .replace("targetLabel", "target_label");
    let job = json!({
        "job_name": "mcp/mcp-bridge",
        "metrics_path": endpoint["path"],
        "metric_relabel_configs": serde_json::from_str::<Value>(&relabelling).unwrap(),
    });
    let config = json!({"rule_files": [folder.join("rules.yaml")], "scrape_configs": [job]});
    Prometheus::scraping(config, port)
}

fn firing(prometheus: &Prometheus) -> BTreeSet<String> {
    let query = r#"count by (alertname, server, reason) (ALERTS{alertstate="firing"})"#;
    prometheus.query(query).into_keys().map(|labels| labels.replace("alertname=", "")).collect()
}

/// Does `traffic` until these alerts fire, and no others.
#[track_caller]
fn assert_fire(prometheus: &Prometheus, expected: &[&str], traffic: impl Fn()) {
    wait_until(&format!("{expected:?}"), || {
        traffic();
        let firing = firing(prometheus);
        expected.iter().all(|alert| firing.contains(*alert))
    });
    assert_eq!(firing(prometheus), expected.iter().map(|&alert| alert.to_owned()).collect());
}

/// As in a mesh, the bootstrap has no tags.
fn mesh_proxy() -> EnvoyConfig {
    EnvoyConfig::new().edit(|bootstrap| bootstrap["stats_config"] = json!({}))
}

#[test]
fn a_healthy_bridge_raises_no_alert_and_each_fault_raises_its_own() {
    let servers = ["billing", "down"].map(|name| json!({"name": name, "path": format!("/{name}")}));
    let settings = json!({"servers": servers, "limits": {"max_body_bytes": 10_000}});
    let server =
        ModernServer::new().on("prompts/get", |call| call.error(200, -32603, "Out of order"));
    let serve = move |call: Call| {
        if call.path == "/down" { call.reply(503, "") } else { server.serve(call) }
    };
    let (gateway, folder) =
        (Gateway::dedicated(mesh_proxy().bridge(settings), serve), Scratch::create());
    let session = gateway.at("/billing").session("2025-06-18");
    let prometheus = prometheus_for(gateway.envoy.port_for(9901), &folder);
    wait_until("three scrapes", || {
        !prometheus.query("count_over_time(mcp_bridge_requests[1m]) > 2").is_empty()
    });
    assert_fire(&prometheus, &[], || {});

    assert_eq!(session.post(" ".repeat(20_000)).send().status, 413);
    gateway.at("/down").post(rpc::initialize("2025-06-18", json!({}))).send();
    let expected = [
        "McpBridgeLimitReached reason=max_body_bytes server=billing",
        "McpBridgeProbesFailing server=down",
        "McpBridgeRequestsFailing server=billing",
    ];
    assert_fire(&prometheus, &expected, || drop(session.call("prompts/get", json!({"name": "a"}))));
}

#[test]
fn a_proxy_without_the_bridge_raises_an_alert() {
    let config = mesh_proxy().edit_filters(|filters| drop(filters.drain(..filters.len() - 1)));
    let (envoy, folder) = (Envoy::start(config), Scratch::create());
    assert_fire(&prometheus_for(envoy.port_for(9901), &folder), &["McpBridgeNotLoaded"], || {});
}

/// The page is scripted, because these faults need several proxies or peers.
#[test]
fn the_other_stats_get_their_labels_and_raise_their_alerts() {
    let scrapes = AtomicUsize::new(0);
    let proxy = Upstream::start(move |call| {
        let count = scrapes.fetch_add(1, Ordering::Relaxed) + 1;
        let names = [
            "refusals_server_wiki_reason_misconfigured",
            "refusals_server_wiki_reason_affinity",
            "refusals_server_wiki_reason_buffer_limit",
            "refusals_server_wiki_reason_origin",
            "losses_server_wiki_reason_shared_session",
            "era_server_new_era_era_modern_only",
            "build_version_0_2_0",
        ];
        let page = names.map(|name| format!("mcp_bridge_{name} {count}\n")).concat();
        call.reply(200, page + "envoy_server_live 1\n");
    });
    let folder = Scratch::create();
    let prometheus = prometheus_for(proxy.port(), &folder);
    let expected = [
        "McpBridgeAffinityMissing server=wiki",
        "McpBridgeLimitReached reason=buffer_limit server=wiki",
        "McpBridgeLosingFeatures reason=shared_session server=wiki",
        "McpBridgeMisconfigured server=wiki",
    ];
    assert_fire(&prometheus, &expected, || {});
    for (query, series) in [
        (r#"mcp_bridge_era{server="new_era", era="modern_only"}"#, 1),
        (r#"mcp_bridge_build{version="0_2_0"}"#, 1),
        ("envoy_server_live", 0),
    ] {
        assert_eq!(prometheus.query(query).len(), series, "{query}");
    }
}
