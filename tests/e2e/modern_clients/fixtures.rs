//! Servers, callers and messages that several topics use.

use serde_json::{Value, json};
use support::{
    Call, Client, EnvoyConfig, Gateway, LISTENER_PORT, LegacyServer, Received, Request, Upstream,
    rpc, wait_for,
};

pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

// Each path stands for one setting, so that all of them share an Envoy.
pub const SHARED_ANONYMOUS: &str = "/shared/mcp";
pub const SWITCHED_OFF: &str = "/off/mcp";
pub const POLICY_HEADERS: &str = "/policy/mcp";
pub const WITH_PRINCIPAL: &str = "/principal/mcp";
pub const LOOPED_CALLOUTS: &str = "/looped/mcp";
pub const PYTHON_IS_PINNED: &str = "/pinned/mcp";
pub const STATED_LEGACY: &str = "/legacy/mcp";

/// The RBAC filter after the bridge refuses a request that has this header, or names `forbidden`.
pub const DENIED_HEADER: &str = "x-denied";

const RBAC: &str = r#"
name: envoy.filters.http.rbac
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
  rules:
    action: DENY
    policies:
      denied:
        permissions:
        - header: { name: x-denied, present_match: true }
        - header: { name: mcp-name, string_match: { exact: forbidden } }
        - header: { name: mcp-param-region, string_match: { exact: forbidden } }
        principals: [{ any: true }]
"#;

/// Clients that probe are translated here, which the tests of the folder `routes` do not assume.
pub fn config() -> EnvoyConfig {
    let servers = json!([
        {"name": "shared", "path": SHARED_ANONYMOUS, "anonymous_sessions": "shared"},
        {"name": "off", "path": SWITCHED_OFF, "bridge_modern_clients": false},
        {"name": "policy", "path": POLICY_HEADERS, "policy_headers": true},
        {"name": "principal", "path": WITH_PRINCIPAL, "principal": {"header": "x-user"}},
        {"name": "legacy", "path": STATED_LEGACY, "upstream_era": "legacy"},
        {"name": "pinned", "path": PYTHON_IS_PINNED, "modern_only_clients": ["driver-py"]},
        {"name": "looped", "path": LOOPED_CALLOUTS, "callout": {"cluster": "listener"}},
    ]);
    EnvoyConfig::new()
        .bridge(json!({"translate": "when_possible", "servers": servers}))
        .filter_after(RBAC)
        .cluster("listener", LISTENER_PORT)
}

pub fn serving(handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    Gateway::shared(config(), handler)
}

/// A server whose route has let through Alice, Bob and callers with no credentials.
pub fn bridged(server: LegacyServer) -> Gateway {
    bridged_at("/mcp", server)
}

/// The same, with a client for `path`. The server has no record of the requests that it took.
pub fn bridged_at(path: &str, server: LegacyServer) -> Gateway {
    let mut gateway = serving(LegacyServer::new().handler());
    gateway.client = gateway.at(path);
    for client in [&gateway.client, &caller(&gateway, "alice"), &caller(&gateway, "bob")] {
        admit(client);
    }
    wait_for_requests(&gateway.upstream, "DELETE", 1);
    gateway.upstream.take_requests();
    gateway.upstream.set_handler(server.handler());
    gateway
}

/// Takes a caller through the route. It goes by another name, so the test's client has no session yet.
#[track_caller]
pub fn admit(client: &Client) {
    let meta = json!({"io.modelcontextprotocol/clientInfo": {"name": "earlier", "version": "1"}});
    client.post_modern(rpc::request(1, "server/discover", json!({"_meta": meta}))).send().result();
}

/// A server that can log and send every notification, and leaves its GET to the test.
pub fn notifying_server() -> LegacyServer {
    let capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "logging": {},
    });
    LegacyServer::new().capabilities(capabilities).on("GET", Call::hold)
}

/// A server that leaves each `tools/call` to the test.
pub fn holding_calls() -> Gateway {
    bridged(notifying_server().on("tools/call", Call::hold))
}

pub fn caller(client: &Client, name: &str) -> Client {
    client.with_header("authorization", format!("Bearer {name}"))
}

pub fn echo(client: &Client) -> Request {
    client.post_modern(rpc::tool_call(1, "echo", json!({})))
}

pub fn echo_with_meta(client: &Client, meta: Value) -> Request {
    client.post_modern(rpc::request(1, "tools/call", json!({"name": "echo", "_meta": meta})))
}

pub fn discover(client: &Client) -> Request {
    client.post_modern(rpc::request(1, "server/discover", json!({})))
}

pub fn listen(client: &Client, id: impl Into<Value>, filter: Value) -> Request {
    client.post_modern(rpc::request(id, "subscriptions/listen", json!({"notifications": filter})))
}

pub fn log_message(level: &str) -> Value {
    rpc::notification("notifications/message", json!({"level": level, "data": "text"}))
}

pub fn progress(token: &Value, progress: u32) -> Value {
    let params = json!({"progressToken": token, "progress": progress});
    rpc::notification("notifications/progress", params)
}

#[track_caller]
pub fn session_of(request: &Received) -> String {
    request.header("mcp-session-id").unwrap_or_else(|| panic!("no session in {request:?}")).into()
}

/// Sends a `tools/call` that must succeed, and returns the session that it ran on.
#[track_caller]
pub fn session_used(upstream: &Upstream, call: Request) -> String {
    call.send().result();
    session_of(&upstream.last("tools/call"))
}

/// Waits for the DELETE of one session.
#[track_caller]
pub fn deletion_of(upstream: &Upstream, session: &str) -> Received {
    wait_for(&format!("the DELETE of {session}"), || {
        upstream.received("DELETE").into_iter().find(|delete| session_of(delete) == session)
    })
}

/// Waits until exactly `count` requests of one kind have arrived.
#[track_caller]
pub fn wait_for_requests(upstream: &Upstream, kind: &str, count: usize) -> Vec<Received> {
    let requests = wait_for(&format!("{count} of {kind}"), || {
        Some(upstream.received(kind)).filter(|requests| requests.len() >= count)
    });
    assert_eq!(requests.len(), count, "{requests:#?}");
    requests
}
