//! The official version 2 clients, pinned to 2026-07-28, against real legacy servers.

use serde_json::{Value, json};
use support::sdk::{
    Client, ConnectOptions, LegacyMode, Release, Server, ServerKind, report_of, text_of,
};
use support::{Envoy, EnvoyConfig, rpc};

use crate::fixtures::{SERVER_INFO, SUBSCRIPTION_ID};

/// A listen is acknowledged with the server's first keep-alive, which by default takes 15 s.
pub fn start_server(kind: ServerKind) -> Server {
    Server::start_with(kind, &["--keep-alive-ms", "50"])
}

/// A client that probes would otherwise get the server's refusal, to fall back.
fn naming_both_as_pinned() -> EnvoyConfig {
    let names = ["driver-py", "driver-ts"];
    EnvoyConfig::new()
        .bridge(json!({"modern_only_clients": names, "anonymous_sessions": "per_request"}))
}

fn connect(release: Release, url: &str, credential: Option<&str>) -> Client {
    let options = ConnectOptions::new(url).sampling("never asked for");
    let options =
        credential.iter().fold(options, |options, value| options.header("authorization", value));
    Client::connect(release, &options)
}

fn lists(client: &mut Client, method: &str, key: &str, name: &str) -> bool {
    let result = client.request(method, json!({}));
    result[key].as_array().unwrap().iter().any(|item| item["name"] == name)
}

#[test]
fn both_clients_work_against_the_typescript_server() {
    use_every_mode(ServerKind::LegacyTs, "legacy-ts");
}

#[test]
fn both_clients_work_against_the_python_server() {
    use_every_mode(ServerKind::LegacyPy, "legacy-py");
}

fn use_every_mode(kind: fn(LegacyMode) -> ServerKind, name: &str) {
    let servers = LegacyMode::ALL.map(|mode| (mode, start_server(kind(mode))));
    let config = servers.iter().fold(naming_both_as_pinned(), |config, (mode, server)| {
        let route = json!({"match": {"prefix": format!("/{mode:?}/")}, "route": {"cluster": format!("{mode:?}")}});
        config.cluster(&format!("{mode:?}"), server.port()).route(&route.to_string())
    });
    let envoy = Envoy::start(config);

    for (row, (mode, _)) in servers.iter().enumerate() {
        for (column, release) in Release::MODERN.into_iter().enumerate() {
            // Each server, and each client, is used both with a credential and without.
            let credential = ((row + column) % 2 == 0).then_some("Bearer alice");
            println!("{release} against {name} {mode:?} with {credential:?}");
            let mut client = connect(release, &envoy.url(&format!("/{mode:?}/mcp")), credential);
            let discovered = client.request("server/discover", json!({}));
            assert_eq!(discovered["supportedVersions"], json!([rpc::MODERN]));
            assert_eq!(discovered["_meta"][SERVER_INFO]["name"], name);
            assert_eq!(discovered["instructions"], "A server for tests.");

            use_tools(&mut client);
            use_resources_and_prompts(&mut client);
            if matches!(mode, LegacyMode::SessionsSse | LegacyMode::StatelessSse) {
                receive_progress_and_logs(&mut client);
            }
            if *mode == LegacyMode::SessionsSse {
                meet_server_requests(&mut client);
            }
            if matches!(mode, LegacyMode::SessionsSse | LegacyMode::SessionsJson) {
                // The second time, the server must have let go of the first GET.
                listen_for_changes(&mut client);
                listen_for_changes(&mut client);
                cancel_a_call(&mut client, &release.to_string());
            }
            assert_eq!(client.take_events("request"), [Value::Null; 0]);
            assert_eq!(client.take_events("error"), [Value::Null; 0]);
        }
    }
}

fn use_tools(client: &mut Client) {
    assert!(lists(client, "tools/list", "tools", "echo"));
    assert_eq!(text_of(&client.call_tool("echo", json!({"text": "héllo"}))), "héllo");
    assert_eq!(
        client.call_tool("output_object", json!({}))["structuredContent"],
        json!({"sum": 3})
    );

    let seen = report_of(&client.call_tool("inspect", json!({})));
    assert_eq!(seen["headers"]["mcp-protocol-version"], "2025-11-25");
    assert_eq!(seen["headers"].get("mcp-method"), None);
    assert!(!seen["meta"].to_string().contains("io.modelcontextprotocol/"), "{seen}");
}

fn use_resources_and_prompts(client: &mut Client) {
    assert!(lists(client, "resources/list", "resources", "static-text"));
    assert!(lists(client, "resources/templates/list", "resourceTemplates", "template"));
    let read = client.request("resources/read", json!({"uri": "test://watched-resource"}));
    assert_eq!(read["contents"][0]["text"], "Watched.");
    let missing = client.try_request("resources/read", json!({"uri": "test://missing"}));
    assert_eq!(missing.unwrap_err().code, Some(-32602));

    assert!(lists(client, "prompts/list", "prompts", "greet"));
    let prompt =
        client.request("prompts/get", json!({"name": "greet", "arguments": {"name": "Ada"}}));
    assert_eq!(prompt["messages"][0]["content"]["text"], "Hello, Ada!");
    let argument = json!({"name": "name", "value": "r"});
    let params = json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": argument});
    assert_eq!(
        client.request("completion/complete", params)["completion"]["values"],
        json!(["rome"])
    );
}

fn receive_progress_and_logs(client: &mut Client) {
    // The tool cannot finish until it is released, so this update was not held back.
    let waiting = client.start_tool_with_progress("wait", json!({"key": "progress"}));
    client.wait_for_progress(waiting);
    client.call_tool("release", json!({"key": "progress"}));
    client.finish(waiting).unwrap();

    client.call_tool("log", json!({"levels": ["emergency"]}));
    let meta = json!({"io.modelcontextprotocol/logLevel": "warning"});
    client.request("tools/call", json!({"name": "log", "arguments": {}, "_meta": meta}));
    for level in ["warning", "error"] {
        assert_eq!(client.wait_for_notification("notifications/message")["level"], level);
    }
}

fn meet_server_requests(client: &mut Client) {
    assert_eq!(report_of(&client.call_tool("ping_client", json!({}))), json!({"result": {}}));
    for tool in ["try_sampling", "try_elicitation"] {
        assert_eq!(report_of(&client.call_tool(tool, json!({})))["error"]["code"], -32601);
    }
}

fn listen_for_changes(client: &mut Client) {
    let uri = "test://watched-resource";
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
    let acknowledged = client.request("subscriptions/listen", json!({"notifications": filter}));
    assert_eq!(acknowledged["notifications"], filter);

    client.call_tool("notify_list_changed", json!({"list": "prompts"}));
    client.call_tool("notify_list_changed", json!({"list": "tools"}));
    client.call_tool("notify_resource_updated", json!({"uri": uri}));
    client.wait_for_notification("notifications/tools/list_changed");
    let update = client.wait_for_notification("notifications/resources/updated");
    assert_eq!(update["uri"], uri);
    assert!(!update["_meta"][SUBSCRIPTION_ID].is_null(), "{update}");
    let others = client.take_events("notification");
    assert!(others.iter().all(|each| each["method"] != "notifications/prompts/list_changed"));
    client.request("unlisten", json!({}));
}

fn cancel_a_call(client: &mut Client, key: &str) {
    let waiting = client.start_tool("wait", json!({"key": key}));
    client.wait_for_wait_status(key, "waiting");
    client.cancel(waiting);
    client.wait_for_wait_status(key, "aborted");
}

#[test]
fn both_clients_work_against_server_everything_and_outlive_its_restart() {
    let server = Server::start(ServerKind::Everything);
    let port = server.port();
    let envoy = Envoy::start(naming_both_as_pinned().upstream(port));
    let mut clients = Release::MODERN.map(|release| {
        let direct = Client::try_connect(release, &ConnectOptions::new(&server.url()))
            .and_then(|mut client| client.try_request("tools/list", json!({})));
        assert!(direct.is_err(), "{release} reaches the server without the bridge");
        connect(release, &envoy.url("/mcp"), Some("Bearer alice"))
    });
    clients.iter_mut().for_each(use_server_everything);

    // This server answers a session that it does not know with 400.
    drop(server);
    let _server = Server::start_on(ServerKind::Everything, port);
    for client in &mut clients {
        let lost = client.call_tool("echo", json!({"message": "not run"}));
        assert!(lost["isError"] == true && text_of(&lost).contains("is lost"), "{lost}");
        assert_eq!(text_of(&client.call_tool("echo", json!({"message": "back"}))), "Echo: back");
    }
}

fn use_server_everything(client: &mut Client) {
    let discovered = client.request("server/discover", json!({}));
    assert_eq!(discovered["_meta"][SERVER_INFO]["name"], "mcp-servers/everything");
    assert_eq!(discovered["capabilities"].get("tasks"), None);
    assert!(lists(client, "tools/list", "tools", "get-sum"));
    // It offers this tool only to a client that declares sampling, as ours does to the bridge.
    assert!(!lists(client, "tools/list", "tools", "trigger-sampling-request"));
    assert!(text_of(&client.call_tool("get-sum", json!({"a": 2, "b": 3}))).contains('5'));
    let weather = client.call_tool("get-structured-content", json!({"location": "Chicago"}));
    assert!(weather["structuredContent"]["temperature"].is_number(), "{weather}");
    let prompt = client.request("prompts/get", json!({"name": "simple-prompt"}));
    assert_eq!(prompt["messages"][0]["role"], "user");

    let arguments = json!({"duration": 0.1, "steps": 2});
    let running = client.start_tool_with_progress("trigger-long-running-operation", arguments);
    assert_eq!(client.wait_for_progress(running)["progress"].as_f64(), Some(1.0));
    client.finish(running).unwrap();

    let uri = client.request("resources/list", json!({}))["resources"][0]["uri"].take();
    assert_eq!(client.request("resources/read", json!({"uri": uri}))["contents"][0]["uri"], uri);
    let filter = json!({"resourceSubscriptions": [uri]});
    // The server logs each subscription on its GET stream, so this waits for no keep-alive.
    let acknowledged = client.request("subscriptions/listen", json!({"notifications": filter}));
    assert_eq!(acknowledged["notifications"], filter);
    client.call_tool("toggle-subscriber-updates", json!({}));
    assert_eq!(client.wait_for_notification("notifications/resources/updated")["uri"], uri);
    client.request("unlisten", json!({}));
}
