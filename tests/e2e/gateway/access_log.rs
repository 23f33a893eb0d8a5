//! What the access log and Envoy's own log say, and what they keep out.

use serde_json::{Value, json};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc, wait_for};

use crate::fixtures::*;

/// Client name and version, revision and tool of this server's first entry for `method`.
#[track_caller]
fn logged(gateway: &Gateway, method: &str) -> Value {
    let entry = log_entry(gateway, "method", method);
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
fn a_passed_initialize_is_logged_with_its_clients_name_and_the_revision_that_it_asks_for() {
    for (server, revision) in [("plain", "2025-03-26"), ("stated-legacy", "2024-10-07")] {
        let gateway = named(server, LegacyServer::new().handler());
        gateway.post(rpc::initialize(revision, json!({}))).send().result();
        assert_eq!(logged(&gateway, "initialize"), json!(["raw-client", "1.0.0", revision, null]));
        assert_eq!(log_entry(&gateway, "method", "initialize")["outcome"], "passed");
    }
}

#[test]
fn a_passed_modern_request_is_logged_with_what_is_known_of_it() {
    for server in ["plain", "stated-modern"] {
        let gateway = named(server, ModernServer::new().handler());
        gateway.post_modern(rpc::request(1, "server/discover", json!({}))).send().result();
        assert_echoed(&gateway.post_modern(echo_call()).header("user-agent", "sdk/2").send());

        let discovery = json!(["raw-client", "1.0.0", "2026-07-28", null]);
        assert_eq!(logged(&gateway, "server/discover"), discovery);
        assert_eq!(log_entry(&gateway, "method", "server/discover")["outcome"], "passed");
        let call = log_entry(&gateway, "user_agent", "sdk/2");
        assert_eq!(json!([call["outcome"], call["revision"]]), json!(["passed", "2026-07-28"]));
    }
}

#[test]
fn the_headers_of_a_request_that_is_not_read_stay_text() {
    let gateway = named("stated-modern", |call| call.reply(200, ""));
    // The log cuts this in the middle of a character.
    let agent = format!("\"{}", "\u{e9}".repeat(100));
    let call = gateway.post_modern(echo_call()).header("user-agent", agent);
    // The bridge takes its own cookie out, so this call has an exchange, which logs the tool.
    call.header("cookie", "mcpb1-old=unused").header("mcp-name", "=?base64?YQoiYg==?=").send();
    assert_eq!(logged(&gateway, "tools/call")[3], "a__b");
}

#[test]
fn with_filter_state_off_no_field_is_set() {
    let config = EnvoyConfig::new().bridge(json!({"filter_state": false}));
    let gateway = Gateway::dedicated(config, ModernServer::new().handler());
    gateway.post(rpc::initialize(LATEST, json!({}))).header("mcp-method", "ping").send();
    initialize(&gateway).result();
    assert_echoed(&gateway.post_modern(echo_call()).send());
    let log =
        wait_for("three lines", || Some(gateway.envoy.access_log()).filter(|log| log.len() == 3));
    for field in ["client_name", "revision", "method", "outcome", "fault", "reason"] {
        assert!(log.iter().all(|entry| entry[field].is_null()), "{field} in {log:?}");
    }
}
