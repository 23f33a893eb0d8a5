//! Sends JSON-RPC requests over Streamable HTTP, the way that Envoy will reach the server.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::{http, sse};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, RequestBuilder};

use crate::upstream::Upstream;

/// The `connect_timeout` of the shipped Envoy config.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct HttpClient<'a> {
    agent: Agent,
    upstream: &'a Upstream,
}

pub struct Reply {
    pub status: u16,
    pub location: Option<String>,
    pub session_id: Option<String>,
    /// The JSON-RPC response, or null if the body holds none.
    pub response: Value,
}

impl<'a> HttpClient<'a> {
    pub fn new(upstream: &'a Upstream) -> Self {
        let roots = upstream.trust.iter().flat_map(|trust| &trust.certificates);
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but is quick to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::from(roots.map(|root| Certificate::from_der(root).to_owned())))
            .build();
        // Envoy follows no redirect and uses no proxy, so a check that did would mislead.
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .user_agent("mcp-bridge")
            .build();
        Self { agent: config.into(), upstream }
    }

    pub fn call(
        &self,
        method: Method,
        params: Value,
        headers: &[(&str, &str)],
    ) -> Result<Reply, ureq::Error> {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method.as_str(), "params": params});
        let response = self
            .with_headers(self.agent.post(self.upstream.to_string()), headers)
            .header(http::CONTENT_TYPE, http::JSON)
            .header(http::ACCEPT, http::JSON_OR_EVENT_STREAM)
            .send(body.to_string())?;
        let (head, body) = response.into_parts();
        let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let is_stream =
            body.mime_type().is_some_and(|name| name.eq_ignore_ascii_case(http::EVENT_STREAM));
        let reader = body.into_reader().take(MAX_REPLY_BYTES as u64);
        let response = if is_stream { read_stream(reader) } else { read_json(reader) }?;
        Ok(Reply {
            status: head.status.as_u16(),
            location: header("location"),
            session_id: header(http::SESSION_ID),
            response: response.unwrap_or_default(),
        })
    }

    /// A server may refuse this, and then ends the session by its own timeout.
    pub fn end_session(&self, session_id: &str, revision: &str) {
        let headers = [(http::SESSION_ID, session_id), (http::PROTOCOL_VERSION, revision)];
        let _ = self.with_headers(self.agent.delete(self.upstream.to_string()), &headers).call();
    }

    fn with_headers<Body>(
        &self,
        mut request: RequestBuilder<Body>,
        headers: &[(&str, &str)],
    ) -> RequestBuilder<Body> {
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        match &self.upstream.token {
            Some(token) => request.header(&token.header, [token.prefix(), token.secret()].concat()),
            None => request,
        }
    }
}

fn read_json(mut reader: impl Read) -> Result<Option<Value>, ureq::Error> {
    let mut body = Vec::new();
    reader.read_to_end(&mut body)?;
    Ok(as_response(&body))
}

/// Stops at the response, because some servers leave the stream open after it.
fn read_stream(mut reader: impl Read) -> Result<Option<Value>, ureq::Error> {
    let (mut framer, mut buffer) = (sse::Framer::new(MAX_REPLY_BYTES), [0; 8192]);
    loop {
        let length = reader.read(&mut buffer)?;
        if length == 0 {
            return Ok(None);
        }
        let mut chunk = &buffer[..length];
        while let Ok(Some(item)) = framer.next(&mut chunk) {
            if let sse::Item::Message(data) = item
                && let Some(response) = as_response(&data)
            {
                return Ok(Some(response));
            }
        }
    }
}

fn as_response(bytes: &[u8]) -> Option<Value> {
    let message: Value = serde_json::from_slice(bytes).ok()?;
    let has_outcome = message["result"].is_object() || message["error"]["code"].is_i64();
    (message["jsonrpc"] == "2.0" && has_outcome).then_some(message)
}
