//! What an operator is shown of each server's era, of the module's version, and of a wrong set-up.

use serde_json::{Value, json};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::*;

fn with_settings(settings: Value, server: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    Gateway::dedicated(EnvoyConfig::new().bridge(settings), server)
}

fn shown_eras(gateway: &Gateway) -> Vec<String> {
    let era =
        |name: String| Some(name.strip_prefix("mcp_bridge.era.server.default.era.")?.to_owned());
    let raised = gateway.envoy.stats().into_iter().filter(|&(_, value)| value == 1);
    raised.filter_map(|(name, _)| era(name)).collect()
}

fn dual_era() -> impl Fn(Call) + Send + Sync + 'static {
    let (modern, legacy) = (ModernServer::new(), LegacyServer::new());
    move |call| match call.header("mcp-protocol-version") {
        Some(rpc::MODERN) => modern.serve(call),
        _ => legacy.serve(call),
    }
}

fn discover(gateway: &Gateway) {
    gateway.post_modern(rpc::request(1, "server/discover", json!({}))).send();
}

#[test]
fn the_era_gauge_follows_a_server_through_its_upgrades() {
    let gateway = with_settings(json!({"translate": "when_needed"}), ModernServer::new().handler());
    discover(&gateway);
    assert_eq!(shown_eras(&gateway), ["modern"]);
    gateway.session(LATEST);
    assert_eq!(shown_eras(&gateway), ["modern_only"]);

    gateway.upstream.set_handler(dual_era());
    gateway.with_header("authorization", "Bearer ada").session(LATEST);
    assert_eq!(shown_eras(&gateway), ["dual_era"]);

    gateway.upstream.set_handler(LegacyServer::new().handler());
    discover(&gateway);
    gateway.session(LATEST);
    assert_eq!(shown_eras(&gateway), ["legacy"]);
}

#[test]
fn a_stated_era_and_the_version_are_shown_before_any_request() {
    let gateway = with_settings(json!({"upstream_era": "legacy"}), LegacyServer::new().handler());
    assert_eq!(shown_eras(&gateway), ["legacy"]);
    let manifest = std::fs::read_to_string(support::repository_root().join("Cargo.toml")).unwrap();
    let version = manifest.lines().find_map(|line| line.strip_prefix("version = ")).unwrap();
    let label = version.trim_matches('"').replace('.', "_");
    assert_eq!(gateway.envoy.stat(&format!("mcp_bridge.build.version.{label}")), 1);
}

#[test]
fn a_stated_era_that_the_server_contradicts_gets_a_warning() {
    let initialize =
        |gateway: &Gateway| _ = gateway.post(rpc::initialize(LATEST, json!({}))).send();
    for connect in [initialize as fn(&Gateway), discover] {
        let stated = |era| json!({"upstream_era": era, "translate": "when_possible"});
        let legacy = with_settings(stated("modern"), LegacyServer::new().handler());
        connect(&legacy);
        legacy.envoy.wait_for_log("upstream_era is modern");

        let modern = with_settings(stated("legacy"), ModernServer::new().handler());
        connect(&modern);
        modern.envoy.wait_for_log("upstream_era is legacy");
    }
}

#[test]
fn a_missing_lua_helper_gets_a_warning() {
    let server = ModernServer::new().capabilities(json!({"tools": {"listChanged": true}}));
    let gateway = Gateway::dedicated(EnvoyConfig::new().without_lua(), server.handler());
    gateway.session(LATEST);
    gateway.envoy.wait_for_log("the Lua helper is not ahead of the bridge");
}
