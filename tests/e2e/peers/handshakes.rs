//! Legacy servers that are odd about `initialize` and `ping`.

use serde_json::json;
use support::{Call, LegacyServer};

use crate::fixtures::{assert_serves_modern_client, discover, serving, signed_in};

#[test]
fn discover_succeeds_whatever_error_the_server_gives_ping() {
    for (status, code) in [(500, -32603), (200, -32603), (200, -32601), (400, -32601)] {
        let server =
            LegacyServer::new().on("ping", move |call| call.error(status, code, "No ping"));
        let gateway = serving(server.handler());
        let client = signed_in(&gateway);
        // The second time, the session is already open.
        assert_serves_modern_client(&client);
        assert_serves_modern_client(&client);
    }
}

fn refuse_revision(call: Call, status: u16, supported: &[&str]) {
    let data = json!({"supported": supported, "requested": call.params()["protocolVersion"]});
    let error = json!({"code": -32602, "message": "Unsupported protocol version", "data": data});
    call.reply_error(status, error);
}

#[test]
fn a_refused_revision_is_tried_again_as_the_latest_that_the_server_names() {
    for status in [200, 400] {
        let server = LegacyServer::new();
        let gateway = serving(move |call| {
            if call.kind() == "initialize" && call.params()["protocolVersion"] != "2025-06-18" {
                return refuse_revision(call, status, &["2024-11-05", "2025-06-18", "2025-03-26"]);
            }
            server.serve(call);
        });
        let client = signed_in(&gateway);
        assert_serves_modern_client(&client);
        let call = gateway.upstream.last("tools/call");
        assert_eq!(call.header("mcp-protocol-version"), Some("2025-06-18"));
    }
}

#[test]
fn a_server_that_refuses_the_revision_it_named_is_not_tried_without_end() {
    let server =
        LegacyServer::new().on("initialize", |call| refuse_revision(call, 200, &["2025-06-18"]));
    let gateway = serving(server.handler());
    let reply = discover(&gateway).send().message();

    assert!(reply["error"]["code"].is_i64(), "{reply}");
    let tries = gateway.upstream.received("initialize");
    assert!((2..=4).contains(&tries.len()), "{tries:#?}");
}
