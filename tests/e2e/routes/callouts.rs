//! The callouts that remain: their added headers, and what the operator is told when one fails.

use support::{EnvoyConfig, Gateway, LegacyServer, sdk::backend, wait_until};

use crate::fixtures::*;

#[test]
fn every_callout_has_the_configured_headers() {
    let gateway = named("keyed-callouts", demanding_key(LegacyServer::new().handler()));
    session_used(&gateway.upstream, &gateway);
    gateway.upstream.last("DELETE");

    for request in gateway.upstream.requests() {
        assert_eq!(request.header(backend::KEY_HEADER), Some(backend::KEY), "{request:?}");
    }
}

#[test]
fn a_configured_header_replaces_the_clients_own() {
    let gateway = named("keyed-callouts", LegacyServer::new().handler());
    session_used(&gateway.upstream, &gateway.with_header(backend::KEY_HEADER, "the client's"));

    assert_eq!(gateway.upstream.last("initialize").header(backend::KEY_HEADER), Some(backend::KEY));
}

#[test]
fn a_callout_that_fails_names_its_cluster_and_the_setting() {
    let config = backend::routed(EnvoyConfig::new());
    let gateway = Gateway::dedicated(config, demanding_key(LegacyServer::new().handler()));
    let response = with_token(&gateway, "a").post_modern(echo_call()).send();
    assert_ne!(response.status, 200, "{response:?}");

    wait_until("a warning that names the cluster and callout.headers", || {
        let is_it = |line: &str| line.contains("mcp_server") && line.contains("callout.headers");
        gateway.envoy.log().lines().any(is_it)
    });
}
