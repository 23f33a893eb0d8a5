//! One server as the gateway serves it: an entry of the file of servers, or the one of `UPSTREAM`.

use anyhow::{Context, Result};
use mcp_bridge::protocol::http;
use serde_json::{Map, Value};

use crate::files::Files;
use crate::options::ServerOptions;
use crate::token;
use crate::upstream::{Terms, Upstream};

const TERMS: Terms = Terms { url: "UPSTREAM", ca: "UPSTREAM_CA", token: "UPSTREAM_TOKEN" };

pub struct Entry {
    /// As the file has it.
    pub name: String,
    /// The name in stats and in Envoy's config.
    pub label: String,
    /// What stands before `/mcp` in its path at the gateway.
    pub prefix: String,
    pub upstream: Upstream,
    pub transport: Transport,
    /// `None` allows every tool.
    pub allowed_tools: Option<Vec<String>>,
    pub forwards_authorization: bool,
    /// The bridge's settings for this server alone.
    pub settings: Map<String, Value>,
}

pub enum Transport {
    StreamableHttp,
    /// The transport of 2024-11-05, with the path of its messages if the operator names it.
    HttpSse {
        messages_path: Option<String>,
    },
}

impl Entry {
    pub fn from_options(options: &ServerOptions, files: &mut Files) -> Result<Self> {
        let url = options.upstream.as_deref();
        let url =
            url.context("Set UPSTREAM to your server's URL, or SERVERS to a file of servers.")?;
        let mut upstream = Upstream::new(url, options.ca.as_deref(), &TERMS, files)?;
        if let Some(token) = token::read(options, files)? {
            upstream.add_header(options.token_header.clone(), token)?;
        }
        Ok(Self {
            name: upstream.to_string(),
            label: "mcp_server".into(),
            prefix: String::new(),
            forwards_authorization: !upstream.has_credential(),
            upstream,
            transport: Transport::StreamableHttp,
            allowed_tools: None,
            settings: Map::new(),
        })
    }

    pub fn path(&self) -> String {
        format!("{}/mcp", self.prefix)
    }

    pub fn is_http_sse(&self) -> bool {
        matches!(self.transport, Transport::HttpSse { .. })
    }

    /// The paths at which an HTTP+SSE server may take messages. A client chooses among these, and
    /// cannot name another, because the server's credential goes with each message.
    pub fn messages_paths(&self) -> Vec<String> {
        let target = self.upstream.target();
        match &self.transport {
            Transport::StreamableHttp => Vec::new(),
            Transport::HttpSse { messages_path: Some(path) } => vec![path.clone()],
            Transport::HttpSse { messages_path: None } => {
                let stream = http::split_target(&target).0;
                let folder = stream.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0;
                USUAL_MESSAGES_PATHS
                    .iter()
                    .map(|path| path.replace("{stream}", stream).replace("{folder}", folder))
                    .collect()
            }
        }
    }
}

/// Where the MCP SDKs and frameworks put it by default.
pub const USUAL_MESSAGES_PATHS: [&str; 6] = [
    "{stream}",
    "{stream}/message",
    "{folder}/message",
    "{folder}/messages",
    "{folder}/messages/",
    "{folder}/mcp/message",
];
