//! Ready-made servers of each era, whose methods a test can override.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::Call;
use crate::rpc::{self, MODERN};

type Overrides = HashMap<String, Box<dyn Fn(Call) + Send + Sync>>;

fn identity() -> Value {
    json!({"name": "scripted", "version": "1.0.0"})
}

fn echo_tool() -> Value {
    json!([{"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}])
}

/// A result whose text is the call's arguments.
fn echo(call: &Call) -> Value {
    rpc::text_result(&call.params()["arguments"].to_string())
}

/// A server that speaks only 2026-07-28, and refuses a request without its envelope and headers.
///
/// By default it offers tools, lists `echo`, and answers any `tools/call` with the arguments as text.
pub struct ModernServer {
    capabilities: Value,
    tools: Value,
    overrides: Overrides,
}

impl Default for ModernServer {
    fn default() -> Self {
        Self { capabilities: json!({"tools": {}}), tools: echo_tool(), overrides: HashMap::new() }
    }
}

impl ModernServer {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn capabilities(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Sets the array that `tools/list` returns.
    pub fn tools(self, tools: Value) -> Self {
        Self { tools, ..self }
    }

    /// Handles a JSON-RPC method, once the request has passed the checks. Try `Call::hold`.
    pub fn on(mut self, method: &str, handler: impl Fn(Call) + Send + Sync + 'static) -> Self {
        self.overrides.insert(method.to_owned(), Box::new(handler));
        self
    }

    pub fn handler(self) -> impl Fn(Call) + Send + Sync + 'static {
        move |call| self.serve(call)
    }

    pub fn serve(&self, call: Call) {
        if call.method != "POST" {
            return call.reply(405, "");
        }
        let is_request = call.json().get("id").is_some();
        if is_request && call.meta("protocolVersion") != MODERN {
            let requested = call.params()["protocolVersion"].as_str().unwrap_or("2025-03-26");
            let data = json!({"supported": [MODERN], "requested": requested});
            let error =
                json!({"code": -32022, "message": "Unsupported protocol version", "data": data});
            return call.reply_error(400, error);
        }
        if call.header("mcp-protocol-version") != Some(MODERN)
            || call.header("mcp-method") != Some(call.kind())
        {
            return call.error(400, -32020, "Header mismatch");
        }
        if let Some(handler) = self.overrides.get(call.kind()) {
            return handler(call);
        }
        let result = match call.kind() {
            _ if !is_request => return call.reply(202, ""),
            "server/discover" => json!({
                "supportedVersions": [MODERN],
                "capabilities": self.capabilities,
                "ttlMs": 0,
                "cacheScope": "private",
                "_meta": {"io.modelcontextprotocol/serverInfo": identity()},
            }),
            "tools/list" => json!({"tools": self.tools, "ttlMs": 0, "cacheScope": "private"}),
            "tools/call" => echo(&call),
            _ => return call.error(404, -32601, "Method not found"),
        };
        call.complete(result);
    }
}

/// A legacy server with sessions: 400 without a session id, and 404 with an unknown one.
///
/// It has the tools of [`ModernServer`], and answers GET with 405.
pub struct LegacyServer {
    revision: String,
    capabilities: Value,
    tools: Value,
    overrides: Overrides,
    sessions: Option<Mutex<HashSet<String>>>,
}

impl Default for LegacyServer {
    fn default() -> Self {
        Self {
            revision: "2025-11-25".to_owned(),
            capabilities: json!({"tools": {}}),
            tools: echo_tool(),
            overrides: HashMap::new(),
            sessions: Some(Mutex::default()),
        }
    }
}

impl LegacyServer {
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the latest revision that the server speaks.
    pub fn revision(self, revision: &str) -> Self {
        Self { revision: revision.to_owned(), ..self }
    }

    pub fn capabilities(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Sets the array that `tools/list` returns.
    pub fn tools(self, tools: Value) -> Self {
        Self { tools, ..self }
    }

    pub fn without_sessions(self) -> Self {
        Self { sessions: None, ..self }
    }

    /// Handles one `Received::kind`, once the session has been checked. Try `Call::hold`.
    pub fn on(mut self, kind: &str, handler: impl Fn(Call) + Send + Sync + 'static) -> Self {
        self.overrides.insert(kind.to_owned(), Box::new(handler));
        self
    }

    pub fn handler(self) -> impl Fn(Call) + Send + Sync + 'static {
        move |call| self.serve(call)
    }

    pub fn serve(&self, mut call: Call) {
        static SESSIONS_OPENED: AtomicUsize = AtomicUsize::new(0);
        if let Some(sessions) = &self.sessions {
            let mut sessions = sessions.lock().unwrap();
            match call.header("mcp-session-id") {
                _ if call.kind() == "initialize" => {
                    let id = format!("legacy-{}", SESSIONS_OPENED.fetch_add(1, Ordering::Relaxed));
                    call = call.with_header("mcp-session-id", &id);
                    sessions.insert(id);
                }
                None => return call.error(400, -32000, "Bad Request: Server not initialized"),
                Some(id) if !sessions.contains(id) => {
                    return call.error(404, -32001, "Session not found");
                }
                Some(id) if call.method == "DELETE" => drop(sessions.remove(id)),
                Some(_) => {}
            }
        }
        if let Some(handler) = self.overrides.get(call.kind()) {
            return handler(call);
        }
        let result = match call.kind() {
            "GET" => return call.reply(405, ""),
            "DELETE" => return call.reply(200, ""),
            "POST" => return call.reply(202, ""),
            _ if call.json().get("id").is_none() => return call.reply(202, ""),
            "initialize" => {
                let requested = call.params()["protocolVersion"].as_str().unwrap_or(&self.revision);
                json!({
                    "protocolVersion": requested.min(&self.revision),
                    "capabilities": self.capabilities,
                    "serverInfo": identity(),
                })
            }
            "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
                json!({})
            }
            "tools/list" => json!({"tools": self.tools}),
            "tools/call" => echo(&call),
            _ => return call.error(200, -32601, "Method not found"),
        };
        call.result(result);
    }
}
