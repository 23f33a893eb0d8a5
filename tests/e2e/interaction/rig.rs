//! A scripted server behind an Envoy that serves one test at a time, so that its stats can be read.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use support::{
    Call, Connection, Envoy, EnvoyConfig, Gateway, LISTENER_PORT, ModernServer, ResponseStream,
    Session, rpc,
};

use crate::listeners::Listeners;
use crate::messages::{input_required, inputs_of};

/// The newest revision whose clients can neither reopen nor resume a stream.
pub const OLDER: &str = "2025-06-18";
pub const LATEST: &str = "2025-11-25";

pub const STREAMS: &str = "mcp_bridge.streams";
pub const HELD_CALLS: &str = "mcp_bridge.held_calls";
pub const SUBSCRIPTIONS: &str = "mcp_bridge.subscriptions";
pub const BUFFERED_BYTES: &str = "mcp_bridge.buffered_bytes";

const GUARD: &str = r#"
    name: guard
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
      default_source_code:
        inline_string: |
          function envoy_on_request(handle)
            local headers = handle:headers()
            if headers:get(":path") == "/mcp" and headers:get("mcp-name") == "forbidden" then
              handle:respond({[":status"] = "403"}, "")
            end
            headers:replace("x-checked", "yes")
          end
"#;

/// The Envoys that no test is using: their configuration, and the node name that tells them apart.
static IDLE: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// The server acknowledges every listen, and leaves calls, prompts and reads to the test.
///
/// Dropping the rig fails the test unless everything that the bridge held has been freed.
pub struct Rig {
    gateway: Gateway,
    pub listeners: Listeners,
    lease: (String, String),
    stats_before: BTreeMap<String, u64>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Self::config())
    }

    /// The default limits, HTTP+SSE at `/sse`, and two endpoints with settings of their own.
    pub fn config() -> EnvoyConfig {
        let servers = json!([
            {"name": "no-input", "path": "/no-input/mcp", "input_requests": false},
            {"name": "private", "path": "/private/mcp", "principal": {"header": "x-user"}},
        ]);
        EnvoyConfig::new().bridge(json!({"sse_path": "/sse", "servers": servers}))
    }

    /// Timers that fire within a test.
    pub fn hasty() -> Self {
        let limits = json!({"keepalive_ms": 100, "input_timeout_ms": 700});
        Self::with(EnvoyConfig::new().bridge(json!({"limits": limits})))
    }

    /// Behind the bridge, a filter marks what it sees with `x-checked`, and refuses the tool
    /// `forbidden` at `/mcp`. The callouts of `/looped/mcp` go back to the listener.
    pub fn guarded() -> Self {
        let looped =
            json!({"name": "looped", "path": "/looped/mcp", "callout": {"cluster": "listener"}});
        let config = EnvoyConfig::new().bridge(json!({"sse_path": "/sse", "servers": [looped]}));
        Self::with(config.cluster("listener", LISTENER_PORT).filter_after(GUARD))
    }

    pub fn without_lua() -> Self {
        Self::with(Self::config().without_lua())
    }

    pub fn with(config: EnvoyConfig) -> Self {
        let config = with_quick_resets(config);
        let lease = lease(format!("{config:?}"));
        let listeners = Listeners::default();
        let gateway = Gateway::shared(
            config.args(&["--service-node", &lease.1]),
            server(&listeners).handler(),
        );
        Self { stats_before: gateway.envoy.stats(), gateway, listeners, lease }
    }

    /// Changes the server from the next request on.
    pub fn serve(&self, change: impl FnOnce(ModernServer) -> ModernServer) {
        self.upstream.set_handler(change(server(&self.listeners)).handler());
    }

    /// A session that can answer anything, and its open GET.
    #[track_caller]
    pub fn listening(&self, revision: &str) -> (Session, ResponseStream) {
        let session = self.session_with(revision, inputs_of(revision));
        let stream = open_get(&session);
        (session, stream)
    }

    /// Starts a tool call, and returns it with the request that reached the server.
    #[track_caller]
    pub fn start_call(&self, session: &Session, id: impl Into<Value>) -> (Connection, Call) {
        let post = session.post(rpc::tool_call(id, "echo", json!({}))).start();
        (post, self.upstream.next_held())
    }

    /// Starts a tool call, which the server answers with these `inputRequests`.
    #[track_caller]
    pub fn ask(&self, session: &Session, id: impl Into<Value>, requests: Value) -> Connection {
        let (post, call) = self.start_call(session, id);
        call.result(input_required(requests));
        post
    }

    /// The `inputResponses` of the next retry, which the server completes with `text`.
    #[track_caller]
    pub fn complete_retry(&self, text: &str) -> Value {
        let retry = self.upstream.next_held();
        let responses = retry.params()["inputResponses"].clone();
        retry.complete(rpc::text_result(text));
        responses
    }

    /// The capabilities that the server is told of in a call of this session.
    #[track_caller]
    pub fn declared_upstream(&self, session: &Session) -> Value {
        let (post, call) = self.start_call(session, "declared");
        let declared = call.meta("clientCapabilities").clone();
        call.complete(rpc::text_result("done"));
        post.response().finish().result();
        declared
    }

    /// Waits until this test has caused `count` refusals for `reason`.
    #[track_caller]
    pub fn wait_for_refusals(&self, reason: &str, count: u64) {
        let name = format!("mcp_bridge.refusals.server.default.reason.{reason}");
        self.envoy.wait_for_stat(&name, self.stats_before.get(&name).unwrap_or(&0) + count);
    }
}

/// By default Envoy closes an HTTP/1.1 connection a second after it has reset its stream.
pub fn with_quick_resets(config: EnvoyConfig) -> EnvoyConfig {
    config.edit_manager(|manager| manager["delayed_close_timeout"] = json!("0.05s"))
}

fn lease(config: String) -> (String, String) {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let mut idle = IDLE.lock().unwrap();
    match idle.iter().position(|(other, _)| *other == config) {
        Some(index) => idle.swap_remove(index),
        None => (config, format!("rig-{}", STARTED.fetch_add(1, Ordering::Relaxed))),
    }
}

pub fn server(listeners: &Listeners) -> ModernServer {
    let changes = json!({"listChanged": true});
    let resources = json!({"listChanged": true, "subscribe": true});
    let listeners = listeners.clone();
    ModernServer::new()
        .capabilities(json!({"tools": changes, "prompts": changes, "resources": resources}))
        .on("subscriptions/listen", move |call| listeners.accept(call))
        .on("tools/call", Call::hold)
        .on("prompts/get", Call::hold)
        .on("resources/read", Call::hold)
}

#[track_caller]
pub fn open_get(session: &Session) -> ResponseStream {
    let stream = session.get().open();
    assert!(stream.status == 200 && stream.is_sse(), "{stream:?}");
    stream
}

#[track_caller]
pub fn wait_until_all_is_freed(envoy: &Envoy) {
    for gauge in [STREAMS, HELD_CALLS, SUBSCRIPTIONS, BUFFERED_BYTES] {
        envoy.wait_for_stat(gauge, 0);
    }
}

impl std::ops::Deref for Rig {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            wait_until_all_is_freed(&self.envoy);
            IDLE.lock().unwrap().push(self.lease.clone());
        }
    }
}
