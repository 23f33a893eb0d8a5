//! Servers that leave a POST's stream open after its response.

use serde_json::{Value, json};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, Request, rpc};

use crate::fixtures::{LATEST, discover, initialize_result, modern_echo, serving, signed_in};

fn replying_without_end(result: Value) -> impl Fn(Call) {
    move |call| {
        let stream = call.sse();
        stream.event(stream.result_message(result.clone()));
    }
}

fn tools() -> Value {
    json!([{"name": "echo", "inputSchema": {"type": "object"}}])
}

/// Reads no further than the result, as the SDK clients do.
#[track_caller]
fn result_of(request: Request) -> Value {
    let mut response = request.open();
    assert_eq!(response.status, 200, "{response:?}");
    let mut message =
        if response.is_sse() { response.next_message() } else { response.finish().json() };
    assert!(message["result"].is_object(), "{message}");
    message["result"].take()
}

#[test]
fn a_legacy_server_serves_a_modern_client() {
    let server = LegacyServer::new()
        .on("initialize", replying_without_end(initialize_result(LATEST)))
        .on("ping", replying_without_end(json!({})))
        .on("tools/list", replying_without_end(json!({"tools": tools()})))
        .on("tools/call", replying_without_end(rpc::text_result("done")));
    let gateway = serving(server.handler());
    let client = signed_in(&gateway);

    assert_eq!(result_of(discover(&client))["supportedVersions"], json!([rpc::MODERN]));
    assert_eq!(
        result_of(client.post_modern(rpc::request(1, "tools/list", json!({}))))["tools"],
        tools()
    );
    assert_eq!(result_of(modern_echo(&client))["content"][0]["text"], "done");
}

#[test]
fn a_first_request_that_is_no_discovery_is_redirected_to_open_the_session() {
    let server =
        LegacyServer::new().on("initialize", replying_without_end(initialize_result(LATEST)));
    let config = EnvoyConfig::new().bridge(json!({"limits": {"callout_timeout_ms": 2000}}));
    let gateway = Gateway::dedicated(config, server.handler());
    let list = rpc::request(1, "tools/list", json!({}));
    signed_in(&gateway).follow(|own| own.post_modern(list.clone())).result();
}

#[test]
fn a_modern_server_serves_a_legacy_client() {
    let complete = |mut result: Value| {
        result["resultType"] = json!("complete");
        replying_without_end(result)
    };
    let discovery = json!({"supportedVersions": [rpc::MODERN], "capabilities": {"tools": {}}});
    let server = ModernServer::new()
        .on("server/discover", complete(discovery))
        .on("tools/list", complete(json!({"tools": tools()})))
        .on("tools/call", complete(rpc::text_result("done")));
    let gateway = serving(server.handler());

    let initialize = gateway.post(rpc::initialize(LATEST, json!({})));
    let mut initialized = initialize.clone().open();
    // A probe's reply never ends, so the server's refusal shows its era, and the client is sent back.
    if initialized.status == 307 {
        assert_eq!(initialized.header("location"), Some("/mcp"));
        initialized = initialize.open();
    }
    assert_eq!(initialized.status, 200, "{initialized:?}");
    initialized.read_until(LATEST);
    let session =
        gateway.with_header("mcp-session-id", initialized.header("mcp-session-id").unwrap());
    assert_eq!(result_of(session.post(rpc::request(1, "tools/list", json!({}))))["tools"], tools());
    assert_eq!(
        result_of(session.post(rpc::tool_call(2, "echo", json!({})))),
        rpc::text_result("done")
    );
}

#[test]
fn a_handshake_that_is_too_large_to_keep_does_not_redirect_for_ever() {
    let mut handshake = initialize_result(LATEST);
    handshake["instructions"] = json!("x".repeat(40_000));
    let server = LegacyServer::new().on("initialize", replying_without_end(handshake));
    let gateway = serving(server.handler());
    let client = signed_in(&gateway);
    result_of(discover(&client));

    assert_eq!(result_of(modern_echo(&client))["content"][0]["text"], r#"{"n":1}"#);
}
