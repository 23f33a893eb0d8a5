//! Modern callers of the Rust SDK's server, which refuses a request that has no session with 422.

use serde_json::json;
use support::sdk::{Server, ServerKind};
use support::{Envoy, EnvoyConfig, rpc};

#[test]
fn a_caller_with_a_new_token_is_served_without_a_discovery() {
    let server = Server::start(ServerKind::Rmcp);
    for policy_headers in [false, true] {
        let settings = json!({"servers": [{"name": "rmcp", "path": "/mcp", "policy_headers": policy_headers}]});
        let envoy = Envoy::start(EnvoyConfig::new().bridge(settings).upstream(server.port()));
        for token in ["Bearer first", "Bearer refreshed", "Bearer refreshed again"] {
            let client = envoy.client().with_header("authorization", token);
            let call = client.post_modern(rpc::tool_call(1, "echo", json!({"text": token})));
            assert_eq!(call.send().result()["content"][0]["text"], token);
        }
    }
}
