//! How a client connects, what it declares, and how it answers the server.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct ConnectOptions(pub(super) Value);

impl ConnectOptions {
    /// Streamable HTTP with no capabilities. A version 2 client is pinned to 2026-07-28.
    pub fn new(url: &str) -> Self {
        Self(json!({ "url": url }))
    }

    /// Uses the HTTP+SSE transport of 2024-11-05; the URL is that of the stream.
    pub fn http_sse(self) -> Self {
        self.set(&["transport"], json!("sse"))
    }

    /// Lets a version 2 client probe the server and fall back to `initialize`.
    pub fn dual_era(self) -> Self {
        self.set(&["negotiation"], json!("auto"))
    }

    /// Runs the SDK's OAuth flow when the server demands it.
    pub fn oauth(self) -> Self {
        self.set(&["oauth"], json!(true))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        self.set(&["headers", name], json!(value))
    }

    /// Declares a capability. Its requests wait for `Client::answer` unless an answer is set here.
    /// The Python SDK chooses the settings itself, and declares only sampling, elicitation and roots.
    pub fn capability(self, name: &str, settings: Value) -> Self {
        self.set(&["capabilities", name], settings)
    }

    /// Declares form elicitation, and accepts every form with this content.
    pub fn eliciting(self, content: Value) -> Self {
        let result = json!({ "action": "accept", "content": content });
        self.capability("elicitation", json!({})).answer("elicitation/create", result)
    }

    /// Declares sampling, and answers every request with this text.
    pub fn sampling(self, text: &str) -> Self {
        let content = json!({ "type": "text", "text": text });
        let result = json!({ "role": "assistant", "model": "test-model", "content": content });
        self.capability("sampling", json!({})).answer("sampling/createMessage", result)
    }

    /// Declares roots, and lists this `file://` URI.
    pub fn root(self, uri: &str) -> Self {
        let result = json!({ "roots": [{ "uri": uri }] });
        self.capability("roots", json!({ "listChanged": true })).answer("roots/list", result)
    }

    /// Answers every server request of this method with this result.
    pub fn answer(self, method: &str, result: Value) -> Self {
        self.set(&["answers", method], json!({ "result": result }))
    }

    /// Answers every server request of this method with a JSON-RPC error.
    pub fn refuse(self, method: &str, code: i64, message: &str) -> Self {
        self.set(&["answers", method], json!({ "error": { "code": code, "message": message } }))
    }

    fn set(mut self, path: &[&str], value: Value) -> Self {
        *path.iter().fold(&mut self.0, |parent, key| &mut parent[*key]) = value;
        self
    }
}
