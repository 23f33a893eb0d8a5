//! Clients, servers and messages that several topics use.

use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use support::{
    Call, Client, Connection, DEADLINE, EnvoyConfig, Gateway, LegacyServer, ModernServer, Request,
    ResponseStream, Session, rpc,
};

pub const LATEST: &str = "2025-11-25";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// The test's modern clients probe, and cannot fall back.
pub fn pinned_clients() -> EnvoyConfig {
    EnvoyConfig::new().bridge(json!({"modern_only_clients": ["raw-client", "driver-ts"]}))
}

/// A fresh server for such clients.
pub fn serving(handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    Gateway::shared(pinned_clients(), handler)
}

/// A server that gives legacy clients a GET stream.
pub fn listening_server() -> ModernServer {
    ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
}

/// The result of `initialize` from a server like [`LegacyServer`].
pub fn initialize_result(revision: &str) -> Value {
    let identity = json!({"name": "scripted", "version": "1.0.0"});
    json!({"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": identity})
}

/// A caller with credentials, whose requests share one session with a legacy server.
pub fn signed_in(client: &Client) -> Client {
    client.with_header("authorization", "Bearer ada")
}

pub fn discover(client: &Client) -> Request {
    client.post_modern(rpc::request(1, "server/discover", json!({})))
}

pub fn modern_echo(client: &Client) -> Request {
    client.post_modern(rpc::tool_call(1, "echo", json!({"n": 1})))
}

/// Asserts that `result` is what [`LegacyServer`] and [`ModernServer`] return for [`modern_echo`].
#[track_caller]
pub fn assert_echoed(result: &Value) {
    assert_eq!(result["content"][0]["text"], r#"{"n":1}"#, "{result}");
}

#[track_caller]
pub fn assert_serves_modern_client(client: &Client) {
    assert_eq!(discover(client).send().result()["supportedVersions"], json!([rpc::MODERN]));
    assert_echoed(&modern_echo(client).send().result());
}

#[track_caller]
pub fn assert_serves_legacy_client(client: &Client) {
    assert_echoed(&client.session(LATEST).call_tool("echo", json!({"n": 1})).result());
}

/// A legacy server that leaves its GET to the test.
pub fn notifying_legacy_server() -> LegacyServer {
    let capabilities = json!({"tools": {"listChanged": true}});
    LegacyServer::new().capabilities(capabilities).on("GET", Call::hold)
}

pub fn form(message: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

/// An answer to [`form`].
pub fn accepted(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

/// The last message on a POST, which must end cleanly at status 200.
#[track_caller]
pub fn reply_on(post: Connection) -> Value {
    let response = post.response().finish();
    assert_eq!(response.status, 200, "{response:?}");
    response.message()
}

/// A session with an open GET, on which it answers each `ping` as the SDKs do. It derefs to the [`Session`].
pub struct ListeningClient {
    session: Session,
    messages: Receiver<Value>,
}

impl ListeningClient {
    #[track_caller]
    pub fn connect(client: &Client, revision: &str, capabilities: Value) -> Self {
        let session = client.session_with(revision, capabilities);
        let get = session.get().open();
        assert!(get.status == 200 && get.is_sse(), "{get:?}");
        let messages = answer_pings(Client::clone(&session), get);
        Self { session, messages }
    }

    /// The next message on the GET that is not a `ping`.
    #[track_caller]
    pub fn next_message(&self) -> Value {
        self.messages.recv_timeout(DEADLINE).expect("a message on the GET")
    }

    /// The messages on the GET so far that are not a `ping`.
    pub fn take_messages(&self) -> Vec<Value> {
        self.messages.try_iter().collect()
    }

    /// Does not wait for the 202, which comes only when the request that it carries has ended.
    pub fn start_answer(&self, question: &Value, result: Value) {
        start_answer(&self.session, question, result);
    }
}

fn answer_pings(client: Client, mut get: ResponseStream) -> Receiver<Value> {
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        for message in std::iter::from_fn(|| get.next_event()).filter_map(|event| event.message()) {
            if message["method"] == "ping" {
                start_answer(&client, &message, json!({}));
            } else if sender.send(message).is_err() {
                return;
            }
        }
    });
    messages
}

fn start_answer(client: &Client, question: &Value, result: Value) {
    let post =
        client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": result})).start();
    thread::spawn(move || post.try_response());
}

impl std::ops::Deref for ListeningClient {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for ListeningClient {
    fn drop(&mut self) {
        // That ends the GET, and with it the thread.
        if !thread::panicking() {
            self.session.delete();
        }
    }
}
