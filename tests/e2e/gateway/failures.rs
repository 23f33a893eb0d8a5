//! Whose fault a failure was and why, in the access log and in the metrics.

use serde_json::{Value, json};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::*;

/// For a failure that has happened once.
#[track_caller]
fn assert_explained(gateway: &Gateway, outcome: &str, fault: &str, reason: &str, code: Value) {
    let entry = log_entry(gateway, "reason", reason);
    let fields = json!([entry["outcome"], entry["fault"], entry["error_code"]]);
    assert_eq!(fields, json!([outcome, fault, code]), "{entry}");
    let series = format!(
        "\nmcp_bridge_failures{{server=\"default\",fault=\"{fault}\",reason=\"{reason}\"}} 1\n"
    );
    let page = gateway.envoy.admin("/stats/prometheus?filter=failures");
    assert!(page.contains(&series), "{series} in {page}");
}

fn fail_as_named(call: Call) {
    match call.params()["name"].as_str().unwrap() {
        "rejected" => call.error(200, -32602, "No such prompt"),
        "cannot_ask" => call.error(400, -32021, "It needs sampling"),
        "denied" => call.reply(401, ""),
        "error_response" => call.error(200, -32000, "Out of order"),
        "bad_reply" => call.reply(200, "not JSON-RPC"),
        "http_error" => call.reply(500, "Traceback"),
        "unavailable" => call.reset(),
        "rate_limited" => call.reply(429, ""),
        "input_requests_off" => {
            call.result(json!({"resultType": "input_required", "requestState": "a"}))
        }
        other => panic!("{other}"),
    }
}

#[test]
fn each_failure_of_a_legacy_clients_request_has_its_fault_and_reason() {
    let settings = json!({"input_requests": false, "limits": {"max_body_bytes": 4096}});
    let server = ModernServer::new().on("prompts/get", fail_as_named);
    let gateway = Gateway::dedicated(EnvoyConfig::new().bridge(settings), server.handler());
    let session = bridged_session(&gateway);
    assert_eq!(session.get().send().status, 405);
    for method in ["tools/call", "GET"] {
        let entry = log_entry(&gateway, "method", method);
        let fields =
            json!([entry["outcome"], entry["fault"], entry["reason"], entry["error_code"]]);
        assert_eq!(fields, json!(["bridged", null, null, null]));
    }

    let failures = [
        ("client", "rejected", json!("-32602")),
        ("client", "cannot_ask", json!("-32021")),
        ("client", "denied", Value::Null),
        ("server", "error_response", json!("-32000")),
        ("server", "bad_reply", json!("-32603")),
        ("server", "http_error", Value::Null),
        ("server", "unavailable", Value::Null),
        ("limit", "rate_limited", Value::Null),
        ("bridge", "input_requests_off", json!("-32603")),
    ];
    for (_, reason, _) in &failures {
        session.call("prompts/get", json!({"name": reason}));
    }
    session.post(echo_call()).header("mcp-name", "other").send();
    session.post(" ".repeat(5000)).send();
    let refusing = ModernServer::new()
        .on("server/discover", |call| call.complete(json!({"supportedVersions": ["2099-01-01"]})));
    gateway.upstream.set_handler(refusing.handler());
    initialize(&gateway);

    for (fault, reason, code) in failures {
        assert_explained(&gateway, "failed", fault, reason, code);
    }
    assert_explained(&gateway, "refused", "client", "header_mismatch", json!("-32020"));
    assert_explained(&gateway, "refused", "limit", "max_body_bytes", json!("-32600"));
    assert_explained(&gateway, "failed", "server", "wrong_era", json!("-32602"));
    assert_eq!(gateway.envoy.stat("mcp_bridge.failures"), 12);
}

#[test]
fn a_redirect_is_no_failure_and_an_anonymous_call_and_a_lost_session_are() {
    let gateway = Gateway::dedicated(EnvoyConfig::new(), LegacyServer::new().handler());
    let call = rpc::tool_call(1, "store", json!({}));
    let redirect = gateway.post_modern(call.clone()).send();
    assert_eq!(redirect.status, 307);
    let entry = log_entry(&gateway, "status", 307);
    assert_eq!(json!([entry["outcome"], entry["fault"]]), json!(["bridged", null]));
    assert_eq!(gateway.envoy.stat("mcp_bridge.failures"), 0);

    gateway.at(redirect.header("location").unwrap()).post_modern(call.clone()).send();
    assert_explained(&gateway, "refused", "client", "anonymous", json!("-32600"));
    assert_eq!(gateway.envoy.stat("mcp_bridge.refusals.server.default.reason.anonymous"), 1);

    let alice = gateway.with_header("authorization", "Bearer alice");
    alice.post_modern(call.clone()).send().result();
    gateway.upstream.set_handler(LegacyServer::new().handler());
    assert_eq!(alice.post_modern(call).send().result()["isError"], true);
    assert_explained(&gateway, "failed", "server", "state_lost", Value::Null);
}

#[test]
fn a_passed_call_that_is_left_or_meets_a_rollback_is_no_failure() {
    let gateway = Gateway::dedicated(EnvoyConfig::new(), interactive_server().handler());
    assert_echoed(&gateway.post_modern(echo_call()).send());
    let waiting = gateway.post_modern(rpc::tool_call(1, "wait", json!({})));
    let waiting = waiting.header("user-agent", "impatient").start();
    let _held = gateway.upstream.next_held();
    drop(waiting);
    assert_eq!(log_entry(&gateway, "user_agent", "impatient")["outcome"], "passed");
    let calls = "mcp_bridge.requests.server.default.revision.2026-07-28.method.tools_call";
    gateway.envoy.wait_for_stat(&format!("{calls}.outcome.passed"), 2);
    assert_eq!(gateway.envoy.stat("mcp_bridge.last_needed_seconds"), 0);

    gateway.upstream.set_handler(LegacyServer::new().handler());
    assert_eq!(gateway.post_modern(echo_call()).send().status, 307);
    let entry = log_entry(&gateway, "status", 307);
    assert_eq!(json!([entry["outcome"], entry["fault"]]), json!(["bridged", null]));
    assert_eq!(gateway.envoy.stat("mcp_bridge.failures"), 0);
    let page = gateway.envoy.admin("/stats/prometheus?filter=resends");
    assert!(
        page.contains(r#"mcp_bridge_resends{server="default",reason="other_era"} 1"#),
        "{page}"
    );
}

#[test]
fn a_passed_response_that_is_too_large_to_read_along_is_no_failure() {
    let tool = json!({"name": "a", "description": "x".repeat(5000), "inputSchema": {}});
    let settings = json!({"policy_headers": true, "limits": {"max_body_bytes": 4096}});
    let server = LegacyServer::new().tools(json!([tool]));
    let gateway = Gateway::dedicated(EnvoyConfig::new().bridge(settings), server.handler());
    let list = gateway.session(LATEST).call("tools/list", json!({})).result();
    assert_eq!(list["tools"][0], tool);
    let entry = log_entry(&gateway, "method", "tools/list");
    assert_eq!(json!([entry["outcome"], entry["reason"]]), json!(["passed", null]));
    assert_eq!(gateway.envoy.stat("mcp_bridge.failures"), 0);
}
