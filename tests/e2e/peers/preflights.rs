//! A preflight that the server approved also allows what the bridge added.

use support::{Call, Gateway, LegacyServer, ModernServer, Response};

use crate::fixtures::{LATEST, serving};

const APP: &str = "https://app.example.com";

/// A server that allows [`APP`] these methods and headers.
fn allowing(
    methods: &'static str,
    headers: &'static str,
    serve: impl Fn(Call) + Send + Sync + 'static,
) -> Gateway {
    serving(move |call| match (call.method.as_str(), call.header("origin")) {
        ("OPTIONS", Some(APP)) => call
            .with_header("access-control-allow-origin", APP)
            .with_header("access-control-allow-methods", methods)
            .with_header("access-control-allow-headers", headers)
            .reply(200, ""),
        ("OPTIONS", _) => call.reply(403, ""),
        _ => serve(call),
    })
}

fn modern_server() -> Gateway {
    let headers = "Content-Type, MCP-Protocol-Version, Mcp-Method, Mcp-Name";
    allowing("POST", headers, ModernServer::new().handler())
}

fn preflight(gateway: &Gateway, origin: &str, method: &str, headers: &str) -> Response {
    gateway
        .request("OPTIONS")
        .header("origin", origin)
        .header("access-control-request-method", method)
        .header("access-control-request-headers", headers)
        .send()
}

fn allows(response: &Response, list: &str, item: &str) -> bool {
    let allowed = response.headers.all(&format!("access-control-allow-{list}")).join(",");
    allowed.split(',').any(|allowed| allowed.trim().eq_ignore_ascii_case(item))
}

#[track_caller]
fn assert_approved(gateway: &Gateway, method: &str, headers: &str) {
    let response = preflight(gateway, APP, method, headers);
    assert_eq!(response.header("access-control-allow-origin"), Some(APP), "{response:?}");
    // A browser needs no approval for these two.
    assert!(
        matches!(method, "GET" | "POST") || allows(&response, "methods", method),
        "{response:?}"
    );
    for header in headers.split(',') {
        assert!(allows(&response, "headers", header), "no {header} in {response:?}");
    }
}

#[test]
fn a_legacy_client_may_send_its_session_to_a_modern_server() {
    let gateway = modern_server();
    assert_approved(&gateway, "POST", "content-type,mcp-protocol-version,mcp-session-id");
    // The other methods are the bridge's only where it knows the server to be modern.
    gateway.session(LATEST);
    assert_approved(&gateway, "GET", "last-event-id,mcp-protocol-version,mcp-session-id");
    assert_approved(&gateway, "DELETE", "mcp-protocol-version,mcp-session-id");
}

#[test]
fn a_modern_client_may_send_its_headers_to_a_legacy_server() {
    let gateway = allowing(
        "GET, POST, DELETE",
        "Content-Type, Mcp-Session-Id",
        LegacyServer::new().handler(),
    );
    assert_approved(
        &gateway,
        "POST",
        "content-type,mcp-method,mcp-name,mcp-param-region,mcp-protocol-version",
    );
}

#[test]
fn nothing_else_is_allowed_in_the_servers_name() {
    let gateway = modern_server();
    let response = preflight(&gateway, APP, "PUT", "authorization,mcp-session-id");
    assert!(!allows(&response, "headers", "authorization"), "{response:?}");
    assert!(!allows(&response, "methods", "PUT"), "{response:?}");

    let refused = preflight(&gateway, "https://other.example.com", "POST", "mcp-session-id");
    assert_eq!(refused.status, 403);
    assert_eq!(refused.headers.names_from("access-control-"), [] as [&str; 0]);
}
