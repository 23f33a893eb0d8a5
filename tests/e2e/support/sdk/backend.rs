//! Servers that can be reached only through a route's rewrites and added key.

use serde_json::json;

use super::{Server, ServerKind};
use crate::{Client, EnvoyConfig};

pub const PATH: &str = "/internal/rpc";
pub const HOST: &str = "localhost";
pub const KEY_HEADER: &str = "x-backend-key";
pub const KEY: &str = "example-key";

/// Starts `ModernTs`, `ModernPy` or `LegacyTs`, and checks that it refuses a wrong path, host or key.
pub fn start(kind: ServerKind) -> Server {
    let server = Server::start_with(kind, &["--backend"]);
    let routed =
        Client::new(server.port()).at(PATH).with_header("host", HOST).with_header(KEY_HEADER, KEY);
    let wrong = [
        routed.at("/mcp"),
        routed.with_header("host", "127.0.0.1"),
        routed.with_header(KEY_HEADER, ""),
    ];
    assert_eq!(wrong.map(|client| client.post("{}").send().status), [404, 421, 401]);
    server
}

/// Sends every request by a route that rewrites the path and the host, and adds the key.
pub fn routed(config: EnvoyConfig) -> EnvoyConfig {
    let route = json!({
        "match": {"prefix": "/"},
        "route": {
            "cluster": "mcp_server",
            "timeout": "0s",
            "regex_rewrite": {"pattern": {"regex": "^.+$"}, "substitution": PATH},
            "host_rewrite_literal": HOST,
        },
        "request_headers_to_add": [{"header": {"key": KEY_HEADER, "value": KEY}}],
    });
    config.route(&route.to_string())
}
