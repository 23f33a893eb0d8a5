//! The official version 2 clients, pinned to 2026-07-28, against real servers at their default settings.

use std::time::Instant;

use serde_json::{Value, json};
use support::sdk::{
    Client, ConnectOptions, LegacyMode, Release, Server, ServerKind, report_of, text_of,
};
use support::{Envoy, EnvoyConfig};

const TS: ServerKind = ServerKind::LegacyTs(LegacyMode::SessionsSse);
const PY: ServerKind = ServerKind::LegacyPy(LegacyMode::SessionsSse);

fn with_both_clients(server: &Server, check: impl Fn(&mut Client)) -> Envoy {
    let settings = json!({"modern_only_clients": ["driver-ts", "driver-py"]});
    let config = EnvoyConfig::new().with_second_hop().bridge(settings);
    let envoy = Envoy::start(config.upstream(server.port()));
    for release in Release::MODERN {
        println!("{release}");
        let options = ConnectOptions::new(&envoy.url("/mcp"))
            .header("authorization", &format!("Bearer {release}"))
            .eliciting(json!({"name": "Ada"}))
            .sampling("Hello")
            .root("file:///work");
        let mut client = Client::connect(release, &options);
        check(&mut client);
        assert_eq!(client.take_events("error"), [Value::Null; 0]);
    }
    envoy
}

fn count_ask_and_listen(client: &mut Client) {
    let mut text = |tool| text_of(&client.call_tool(tool, json!({}))).to_owned();
    assert_eq!(text("count"), "1");
    assert!(text("try_elicitation").contains("Ada"));
    assert!(text("try_sampling").contains("Hello"));
    assert_eq!(text("count"), "2");
    let roots = client.call_tool("try_request", json!({"method": "roots/list", "params": {}}));
    assert_eq!(report_of(&roots)["result"]["roots"][0]["uri"], "file:///work");

    let uri = "test://watched-resource";
    let started = Instant::now();
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
    client.request("subscriptions/listen", json!({"notifications": filter}));
    // The servers' first keep-alive comes after 15 s.
    println!("acknowledged in {:?}", started.elapsed());
    assert!(started.elapsed().as_secs() < 10);
    client.call_tool("notify_list_changed", json!({"list": "tools"}));
    client.wait_for_notification("notifications/tools/list_changed");
    client.call_tool("notify_resource_updated", json!({"uri": uri}));
    client.wait_for_notification("notifications/resources/updated");
    client.request("unlisten", json!({}));

    let progress = client.start_tool_with_progress("progress", json!({}));
    client.wait_for_progress(progress);
    client.finish(progress).unwrap();
}

#[test]
fn the_typescript_server_asks_and_notifies() {
    with_both_clients(&Server::start(TS), count_ask_and_listen);
}

#[test]
fn the_python_server_asks_and_notifies() {
    with_both_clients(&Server::start(PY), count_ask_and_listen);
}

#[test]
fn the_typescript_server_on_http_sse_asks_and_notifies() {
    with_both_clients(&Server::start_with(TS, &["--http-sse"]), count_ask_and_listen);
}

#[test]
fn the_python_server_on_http_sse_asks_and_notifies() {
    with_both_clients(&Server::start_with(PY, &["--http-sse"]), count_ask_and_listen);
}

#[test]
fn a_server_that_closes_a_calls_stream_is_resumed() {
    with_both_clients(&Server::start(ServerKind::PolledTs), |client| {
        let result = client.call_tool("close_stream", json!({"work_ms": 100}));
        assert!(result["isError"] != true, "{result}");
    });
}

#[test]
fn an_http_sse_server_that_restarts_is_reported_once_and_then_serves_a_client_that_probes() {
    let server = Server::start_with(TS, &["--http-sse"]);
    let envoy = Envoy::start(EnvoyConfig::new().with_second_hop().upstream(server.port()));
    let options =
        ConnectOptions::new(&envoy.url("/mcp")).header("authorization", "Bearer a").dual_era();
    let mut client = Client::connect(Release::MODERN[0], &options);
    assert_eq!(text_of(&client.call_tool("count", json!({}))), "1");

    let _server = server.restarted_with(TS, &["--http-sse"]);
    envoy.wait_for_stat("mcp_bridge.streams", 0);
    assert_eq!(client.call_tool("count", json!({}))["isError"], true);
    assert_eq!(text_of(&client.call_tool("count", json!({}))), "1");
}
