//! `server/discover`, answered from the handshake.

use serde_json::json;
use support::{Call, LegacyServer, rpc};

use crate::fixtures::{SERVER_INFO, bridged, caller, discover};

#[test]
fn the_result_has_the_shape_of_the_specification_and_only_what_the_bridge_carries() {
    let info = json!({"name": "wiki", "version": "4.2", "title": "Wiki", "icons": []});
    let carried = json!({
        "tools": {"listChanged": true},
        "prompts": {},
        "resources": {"subscribe": true, "listChanged": false},
        "logging": {},
        "completions": {},
        "experimental": {"com.example/lens": {"zoom": 2}},
        "extensions": {"com.example/ui": {}},
    });
    let mut capabilities = carried.clone();
    capabilities["tasks"] = json!({"list": {}, "requests": {"tools": {"call": {}}}});
    capabilities["extensions"]["io.modelcontextprotocol/tasks"] = json!({});
    let initialized = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": capabilities,
        "serverInfo": info,
        "instructions": "Search first.",
        "_meta": {"com.example/build": 7},
    });
    let gateway =
        bridged(LegacyServer::new().on("initialize", move |call| call.result(initialized.clone())));

    let alice = caller(&gateway, "alice");
    for client in [&alice, &alice, &gateway.client] {
        let response = client.post_modern(rpc::request("d", "server/discover", json!({}))).send();
        assert_eq!(response.status, 200);
        let result = json!({
            "resultType": "complete",
            "supportedVersions": [rpc::MODERN],
            "capabilities": carried,
            "instructions": "Search first.",
            "ttlMs": 0,
            "cacheScope": "private",
            "_meta": {"com.example/build": 7, SERVER_INFO: info},
        });
        assert_eq!(response.messages(), [json!({"jsonrpc": "2.0", "id": "d", "result": result})]);
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 2);
}

#[test]
fn a_server_that_has_nothing_is_given_nothing() {
    let gateway = bridged(LegacyServer::new().revision("2024-11-05").capabilities(json!({})));
    let result = discover(&gateway).send().result();
    assert_eq!(result["capabilities"], json!({}));
    assert_eq!(result.get("instructions"), None);
}

#[test]
fn it_works_however_the_server_answers_ping() {
    let answers: [fn(Call); 3] = [
        |call| call.sse().result(json!({})),
        |call| call.error(200, -32601, "Method not found"),
        |call| call.error(404, -32601, "Method not found"),
    ];
    for answer in answers {
        let gateway = bridged(LegacyServer::new().on("ping", answer));
        let alice = caller(&gateway, "alice");
        // The first travels as `initialize`, and the second as `ping`.
        for _ in 0..2 {
            assert_eq!(discover(&alice).send().result()["capabilities"], json!({"tools": {}}));
        }
        assert_eq!(gateway.upstream.received("ping").len(), 1);
    }
}

#[test]
fn after_a_failed_handshake_the_client_gets_the_servers_own_refusal() {
    let failures: [fn(Call); 3] = [
        |call| call.reply(500, "out of sessions"),
        |call| call.error(200, -32602, "Unsupported client"),
        |call| call.result(json!({"unexpected": true})),
    ];
    for failure in failures {
        let gateway = bridged(LegacyServer::new().on("initialize", failure));
        let refused = discover(&caller(&gateway, "carol")).send();
        assert_eq!(refused.expect_error(400, -32000), "Bad Request: Server not initialized");
    }
}

#[test]
fn a_kept_handshake_is_not_served_once_the_server_refuses_the_caller() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    discover(&alice).send().result();
    gateway
        .upstream
        .set_handler(|call| call.with_header("www-authenticate", "Bearer").reply(401, ""));

    let refused = discover(&alice).send();
    assert_eq!((refused.status, refused.header("www-authenticate")), (401, Some("Bearer")));
}
