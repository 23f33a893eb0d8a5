//! A recording SDK server behind the bridge and the deny rules.

use serde_json::{Value, json};
use support::sdk::{Server, ServerKind};
use support::{Client, Envoy, EnvoyConfig, Request, rpc};

use crate::rules::{self, ALLOWED_TENANT, ALLOWED_TOOL, POLICY_HEADERS_PATH, TENANT_HEADER};

/// The only revision that has batches.
pub const LEGACY_REVISION: &str = "2025-03-26";

pub struct GuardedServer {
    envoy: Envoy,
    server: Server,
}

/// One run of a tool, as the server recorded it.
#[derive(Debug)]
pub struct Run {
    pub tool: String,
    pub arguments: Value,
    /// No filter follows the rules, so these are also the headers that the rules saw.
    pub headers: Value,
}

impl GuardedServer {
    pub fn start(kind: ServerKind) -> Self {
        Self::start_with(kind, rules::config())
    }

    pub fn start_with(kind: ServerKind, config: EnvoyConfig) -> Self {
        let server = Server::start(kind);
        Self { envoy: Envoy::start(config.upstream(server.port())), server }
    }

    pub fn with_defaults(&self) -> Client {
        self.envoy.client().with_header("authorization", "Bearer ada")
    }

    pub fn with_policy_headers(&self) -> Client {
        self.with_defaults().at(POLICY_HEADERS_PATH)
    }

    pub fn without_envoy(&self) -> Client {
        Client::new(self.server.port())
    }

    pub fn add_tool(&self, name: &str) {
        self.control(&format!("/add-tool/{name}"));
    }

    /// The runs since the last call.
    pub fn take_runs(&self) -> Vec<Run> {
        let read = |run: &Value| Run {
            tool: run["tool"].as_str().unwrap().to_owned(),
            arguments: run["arguments"].clone(),
            headers: run["headers"].clone(),
        };
        self.control("/take-runs").as_array().unwrap().iter().map(read).collect()
    }

    #[track_caller]
    pub fn assert_nothing_ran(&self) {
        let runs = self.take_runs();
        assert!(runs.is_empty(), "a tool ran: {runs:#?}");
    }

    /// Makes an allowed modern call, from which the bridge also learns the server's era.
    #[track_caller]
    pub fn assert_serves(&self, client: &Client) {
        modern_call(client, ALLOWED_TOOL, ALLOWED_TENANT).send().result();
        let tools: Vec<_> = self.take_runs().into_iter().map(|run| run.tool).collect();
        assert_eq!(tools, [ALLOWED_TOOL]);
    }

    fn control(&self, path: &str) -> Value {
        self.without_envoy().at(path).request("POST").body("").send().json()
    }
}

/// A modern call with canonical headers.
pub fn modern_call(client: &Client, tool: &str, tenant: i64) -> Request {
    client
        .post_modern(rpc::tool_call(1, tool, json!({"tenant": tenant})))
        .header(TENANT_HEADER, tenant.to_string())
}

/// Makes the legacy handshake, and returns a client that sends the session id if it got one.
#[track_caller]
pub fn initialized(client: &Client) -> Client {
    let response = client.post(rpc::initialize(LEGACY_REVISION, json!({}))).send();
    response.result();
    let client = match response.header("mcp-session-id") {
        Some(id) => client.with_header("mcp-session-id", id),
        None => client.clone(),
    };
    let accepted = client.post(rpc::notification("notifications/initialized", json!({}))).send();
    assert_eq!(accepted.status, 202, "{accepted:?}");
    client
}
