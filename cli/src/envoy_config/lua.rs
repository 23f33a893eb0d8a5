//! The two Lua filters, for what Envoy's config cannot say.

use serde_json::{Value, json};

use super::{Form, extension};
use crate::entry::{Entry, Transport, USUAL_MESSAGES_PATHS};

/// Also the name of the route metadata that it reads.
pub const COOKIES_FILTER: &str = "mcp_bridge_cookies";

pub fn cookies_filter() -> Value {
    filter(COOKIES_FILTER, include_str!("cookies.lua"))
}

/// Only a server with a secret path, a query or HTTP+SSE needs it.
pub fn target_filter(entry: &Entry, form: Form) -> Option<Value> {
    let upstream = &entry.upstream;
    let target = match &upstream.secret_target {
        Some(secret) if form == Form::Printable => {
            format!("os.getenv({})", string(&secret.variable))
        }
        None if !entry.is_http_sse() => return None,
        _ => string(&upstream.target()),
    };
    let messages_paths = match &entry.transport {
        Transport::StreamableHttp => Vec::new(),
        Transport::HttpSse { messages_path: Some(path) } => vec![string(path)],
        Transport::HttpSse { messages_path: None } => USUAL_MESSAGES_PATHS.map(string).into(),
    };
    let source = format!(
        "local target = {target}\nlocal gateway_path = {}\nlocal messages_paths = {{{}}}\n{}",
        string(&entry.path()),
        messages_paths.join(", "),
        include_str!("target.lua")
    );
    Some(filter("mcp_bridge_target", &source))
}

fn filter(name: &str, source: &str) -> Value {
    json!({
        "name": name,
        "typed_config": {
            "@type": extension("filters.http.lua.v3.Lua"),
            "default_source_code": {"inline_string": source},
        },
    })
}

/// A Lua string literal.
fn string(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}
