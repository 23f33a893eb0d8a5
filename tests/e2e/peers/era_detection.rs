//! Replies and headers that say nothing about a peer's era.

use serde_json::json;
use support::{Call, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::{
    LATEST, assert_serves_legacy_client, assert_serves_modern_client, discover, serving, signed_in,
};

fn redirecting(status: u16, serve: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    serving(move |call| match call.path.as_str() {
        "/mcp" => call.with_header("location", "/mcp/").reply(status, ""),
        _ => serve(call),
    })
}

fn dual_era_server() -> impl Fn(Call) {
    let (modern, legacy) = (ModernServer::new(), LegacyServer::new());
    move |call| {
        if call.meta("protocolVersion").is_null() { legacy.serve(call) } else { modern.serve(call) }
    }
}

#[test]
fn a_redirect_does_not_make_a_dual_era_server_legacy() {
    for status in [301, 302, 307, 308] {
        let gateway = redirecting(status, dual_era_server());
        let redirect = discover(&gateway).send();
        assert_eq!((redirect.status, redirect.header("location")), (status, Some("/mcp/")));

        assert_serves_modern_client(&gateway.at("/mcp/"));
        let handshakes = gateway.upstream.received("initialize");
        assert!(handshakes.iter().all(|request| request.path == "/mcp"), "{handshakes:#?}");
    }
}

#[test]
fn a_legacy_client_follows_a_modern_servers_redirect() {
    let gateway = redirecting(307, ModernServer::new().handler());
    let redirect = gateway.post(rpc::initialize(LATEST, json!({}))).send();
    assert_eq!((redirect.status, redirect.header("location")), (307, Some("/mcp/")));
    assert_serves_legacy_client(&gateway.at("/mcp/"));
}

#[test]
fn a_modern_client_follows_a_legacy_servers_redirect() {
    let gateway = redirecting(307, LegacyServer::new().handler());
    let redirect = discover(&gateway).send();
    assert_eq!((redirect.status, redirect.header("location")), (307, Some("/mcp/")));
    assert_serves_modern_client(&gateway.at("/mcp/"));
}

#[test]
fn an_initialize_with_the_modern_version_header_passes_to_a_legacy_server() {
    let gateway = serving(LegacyServer::new().handler());
    let initialize = rpc::initialize(LATEST, json!({}));
    let response = gateway.post(&initialize).header("mcp-protocol-version", rpc::MODERN).send();

    assert_eq!(response.result()["protocolVersion"], LATEST);
    assert!(response.header("mcp-session-id").unwrap().starts_with("legacy-"), "{response:?}");
    assert_eq!(gateway.upstream.last("initialize").text(), initialize.to_string());
}

#[test]
fn an_initialize_with_the_modern_version_header_is_bridged_to_a_modern_server() {
    let gateway = serving(ModernServer::new().handler());
    assert_serves_legacy_client(&gateway.with_header("mcp-protocol-version", rpc::MODERN));
}

/// A legacy server behind a list of allowed methods, which accepts one token.
fn refusing_discover(status: u16) -> Gateway {
    let server = LegacyServer::new();
    serving(move |call| {
        if call.kind() == "server/discover" || call.header("authorization") != Some("Bearer ada") {
            return call.with_header("www-authenticate", "Bearer").reply(status, "Not allowed");
        }
        server.serve(call);
    })
}

#[test]
fn a_server_that_forbids_only_discover_serves_both_eras() {
    assert_serves_modern_client(&signed_in(&refusing_discover(403)));
    assert_serves_legacy_client(&signed_in(&refusing_discover(403)));
}

#[test]
fn a_token_that_cannot_initialize_either_gets_the_servers_refusal() {
    for status in [401, 403] {
        let gateway = refusing_discover(status);
        let response = discover(&gateway.with_header("authorization", "Bearer other")).send();
        assert_eq!(
            (response.status, response.header("www-authenticate")),
            (status, Some("Bearer"))
        );
    }
}

#[test]
fn a_call_that_has_run_and_failed_at_400_is_not_repeated_while_the_era_is_unknown() {
    let server = LegacyServer::new()
        .without_sessions()
        .on("server/discover", |call| call.reply(403, ""))
        .on("tools/call", |call| call.error(400, -32603, "The payment failed halfway"));
    let gateway = serving(server.handler());

    let response = signed_in(&gateway).post_modern(rpc::tool_call(1, "echo", json!({}))).send();
    response.expect_error(400, -32603);
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}
