//! The paths that the gateway serves, and its answer on any other.

use serde_json::{Value, json};

use crate::entry::Entry;
use crate::gateway::{Gateway, Snapshot};

/// No server's label has a space.
pub const OTHER_PATH: &str = "other path";

pub fn other_path_text(gateway: &Gateway) -> String {
    let endpoint = if gateway.has_servers_file() { "/<name>/mcp" } else { "/mcp" };
    format!("The MCP endpoint is {endpoint}.\n")
}

/// An entry's endpoint at the gateway, and then its HTTP+SSE stream if it has one.
pub fn paths(snapshot: &Snapshot, index: usize, entry: &Entry) -> Vec<String> {
    let stream = match snapshot.setting(index, "sse_path").as_str() {
        Some(path) => Some(path.to_owned()),
        None => entry.is_http_sse().then(|| format!("{}/sse", entry.prefix)),
    };
    [entry.path()].into_iter().chain(stream).collect()
}

pub fn direct_response(name: &str, matcher: Value, status: u16, text: &str) -> Value {
    let response = json!({"status": status, "body": {"inline_string": text}});
    json!({"name": name, "match": matcher, "direct_response": response})
}
