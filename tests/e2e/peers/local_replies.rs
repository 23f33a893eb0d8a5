//! The replies that the bridge makes itself: their headers, ids, stats and Envoy's formatting.

use serde_json::{Value, json};
use support::{EnvoyConfig, Gateway, LegacyServer, ModernServer, Response, read_yaml, rpc};

use crate::fixtures::{
    LATEST, ListeningClient, accepted, assert_serves_modern_client, form, listening_server,
    pinned_clients, serving,
};

/// An operator's format for Envoy's own replies, with the mapper that exempts the bridge's.
const LOCAL_REPLY_CONFIG: &str = r#"
body_format:
  json_format: { status: "%RESPONSE_CODE%", message: "%LOCAL_REPLY_BODY%" }
mappers:
- filter:
    extension_filter:
      name: envoy.access_loggers.extension_filters.cel
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
        expression: response.code_details == 'mcp_bridge'
  body_format_override:
    text_format_source: { inline_string: "%LOCAL_REPLY_BODY%" }
"#;

fn formatting_local_replies() -> EnvoyConfig {
    pinned_clients()
        .edit_manager(|manager| manager["local_reply_config"] = read_yaml(LOCAL_REPLY_CONFIG))
        .route("{match: {path: /closed}, direct_response: {status: 503, body: {inline_string: Closed}}}")
}

/// A server that asks one question before it completes a call.
fn asking_server() -> ModernServer {
    ModernServer::new().on("tools/call", |call| match call.params().get("inputResponses") {
        Some(_) => call.complete(rpc::text_result("done")),
        None => call.result(
            json!({"resultType": "input_required", "inputRequests": {"name": form("Who?")}}),
        ),
    })
}

/// Runs a call of [`asking_server`] with no GET open, and returns the GET that resumes it.
#[track_caller]
fn resumed_call(gateway: &Gateway) -> Response {
    let session = gateway.session_with(LATEST, json!({"elicitation": {}}));
    let resume = |ended: &Response| {
        let id = ended.events().into_iter().rev().find_map(|event| event.id).expect("an event id");
        session.get().header("last-event-id", id).send()
    };
    let mut stream = session.post(rpc::tool_call(1, "echo", json!({}))).send();
    while stream.messages().is_empty() {
        stream = resume(&stream);
    }
    assert_eq!(session.answer(&stream.message()["id"], accepted("Ada")).status, 202);
    let resumed = resume(&stream);
    assert_eq!(resumed.result(), rpc::text_result("done"));
    resumed
}

#[test]
fn the_mapper_keeps_the_listeners_body_format_from_a_legacy_client() {
    let gateway = Gateway::shared(formatting_local_replies(), asking_server().handler());
    let session = gateway.session(LATEST);
    assert_eq!(session.initialized.header("content-type"), Some("application/json"));
    assert_eq!(session.call("ping", json!({})).result(), json!({}));
    session.post("{").send().expect_error(400, -32700);
    let accepted = session.notify("notifications/initialized", json!({}));
    assert!(accepted.body.is_empty() && !accepted.headers.has("content-type"), "{accepted:?}");
    assert!(resumed_call(&gateway).is_sse());

    let envoys_own = gateway.at("/closed").request("GET").send();
    assert_eq!(envoys_own.json(), json!({"status": 503, "message": "Closed"}));
}

#[test]
fn the_mapper_keeps_the_listeners_body_format_from_a_modern_client() {
    let gateway = Gateway::shared(formatting_local_replies(), LegacyServer::new().handler());
    assert_serves_modern_client(&gateway);
    gateway.post_modern(rpc::request(1, "ping", json!({}))).send().expect_error(404, -32601);
}

#[test]
fn no_cache_may_store_them() {
    let gateway = serving(asking_server().handler());
    let session = gateway.session(LATEST);
    let legacy = serving(LegacyServer::new().handler());
    for response in [
        resumed_call(&gateway),
        session.initialized.clone(),
        session.call("ping", json!({})),
        session.notify("notifications/initialized", json!({})),
        session.get().send(),
        session.post("{").send(),
        session.delete(),
        session.get().send(),
        legacy.post_modern(rpc::request(1, "ping", json!({}))).send(),
    ] {
        let directives = response.header("cache-control").unwrap_or_default();
        assert!(directives.contains("no-store"), "{response:?}");
    }
}

/// From 2025-11-25 on, the schema has `id?: RequestId`, which admits no null.
#[test]
fn an_error_with_no_readable_id_follows_the_revisions_schema() {
    let gateway = serving(ModernServer::new().handler());
    let legacy = serving(LegacyServer::new().handler());
    assert_serves_modern_client(&legacy);
    let modern = legacy
        .with_header("mcp-protocol-version", rpc::MODERN)
        .with_header("mcp-method", "tools/list");
    for (response, id) in [
        (gateway.session("2025-06-18").post("{").send(), Some(&Value::Null)),
        (gateway.session(LATEST).post("{").send(), None),
        (modern.post("{").send(), None),
    ] {
        response.expect_error(400, -32700);
        assert_eq!(response.json().get("id"), id, "{response:?}");
    }
}

#[test]
fn healthy_traffic_counts_no_refusal() {
    let gateway = Gateway::dedicated(EnvoyConfig::new(), listening_server().handler());
    for revision in rpc::LEGACY_REVISIONS {
        let client = ListeningClient::connect(&gateway, revision, json!({}));
        client.call_tool("echo", json!({})).result();
        gateway.envoy.wait_for_stat("mcp_bridge.streams", 1);
        drop(client);
        gateway.envoy.wait_for_stat("mcp_bridge.streams", 0);
    }
    assert_eq!(
        gateway.envoy.stat("mcp_bridge.refusals"),
        0,
        "{}",
        gateway.envoy.admin("/stats?usedonly&filter=refusals")
    );
}
