//! A tool that has run is not run again, whatever status its failure has.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use support::sdk::{self, ConnectOptions, Release, Server, ServerKind, text_of};
use support::{Call, CookieJar, Envoy, EnvoyConfig, Gateway, LegacyServer, rpc};

use crate::fixtures::*;

#[test]
fn a_python_tool_that_charges_and_then_lacks_a_method_charges_once() {
    let server = Server::start(ServerKind::DualEraPy);
    let config = EnvoyConfig::new().bridge(json!({"translate": "when_possible"}));
    let envoy = Envoy::start(config.upstream(server.port()));
    for (release, charges) in [(Release::Py("1.30.0"), "1"), (Release::Ts("1.32.3"), "2")] {
        let options = ConnectOptions::new(&envoy.url("/mcp")).eliciting(json!({"name": "Ada"}));
        let mut client = sdk::Client::connect(release, &options);
        let error = client.try_call_tool("pay", json!({})).unwrap_err();
        assert!(error.code == Some(-32601) && error.message.contains("ledger"), "{error:?}");
        assert_eq!(text_of(&client.call_tool("charges", json!({}))), charges, "{release}");
    }
}

/// As a web framework's handler of all exceptions does.
fn fail_with_no_id(call: Call, status: u16, message: &str) {
    let error = json!({"code": -32603, "message": message});
    call.reply_json(status, json!({"jsonrpc": "2.0", "id": null, "error": error}));
}

#[test]
fn a_legacy_servers_tool_that_runs_and_then_fails_runs_once() {
    let failures: [(u16, fn(Call)); 12] = [
        (500, |call| fail_with_no_id(call, 500, "Internal error: database session was closed")),
        (500, |call| fail_with_no_id(call, 500, "Could not initialize the mailer")),
        (404, |call| fail_with_no_id(call, 404, "Session not found")),
        (403, |call| fail_with_no_id(call, 403, "This login session lacks the scope admin")),
        (404, |call| call.reply(404, "")),
        (404, |call| call.reply_json(404, r#"{"detail":"No such order"}"#)),
        (404, |call| call.reply_json(404, r#"{"detail":"No such checkout session"}"#)),
        (400, |call| call.error(400, -32000, "Declined")),
        (400, |call| call.error(400, -32600, "The card's session has expired")),
        (410, |call| call.reply(410, "")),
        (401, |call| call.error(401, -32000, "The bank refuses")),
        (503, |call| call.error(503, -32001, "The bank is away")),
    ];
    for (status, fail) in failures {
        for server in [LegacyServer::new(), LegacyServer::new().without_sessions()] {
            let runs = Arc::new(AtomicUsize::new(0));
            let counter = Arc::clone(&runs);
            let server = with_count_tool(server).on("tools/call", move |call| {
                counter.fetch_add(1, Ordering::Relaxed);
                fail(call);
            });
            let gateway = Gateway::new(server.handler());
            let (ada, mut jar) = (with_token(&gateway, "ada"), CookieJar::new(&gateway));
            let legacy_call =
                |client: &support::Client| client.post(rpc::tool_call(1, "count", json!({})));
            let opened = gateway.follow(|client| client.post(rpc::initialize(LATEST, json!({}))));
            let legacy = opened
                .header("mcp-session-id")
                .iter()
                .fold(gateway.client.clone(), |own, id| own.with_header("mcp-session-id", id));

            for round in 0..2 {
                let responses = [ada.follow(count), jar.send(count), legacy.follow(legacy_call)];
                assert_eq!(runs.swap(0, Ordering::Relaxed), 3, "round {round}: {responses:#?}");
                assert_eq!(
                    responses.each_ref().map(|own| own.status),
                    [status; 3],
                    "{responses:#?}"
                );
            }
        }
    }
}
