//! Configurations, servers and messages that several topics use.

use serde_json::{Value, json};
use support::sdk::backend::{KEY, KEY_HEADER};
use support::sdk::{self, text_of};
use support::{Call, Client, EnvoyConfig, Gateway, Request, Response, Upstream, rpc};

pub const LATEST: &str = "2025-11-25";

/// Refuses every request under `/denied/`, and a tool call with the token `revoked`.
const RBAC: &str = r#"
    name: rbac
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
      rules:
        action: DENY
        policies:
          denied:
            permissions: [{url_path: {path: {prefix: /denied/}}}]
            principals: [{any: true}]
          revoked:
            permissions: [{header: {name: mcp-method, string_match: {exact: tools/call}}}]
            principals: [{header: {name: authorization, string_match: {exact: Bearer revoked}}}]
"#;

/// The server `name` of a configuration that many tests share.
///
/// The routes of the names that begin with `keyed` add the backend's key, which a callout then lacks.
pub fn named(name: &str, handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    let mut servers = json!([
        {"name": "when-needed", "translate": "when_needed"},
        {"name": "modern-only", "translate": "when_needed", "modern_only_clients": ["raw-client"]},
        {"name": "guarded", "policy_headers": true},
        {"name": "by-header", "principal": {"header": "x-user"}},
        {"name": "keyed-callouts", "callout": {"headers": {KEY_HEADER: KEY}}},
    ]);
    for server in servers.as_array_mut().unwrap() {
        server["path"] = json!(format!("/{}/mcp", server["name"].as_str().unwrap()));
    }
    let keyed = json!({
        "match": {"prefix": "/keyed"},
        "route": {"cluster": "mcp_server", "timeout": "0s"},
        "request_headers_to_add": [{"header": {"key": KEY_HEADER, "value": KEY}}],
    });
    let redirected = "{match: {prefix: /redirected/}, route: {cluster: mcp_server, timeout: 0s,
        internal_redirect_policy: {redirect_response_codes: [307]}}}";
    let config = EnvoyConfig::new()
        .bridge(json!({"translate": "when_possible", "servers": servers}))
        .route(&keyed.to_string())
        .route(redirected)
        .filter_after(RBAC);
    let mut gateway = Gateway::shared(config, handler);
    gateway.client = gateway.client.at(&format!("/{name}/mcp"));
    gateway
}

/// Answers 401 to a request without the backend's key.
pub fn demanding_key(handler: impl Fn(Call) + Send + Sync) -> impl Fn(Call) + Send + Sync {
    move |call| {
        if call.header(KEY_HEADER) == Some(KEY) { handler(call) } else { call.reply(401, "") }
    }
}

pub fn with_token(client: &Client, token: &str) -> Client {
    client.with_header("authorization", format!("Bearer {token}"))
}

/// Sends a request, and once more after a 307 to its own path, as a client would.
#[track_caller]
pub fn send_following(client: &Client, request: Request) -> Response {
    let response = request.clone().send();
    if response.status != 307 {
        return response;
    }
    assert_eq!(response.header("location"), Some(client.path.as_str()));
    request.send()
}

#[track_caller]
pub fn initialize(client: &Client) -> Response {
    send_following(client, client.post(rpc::initialize(LATEST, json!({}))))
}

#[track_caller]
pub fn discover(client: &Client) -> Response {
    send_following(client, client.post_modern(rpc::request(1, "server/discover", json!({}))))
}

pub fn echo_call() -> Value {
    rpc::tool_call(1, "echo", json!({"n": 1}))
}

#[track_caller]
pub fn assert_echoed(response: &Response) {
    assert_eq!(response.result()["content"][0]["text"], r#"{"n":1}"#, "{response:?}");
}

/// Makes a modern call, and returns the id of the legacy server's session that served it.
#[track_caller]
pub fn session_used(upstream: &Upstream, client: &Client) -> String {
    assert_echoed(&client.post_modern(echo_call()).send());
    upstream.last("tools/call").header("mcp-session-id").expect("a session").to_owned()
}

/// The tool `count` of an SDK server goes up only while the calls share a session.
#[track_caller]
pub fn assert_counts_to(client: &mut sdk::Client, last: u32) {
    for expected in 1..=last {
        assert_eq!(text_of(&client.call_tool("count", json!({}))), expected.to_string());
    }
}
