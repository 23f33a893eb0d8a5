//! No request reaches a server that may speak 2026-07-28 with its headers missing or unchecked.

use serde_json::json;
use support::sdk::Era::{Dual, Legacy, ModernOnly};
use support::sdk::ServerKind::RecordingTs;
use support::sdk::{Server, ServerKind};
use support::{Client, Envoy, Request, rpc};

use crate::guarded_server::{GuardedServer, LEGACY_REVISION, initialized};
use crate::rules::{self, ALLOWED_TENANT, ALLOWED_TOOL, DENIED_TENANT, DENIED_TOOL, assert_denied};

#[test]
fn no_header_makes_the_bridge_pass_a_legacy_call_to_a_dual_era_server_unread() {
    let server = GuardedServer::start(RecordingTs(Dual));
    let disguises: [fn(Request) -> Request; 7] = [
        |call| call.header("mcp-session-id", "x"),
        |call| call.header("mcp-session-id", "x").header("mcp-protocol-version", LEGACY_REVISION),
        |call| call.header("mcp-session-id", ""),
        |call| call.header("mcp-session-id", "x").chunked(7),
        |call| call.header("mcp-protocol-version", "1999-01-01"),
        |call| call.header("mcp-protocol-version", "2027-03-01"),
        |call| call.header("expect", "100-continue"),
    ];
    // Each is the first request at a path of its own, and is then sent again.
    for (index, disguise) in disguises.into_iter().enumerate() {
        let client = server.with_defaults().at(&format!("/{index}/mcp"));
        for _ in 0..2 {
            let call = client.post(rpc::tool_call(1, DENIED_TOOL, json!({})));
            let response = disguise(call).send();
            server.assert_nothing_ran();
            if index == 0 {
                assert_denied(&response);
            }
            initialized(&client);
        }
    }
}

#[test]
fn a_rule_on_a_parameter_holds_where_only_the_route_can_list_the_tools() {
    for era in [Dual, Legacy, ModernOnly] {
        let server = Server::start_with(ServerKind::RecordingTs(era), &["--path", "/internal"]);
        let rewrite = "{match: {path: /policy-headers/mcp},
            route: {cluster: mcp_server, timeout: 0s, prefix_rewrite: /internal}}";
        let envoy = Envoy::start(rules::config().route(rewrite).upstream(server.port()));
        let client = envoy.client().at(rules::POLICY_HEADERS_PATH);
        let opened = client.follow(|own| own.post(rpc::initialize(LEGACY_REVISION, json!({}))));
        let session = opened
            .header("mcp-session-id")
            .iter()
            .fold(client, |client, id| client.with_header("mcp-session-id", id));
        let call = |tenant: i64| {
            session
                .follow(|own| own.post(rpc::tool_call(1, ALLOWED_TOOL, json!({"tenant": tenant}))))
        };
        let runs = || {
            let control = Client::new(server.port()).at("/take-runs");
            control.request("POST").body("").send().json().as_array().unwrap().len()
        };

        let refusal = call(DENIED_TENANT);
        assert_eq!(runs(), 0, "{era:?}: {refusal:?}");
        session.follow(|own| own.post(rpc::request(2, "tools/list", json!({})))).result();
        assert_denied(&call(DENIED_TENANT));
        call(ALLOWED_TENANT).result();
        assert_eq!(runs(), 1, "{era:?}");
    }
}
