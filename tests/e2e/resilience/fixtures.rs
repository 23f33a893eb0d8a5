//! The server, the clients and the messages that several topics use.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use support::{
    Call, Client, Connection, Envoy, EnvoyConfig, Gateway, LegacyServer, ModernServer, ReplyStream,
    Request, ResponseStream, Session, rpc,
};

pub const KIB: usize = 1024;

/// The newest revision whose clients can neither reopen nor resume a stream.
pub const OLDER: &str = "2025-06-18";
pub const LATEST: &str = "2025-11-25";

pub const LISTEN: &str = "subscriptions/listen";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

pub const STREAMS: &str = "mcp_bridge.streams";
pub const HELD_CALLS: &str = "mcp_bridge.held_calls";
pub const SUBSCRIPTIONS: &str = "mcp_bridge.subscriptions";
pub const BUFFERED_BYTES: &str = "mcp_bridge.buffered_bytes";
pub const ACTIVE_REQUESTS: &str = "http.mcp.downstream_rq_active";

/// The endpoint whose principal is the header `x-user`.
pub const WITH_PRINCIPAL: &str = "/principal/mcp";

/// The reference configuration with these `limits`, and HTTP+SSE at `/sse`.
pub fn limited(limits: Value) -> EnvoyConfig {
    let server =
        json!({"name": "principal", "path": WITH_PRINCIPAL, "principal": {"header": "x-user"}});
    EnvoyConfig::new()
        .bridge(json!({"sse_path": "/sse", "servers": [server], "limits": limits}))
        // By default Envoy closes an HTTP/1.1 connection a second after it has reset its stream.
        .edit_manager(|manager| manager["delayed_close_timeout"] = json!("0.2s"))
}

/// A test's turn at a shared Envoy, during which its limits and gauges are the test's own.
pub struct Turn {
    gateway: Gateway,
    stats_before: BTreeMap<String, u64>,
    _lock: MutexGuard<'static, ()>,
}

impl Turn {
    pub fn take(config: EnvoyConfig, handler: impl Fn(Call) + Send + Sync + 'static) -> Self {
        static LOCKS: Mutex<BTreeMap<String, &Mutex<()>>> = Mutex::new(BTreeMap::new());
        let new_lock = || &*Box::leak(Box::default());
        let lock = *LOCKS.lock().unwrap().entry(format!("{config:?}")).or_insert_with(new_lock);
        let _lock = lock.lock().unwrap_or_else(PoisonError::into_inner);
        let gateway = Gateway::shared(config, handler);
        wait_until_all_is_freed(&gateway.envoy);
        gateway.envoy.wait_for_stat(ACTIVE_REQUESTS, 0);
        Self { stats_before: gateway.envoy.stats(), gateway, _lock }
    }

    /// The refusals for `reason` during this turn.
    pub fn refusals(&self, reason: &str) -> u64 {
        refusals(&self.envoy.stats(), reason) - refusals(&self.stats_before, reason)
    }
}

impl std::ops::Deref for Turn {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}

/// The refusals for `reason`, of all servers together.
pub fn refusals(stats: &BTreeMap<String, u64>, reason: &str) -> u64 {
    let suffix = format!(".reason.{reason}");
    let is_wanted = |name: &str| name.starts_with("mcp_bridge.refusals") && name.ends_with(&suffix);
    stats.iter().filter(|(name, _)| is_wanted(name)).map(|(_, count)| count).sum()
}

#[track_caller]
pub fn wait_until_all_is_freed(envoy: &Envoy) {
    for gauge in [STREAMS, HELD_CALLS, SUBSCRIPTIONS, BUFFERED_BYTES] {
        envoy.wait_for_stat(gauge, 0);
    }
}

fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}})
}

/// A server that acknowledges every listen. A tool's result is a text of `arguments.bytes` bytes.
///
/// The tool `slow` is left to the test. `ask` first elicits, and `ask_on_stream` does so in an SSE reply.
pub fn server() -> ModernServer {
    let tools = ["text", "slow", "ask", "ask_on_stream"]
        .map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    ModernServer::new()
        .capabilities(capabilities())
        .tools(json!(tools))
        .on(LISTEN, |call| drop(call.acknowledge_listen()))
        .on("tools/call", run_tool)
}

/// A legacy server whose GET stays open.
pub fn legacy_server() -> LegacyServer {
    LegacyServer::new().capabilities(capabilities()).on("GET", |call| {
        call.sse().write(": open\n\n");
    })
}

fn run_tool(call: Call) {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let form = json!({"message": "Name?", "requestedSchema": schema});
    let question = json!({"method": "elicitation/create", "params": form});
    let input_required =
        json!({"resultType": "input_required", "inputRequests": {"name": question}});
    let is_retry = call.params().get("inputResponses").is_some();
    match call.params()["name"].as_str() {
        Some("slow") => call.hold(),
        Some("ask") if !is_retry => call.result(input_required),
        Some("ask_on_stream") if !is_retry => {
            let stream = call.sse();
            let progress = json!({"progressToken": "token", "progress": 1});
            stream.event(rpc::notification("notifications/progress", progress));
            stream.result(input_required);
        }
        _ => {
            let result = requested_text(&call);
            call.complete(result);
        }
    }
}

/// The result that a [`tool_call`] asks for.
pub fn requested_text(call: &Call) -> Value {
    let bytes = call.params()["arguments"]["bytes"].as_u64().unwrap_or_default();
    rpc::text_result(&"x".repeat(bytes as usize))
}

/// A call with `padding` bytes of arguments, whose result has `result_bytes` of text.
pub fn tool_call(tool: &str, padding: usize, result_bytes: usize) -> Value {
    rpc::tool_call(1, tool, json!({"bytes": result_bytes, "padding": "x".repeat(padding)}))
}

/// The same request under another id.
pub fn with_id(mut request: Value, id: usize) -> Value {
    request["id"] = json!(id);
    request
}

#[track_caller]
pub fn assert_text(reply: &Value, bytes: usize) {
    let length = reply["result"]["content"][0]["text"].as_str().map(str::len);
    assert_eq!(length, Some(bytes), "{:.300}", reply.to_string());
}

/// Calls a tool, which also fills the tool cache.
#[track_caller]
pub fn assert_serves(session: &Session, result_bytes: usize) {
    assert_text(&session.post(tool_call("text", 0, result_bytes)).send().message(), result_bytes);
}

pub fn caller(client: &Client, name: impl std::fmt::Display) -> Client {
    client.with_header("authorization", format!("Bearer {name}"))
}

pub fn eliciting(client: &Client, revision: &str) -> Session {
    client.session_with(revision, json!({"elicitation": {}}))
}

#[track_caller]
pub fn accept(session: &Session, question: &Value) {
    assert_eq!(question["method"], "elicitation/create", "{question}");
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    assert_eq!(session.answer(&question["id"], answer).status, 202);
}

#[track_caller]
pub fn open_stream(request: Request) -> ResponseStream {
    let stream = request.open();
    assert!(stream.status == 200 && stream.is_sse(), "{stream:?}");
    stream
}

/// Both ends of a session's GET, if the server holds its listens.
#[track_caller]
pub fn open_held_get(gateway: &Gateway, session: &Session) -> (ReplyStream, ResponseStream) {
    let get = session.get().start();
    (gateway.upstream.next_held().acknowledge_listen(), get.response())
}

pub fn notify(listen: &ReplyStream, padding: usize) {
    let meta = json!({"io.modelcontextprotocol/subscriptionId": listen.id()});
    listen.event(rpc::notification(
        TOOLS_CHANGED,
        json!({"padding": "x".repeat(padding), "_meta": meta}),
    ));
}

/// The next message, or `None` if the stream ends first.
pub fn try_next_message(stream: &mut ResponseStream) -> Option<Value> {
    std::iter::from_fn(|| stream.next_event()).find_map(|event| event.message())
}

/// Subscribes a client of [`OLDER`], and returns its POST just after the result.
#[track_caller]
pub fn subscribe(session: &Session, number: usize, padding: usize) -> ResponseStream {
    let params = json!({"uri": format!("test://{number}"), "padding": "x".repeat(padding)});
    let mut post = session.post(rpc::request(number, "resources/subscribe", params)).open();
    let reply = if post.is_sse() { post.next_message() } else { panic!("{:?}", post.finish()) };
    assert_eq!(reply["result"], json!({}), "{reply}");
    post
}

/// Starts a call of the tool `slow`. It has the server's end unless the bridge has refused it.
#[track_caller]
pub fn start_slow_call(gateway: &Gateway, request: Request) -> (Connection, Option<Call>) {
    let arrived = || gateway.upstream.received("tools/call").len();
    let before = arrived();
    let mut post = request.start();
    let has_arrived = support::wait_for("the call to arrive or be refused", || {
        let is_answered = !post.stays_silent(std::time::Duration::from_millis(1));
        (arrived() > before).then_some(true).or(is_answered.then_some(false))
    });
    (post, has_arrived.then(|| gateway.upstream.next_held()))
}

/// An initialized session of the HTTP+SSE transport.
pub struct SseSession {
    pub stream: ResponseStream,
    pub endpoint: Client,
}

impl SseSession {
    #[track_caller]
    pub fn open(client: &Client) -> Self {
        let mut stream = open_stream(client.at("/sse").get());
        let endpoint = std::iter::from_fn(|| stream.next_event()).find_map(|event| event.data);
        let mut session = Self { endpoint: client.at(&endpoint.expect("an endpoint")), stream };
        let reply = session.request(rpc::initialize("2024-11-05", json!({})));
        assert!(reply["result"].is_object(), "{reply}");
        session
    }

    #[track_caller]
    pub fn request(&mut self, message: Value) -> Value {
        assert_eq!(self.endpoint.post(message).send().status, 202);
        self.stream.next_message()
    }
}
