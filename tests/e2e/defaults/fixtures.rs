//! A server that counts in its sessions, and the calls that several topics make.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use support::{Client, LegacyServer, Request, Response, rpc};

pub const LATEST: &str = "2025-11-25";

/// Its tool `count` returns how often the session has called it.
pub fn counting_server() -> LegacyServer {
    let counts = Mutex::new(HashMap::<String, u32>::new());
    with_count_tool(LegacyServer::new()).on("tools/call", move |call| {
        let session = call.header("mcp-session-id").unwrap_or_default().to_owned();
        let count = *counts.lock().unwrap().entry(session).and_modify(|own| *own += 1).or_insert(1);
        call.result(rpc::text_result(&count.to_string()));
    })
}

/// The server lists `count`, which is not read-only.
pub fn with_count_tool(server: LegacyServer) -> LegacyServer {
    server.tools(json!([{"name": "count", "inputSchema": {"type": "object"}}]))
}

pub fn count(client: &Client) -> Request {
    client.post_modern(rpc::tool_call(1, "count", json!({})))
}

pub fn discover(client: &Client) -> Request {
    client.post_modern(rpc::request(1, "server/discover", json!({})))
}

pub fn with_token(client: &Client, token: &str) -> Client {
    client.with_header("authorization", format!("Bearer {token}"))
}

/// The text of a result that is no error.
#[track_caller]
pub fn counted(response: Response) -> String {
    let result = response.result();
    assert_eq!(result.get("isError"), None, "{result}");
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn assert_reports_loss(result: &Value) {
    let text = result["content"][0]["text"].as_str().unwrap_or_default();
    assert!(result["isError"] == true && text.contains("has not run"), "{result}");
}
