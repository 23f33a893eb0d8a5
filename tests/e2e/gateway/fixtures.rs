//! Configurations, servers and checks that several topics use.

use serde_json::{Value, json};
use support::{
    Call, Client, EnvoyConfig, Gateway, LISTENER_PORT, LegacyServer, ModernServer, Response,
    Session, rpc, wait_for,
};

pub const LATEST: &str = "2025-11-25";
pub const ALLOWED_ORIGIN: &str = "https://allowed.example.com";

/// The server `name` of a configuration that many tests share. Stats by server are the test's own if the name is.
pub fn named(name: &str, handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    let mut servers = json!([
        {"name": "plain"},
        {"name": "stated-modern", "upstream_era": "modern"},
        {"name": "stated-legacy", "upstream_era": "legacy"},
        {"name": "discovered"},
        {"name": "not_modern"},
        {"name": "silent"},
        {"name": "transport_failed"},
        {"name": "misdirected", "callout": {"path": "/elsewhere"}},
        {"name": "looped", "callout": {"cluster": "listener"}},
        {"name": "by-header", "principal": {"header": "X-User"}},
        {"name": "with-origins", "allowed_origins": [ALLOWED_ORIGIN]},
        {"name": "with-policy", "policy_headers": true},
    ]);
    for server in servers.as_array_mut().unwrap() {
        server["path"] = json!(format!("/{}/mcp", server["name"].as_str().unwrap()));
    }
    let config = EnvoyConfig::new().bridge(json!({"translate": "when_possible", "servers": servers})).cluster("listener", LISTENER_PORT).route(
        "{match: {path: /looped/mcp}, route: {cluster: mcp_server, timeout: 0s, prefix_rewrite: /rewritten},
          request_headers_to_add: [{header: {key: x-route, value: taken}}]}",
    );
    let mut gateway = Gateway::shared(config, handler);
    gateway.client = gateway.client.at(&format!("/{name}/mcp"));
    gateway
}

/// A server that speaks both eras, and keeps sessions for legacy clients.
pub fn dual_era(
    modern: ModernServer,
    legacy: LegacyServer,
) -> impl Fn(Call) + Send + Sync + 'static {
    move |call| {
        if call.meta("protocolVersion").is_null() { legacy.serve(call) } else { modern.serve(call) }
    }
}

/// A server that can listen. Its tool `ask` elicits and returns the answer, `wait` is held, and `echo` echoes.
pub fn interactive_server() -> ModernServer {
    let tools = ["ask", "wait", "echo"]
        .map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}, "logging": {}}))
        .tools(json!(tools))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
        .on("tools/call", |call| match (call.params()["name"].as_str(), &call.params()["inputResponses"]) {
            (Some("wait"), _) => call.hold(),
            (Some("ask"), Value::Null) => {
                let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
                let form = json!({"mode": "form", "message": "Name?", "requestedSchema": schema});
                let question = json!({"method": "elicitation/create", "params": form});
                call.result(json!({"resultType": "input_required", "inputRequests": {"name": question}}));
            }
            (Some("ask"), answers) => {
                let result = rpc::text_result(answers["name"]["content"]["name"].as_str().unwrap());
                call.complete(result);
            }
            _ => {
                let result = rpc::text_result(&call.params()["arguments"].to_string());
                call.complete(result);
            }
        })
}

pub fn eliciting_session(client: &Client) -> Session {
    client.session_with(LATEST, json!({"elicitation": {}}))
}

/// An answer to the question of the tool `ask`.
pub fn answer(question: &Value, name: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"name": name}}})
}

pub fn initialize(client: &Client) -> Response {
    client.post(rpc::initialize(LATEST, json!({}))).send()
}

pub fn echo_call() -> Value {
    rpc::tool_call(1, "echo", json!({"n": 1}))
}

#[track_caller]
pub fn assert_echoed(response: &Response) {
    assert_eq!(response.result()["content"][0]["text"], r#"{"n":1}"#, "{response:?}");
}

/// Opens a session, checks that the bridge made it, and calls a tool in it.
#[track_caller]
pub fn bridged_session(client: &Client) -> Session {
    let session = client.session(LATEST);
    assert!(session.id.starts_with("mcpb"), "{} is not the bridge's", session.id);
    assert_echoed(&session.post(echo_call()).send());
    session
}

/// Opens a session, checks that the scripted legacy server made it, and calls a tool in it.
#[track_caller]
pub fn servers_own_session(client: &Client) -> Session {
    let session = client.session(LATEST);
    assert!(session.id.starts_with("legacy-"), "{} is not the server's", session.id);
    assert_echoed(&session.post(echo_call()).send());
    session
}

/// This client's first entry in the access log whose `field` has this value.
#[track_caller]
pub fn log_entry(gateway: &Gateway, field: &str, value: impl Into<Value>) -> Value {
    let (host, value) = (gateway.headers.get("host"), value.into());
    let is_wanted =
        |entry: &Value| host.is_none_or(|own| entry["host"] == own) && entry[field] == value;
    wait_for(&format!("{field} {value} in the access log"), || {
        gateway.envoy.access_log().into_iter().find(is_wanted)
    })
}
