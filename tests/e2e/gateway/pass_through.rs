//! Between a legacy client and a legacy server, everything crosses byte for byte.

use serde_json::json;
use support::{Call, Client, Gateway, Headers, Request};

use crate::fixtures::*;

const INITIALIZE: &str = r#"{ "id":"\u0030", "method":"initialize", "jsonrpc":"2.0",
  "params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"c","version":"1"},"n":1.50} }"#;
const INITIALIZED: &str = r#"{"result":{"protocolVersion":"2025-06-18","capabilities":{"x":1e0},
  "serverInfo":{"name":"s","version":"1"}}, "id":"0", "jsonrpc":"2.0"}"#;
const CALL: &str = r#"{"jsonrpc":"2.0", "id":9007199254740993, "method":"tools/call", "params":{"name":"\u0065cho"}}"#;
const EVENTS: &str = ": hello\r\n\r\nid: 7\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":9007199254740993,\r\ndata: \"result\":{}}\r\n\r\n";
const ERROR: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000, "message":"No"}}"#;
const JSON: &str = "application/json";
const SSE: &str = "text/event-stream";

/// What policy is shown of `CALL` while the server may yet be one that speaks 2026-07-28.
const CALL_HEADERS: [&str; 2] = ["mcp-method: tools/call", "mcp-name: echo"];

/// A legacy server whose every reply, but those to the bridge's own requests, the test writes.
fn puppet(name: &str) -> Gateway {
    named(name, |call: Call| match call.kind() {
        "server/discover" => call.error(400, -32000, "Bad Request: Server not initialized"),
        "tools/list" => call.result(json!({"tools": []})),
        _ => call.hold(),
    })
}

/// Sorted lines, without the headers that Envoy adds to any message.
fn lines(headers: &Headers) -> Vec<String> {
    let envoys =
        ["x-forwarded-proto", "x-request-id", "x-envoy-upstream-service-time", "date", "server"];
    let own = headers.0.iter().filter(|(name, _)| !envoys.contains(&name.as_str()));
    let mut lines: Vec<_> =
        own.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value))).collect();
    lines.sort();
    lines
}

/// Checks that the server gets the request with only the `added` headers, and the client the reply as it is.
#[track_caller]
fn assert_crosses(
    gateway: &Gateway,
    request: Request,
    added: &[&str],
    (status, kind, body): (u16, &str, &str),
) {
    let sent = String::from_utf8(request.to_bytes()).unwrap();
    let (head, sent_body) = sent.split_once("\r\n\r\n").unwrap();
    let mut expected: Vec<_> = head.lines().skip(1).chain(added.iter().copied()).collect();
    expected.sort();
    let pending = request.start();

    let call = gateway.upstream.next_held();
    assert_eq!(head.lines().next().unwrap(), format!("{} {} HTTP/1.1", call.method, call.path));
    assert_eq!(lines(&call.headers), expected);
    assert!(call.text() == sent_body, "{:?}", call.request);

    call.with_header("content-type", kind)
        .with_header("mcp-session-id", "Own.Id/1")
        .reply(status, body);
    let response = pending.response().finish();
    assert!(response.status == status && response.text() == body, "{response:?}");
    let length = format!("content-length: {}", body.len());
    assert_eq!(
        lines(&response.headers),
        [&length, &format!("content-type: {kind}"), "mcp-session-id: Own.Id/1"]
    );
}

fn in_session(gateway: &Gateway) -> Client {
    gateway
        .with_header("mcp-session-id", "Own.Id/1")
        .with_header("accept-encoding", "gzip, deflate")
}

/// Every kind of request that follows a handshake.
fn assert_session_crosses(gateway: &Gateway) {
    let session = in_session(gateway);
    let large = CALL.replace("\"name\"", &format!("\"pad\":\"{}\",\"name\"", "p".repeat(200_000)));
    for (request, reply) in [
        (session.post(CALL).header("mcp-protocol-version", "2025-06-18"), (200, SSE, EVENTS)),
        (
            session.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#),
            (202, JSON, ""),
        ),
        (session.post(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#), (404, JSON, ERROR)),
        (session.post(r#"{"jsonrpc":"2.0","id":"s-1","result":{}}"#), (202, JSON, "")),
        (session.post(format!("[{CALL}, {CALL}]")), (200, JSON, "[]")),
        (session.post("{not json"), (400, JSON, ERROR)),
        (session.post(&large), (200, JSON, &large)),
        (session.get().header("last-event-id", "7"), (200, SSE, EVENTS)),
        (session.request("DELETE"), (405, JSON, ERROR)),
    ] {
        assert_crosses(gateway, request, &[], reply);
    }
}

#[test]
fn a_whole_session_crosses_from_its_first_request() {
    for (name, added) in [("plain", &["mcp-method: initialize"][..]), ("stated-legacy", &[])] {
        let gateway = puppet(name);
        let client = gateway
            .at(&format!("{}?tenant=a%20b", gateway.path))
            .with_header("accept-encoding", "gzip");
        assert_crosses(&gateway, client.post(INITIALIZE), added, (200, JSON, INITIALIZED));
        assert_session_crosses(&gateway);
    }
}

#[test]
fn a_session_crosses_a_replica_that_has_never_seen_the_server() {
    let gateway = puppet("plain");
    assert_crosses(&gateway, in_session(&gateway).post(CALL), &CALL_HEADERS, (200, SSE, EVENTS));
    assert_session_crosses(&gateway);
}

#[test]
fn a_server_without_sessions_is_passed_to_as_well() {
    let gateway = puppet("plain");
    assert_crosses(&gateway, gateway.post(CALL), &CALL_HEADERS, (200, SSE, EVENTS));
    assert_crosses(&gateway, gateway.post(CALL), &[], (200, SSE, EVENTS));
    assert_crosses(&gateway, gateway.get(), &[], (200, SSE, EVENTS));
}

#[test]
fn policy_headers_adds_two_headers_and_changes_nothing_else() {
    let gateway = puppet("with-policy");
    let session = in_session(&gateway);
    assert_crosses(
        &gateway,
        gateway.post(INITIALIZE),
        &["mcp-method: initialize"],
        (200, JSON, INITIALIZED),
    );
    assert_crosses(&gateway, session.post(CALL), &CALL_HEADERS, (200, SSE, EVENTS));
    assert_crosses(
        &gateway,
        session.post(r#"{"jsonrpc":"2.0","id":"s-1","result":{}}"#),
        &[],
        (202, JSON, ""),
    );
    assert_crosses(&gateway, session.get(), &[], (200, SSE, EVENTS));
}

#[test]
fn a_header_that_the_legacy_server_would_not_check_is_checked() {
    let gateway = puppet("plain");
    let lie = in_session(&gateway)
        .post(CALL)
        .header("mcp-method", "tools/call")
        .header("mcp-name", "other");
    lie.send().expect_error(400, -32020);
    assert!(gateway.upstream.received("tools/call").is_empty());
}
