//! The scripted servers, the configuration and the messages that the fault scenarios share.

use serde_json::{Value, json};
use support::{
    Call, Client, Connection, Ending, EnvoyConfig, LegacyServer, Mode, ModernServer, Response, rpc,
};

/// The newest revision whose clients neither reopen nor resume a stream.
pub const OLDER: &str = "2025-06-18";
pub const LATEST: &str = "2025-11-25";
pub const LISTEN: &str = "subscriptions/listen";

/// The reference configuration, with HTTP+SSE at `/sse` and these `limits`.
pub fn config(mode: Mode, limits: Value) -> EnvoyConfig {
    let pinned = ["raw-client", "driver-ts"];
    let settings = json!({"sse_path": "/sse", "modern_only_clients": pinned, "limits": limits});
    EnvoyConfig::in_mode(mode).bridge(settings)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Modern,
    Legacy,
}

impl Era {
    /// A server that ends every reply at once, streams too.
    pub fn server(self) -> Box<dyn Fn(Call) + Send + Sync> {
        match self {
            Self::Modern => Box::new(modern_server().handler()),
            Self::Legacy => {
                let server = LegacyServer::new().capabilities(capabilities()).on("GET", |call| {
                    let stream = call.sse();
                    stream.write(": open\n\n");
                    stream.end();
                });
                Box::new(server.handler())
            }
        }
    }
}

/// Its tool `retry` wants one retry, and its tool `ask` the client's roots.
pub fn modern_server() -> ModernServer {
    let answer = |call: Call| match call.params()["name"].as_str() {
        _ if call.params().get("requestState").is_some() => call.complete(rpc::text_result("done")),
        Some("retry") => call.result(json!({"resultType": "input_required", "requestState": "1"})),
        Some("ask") => call.result(json!({
            "resultType": "input_required",
            "requestState": "1",
            "inputRequests": {"roots": {"method": "roots/list", "params": {}}},
        })),
        _ => call.complete(rpc::text_result("done")),
    };
    ModernServer::new()
        .capabilities(capabilities())
        .on("tools/call", answer)
        .on(LISTEN, |call| call.acknowledge_listen().result(json!({"resultType": "complete"})))
}

/// The same server, but a tool's result is a text of `arguments.bytes`, and the tool `slow` is held.
pub fn sizing_server() -> ModernServer {
    let tools =
        ["text", "slow"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    modern_server().tools(json!(tools)).on("tools/call", |call| {
        if call.params()["name"] == "slow" {
            return call.hold();
        }
        let bytes = call.params()["arguments"]["bytes"].as_u64().unwrap_or_default();
        call.complete(rpc::text_result(&"x".repeat(bytes as usize)));
    })
}

/// A call for [`sizing_server`], with `padding` bytes of arguments.
pub fn sized_call(id: usize, tool: &str, padding: usize, result_bytes: usize) -> Value {
    rpc::tool_call(id, tool, json!({"bytes": result_bytes, "padding": "x".repeat(padding)}))
}

/// Whether `response` has the result of a [`sized_call`].
pub fn has_text(response: &Response, bytes: usize) -> bool {
    response.status == 200
        && response.message()["result"]["content"][0]["text"].as_str().map(str::len) == Some(bytes)
}

pub fn caller(client: &Client, name: &str) -> Client {
    client.with_header("authorization", format!("Bearer {name}"))
}

fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}})
}

pub fn call(tool: &str) -> Value {
    rpc::tool_call(1, tool, json!({}))
}

pub fn discover() -> Value {
    rpc::request(1, "server/discover", json!({}))
}

pub fn subscribe() -> Value {
    rpc::request(1, "resources/subscribe", json!({"uri": "test://watched-resource"}))
}

pub fn listen() -> Value {
    let uris = ["test://watched-resource"];
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
    rpc::request(1, LISTEN, json!({"notifications": filter}))
}

/// Reads a response to its end. `None` if it was broken off, which tells the client of a failure.
pub fn read_to_end(connection: Connection) -> Option<Response> {
    let mut stream = connection.try_response()?;
    (stream.wait_for_end() == Ending::Clean).then(|| stream.finish())
}
