//! Messages from text. In a table, the key `"@name"` is short for `"io.modelcontextprotocol/name"`.

use mcp_bridge::protocol::http::Headers;
use mcp_bridge::protocol::json::{Document, Json};
use mcp_bridge::protocol::jsonrpc::{Message, Request, Response};
use mcp_bridge::protocol::listen::Lists;
use mcp_bridge::protocol::meta::LogLevel;
use mcp_bridge::translate::declaration::Declaration;

pub fn expand(text: &str) -> String {
    text.replace("\"@", "\"io.modelcontextprotocol/")
}

/// Leaks the document, so that a test can pass views of it around freely.
pub fn json(text: &str) -> Json<'static> {
    let text: &str = expand(text).leak();
    let document =
        Document::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{text}: {error}"));
    Box::leak(Box::new(document)).root()
}

/// A whole message from its members but `jsonrpc`.
pub fn message(members: &str) -> String {
    expand(&format!(r#"{{"jsonrpc":"2.0",{members}}}"#))
}

pub fn request(members: &str) -> Request<'static> {
    match Message::parse(json(&message(members))) {
        Ok(Message::Request(request)) => request,
        other => panic!("{members} is not a request: {:?}", other.err()),
    }
}

pub fn response(members: &str) -> Response<'static> {
    match Message::parse(json(&message(members))) {
        Ok(Message::Response(response)) => response,
        other => panic!("{members} is not a response: {:?}", other.err()),
    }
}

pub fn call(method: &str, params: &str) -> Request<'static> {
    request(&format!(r#""id":1,"method":"{method}","params":{params}"#))
}

pub fn notice(method: &str, params: &str) -> Request<'static> {
    request(&format!(r#""method":"notifications/{method}","params":{params}"#))
}

pub fn headers(pairs: &[(&str, &str)]) -> Headers {
    let mut headers = Headers::default();
    pairs.iter().for_each(|(name, value)| headers.add(name, value));
    headers
}

/// The lists that `names` mentions.
pub fn lists(names: &str) -> Lists {
    let [tools, prompts, resources] =
        ["tools", "prompts", "resources"].map(|list| names.contains(list));
    Lists { tools, prompts, resources }
}

pub fn level(name: &str) -> Option<LogLevel> {
    LogLevel::parse(json(&format!("\"{name}\"")))
}

pub fn declared(capabilities: &str) -> Declaration {
    Declaration::new(None, Some(json(capabilities)), 4096)
}
