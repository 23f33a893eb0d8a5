//! Who is translated, by `translate` and by what is known of the client.

use serde_json::json;
use support::rpc::MODERN;
use support::sdk::{self, ConnectOptions, LegacyMode, Release, Server, ServerKind, text_of};
use support::{Call, Client, Envoy, EnvoyConfig, LegacyServer, ModernServer, Response};

use crate::fixtures::*;

const TYPESCRIPT: Release = Release::Ts("2.6.0");
const PYTHON: Release = Release::Py("2.4.1");

fn dual_era(legacy: LegacyServer) -> impl Fn(Call) + Send + Sync + 'static {
    let modern = ModernServer::new();
    move |call| {
        if call.meta("protocolVersion").is_null() { legacy.serve(call) } else { modern.serve(call) }
    }
}

/// Opens a legacy session, calls a tool in it, and returns its id.
#[track_caller]
fn working_session(client: &Client) -> String {
    let initialized = initialize(client);
    assert_eq!(initialized.result()["protocolVersion"], LATEST);
    let id = initialized.header("mcp-session-id").expect("a session id");
    let session =
        client.with_header("mcp-session-id", id).with_header("mcp-protocol-version", LATEST);
    assert_echoed(&session.post(echo_call()).send());
    id.to_owned()
}

#[track_caller]
fn assert_bridged(probe: &Response) {
    assert_eq!(probe.result()["supportedVersions"], json!([MODERN]));
}

#[track_caller]
fn assert_refused_by_the_server(probe: &Response) {
    assert_eq!(probe.expect_error(400, -32000), "Bad Request: Server not initialized");
    assert_eq!(probe.message()["id"], 1);
}

#[test]
fn a_legacy_client_keeps_a_dual_era_servers_session_only_when_needed() {
    for (name, prefix) in [("plain", "mcpb"), ("when-needed", "legacy-")] {
        let gateway = named(name, dual_era(LegacyServer::new()));
        for _ in 0..2 {
            let id = working_session(&gateway);
            assert!(id.starts_with(prefix), "{name}: {id}");
        }
    }
}

#[test]
fn a_legacy_client_is_bridged_to_a_server_that_has_no_session_for_it() {
    let gateways = [
        named("when-needed", ModernServer::new().handler()),
        named("when-needed", dual_era(LegacyServer::new().without_sessions())),
    ];
    for gateway in gateways {
        assert!(working_session(&gateway).starts_with("mcpb"));
        assert_eq!(gateway.upstream.last("tools/call").meta("protocolVersion"), MODERN);
    }
}

#[test]
fn a_probe_gets_the_refusal_of_a_server_with_sessions_when_needed() {
    let gateway = named("when-needed", LegacyServer::new().handler());
    for client in [gateway.client.clone(), with_token(&gateway, "a"), with_token(&gateway, "a")] {
        assert_refused_by_the_server(&discover(&client));
    }
}

#[test]
fn a_probe_is_bridged_when_possible_or_for_a_named_client_or_with_no_sessions() {
    assert_bridged(&discover(&named("plain", LegacyServer::new().handler())));
    assert_bridged(&discover(&named("modern-only", LegacyServer::new().handler())));
    assert_bridged(&discover(&named(
        "when-needed",
        LegacyServer::new().without_sessions().handler(),
    )));
}

#[test]
fn a_modern_client_that_does_not_probe_is_bridged_when_needed() {
    let gateway = named("when-needed", LegacyServer::new().handler());
    assert!(session_used(&gateway.upstream, &gateway).starts_with("legacy-"));
}

#[track_caller]
fn assert_probe_passes_when_initialize_meets(failure: fn(Call)) {
    let gateway = named("plain", LegacyServer::new().handler());
    // Until a handshake has shown the server to be legacy, the request would pass anyway.
    assert_bridged(&discover(&with_token(&gateway, "earlier")));
    gateway.upstream.set_handler(LegacyServer::new().on("initialize", failure).handler());
    assert_refused_by_the_server(&discover(&with_token(&gateway, "later")));
}

#[test]
fn a_probe_gets_the_servers_own_answer_after_a_failed_handshake() {
    assert_probe_passes_when_initialize_meets(|call| call.reply(500, "out of sessions"));
}

#[test]
fn a_probe_gets_the_servers_own_answer_after_a_refused_handshake() {
    assert_probe_passes_when_initialize_meets(|call| call.error(200, -32602, "Unsupported client"));
}

#[test]
fn a_probe_gets_the_servers_own_answer_after_a_malformed_handshake() {
    assert_probe_passes_when_initialize_meets(|call| call.result(json!({"unexpected": true})));
}

#[track_caller]
fn assert_falls_back_and_keeps_everything(release: Release, url: &str) {
    let options = ConnectOptions::new(url).dual_era().eliciting(json!({"name": "Ada"}));
    let mut client = sdk::Client::connect(release, &options);
    assert_eq!(client.handshake()["protocolVersion"], LATEST, "{release}");
    assert_counts_to(&mut client, 3);
    assert!(text_of(&client.call_tool("try_elicitation", json!({}))).contains("Ada"));
}

#[test]
fn sdk_clients_fall_back_unless_they_may_be_pinned() {
    let server = Server::start(ServerKind::LegacyTs(LegacyMode::SessionsSse));
    let servers = json!([
        {"name": "plain", "path": "/plain/mcp", "translate": "when_possible"},
        {"name": "named", "path": "/named/mcp", "modern_only_clients": ["driver-ts"]},
    ]);
    let settings = json!({"translate": "when_needed", "servers": servers});
    let envoy = Envoy::start(EnvoyConfig::new().bridge(settings).upstream(server.port()));

    assert_falls_back_and_keeps_everything(PYTHON, &envoy.url("/plain/mcp"));
    assert_falls_back_and_keeps_everything(TYPESCRIPT, &envoy.url("/mcp"));
    for path in ["/plain/mcp", "/named/mcp"] {
        let pinned = ConnectOptions::new(&envoy.url(path)).header("authorization", "Bearer a");
        assert_counts_to(&mut sdk::Client::connect(TYPESCRIPT, &pinned), 3);
    }
}
