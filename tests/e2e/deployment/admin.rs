//! A web page can send requests to loopback, so the shipped configs offer it only the metrics.

use support::{Envoy, EnvoyConfig, Request};

const METRICS_PORT: u16 = 9901;

/// The other configs are generated from this one.
#[test]
fn the_port_of_the_metrics_serves_them_and_nothing_that_changes_envoy_or_shows_its_config() {
    let envoy = Envoy::start(EnvoyConfig::as_shipped("envoy/envoy.yaml").workers(1));
    for (method, path) in [
        ("POST", "/quitquitquit"),
        ("POST", "/stats/../quitquitquit"),
        ("POST", "/stats/recentlookups/enable"),
        ("POST", "/logging?level=trace"),
        ("GET", "/config_dump"),
    ] {
        let request = Request::new(envoy.port_for(METRICS_PORT), method, path);
        let response = request.header("origin", "https://page.test").body("").send();
        assert_eq!(response.status, 404, "{method} {path}");
    }
    assert_eq!(envoy.admin("/ready").trim(), "LIVE");
    assert_eq!(envoy.stat("mcp_bridge.build"), 1);
    assert!(envoy.admin("/stats/prometheus?usedonly").contains("mcp_bridge_build"));
}
