//! The bridge runs the legacy handshake for the client.

use serde_json::json;
use support::{Call, Gateway, LegacyServer, rpc};

use crate::fixtures::{
    SERVER_INFO, STATED_LEGACY, bridged, bridged_at, caller, discover, echo, echo_with_meta,
    log_message, serving, session_of, wait_for_requests,
};

/// A server that leaves its handshakes, and nothing else, to the test.
fn holding_handshakes() -> Gateway {
    bridged(LegacyServer::new().on("initialize", Call::hold))
}

fn accept(initialize: Call) {
    let info = json!({"name": "held", "version": "1"});
    initialize
        .result(json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info}));
}

#[test]
fn the_handshake_comes_first_and_only_once() {
    let gateway = serving(LegacyServer::new().handler());
    let alice = caller(&gateway.at(STATED_LEGACY), "alice");
    discover(&alice).send().result();
    let list = || alice.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    for _ in 0..4 {
        assert_eq!(list()["tools"][0]["name"], "echo");
    }

    let kinds = gateway.upstream.kinds();
    assert_eq!(kinds[..2], ["initialize", "notifications/initialized"]);
    assert_eq!(kinds[2..], ["tools/list"; 4]);
    let requests = gateway.upstream.requests();
    assert_eq!(requests[0].header("mcp-session-id"), None);
    for request in &requests {
        assert_eq!(request.header("authorization"), Some("Bearer alice"), "{request:?}");
        assert_eq!(request.path, STATED_LEGACY);
    }
    for request in &requests[1..] {
        assert_eq!(session_of(request), session_of(&requests[1]));
    }
}

#[test]
fn the_server_learns_the_client_but_no_capability_that_needs_a_server_request() {
    let gateway = bridged(LegacyServer::new());
    let info = json!({"name": "editor", "version": "3.1", "title": "Editor"});
    let meta = json!({
        "io.modelcontextprotocol/clientInfo": info,
        "io.modelcontextprotocol/clientCapabilities": {
            "sampling": {"tools": {}},
            "elicitation": {"form": {}, "url": {}},
            "roots": {},
            "experimental": {"com.example/lens": {"zoom": 2}},
            "extensions": {"io.modelcontextprotocol/tasks": {}, "com.example/ui": {}},
        },
    });
    echo_with_meta(&gateway, meta).send().result();

    let capabilities = json!({
        "experimental": {"com.example/lens": {"zoom": 2}},
        "extensions": {"com.example/ui": {}},
    });
    assert_eq!(
        *gateway.upstream.last("initialize").params(),
        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info})
    );
}

#[test]
fn a_client_that_does_not_name_itself_still_gets_a_valid_handshake() {
    let gateway = bridged(LegacyServer::new());
    let mut call = rpc::with_envelope(rpc::tool_call(1, "echo", json!({})));
    call["params"]["_meta"].as_object_mut().unwrap().remove("io.modelcontextprotocol/clientInfo");
    echo(&gateway).body(call.to_string()).send().result();

    let initialize = gateway.upstream.last("initialize");
    let info = &initialize.params()["clientInfo"];
    assert!(info["name"].is_string() && info["version"].is_string(), "{info}");
}

#[test]
fn requests_carry_the_revision_that_the_server_chose() {
    for revision in rpc::LEGACY_REVISIONS {
        let gateway = bridged(LegacyServer::new().revision(revision));
        echo(&gateway).send().result();
        for kind in ["notifications/initialized", "tools/call"] {
            let request = gateway.upstream.last(kind);
            assert_eq!(request.header("mcp-protocol-version"), Some(revision), "{kind}");
        }
    }
}

#[test]
fn calls_that_arrive_together_share_one_handshake() {
    let gateway = holding_handshakes();
    let alice = caller(&gateway, "alice");
    let calls: Vec<_> = (0..12)
        .map(|id| alice.post_modern(rpc::tool_call(id, "echo", json!({"n": id}))).start())
        .collect();
    accept(gateway.upstream.next_held());

    for (id, call) in calls.into_iter().enumerate() {
        let message = call.response().finish().message();
        assert_eq!(message["id"], id);
        assert_eq!(message["result"]["content"][0]["text"], json!({"n": id}).to_string());
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
    assert_eq!(gateway.upstream.received("notifications/initialized").len(), 1);
}

#[test]
fn no_call_overtakes_the_initialized_notification() {
    let gateway = bridged(LegacyServer::new().on("notifications/initialized", Call::hold));
    let alice = caller(&gateway, "alice");
    let first = echo(&alice).start();
    let initialized = gateway.upstream.next_held();
    let second = echo(&alice).start();
    // Bob's handshake takes two round trips, in which a call that did not wait would arrive.
    let _bob = echo(&caller(&gateway, "bob")).start();
    wait_for_requests(&gateway.upstream, "notifications/initialized", 2);
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);

    initialized.reply(202, "");
    for call in [first, second] {
        call.response().finish().result();
    }
}

#[test]
fn waiting_calls_survive_the_disconnect_of_the_one_that_began_the_handshake() {
    let gateway = holding_handshakes();
    let alice = caller(&gateway, "alice");
    let first = echo(&alice).start();
    let initialize = gateway.upstream.next_held();
    let second = echo(&alice).start();
    gateway.upstream.set_handler(LegacyServer::new().without_sessions().handler());
    drop(first);
    accept(initialize);

    second.response().finish().result();
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}

#[test]
fn a_handshake_answered_as_a_stream_works() {
    let gateway = bridged(LegacyServer::new().on("initialize", |call| {
        let stream = call.sse();
        stream.write("id: 1\r\ndata:\r\n\r\n");
        stream.event(log_message("info"));
        let info = json!({"name": "streamed", "version": "1"});
        stream.result(
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}),
        );
    }));
    let result = discover(&gateway).send().result();
    assert_eq!(result["_meta"][SERVER_INFO]["name"], "streamed");
}

#[test]
fn a_server_without_sessions_gets_no_session_id_and_no_delete() {
    let gateway = bridged(LegacyServer::new().without_sessions());
    let alice = caller(&gateway, "alice");
    for client in [&gateway.client, &alice, &alice, &alice] {
        echo(client).send().result();
    }
    let handshakes = gateway.upstream.received("initialize");
    assert_eq!(handshakes.iter().filter(|each| each.headers.has("authorization")).count(), 1);
    for request in gateway.upstream.requests() {
        assert_eq!(request.method, "POST");
        assert_eq!(request.header("mcp-session-id"), None);
    }
}

#[test]
fn a_refusal_of_the_credentials_reaches_the_client_as_it_is() {
    const CHALLENGE: &str = r#"Bearer resource_metadata="https://example.com/metadata""#;
    for (path, status) in [("/mcp", 401), (STATED_LEGACY, 401), ("/mcp", 403), ("/mcp", 429)] {
        let gateway = serving(move |call| {
            call.with_header("www-authenticate", CHALLENGE).reply(status, "not you");
        });
        let alice = caller(&gateway.at(path), "alice");
        let refused = echo(&alice).send();
        assert_eq!((refused.status, refused.text().as_str()), (status, "not you"));
        assert_eq!(refused.header("www-authenticate"), Some(CHALLENGE));

        gateway.upstream.set_handler(LegacyServer::new().handler());
        echo(&alice).send().result();
    }
}

#[test]
fn a_failed_handshake_fails_every_waiting_call_and_is_not_remembered() {
    let failures: [fn(Call); 5] = [
        Call::reset,
        |call| call.error(200, -32603, "Out of sessions"),
        |call| call.reply_json(200, "{not json"),
        |call| call.result(json!({"capabilities": {}})),
        |call| call.result(json!({"protocolVersion": "2027-01-01", "capabilities": {}})),
    ];
    for (case, failure) in failures.into_iter().enumerate() {
        let gateway = bridged_at(STATED_LEGACY, LegacyServer::new().on("initialize", failure));
        let alice = caller(&gateway, "alice");
        for call in [(); 3].map(|()| echo(&alice).start()) {
            let response = call.response().finish();
            let failed = response.status >= 500 || response.message()["error"].is_object();
            assert!(failed, "case {case}: {response:?}");
        }
        assert_eq!(gateway.upstream.received("tools/call").len(), 0, "case {case}");

        gateway.upstream.set_handler(LegacyServer::new().handler());
        echo(&alice).send().result();
    }
}

#[test]
fn a_server_that_callouts_do_not_reach_gets_the_request_as_it_came() {
    // As when only the route knows a modern server's real path.
    let gateway = serving(|call| match call.kind() {
        "tools/call" => call.complete(json!({"content": []})),
        _ => call.reply(404, ""),
    });
    echo(&gateway).send().result();
    assert_eq!(*gateway.upstream.last("tools/call").meta("protocolVersion"), rpc::MODERN);
}
