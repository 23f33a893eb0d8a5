//! `bridge_modern_clients: false` lets a dual-era client fall back and keep its features.

use serde_json::json;
use support::sdk::{Client, ConnectOptions, LegacyMode, Release, Server, ServerKind, report_of};
use support::{Envoy, LegacyServer, rpc};

use crate::fixtures::{PYTHON_IS_PINNED, SWITCHED_OFF, config, echo, serving};

#[test]
fn the_request_and_the_servers_refusal_pass_untouched_for_that_server_alone() {
    let gateway = serving(LegacyServer::new().handler());
    let body = format!(" {:#} ", rpc::with_envelope(rpc::tool_call(1, "echo", json!({}))));
    let refused = echo(&gateway.at(SWITCHED_OFF)).body(body.clone()).send();
    assert_eq!(refused.expect_error(400, -32000), "Bad Request: Server not initialized");

    let call = gateway.upstream.last("tools/call");
    assert_eq!(call.text(), body);
    assert_eq!(call.header("mcp-protocol-version"), Some(rpc::MODERN));
    assert_eq!(gateway.upstream.received("initialize").len(), 0);
    echo(&gateway).send().result();
}

#[test]
fn a_dual_era_client_keeps_sampling_only_where_it_is_not_bridged() {
    let server = Server::start(ServerKind::LegacyTs(LegacyMode::SessionsSse));
    let envoy = Envoy::start(config().upstream(server.port()));
    for release in Release::MODERN {
        let sample = |path: &str| {
            let options = ConnectOptions::new(&envoy.url(path)).dual_era().sampling("Hello");
            let options = options.header("authorization", "Bearer alice");
            let mut client = Client::connect(release, &options);
            let outcome = report_of(&client.call_tool("try_sampling", json!({})));
            (client.handshake()["protocolVersion"].clone(), outcome)
        };

        // Only the Python client is known to fall back.
        let (passed, bridged) = match release {
            Release::Py(_) => (vec![SWITCHED_OFF, "/mcp"], PYTHON_IS_PINNED),
            Release::Ts(_) => (vec![SWITCHED_OFF], "/mcp"),
        };
        for path in passed {
            let (revision, outcome) = sample(path);
            assert_eq!(revision, "2025-11-25", "{release} at {path}");
            assert_eq!(outcome["result"]["content"]["text"], "Hello", "{release}: {outcome}");
        }

        let (revision, outcome) = sample(bridged);
        assert_eq!(revision, rpc::MODERN, "{release}");
        assert_eq!(outcome["error"]["code"], -32601, "{release}: {outcome}");
    }
}
