//! Servers, callers and messages that several topics use.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use support::{
    Call, Client, EnvoyConfig, Gateway, LegacyServer, Received, ReplyStream, Request, Upstream,
    rpc, wait_for,
};

pub const HOP_HEADER: &str = "x-mcp-bridge-hop";

pub fn config() -> EnvoyConfig {
    EnvoyConfig::new().with_second_hop()
}

/// It can send every notification, and leaves each `tools/call` to the test.
pub fn server() -> LegacyServer {
    let capabilities = json!({"tools": {"listChanged": true}, "resources": {"listChanged": true, "subscribe": true}});
    LegacyServer::new().capabilities(capabilities).on("tools/call", Call::hold)
}

/// A server whose route has let Alice through. The gateway's client is hers.
pub fn bridged(config: EnvoyConfig, server: LegacyServer) -> Gateway {
    let mut gateway = Gateway::shared(config, server.handler());
    gateway.client = gateway.with_header("authorization", "Bearer alice");
    admit(&gateway);
    gateway
}

/// Takes a caller through the route. It goes by another name, so the test's client has no session yet.
#[track_caller]
pub fn admit(client: &Client) {
    let meta = json!({"io.modelcontextprotocol/clientInfo": {"name": "earlier", "version": "1"}});
    let mut statuses = (0..3).map(|_| {
        client.post_modern(rpc::request(1, "tools/list", json!({"_meta": meta}))).send().status
    });
    assert!(statuses.any(|status| status == 200));
}

/// A call of `echo` by a client that can answer forms and list roots. `more` goes into its params.
pub fn call(client: &Client, id: u32, more: Value) -> Request {
    client.post_modern(call_message(id, more))
}

pub fn call_message(id: u32, more: Value) -> Value {
    let capabilities = json!({"elicitation": {}, "roots": {}});
    let meta =
        json!({"io.modelcontextprotocol/clientCapabilities": capabilities, "progressToken": id});
    let mut params = json!({"name": "echo", "arguments": {"text": "a"}, "_meta": meta});
    params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    rpc::request(id, "tools/call", params)
}

/// The params of a retry that accepts every request of `result`.
pub fn answers(result: &Value) -> Value {
    let keys = result["inputRequests"].as_object().unwrap().keys();
    let responses: serde_json::Map<_, _> =
        keys.map(|key| (key.clone(), json!({"action": "accept"}))).collect();
    json!({"requestState": result["requestState"], "inputResponses": responses})
}

pub fn form(id: impl Into<Value>) -> Value {
    let params =
        json!({"message": "Go on?", "requestedSchema": {"type": "object", "properties": {}}});
    rpc::request(id, "elicitation/create", params)
}

/// Starts a call whose tool asks one question. Returns the server's stream and the client's result.
#[track_caller]
pub fn ask(gateway: &Gateway) -> (ReplyStream, Value) {
    let pending = call(gateway, 1, json!({})).start();
    let stream = gateway.upstream.next_held().sse();
    stream.event(form(7));
    let result = pending.response().finish().result();
    assert_eq!(result["resultType"], "input_required");
    (stream, result)
}

pub fn listen(client: &Client, id: u32, filter: Value) -> Request {
    client.post_modern(rpc::request(id, "subscriptions/listen", json!({"notifications": filter})))
}

pub fn progress(stream: &ReplyStream, progress: u32) -> Value {
    let params = json!({"progressToken": stream.id(), "progress": progress});
    rpc::notification("notifications/progress", params)
}

/// Waits for the request of one kind with this position, counted from zero.
#[track_caller]
pub fn nth(upstream: &Upstream, kind: &str, position: usize) -> Received {
    wait_for(&format!("{kind} number {position}"), || {
        upstream.received(kind).get(position).cloned()
    })
}

#[track_caller]
pub fn assert_no_marks(upstream: &Upstream) {
    for request in upstream.requests() {
        assert_eq!(request.header(HOP_HEADER), None, "{request:?}");
    }
}

/// It has one session, and leaves the POST of each `tools/call` to the test.
#[derive(Clone, Default)]
pub struct HttpSseServer(Arc<Mutex<Option<ReplyStream>>>);

impl HttpSseServer {
    /// The gateway's client is Alice's, whose session is open.
    pub fn bridged(config: EnvoyConfig) -> (Gateway, Self) {
        let server = Self::default();
        let handler = server.clone();
        let mut gateway = Gateway::shared(config, move |call| handler.serve(call));
        gateway.client = gateway.with_header("authorization", "Bearer alice");
        let meta = call_message(1, json!({}))["params"]["_meta"].take();
        let list = rpc::request(1, "tools/list", json!({"_meta": meta}));
        gateway.follow(|own| own.post_modern(list.clone())).result();
        (gateway, server)
    }

    pub fn send(&self, message: Value) {
        self.0.lock().unwrap().as_ref().unwrap().event(message);
    }

    fn serve(&self, call: Call) {
        let result = match (call.path.as_str(), call.kind()) {
            (_, "GET") => {
                let (mut current, stream) = (self.0.lock().unwrap(), call.sse());
                stream.write("event: endpoint\ndata: /messages\n\n");
                return *current = Some(stream);
            }
            ("/mcp", _) => return call.reply(405, "Method Not Allowed"),
            (_, "tools/call") => return call.hold(),
            (_, "initialize") => {
                let info = json!({"name": "old", "version": "1"});
                json!({"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": info})
            }
            (_, "tools/list") => json!({"tools": [{"name": "echo", "inputSchema": {}}]}),
            _ => json!({}),
        };
        if call.json().get("id").is_some() {
            self.send(call.result_message(result));
        }
        call.reply(202, "");
    }
}
