//! What bridging loses is counted, and the log names the setting to change.

use std::net::Ipv4Addr;

use serde_json::json;
use support::{Connection, EnvoyConfig, Gateway, LegacyServer, wait_for};

use crate::fixtures::*;

/// Gives every request one credential, as a gateway does that holds the backend's token.
const SHARED_TOKEN: &str = r#"
    name: shared_token
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
      default_source_code:
        inline_string: |
          function envoy_on_request(handle)
            handle:headers():replace("authorization", "Bearer gateway")
          end
"#;

fn legacy_server(config: EnvoyConfig) -> Gateway {
    Gateway::dedicated(config, LegacyServer::new().handler())
}

fn when_possible() -> EnvoyConfig {
    EnvoyConfig::new().bridge(json!({"translate": "when_possible"}))
}

#[track_caller]
fn assert_only_loss(gateway: &Gateway, reason: &str, setting: &str) {
    let envoy = &gateway.envoy;
    envoy.wait_for_stat(&format!("mcp_bridge.losses.server.default.reason.{reason}"), 1);
    assert_eq!(envoy.stat("mcp_bridge.losses"), 1, "{:?}", envoy.stats());
    wait_for(&format!("a warning that names {setting}"), || {
        let is_it = |line: &&str| line.contains("[warning][wasm]") && line.contains(setting);
        envoy.log().lines().find(is_it).map(drop)
    });
}

#[test]
fn a_dropped_capability() {
    let gateway = legacy_server(when_possible());
    session_used(&gateway.upstream, &with_token(&gateway, "declares-nothing"));
    assert_eq!(gateway.envoy.stat("mcp_bridge.losses"), 0);

    let mut call = echo_call();
    call["params"]["_meta"] =
        json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    assert_echoed(&with_token(&gateway, "elicits").post_modern(call).send());
    assert_eq!(gateway.upstream.last("initialize").params()["capabilities"], json!({}));
    assert_only_loss(&gateway, "dropped_capability", "translate");
}

#[test]
fn a_discarded_session() {
    let settings = json!({"anonymous_sessions": "per_request"});
    let gateway = legacy_server(EnvoyConfig::new().bridge(settings));
    let session = session_used(&gateway.upstream, &gateway);
    assert_eq!(gateway.upstream.last("DELETE").header("mcp-session-id"), Some(session.as_str()));
    assert_only_loss(&gateway, "discarded_session", "anonymous_sessions");
}

#[test]
fn a_session_that_two_processes_with_one_token_share() {
    let gateway = legacy_server(when_possible());
    let client = with_token(&gateway, "a");
    discover(&client).result();
    session_used(&gateway.upstream, &client);
    assert_eq!(gateway.envoy.stat("mcp_bridge.losses"), 0);

    discover(&client).result();
    assert_only_loss(&gateway, "shared_session", "principal");
}

#[test]
fn a_session_that_a_credential_from_an_earlier_filter_makes_callers_share() {
    let config = EnvoyConfig::new()
        .filter_before(SHARED_TOKEN)
        .edit_manager(|manager| manager["use_remote_address"] = json!(true));
    let gateway = legacy_server(config);
    for _ in 0..2 {
        session_used(&gateway.upstream, &gateway);
    }
    assert_eq!(gateway.envoy.stat("mcp_bridge.losses"), 0);

    let mut elsewhere = Connection::open_from(Ipv4Addr::new(127, 0, 0, 2), gateway.port);
    elsewhere.write(gateway.post_modern(echo_call()).to_bytes());
    assert_echoed(&elsewhere.response().finish());
    assert_only_loss(&gateway, "shared_session", "principal");
}
