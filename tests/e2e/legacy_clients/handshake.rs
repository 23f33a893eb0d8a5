//! `initialize`, answered from `server/discover`.

use serde_json::{Value, json};
use support::rpc::{self, LEGACY_REVISIONS, MODERN};
use support::{Gateway, ModernServer};

use crate::fixtures::{LATEST, echo_gateway};

/// A server whose discovery has these members in place of the usual ones.
fn discovering(members: Value) -> Gateway {
    let server = ModernServer::new().on("server/discover", move |call| {
        let mut result = json!({"supportedVersions": [MODERN], "capabilities": {}, "ttlMs": 0, "cacheScope": "private"});
        result.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        call.complete(result);
    });
    Gateway::new(server.handler())
}

fn initialize(gateway: &Gateway, revision: &str) -> Value {
    gateway.post(rpc::initialize(revision, json!({}))).send().result()
}

#[test]
fn a_known_revision_is_echoed_and_any_other_is_offered_the_latest() {
    let gateway = echo_gateway();
    for revision in LEGACY_REVISIONS {
        assert_eq!(initialize(&gateway, revision)["protocolVersion"], revision);
    }
    for revision in ["2024-10-07", "2025-12-31", "2099-01-01", "1.0", ""] {
        assert_eq!(initialize(&gateway, revision)["protocolVersion"], LATEST, "{revision:?}");
    }
}

#[test]
fn the_result_is_the_servers_own_identity_and_nothing_modern() {
    let identity = json!({"name": "weather", "version": "4.2"});
    let gateway = discovering(json!({
        "capabilities": {"prompts": {}},
        "instructions": "Ask for a city.",
        "_meta": {"io.modelcontextprotocol/serverInfo": identity},
    }));
    for revision in LEGACY_REVISIONS {
        let mut request = rpc::initialize(revision, json!({}));
        request["id"] = json!("first");
        let response = gateway.post(request).send();
        let result = json!({
            "protocolVersion": revision,
            "capabilities": {"prompts": {}},
            "serverInfo": identity,
            "instructions": "Ask for a city.",
        });
        assert_eq!(response.json(), json!({"jsonrpc": "2.0", "id": "first", "result": result}));
        assert_eq!(response.header("content-type"), Some("application/json"));
        assert_eq!(response.headers.names_from("mcp-"), ["mcp-session-id"]);
    }
}

#[test]
fn a_server_without_identity_or_capabilities_gets_a_name_and_no_capability() {
    let result = initialize(&discovering(json!({})), LATEST);
    assert_eq!(result["capabilities"], json!({}));
    assert!(result["serverInfo"]["name"].is_string(), "{result}");
    assert!(result["serverInfo"]["version"].is_string(), "{result}");
}

#[test]
fn capabilities_newer_than_the_client_are_left_out() {
    let gateway = discovering(json!({"capabilities": {
        "tools": {},
        "logging": {},
        "completions": {},
        "experimental": {"x": {"on": true}},
        "extensions": {"io.modelcontextprotocol/tasks": {}},
    }}));
    for revision in LEGACY_REVISIONS {
        let mut expected = json!({"tools": {}, "logging": {}, "experimental": {"x": {"on": true}}});
        if revision != "2024-11-05" {
            expected["completions"] = json!({});
        }
        assert_eq!(initialize(&gateway, revision)["capabilities"], expected, "{revision}");
    }
}

#[test]
fn the_server_sees_a_modern_discovery_with_the_clients_credentials() {
    let gateway = echo_gateway();
    let session = gateway.with_header("authorization", "Bearer alice").session("2025-06-18");

    assert_eq!(gateway.upstream.kinds(), ["server/discover", "initialize", "server/discover"]);
    for request in gateway.upstream.received("server/discover") {
        assert_eq!(request.header("authorization"), Some("Bearer alice"));
        assert_eq!(request.headers.names_from("mcp-"), ["mcp-method", "mcp-protocol-version"]);
        assert_eq!(request.params().as_object().unwrap().keys().collect::<Vec<_>>(), ["_meta"]);
    }
    assert_eq!(gateway.upstream.last("server/discover").meta("clientInfo")["name"], "raw-client");
    assert_eq!(session.initialized.result()["serverInfo"]["name"], "scripted");
}

#[test]
fn a_discovery_sent_as_sse_works() {
    let server = ModernServer::new().on("server/discover", |call| {
        let stream = call.sse();
        stream.write(": hello\r\n\r\n");
        stream.result(json!({"resultType": "complete", "supportedVersions": [MODERN], "capabilities": {"tools": {}}}));
    });
    let gateway = Gateway::new(server.handler());
    let session = gateway.session("2025-03-26");
    assert_eq!(session.initialized.result()["capabilities"], json!({"tools": {}}));
    session.call_tool("echo", json!({})).result();
}

#[test]
fn no_version_in_common_is_an_error_that_names_both_lists() {
    let listing = discovering(json!({"supportedVersions": ["2030-01-01", "2031-01-01"]}));
    let refusing = Gateway::new(|call| {
        let data = json!({"supported": ["2030-01-01", "2031-01-01"], "requested": MODERN});
        call.reply_error(
            400,
            json!({"code": -32022, "message": "Unsupported protocol version", "data": data}),
        );
    });
    for gateway in [listing, refusing] {
        let response = gateway.post(rpc::initialize(LATEST, json!({}))).send();
        assert_eq!((response.status, &response.message()["id"]), (200, &json!(0)), "{response:?}");
        let error = response.message()["error"].to_string();
        for version in ["2030-01-01", "2031-01-01", MODERN] {
            assert!(error.contains(version), "{error}");
        }
        assert_eq!(response.header("mcp-session-id"), None);
    }
}

#[test]
fn a_refusal_reaches_the_client_as_the_server_sent_it() {
    const CHALLENGE: &str =
        r#"Bearer resource_metadata="https://example.com/.well-known/oauth-protected-resource""#;
    for (status, era_known) in [(401, false), (401, true), (403, false), (403, true), (429, true)] {
        let gateway = echo_gateway();
        if era_known {
            gateway.session(LATEST);
        }
        gateway.upstream.set_handler(move |call| {
            call.with_header("www-authenticate", CHALLENGE)
                .reply_json(status, r#"{"error": "invalid_token"}"#);
        });
        let response = gateway.post(rpc::initialize(LATEST, json!({}))).send();
        assert_eq!(response.status, status, "{response:?}");
        assert_eq!(response.header("www-authenticate"), Some(CHALLENGE));
        assert_eq!(response.text(), r#"{"error": "invalid_token"}"#);
        assert_eq!(response.header("mcp-session-id"), None);
    }
}

#[test]
fn a_stale_session_id_on_initialize_gives_a_new_session() {
    let gateway = echo_gateway();
    let (live, deleted) = (gateway.session(LATEST), gateway.session(LATEST));
    deleted.delete();
    for stale in [&live.id, &deleted.id, &live.id[..20], "from-another-server"] {
        let session = gateway.with_header("mcp-session-id", stale).session("2025-03-26");
        assert_ne!(session.id, stale);
        assert_eq!(session.initialized.result()["protocolVersion"], "2025-03-26");
        session.call_tool("echo", json!({})).result();
    }
    assert!(
        gateway.upstream.requests().iter().all(|request| !request.headers.has("mcp-session-id"))
    );
}

#[test]
fn lifecycle_messages_are_answered_without_the_server() {
    let gateway = echo_gateway();
    let session = gateway.session(LATEST);
    gateway.upstream.take_requests();

    for method in ["notifications/initialized", "notifications/roots/list_changed"] {
        let response = session.notify(method, json!({}));
        assert_eq!((response.status, response.text().as_str()), (202, ""), "{method}");
        assert_eq!(response.header("content-type"), None, "{method}");
    }
    let pong = session.post(r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#).send();
    assert_eq!(pong.json(), json!({"jsonrpc": "2.0", "id": "p", "result": {}}));
    assert_eq!(session.call("logging/setLevel", json!({"level": "info"})).result(), json!({}));
    assert_eq!(gateway.upstream.kinds(), [""; 0]);
}
