//! The translators, from value to value.

use mcp_bridge::protocol::json::{Document, Json};
use mcp_bridge::protocol::jsonrpc::{Message, Request, Response};
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::translate::declaration::Declaration;
use mcp_bridge::translate::{to_legacy, to_modern};
use serde_json::{Value, json};

/// Leaks the document, so that a test can pass views of it around freely.
pub fn view(value: &Value) -> Json<'static> {
    let text: &str = format!("{value:#}").leak();
    Box::leak(Box::new(Document::parse(text.as_bytes()).unwrap())).root()
}

pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

pub fn request(message: &Value) -> Request<'static> {
    match Message::parse(view(message)) {
        Ok(Message::Request(request)) => request,
        _ => panic!("not a request: {message}"),
    }
}

/// `outcome` is `result` or `error`.
pub fn response(outcome: &str, value: &Value) -> Response<'static> {
    match Message::parse(view(&json!({ "jsonrpc": "2.0", "id": 1, outcome: value }))) {
        Ok(Message::Response(response)) => response,
        _ => panic!("not a valid {outcome}: {value}"),
    }
}

pub fn client(capabilities: &Value) -> Declaration {
    let info = view(&json!({ "name": "client", "version": "1" }));
    Declaration::new(Some(info), Some(view(capabilities)), 700)
}

pub fn legacy_call(method: Method, revision: Revision) -> to_legacy::Call<'static> {
    to_legacy::Call { id: "1", method, revision, wraps_output: false }
}

pub fn modern_call(method: Method) -> to_modern::Call<'static> {
    to_modern::Call { id: "1", method, server_info: r#"{"name":"server","version":"1"}"# }
}

pub fn legacy_result(result: &Value, call: to_legacy::Call<'_>) -> Value {
    parse(&to_legacy::response(&response("result", result), call))["result"].take()
}
