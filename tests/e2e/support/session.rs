//! A legacy session on top of the raw client.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::{Client, Connection, Request, Response, rpc};

/// An initialized session. It derefs to a [`Client`] that sends the session's headers.
pub struct Session {
    /// The `Mcp-Session-Id`.
    pub id: String,
    /// The response to `initialize`.
    pub initialized: Response,
    client: Client,
    next_id: AtomicU64,
    open_answers: OpenAnswers,
}

impl Client {
    /// Opens a session that declares no capabilities.
    #[track_caller]
    pub fn session(&self, revision: &str) -> Session {
        self.session_with(revision, json!({}))
    }

    /// Sends `initialize` and `notifications/initialized`. Opens no GET stream.
    #[track_caller]
    pub fn session_with(&self, revision: &str, capabilities: Value) -> Session {
        let initialized = self.post(rpc::initialize(revision, capabilities)).send();
        let result = initialized.result();
        let agreed = result["protocolVersion"].as_str().expect("a protocolVersion");
        let id = initialized.header("mcp-session-id").expect("a session id").to_owned();
        let mut client = self.with_header("mcp-session-id", &id);
        // Older revisions have no such header.
        if agreed >= "2025-06-18" {
            client = client.with_header("mcp-protocol-version", agreed);
        }
        let accepted =
            client.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).send();
        assert_eq!(accepted.status, 202, "{accepted:?}");
        Session {
            id,
            initialized,
            client,
            next_id: AtomicU64::new(1000),
            open_answers: OpenAnswers::default(),
        }
    }
}

impl Session {
    /// Sends a request under a new id, and checks that a reply at status 200 carries that id.
    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Response {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let response = self.post(rpc::request(id, method, params)).send();
        if response.status == 200 {
            assert_eq!(response.message()["id"], id, "{response:?}");
        }
        response
    }

    #[track_caller]
    pub fn call_tool(&self, name: &str, arguments: Value) -> Response {
        self.call("tools/call", json!({"name": name, "arguments": arguments}))
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) -> Response {
        self.post(rpc::notification(method, params)).send()
    }

    /// Answers the server's request `id`, and waits for the end of any retry that rides the answer.
    #[track_caller]
    pub fn answer(&self, id: &Value, result: Value) -> Response {
        self.post(json!({"jsonrpc": "2.0", "id": id, "result": result})).send()
    }

    /// Sends an answer and leaves its POST open, because a retry may ride it.
    ///
    /// Dropping the session fails the test unless that POST gets its 202.
    pub fn start_answer(&self, post: Request) {
        self.open_answers.0.lock().unwrap().push(post.start());
    }

    #[track_caller]
    pub fn delete(&self) -> Response {
        self.request("DELETE").send()
    }
}

/// The POSTs of answers whose 202 has not been read.
#[derive(Default)]
struct OpenAnswers(Mutex<Vec<Connection>>);

impl Drop for OpenAnswers {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for post in self.0.get_mut().unwrap().drain(..) {
            let response = post.response().finish();
            assert!(response.status == 202 && response.body.is_empty(), "{response:?}");
        }
    }
}

impl std::ops::Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
