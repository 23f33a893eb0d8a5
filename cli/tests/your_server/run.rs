//! `run` between real clients and servers.

use serde_json::json;
use support::sdk::{Client, ConnectOptions, Era, Release, Server, ServerKind, text_of};
use support::{ModernServer, Upstream, rpc};

use crate::command::{Gateway, assert_has, mcp_bridge};
use crate::servers::{Scheme, SdkServer};
use crate::tls::{Ca, TlsPort, certificate_for};

const LEGACY_CLIENT: Release = Release::Ts("1.32.3");
const MODERN_CLIENT: Release = Release::Ts("2.6.0");

/// Neither client lists the tools, so each bridged call needs a callout to reach the server too.
fn assert_serves_both_eras(era: Era, path: &'static str) {
    let server = SdkServer::start(era, path);
    for scheme in [Scheme::Http, Scheme::Https] {
        let gateway = Gateway::start(&mut server.command("run", scheme));
        assert_has(&gateway.log(), &format!("Point clients at {}.", gateway.url()));
        server.tls.take_server_names();

        let mut legacy = Client::connect(LEGACY_CLIENT, &ConnectOptions::new(&gateway.url()));
        let result = legacy.call_tool("read_records", json!({"region": "eu"}));
        assert_eq!(text_of(&result), "read_records");
        let call = rpc::tool_call(1, "delete_records", json!({}));
        let modern = gateway.client().with_header("authorization", "Bearer own");
        assert_eq!(text_of(&modern.post_modern(call).send().result()), "delete_records");

        let runs = server.take_runs();
        let hosts: Vec<_> = runs.iter().map(|run| run["headers"]["host"].clone()).collect();
        assert_eq!(hosts, vec![json!(server.authority(scheme)); 2]);
        assert_eq!(runs[0]["headers"]["mcp-param-region"] == "eu", era.is_modern());
        let mut server_names = server.tls.take_server_names();
        server_names.dedup();
        let expected = (scheme == Scheme::Https).then(|| Some("localhost".to_owned()));
        assert_eq!(server_names, expected.as_slice());
    }
}

macro_rules! over_http_and_https {
    ($($name:ident: $era:ident, $path:literal;)*) => {$(
        #[test]
        #[ignore = "slow; `make test-command` runs it"]
        fn $name() {
            assert_serves_both_eras(Era::$era, $path);
        }
    )*};
}

over_http_and_https! {
    modern_only_at_root: ModernOnly, "/";
    dual_era_at_mcp: Dual, "/mcp";
    legacy_at_api_v1: Legacy, "/api/v1";
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_pinned_client_is_shut_out_as_announced_and_the_remedy_lets_it_in() {
    let server = SdkServer::start(Era::Legacy, "/api/v1");
    let gateway = Gateway::start(&mut server.command("run", Scheme::Http));
    assert_has(&gateway.log(), "MODERN_ONLY_CLIENTS");
    let options = ConnectOptions::new(&gateway.url());
    assert!(Client::try_connect(MODERN_CLIENT, &options).is_err());
    let dual_era = Client::connect(MODERN_CLIENT, &options.dual_era());
    assert_eq!(dual_era.handshake()["protocolVersion"], "2025-11-25");

    let mut command = server.command("run", Scheme::Http);
    let gateway = Gateway::start(command.env("MODERN_ONLY_CLIENTS", "other, driver-ts"));
    let options = ConnectOptions::new(&gateway.url()).header("authorization", "Bearer own");
    let mut pinned = Client::connect(MODERN_CLIENT, &options);
    assert_eq!(text_of(&pinned.call_tool("read_records", json!({}))), "read_records");
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn envoy_verifies_the_issuer_and_the_name() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let (ca, other_ca) = (Ca::new("Private CA"), Ca::new("Other CA"));
    let cases = [
        (&other_ca, "localhost", "localhost", 503),
        (&ca, "other.test", "localhost", 503),
        (&ca, "127.0.0.1", "127.0.0.1", 200),
    ];
    for (issuer, certified, host, status) in cases {
        let tls = TlsPort::start(issuer, certificate_for(certified), upstream.port());
        let mut command = mcp_bridge("run", &format!("https://{host}:{}/mcp", tls.port));
        let gateway = Gateway::start(command.env("UPSTREAM_CA", ca.file()));

        let response = gateway.client().post(rpc::initialize("2025-11-25", json!({}))).send();

        assert_eq!(response.status, status, "{response:?}");
        assert_eq!(upstream.take_requests().is_empty(), status == 503);
        assert_eq!(gateway.log().contains("Warning: The certificate of"), status == 503);
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn envoy_reaches_a_server_that_needs_p384_and_ed25519() {
    let (upstream, ca) = (Upstream::start(ModernServer::new().handler()), Ca::new("Private CA"));
    let tls = TlsPort::start_with_rare_algorithms(&ca, upstream.port());
    let mut command = mcp_bridge("run", &format!("https://localhost:{}/mcp", tls.port));
    Gateway::start(command.env("UPSTREAM_CA", ca.file())).client().session("2025-11-25");
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_dual_era_server_that_keeps_sessions_serves_legacy_clients_itself() {
    let server = Server::start(ServerKind::RecordingPy(Era::Dual));
    let gateway = Gateway::start(&mut mcp_bridge("run", &server.url()));
    let session = gateway.client().session("2025-11-25");
    assert!(!session.id.starts_with("mcpb"), "the bridge made the session {}", session.id);
    assert_eq!(text_of(&session.call_tool("read_records", json!({})).result()), "read_records");
}
