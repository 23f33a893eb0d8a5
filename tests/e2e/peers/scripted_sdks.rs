//! Clients that ask for 2025-11-25 but resume no stream, against real servers. Their requests and
//! their way of reading a stream are scripted after the Java SDK 2.0.1 and mcp-go 0.58.0.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use serde_json::{Value, json};
use support::sdk::{Server, ServerKind, text_of};
use support::{Client, DEADLINE, Envoy, EnvoyConfig, ResponseStream, rpc};

use crate::fixtures::{LATEST, TOOLS_CHANGED, accepted};

#[test]
fn the_java_sdk_gets_list_changes_and_questions_from_a_modern_server() {
    let server = Server::start(ServerKind::ModernTs);
    let envoy = Envoy::start(EnvoyConfig::new().upstream(server.port()));
    let mut client = ScriptedSdk::connect(Sdk::Java, &envoy.client());

    let reply = client.call_tool("ask_form", json!({}));
    assert!(text_of(&reply["result"]).contains("Ada"), "{reply}");

    client.call_tool("notify_list_changed", json!({"list": "tools"}));
    client.wait_for(|message| message["method"] == TOOLS_CHANGED);
}

#[test]
fn mcp_go_is_asked_by_a_server_that_can_ask_it_directly() {
    let server = Server::start(ServerKind::DualEraPy);
    let envoy = Envoy::start(EnvoyConfig::new().upstream(server.port()));
    for port in [server.port(), envoy.port()] {
        let mut client = ScriptedSdk::connect(Sdk::McpGo, &Client::new(port));
        let reply = client.call_tool("try_elicitation", json!({}));
        assert!(text_of(&reply["result"]).contains("Ada"), "{reply}");
    }
}

#[test]
fn mcp_go_gets_an_error_at_once_when_a_modern_server_has_a_question() {
    let server = Server::start(ServerKind::ModernTs);
    let envoy = Envoy::start(EnvoyConfig::new().upstream(server.port()));
    let mut client = ScriptedSdk::connect(Sdk::McpGo, &envoy.client());

    let reply = client.call_tool("ask_form", json!({}));
    let message = reply["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains("input"), "{reply}");

    let reply = client.call_tool("echo", json!({"text": "still here"}));
    assert_eq!(text_of(&reply["result"]), "still here");
}

#[derive(Clone, Copy, PartialEq)]
enum Sdk {
    /// It opens one GET as soon as `initialize` is answered, and drops any stream at `retry:`.
    Java,
    /// It opens no GET, and takes a response only from its request's own stream.
    McpGo,
}

/// A message from any of the client's streams, or the error that the SDK would report.
type Arrival = Result<Value, String>;

struct ScriptedSdk {
    sdk: Sdk,
    http: Client,
    last_id: u64,
    sender: Sender<Arrival>,
    arrivals: Receiver<Arrival>,
    unclaimed: Vec<Value>,
}

impl ScriptedSdk {
    fn connect(sdk: Sdk, http: &Client) -> Self {
        let (http, name) = match sdk {
            Sdk::Java => {
                let http = http
                    .with_header("user-agent", "Java-http-client/17.0.15")
                    .with_header("cache-control", "no-cache")
                    .with_header("mcp-protocol-version", LATEST);
                (http, "Java SDK MCP Client")
            }
            Sdk::McpGo => {
                let http = http
                    .with_header("user-agent", "Go-http-client/1.1")
                    .with_header("accept-encoding", "gzip");
                (http, "the application's own name")
            }
        };
        let (sender, arrivals) = mpsc::channel();
        let mut client = Self { sdk, http, last_id: 0, sender, arrivals, unclaimed: Vec::new() };
        let params = json!({
            "protocolVersion": LATEST,
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": name, "version": "0.15.0"},
        });
        let initialize = rpc::request(client.next_id(), "initialize", params);
        let initialized = client.post(&initialize).send();
        assert_eq!(initialized.result()["protocolVersion"], LATEST);
        client.http = client
            .http
            .with_header("mcp-session-id", initialized.header("mcp-session-id").unwrap())
            .with_header("mcp-protocol-version", LATEST);
        if sdk == Sdk::Java {
            let (get, sender) = (client.http.get().open(), client.sender.clone());
            assert!(get.status == 200 && get.is_sse(), "{get:?}");
            thread::spawn(move || read(sdk, get, &sender));
        }
        let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(client.post(&notification).send().status, 202);
        client
    }

    fn next_id(&mut self) -> Value {
        self.last_id += 1;
        match self.sdk {
            Sdk::Java => json!(format!("5f3a9c1e-{}", self.last_id - 1)),
            Sdk::McpGo => json!(self.last_id),
        }
    }

    fn post(&self, message: &Value) -> support::Request {
        let post = self.http.post(message);
        match self.sdk {
            Sdk::Java => post.header("content-type", "application/json; charset=utf-8"),
            Sdk::McpGo => post,
        }
    }

    /// Returns the response, and meanwhile answers each request as the SDK would.
    fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.next_id();
        let post = self.post(&rpc::tool_call(id.clone(), name, arguments)).start();
        let (sdk, sender) = (self.sdk, self.sender.clone());
        thread::spawn(move || {
            let has_response = read(sdk, post.response(), &sender);
            if sdk == Sdk::McpGo && !has_response {
                sender.send(Err("unexpected nil response".to_owned())).ok();
            }
        });
        self.wait_for(|message| is_response(message) && message["id"] == id)
    }

    fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.unclaimed.iter().position(&is_wanted) {
                return self.unclaimed.remove(position);
            }
            let arrival = self.arrivals.recv_timeout(DEADLINE).expect("a message");
            let message = arrival.unwrap_or_else(|error| panic!("the SDK fails: {error}"));
            let result = match message["method"].as_str() {
                Some("ping") => json!({}),
                Some("elicitation/create") => accepted("Ada"),
                _ => {
                    self.unclaimed.push(message);
                    continue;
                }
            };
            let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
            let post = self.post(&answer).start();
            thread::spawn(move || post.try_response());
        }
    }
}

fn is_response(message: &Value) -> bool {
    message.get("method").is_none()
}

/// Passes on a stream's messages, and says whether a response was among them.
fn read(sdk: Sdk, mut stream: ResponseStream, sender: &Sender<Arrival>) -> bool {
    if !stream.is_sse() {
        return sender.send(Ok(stream.finish().json())).is_ok();
    }
    let mut has_response = false;
    while let Some(event) = stream.next_event() {
        if let (Sdk::Java, Some(retry)) = (sdk, &event.retry) {
            sender.send(Err(format!("Invalid SSE response. Line: retry: {retry}"))).ok();
            break;
        }
        if let Some(message) = event.message() {
            has_response |= is_response(&message);
            sender.send(Ok(message)).ok();
        }
    }
    has_response
}
