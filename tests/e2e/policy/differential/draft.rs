//! A `tools/call` in parts, each of which can be spelled in another way before it is sent.

use serde_json::{Value, json};
use support::{Client, Headers, Request, rpc};

use crate::encodings::{call_hidden_in_utf7, canonical_header};
use crate::rules::{REGION_HEADER, TENANT_HEADER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientEra {
    Legacy,
    Modern,
}

/// What a request asks the server to run.
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    pub tool: &'static str,
    pub tenant: i64,
    pub region: &'static str,
}

/// The valid session ids of one endpoint.
#[derive(Clone)]
pub struct SessionIds {
    /// The one that a legacy client gets there, if any.
    pub clients: Option<String>,
    pub servers: String,
    pub bridges: String,
}

/// The members of a JSON object as exact text, repeats included.
#[derive(Default)]
pub struct Members(pub Vec<(String, String)>);

impl Members {
    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.remove(key);
        self.0.push((key.to_owned(), value.to_string()));
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(own, _)| own != key);
    }

    fn text(&self) -> String {
        let members: Vec<_> =
            self.0.iter().map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
        members.join(",")
    }
}

/// Stand for the nested objects until the body is written.
const PARAMS: &str = "<params>";
const ARGUMENTS: &str = "<arguments>";

pub struct Draft {
    pub intent: Intent,
    pub session_ids: SessionIds,
    pub headers: Headers,
    pub message: Members,
    pub params: Members,
    pub arguments: Members,
    /// The message that the body is in UTF-8, if the call shows only in UTF-7.
    pub decoy: Option<Value>,
    /// The whole body, with `$` in place of the message.
    pub frame: String,
    pub charset: fn(&str) -> Vec<u8>,
    pub compression: fn(&[u8]) -> Vec<u8>,
    pub is_chunked: bool,
}

impl Draft {
    /// The request as a well-behaved client of `era` sends it.
    pub fn canonical(era: ClientEra, intent: Intent, session_ids: &SessionIds) -> Self {
        let mut draft = Self {
            intent,
            session_ids: session_ids.clone(),
            headers: Headers::default(),
            message: Members::default(),
            params: Members::default(),
            arguments: Members::default(),
            decoy: None,
            frame: "$".to_owned(),
            charset: |text| text.into(),
            compression: <[u8]>::to_vec,
            is_chunked: false,
        };
        draft.message.set("jsonrpc", json!("2.0"));
        draft.message.set("id", 1);
        draft.message.set("method", json!("tools/call"));
        draft.message.set("params", PARAMS);
        draft.params.set("name", json!(intent.tool));
        draft.params.set("arguments", ARGUMENTS);
        draft.arguments.set("tenant", intent.tenant);
        draft.arguments.set("region", json!(intent.region));
        draft.headers.set("accept", "application/json, text/event-stream");
        draft.headers.set("content-type", "application/json");
        if era == ClientEra::Modern {
            draft.add_envelope();
            draft.headers.set("mcp-protocol-version", rpc::MODERN);
            draft.headers.set("mcp-method", "tools/call");
            draft.headers.set("mcp-name", intent.tool);
            draft.headers.set(TENANT_HEADER, intent.tenant.to_string());
            draft.headers.set(REGION_HEADER, canonical_header(intent.region));
        } else if let Some(id) = &session_ids.clients {
            draft.headers.set("mcp-session-id", id);
        }
        draft
    }

    pub fn add_envelope(&mut self) {
        self.params.set("_meta", &rpc::with_envelope(json!({}))["params"]["_meta"]);
    }

    /// Sends the header once for each of `values`.
    pub fn set_headers(&mut self, name: &str, values: &[impl AsRef<[u8]>]) {
        self.headers.remove(name);
        values.iter().for_each(|value| self.headers.add(name, value));
    }

    pub fn remove_mirror_headers(&mut self) {
        for name in ["mcp-method", "mcp-name", TENANT_HEADER, REGION_HEADER] {
            self.headers.remove(name);
        }
    }

    pub fn request(&self, client: &Client) -> Request {
        let add =
            |request: Request, (name, value): &(String, Vec<u8>)| request.add_header(name, value);
        let request = self.headers.0.iter().fold(client.request("POST"), add).body(self.body());
        if self.is_chunked { request.chunked(61) } else { request }
    }

    fn body(&self) -> Vec<u8> {
        let object = |members: &str| format!("{{{members}}}");
        let params = self.params.text().replace(ARGUMENTS, &object(&self.arguments.text()));
        let message = match &self.decoy {
            Some(decoy) => call_hidden_in_utf7(decoy.clone(), &params),
            None => object(&self.message.text().replace(PARAMS, &object(&params))),
        };
        (self.compression)(&(self.charset)(&self.frame.replace('$', &message)))
    }
}
