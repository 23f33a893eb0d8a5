//! The body of a POST: one JSON-RPC message or, up to 2025-03-26, an array of them.

use super::error::RpcError;
use super::json::Json;
use super::jsonrpc::{Message, Request};

/// Each message may have to be sent to every worker, so their number is bounded.
pub const MAX_MESSAGES: usize = 100;

/// How much of an array from a server is read.
pub const MAX_SERVER_MESSAGES: usize = 10_000;

pub struct Batch<'a> {
    root: Json<'a>,
    /// The message that `Mcp-Method` and the other mirror headers describe.
    pub request: Option<Request<'a>>,
    pub len: usize,
}

impl<'a> Batch<'a> {
    /// Every message must be valid. All but one must be notifications or responses.
    pub fn parse(root: Json<'a>) -> Result<Self, RpcError> {
        if !root.is_array() {
            let request = match Message::parse(root)? {
                Message::Request(request) => Some(request),
                Message::Response(_) => None,
            };
            return Ok(Self { root, request, len: 1 });
        }
        let mut batch = Self { root, request: None, len: 0 };
        for item in root.items() {
            batch.len += 1;
            if batch.len > MAX_MESSAGES {
                return Err(RpcError::invalid_request(format!(
                    "A batch must hold 1 to {MAX_MESSAGES} messages"
                )));
            }
            if let Message::Request(request) = Message::parse(item)?
                && !is_notification(&request)
                && batch.request.replace(request).is_some()
            {
                let why = "A batch may hold only one request: send each in a POST of its own";
                return Err(RpcError::invalid_request(why));
            }
        }
        Ok(batch)
    }

    pub fn of_one(request: Request<'a>) -> Self {
        Self { root: request.json, request: Some(request), len: 1 }
    }

    pub fn is_array(&self) -> bool {
        self.root.is_array()
    }

    pub fn messages(&self) -> impl Iterator<Item = Message<'a>> {
        items(self.root).filter_map(|item| Message::parse(item).ok())
    }
}

/// The items of an array, or else the value itself.
pub fn items(root: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    root.items().chain((!root.is_array()).then_some(root))
}

/// A server may run `tools/call` even without an id, so the method must be a notification's too.
fn is_notification(request: &Request<'_>) -> bool {
    request.id.is_none() && request.method_name.starts_with("notifications/")
}
