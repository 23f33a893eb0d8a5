//! Finds out what a server is, by approaching it as a client of each revision would.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use mcp_bridge::protocol::error::UNSUPPORTED_VERSION;
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::protocol::{http, meta, mirror};
use serde_json::{Value, json};
use ureq::Timeout;

use crate::failure;
use crate::http_client::{HttpClient, Reply};
use crate::upstream::Upstream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Dual,
    ModernOnly,
}

pub struct Server {
    pub era: Era,
    /// The revisions that it accepted or listed, oldest first.
    pub revisions: BTreeSet<String>,
    /// Whether it gives legacy clients a session id.
    pub keeps_sessions: bool,
    /// It has only the transport of 2024-11-05. Its name and capabilities are then not asked for.
    pub is_http_sse: bool,
    pub info: Value,
    pub capabilities: Value,
}

/// What a server that accepted `initialize` answered.
struct Handshake {
    revision: Revision,
    has_session: bool,
    result: Value,
}

impl Server {
    /// Calls no tool, and ends each session that it opens.
    pub fn inspect(upstream: &Upstream) -> Result<Self> {
        let client = HttpClient::new(upstream);
        let no_reply = |error| anyhow!(failure::of_transport(upstream, &error));
        let discovery = match discover(&client) {
            Ok(reply) => reply.response,
            // Some legacy servers never answer a method that they do not know.
            Err(ureq::Error::Timeout(Timeout::Global)) => Value::Null,
            Err(error) => return Err(no_reply(error)),
        };
        let listed = listed_revisions(&discovery);
        let discovered = discovery.get("result").filter(|_| {
            listed.iter().filter_map(|text| Revision::parse(text)).any(Revision::is_modern)
        });

        let (mut handshakes, mut refusal) = (Vec::new(), None);
        for revision in Revision::LEGACY.into_iter().rev() {
            match initialize(&client, revision).map_err(no_reply)? {
                Ok(handshake) => handshakes.push(handshake),
                Err(reply) => refusal = refusal.or(Some(reply)),
            }
        }

        let (era, info, result) = match (discovered, handshakes.first(), refusal) {
            (Some(result), handshake, _) => {
                let era = if handshake.is_some() { Era::Dual } else { Era::ModernOnly };
                (era, &result[meta::META][meta::SERVER_INFO], result)
            }
            (None, Some(Handshake { result, .. }), _) => {
                (Era::Legacy, &result["serverInfo"], result)
            }
            (None, None, Some(reply)) if listed.is_empty() => {
                if matches!(reply.status, 400 | 404 | 405)
                    && matches!(client.endpoint_event(), Ok(Ok(_)))
                {
                    return Self::on_http_sse(upstream);
                }
                bail!(failure::of_reply(upstream, &reply))
            }
            (None, None, _) => bail!(
                "{upstream} has no revision in common with the bridge: it speaks {}.",
                upstream.printable(&listed.join(", "))
            ),
        };
        let accepted = handshakes.iter().map(|handshake| handshake.revision.as_str());
        Ok(Self {
            era,
            revisions: listed.into_iter().chain(accepted).map(str::to_owned).collect(),
            keeps_sessions: handshakes.iter().any(|handshake| handshake.has_session),
            is_http_sse: false,
            info: info.clone(),
            capabilities: result["capabilities"].clone(),
        })
    }

    fn on_http_sse(upstream: &Upstream) -> Result<Self> {
        // Every request to such a URL goes to that very path, so none could reach the endpoint.
        ensure!(
            upstream.secret_target.is_none(),
            "{upstream} has only HTTP+SSE, and its URL has a query or a secret. Use a file of SERVERS and \"type\": \"sse\"."
        );
        Ok(Self {
            era: Era::Legacy,
            revisions: BTreeSet::new(),
            keeps_sessions: true,
            is_http_sse: true,
            info: Value::Null,
            capabilities: Value::Null,
        })
    }

    /// Under `when_needed`, a client that probes gets such a server's refusal, so that it falls back.
    pub fn refuses_probes(&self) -> bool {
        self.era == Era::Legacy && self.keeps_sessions && !self.is_http_sse
    }
}

fn client_info() -> Value {
    json!({"name": "mcp-bridge-check", "version": "1"})
}

fn discover(client: &HttpClient<'_>) -> Result<Reply, ureq::Error> {
    let (method, revision) = (Method::Discover, Revision::NEWEST_MODERN.as_str());
    let params = json!({meta::META: {
        meta::PROTOCOL_VERSION: revision,
        meta::CLIENT_INFO: client_info(),
        meta::CLIENT_CAPABILITIES: {},
    }});
    let headers = [(http::PROTOCOL_VERSION, revision), (mirror::METHOD, method.as_str())];
    client.call(method, params, &headers)
}

/// The revisions in the response to `server/discover`, be it a result or a refusal of ours.
fn listed_revisions(response: &Value) -> Vec<&str> {
    let list = match &response["error"] {
        error if error["code"] == UNSUPPORTED_VERSION => &error["data"]["supported"],
        _ => &response["result"]["supportedVersions"],
    };
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The inner error is the server's refusal.
fn initialize(
    client: &HttpClient<'_>,
    asked: Revision,
) -> Result<Result<Handshake, Reply>, ureq::Error> {
    let params =
        json!({"protocolVersion": asked.as_str(), "capabilities": {}, "clientInfo": client_info()});
    let reply = client.call(Method::Initialize, params, &[])?;
    let result = &reply.response["result"];
    let agreed = result["protocolVersion"].as_str().and_then(Revision::parse);
    if let Some(session_id) = &reply.session_id {
        client.end_session(session_id, agreed.unwrap_or(asked).as_str());
    }
    Ok(match agreed.filter(|revision| !revision.is_modern()) {
        Some(revision) => {
            let has_session = reply.session_id.is_some();
            Ok(Handshake { revision, has_session, result: result.clone() })
        }
        None => Err(reply),
    })
}
