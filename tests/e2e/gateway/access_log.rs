//! What the access log and Envoy's own log say, and what they keep out.

use serde_json::{Value, json};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc, wait_for};

use crate::fixtures::*;

/// Client name and version, revision and tool of this server's first entry for `method`.
#[track_caller]
fn logged(gateway: &Gateway, method: &str) -> Value {
    let host = gateway.headers.get("host").unwrap();
    let entry = wait_for(&format!("{method} in the access log"), || {
        gateway
            .envoy
            .access_log()
            .into_iter()
            .find(|entry| entry["host"] == host && entry["method"] == method)
    });
    json!([entry["client_name"], entry["client_version"], entry["revision"], entry["tool"]])
}

#[test]
fn the_access_log_names_client_revision_method_and_tool_in_both_directions() {
    let modern = named("plain", ModernServer::new().handler());
    assert_echoed(&modern.session("2025-03-26").post(echo_call()).send());
    assert_eq!(logged(&modern, "initialize"), json!(["raw-client", "1.0.0", "2025-03-26", null]));
    assert_eq!(logged(&modern, "tools/call"), json!(["raw-client", "1.0.0", "2025-03-26", "echo"]));

    let legacy = named("plain", LegacyServer::new().handler());
    assert_echoed(&legacy.post_modern(echo_call()).send());
    assert_eq!(logged(&legacy, "tools/call"), json!(["raw-client", "1.0.0", "2026-07-28", "echo"]));
}

#[test]
fn an_initialize_that_the_server_refuses_first_is_logged_too() {
    let config = EnvoyConfig::new().bridge(json!({"translate": "when_needed"}));
    let gateway = Gateway::shared(config, ModernServer::new().handler());
    gateway.session(LATEST);
    assert_eq!(logged(&gateway, "initialize"), json!(["raw-client", "1.0.0", LATEST, null]));
}

#[test]
fn what_a_client_calls_itself_stays_text() {
    for text in [
        r#"x","status":999,"y":"%REQ(authorization)%"#,
        "{\"a\": 1}",
        "42",
        "caf\u{e9} \\ \u{1f600}",
    ] {
        let gateway = named("plain", ModernServer::new().handler());
        let mut handshake = rpc::initialize(LATEST, json!({}));
        handshake["params"]["clientInfo"] = json!({"name": text, "version": text});
        let id = gateway.post(handshake).send().header("mcp-session-id").unwrap().to_owned();
        gateway
            .post(rpc::tool_call(1, text, json!({})))
            .header("mcp-session-id", id)
            .send()
            .result();
        // In a text log, these two could end a quoted field.
        let text = text.replace(['"', '\\'], "_");
        assert_eq!(logged(&gateway, "tools/call"), json!([text, text, LATEST, text]));
    }
}

#[test]
fn a_client_cannot_add_lines_to_a_text_log_or_fill_it() {
    let gateway = named("plain", ModernServer::new().handler());
    let mut handshake = rpc::initialize(LATEST, json!({}));
    handshake["params"]["clientInfo"] =
        json!({"name": "one\r\ntwo\u{1b}[2J", "version": "\u{e9}".repeat(1500)});
    gateway.post(handshake).send().result();

    let fields = logged(&gateway, "initialize");
    let [name, version] = [0, 1].map(|index| fields[index].as_str().unwrap());
    assert!(name.starts_with("one") && !name.contains(char::is_control), "{name:?}");
    assert!(version.starts_with('\u{e9}') && version.len() <= 1024, "{} bytes", version.len());
}

#[test]
fn the_logs_give_advice_and_hold_no_credential_session_id_or_argument() {
    // An Envoy that no other test uses, because a warning of one kind is not repeated at once.
    let servers = json!([{"name": "old", "path": "/old/mcp", "upstream_era": "legacy"}]);
    let config = EnvoyConfig::new().bridge(json!({"servers": servers}));
    let failures: [fn(Call); 4] = [
        Call::reset,
        |call| call.reply_json(200, r#"{"SECRET-reply"#),
        |call| call.error(400, -32020, "Header mismatch: SECRET-argument"),
        |call| call.error(400, -32000, "Bad Request: SECRET-reply"),
    ];
    for failure in failures {
        let gateway = Gateway::shared(config.clone(), ModernServer::new().handler());
        let client =
            gateway.at("/mcp?key=SECRET-query").with_header("authorization", "Bearer SECRET-token");
        let client = client.with_header("cookie", "id=SECRET-cookie");
        let session = client.session(LATEST);
        gateway.upstream.set_handler(failure);
        let call = rpc::tool_call(1, "echo", json!({"password": "SECRET-argument"}));
        let broken = call.to_string().replace("}}}", "");
        for request in [
            session.post(&call),
            session.post(broken),
            session.post(rpc::request(
                1,
                "resources/read",
                json!({"uri": "file:///SECRET-argument"}),
            )),
            session.post(&call).header("mcp-session-id", "mcpb1.SECRET-id"),
            session.post(&call).header("mcp-session-id", "SECRET-id"),
            client.post_modern(call.clone()),
            client.at("/old/mcp?key=SECRET-query").post_modern(call.clone()),
            client.at("/unknown/mcp?key=SECRET-query").post(rpc::initialize(LATEST, json!({}))),
        ] {
            drop(request.send());
        }
        drop(session.call("ping", json!({})));
        logged(&gateway, "ping");
        let advice = gateway.envoy.wait_for_log("probe");
        assert!(advice.contains("server default") && advice.contains("upstream_era"), "{advice}");

        let logs = format!("{}{:?}", gateway.envoy.log(), gateway.envoy.access_log());
        for secret in ["SECRET", &session.id[6..30]] {
            let leak = logs
                .find(secret)
                .map(|at| &logs[logs.floor_char_boundary(at.saturating_sub(200))..at]);
            assert_eq!(leak, None, "{secret} follows this");
        }
    }
}

#[test]
fn the_access_log_has_the_outcome_and_the_error_code() {
    let server =
        ModernServer::new().on("prompts/get", |call| call.error(200, -32602, "No such prompt"));
    let gateway = Gateway::dedicated(EnvoyConfig::new(), server.handler());
    let session = gateway.session(LATEST);
    session.post(echo_call()).send();
    session.call("prompts/get", json!({"name": "absent"}));
    session.post(echo_call()).header("mcp-name", "other").send();
    let refusing =
        ModernServer::new().on("server/discover", |call| call.error(500, -32000, "Down"));
    gateway.upstream.set_handler(refusing.handler());
    gateway.post(rpc::initialize(LATEST, json!({}))).send();

    for (method, outcome, code) in [
        (json!("initialize"), "bridged", Value::Null),
        (json!("tools/call"), "bridged", Value::Null),
        (json!("prompts/get"), "failed", json!("-32602")),
        (Value::Null, "refused", json!("-32020")),
        (json!("initialize"), "failed", json!("-32000")),
    ] {
        let is_expected = |entry: &Value| {
            entry["method"] == method && entry["outcome"] == outcome && entry["error_code"] == code
        };
        wait_for(&format!("{method} as {outcome} with {code}"), || {
            gateway.envoy.access_log().into_iter().find(is_expected)
        });
    }
}
