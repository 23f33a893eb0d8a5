//! SDK clients in Chromium, against servers whose CORS lists allow only the headers of their own era.

use serde_json::json;
use support::sdk::Application;
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer};

/// A server that lets any origin use these methods and headers.
fn allowing(
    methods: &'static str,
    headers: &'static str,
    serve: impl Fn(Call) + Send + Sync + 'static,
) -> Gateway {
    let config = EnvoyConfig::new().bridge(json!({"modern_only_clients": ["browser"]}));
    Gateway::dedicated(config.with_second_hop(), move |call| {
        let origin = call.header("origin").unwrap_or("*").to_owned();
        let call = call.with_header("access-control-allow-origin", origin);
        if call.method != "OPTIONS" {
            return serve(call);
        }
        call.with_header("access-control-allow-methods", methods)
            .with_header("access-control-allow-headers", headers)
            .reply(200, "");
    })
}

#[track_caller]
fn assert_lists_and_calls(release: &'static str, gateway: &Gateway) {
    let report = Application::Browser(release).run(&gateway.envoy.url("/mcp")).expect("a report");
    assert_eq!(report, json!({"tools": ["echo"], "echo": r#"{"region":"eu"}"#, "errors": []}));
    assert!(!gateway.upstream.received("OPTIONS").is_empty(), "the page made no preflight");
}

#[test]
fn a_legacy_client_uses_a_modern_server() {
    let properties = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let server = ModernServer::new()
        .tools(
            json!([{"name": "echo", "inputSchema": {"type": "object", "properties": properties}}]),
        )
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()));
    let headers = "Content-Type, MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Param-Region";
    let gateway = allowing("POST", headers, server.handler());
    assert_lists_and_calls("1.32.3", &gateway);
    assert!(
        !gateway.upstream.received("subscriptions/listen").is_empty(),
        "the page's GET was blocked"
    );
}

/// Its tool has no `x-mcp-header`, because in a browser the SDK sends no `Mcp-Param-*`.
#[test]
fn a_modern_client_uses_a_legacy_server() {
    let headers = "Content-Type, MCP-Protocol-Version, Mcp-Session-Id, Last-Event-ID";
    let gateway = allowing("GET, POST, DELETE", headers, LegacyServer::new().handler());
    assert_lists_and_calls("2.6.0", &gateway);
}
