//! The dashboard's queries and the alert rules, run by real Prometheus on a scrape of real Envoy.
//! `PROMETHEUS` names the binary.

mod alerts;
mod prometheus;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use prometheus::Prometheus;
use serde_json::{Value, json};
use support::{
    Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, read_yaml, repository_root, rpc,
    wait_until,
};

fn read(file: &str) -> Value {
    read_yaml(&fs::read_to_string(repository_root().join("envoy/monitoring").join(file)).unwrap())
}

/// The queries of each panel by its title, with Grafana's variables filled in.
fn panels() -> BTreeMap<String, Vec<String>> {
    let query = |target: &Value| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$server", ".*")
            .replace("$__range", "1h")
            .replace("$__rate_interval", "1m")
    };
    let panel = |panel: &Value| {
        (
            panel["title"].as_str().unwrap().to_owned(),
            panel["targets"].as_array().unwrap().iter().map(query).collect(),
        )
    };
    read("dashboard.json")["panels"].as_array().unwrap().iter().map(panel).collect()
}

/// `billing` has legacy clients, `wiki` is a legacy server with a modern client, and `server_method` needs no bridge.
fn busy_gateway(config: EnvoyConfig) -> Gateway {
    let servers = ["billing", "wiki", "server_method"]
        .map(|name| json!({"name": name, "path": format!("/{name}")}));
    let settings =
        json!({"servers": servers, "limits": {"max_sessions": 8, "max_body_bytes": 100_000}});
    let modern = ModernServer::new()
        .capabilities(json!({"tools": {}, "resources": {"subscribe": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
        .on("prompts/get", |call| {
            call.result(json!({"resultType": "input_required", "inputRequests": {"roots": {"method": "roots/list"}}}));
        });
    let legacy = LegacyServer::new();
    let serve = move |call: Call| {
        if call.path == "/wiki" { legacy.serve(call) } else { modern.serve(call) }
    };
    let config = config.edit(|bootstrap| bootstrap["stats_flush_interval"] = json!("0.1s"));
    let gateway = Gateway::dedicated(config.bridge(settings), serve);

    let billing = gateway.at("/billing");
    for _ in 0..20 {
        billing.post(rpc::initialize("2025-03-26", json!({}))).send().result();
    }
    let session = billing.session_with("2025-06-18", json!({"roots": {}}));
    let mut stream = session.get().open();
    let mut subscription =
        session.post(rpc::request(1, "resources/subscribe", json!({"uri": "test://a"}))).open();
    subscription.next_message();
    let asking = session.post(rpc::request(2, "prompts/get", json!({"name": "ask"}))).start();
    stream.next_message();
    drop((stream, subscription, asking));
    session.call_tool("echo", json!({"text": "x".repeat(50_000)})).result();
    assert_eq!(session.post(" ".repeat(200_000)).send().status, 413);
    let call = rpc::tool_call(1, "store", json!({}));
    for path in ["/wiki", "/server_method"] {
        gateway.at(path).post_modern(call.clone()).header("authorization", "a").send().result();
    }
    assert_eq!(gateway.at("/wiki?mcp_bridge_cookie=set").post_modern(call).send().status, 400);
    gateway
}

/// Checks the dashboard, and returns the names and labels of the bridge's series.
fn assert_dashboard_answers(gateway: &Gateway) -> BTreeSet<String> {
    let requests = 20 + 7;
    gateway.envoy.wait_for_stat("mcp_bridge.requests.server.billing", requests);
    let prometheus = Prometheus::scraping(read("prometheus.yaml"), gateway.envoy.port_for(9901));
    wait_until("two scrapes", || {
        !prometheus
            .query("count_over_time(mcp_bridge_request_duration_ms_count[1m]) > 1")
            .is_empty()
    });

    let panels = panels();
    for (title, query) in
        panels.iter().flat_map(|(title, queries)| queries.iter().map(move |query| (title, query)))
    {
        assert!(!prometheus.query(query).is_empty(), "{title} shows nothing for {query}");
    }
    let shown = |title: &str| json!(prometheus.query(&panels[title][0]));
    // One request was refused, and one abandoned.
    assert_eq!(
        shown("Can I turn the bridge off?"),
        json!({"server=billing": (requests - 2).to_string(), "server=server_method": "0", "server=wiki": "1"})
    );
    assert_eq!(
        shown("Who is still on an old revision?"),
        json!({"revision=2025-03-26 server=billing": "20", "revision=2025-06-18 server=billing": "7"})
    );
    assert_eq!(shown("Which servers are still on an old revision?"), json!({"server=wiki": "1"}));
    assert_eq!(
        shown("Why did requests fail?"),
        json!({"fault=client reason=anonymous server=wiki": "1", "fault=limit reason=max_body_bytes server=billing": "1"})
    );
    let rows = |title: &str| Vec::from_iter(prometheus.query(&panels[title][0]).into_keys());
    assert_eq!(
        rows("When did each server last need the bridge?"),
        ["server=billing", "server=wiki"]
    );
    assert!(rows("How slow is it?").contains(&"method=tools_call server=wiki".to_owned()));
    prometheus.query(r#"count without (instance) (label_replace({__name__=~"mcp_bridge_.+"}, "name", "$1", "__name__", "(.+)"))"#).into_keys().collect()
}

#[test]
fn the_dashboard_answers_with_labels_from_envoy_and_with_labels_from_relabelling() {
    let without_tags = EnvoyConfig::new().edit(|bootstrap| bootstrap["stats_config"] = json!({}));
    let [tagged, relabelled] = std::thread::scope(|scope| {
        let runs = [EnvoyConfig::new(), without_tags]
            .map(|config| scope.spawn(|| assert_dashboard_answers(&busy_gateway(config))));
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!(tagged, relabelled);
}
