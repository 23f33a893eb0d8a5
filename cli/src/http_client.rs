//! Sends requests, the way that Envoy will reach the server.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::{http, sse};
use serde_json::{Value, json};
use ureq::http::response::Parts;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, RequestBuilder};

use crate::certificates::{self, Identity};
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

impl Reply {
    fn new(head: &Parts, response: Value) -> Self {
        let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        Self {
            status: head.status.as_u16(),
            location: header("location"),
            session_id: header(http::SESSION_ID),
            response,
        }
    }
}

impl<'a> HttpClient<'a> {
    pub fn new(upstream: &'a Upstream) -> Self {
        let roots = upstream.trust.iter().flat_map(|trust| &trust.certificates);
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(certificates::crypto_provider()))
            .client_cert(upstream.identity.as_ref().and_then(client_certificate))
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
            .with_headers(self.agent.post(self.url()), headers)
            .header(http::CONTENT_TYPE, http::JSON)
            .header(http::ACCEPT, http::JSON_OR_EVENT_STREAM)
            .send(body.to_string())?;
        let (head, body) = response.into_parts();
        let is_stream = is_stream(&body);
        let reader = body.into_reader().take(MAX_REPLY_BYTES as u64);
        let response = if is_stream { read_stream(reader) } else { read_json(reader) }?;
        Ok(Reply::new(&head, response.unwrap_or_default()))
    }

    /// The document at another path of the same origin, or null if there is none.
    pub fn get_json(&self, path: &str) -> Result<Value, ureq::Error> {
        let mut response = self.agent.get(self.upstream.origin() + path).call()?;
        Ok(serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default())
    }

    /// Opens an HTTP+SSE stream, and gives the URL in its `endpoint` event.
    pub fn endpoint_event(&self) -> Result<Result<String, Reply>, ureq::Error> {
        let headers = [(http::ACCEPT, http::EVENT_STREAM)];
        let (head, body) =
            self.with_headers(self.agent.get(self.url()), &headers).call()?.into_parts();
        if head.status == 200 && is_stream(&body) {
            for line in BufReader::new(body.into_reader().take(MAX_REPLY_BYTES as u64)).lines() {
                if let Some(url) = line?.strip_prefix("data:") {
                    return Ok(Ok(url.trim().to_owned()));
                }
            }
        }
        Ok(Err(Reply::new(&head, Value::Null)))
    }

    /// A server may refuse this, and then ends the session by its own timeout.
    pub fn end_session(&self, session_id: &str, revision: &str) {
        let headers = [(http::SESSION_ID, session_id), (http::PROTOCOL_VERSION, revision)];
        let _ = self.with_headers(self.agent.delete(self.url()), &headers).call();
    }

    fn with_headers<Kind>(
        &self,
        mut request: RequestBuilder<Kind>,
        headers: &[(&str, &str)],
    ) -> RequestBuilder<Kind> {
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        for (name, value) in &self.upstream.headers {
            request = request.header(name, value.reveal());
        }
        request
    }

    fn url(&self) -> String {
        self.upstream.origin() + &self.upstream.target()
    }
}

fn client_certificate(identity: &Identity) -> Option<ClientCert> {
    let chain = parse_pem(identity.chain.text.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let key = PrivateKey::from_pem(identity.key.text.as_bytes()).ok()?;
    Some(ClientCert::new_with_certs(&chain.collect::<Vec<_>>(), key))
}

fn is_stream(body: &Body) -> bool {
    body.mime_type().is_some_and(|name| name.eq_ignore_ascii_case(http::EVENT_STREAM))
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
