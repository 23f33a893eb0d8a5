//! Mirror headers as SDKs write them, where that is not quite as the specification says.

use serde_json::json;
use support::{EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::{LATEST, listening_server, serving};

const URI: &str = "file:///résumé.txt";
const ENCODED_URI: &str = "=?base64?ZmlsZTovLy9yw6lzdW3DqS50eHQ=?=";

/// The Go SDK 1.7.0 does not encode `Mcp-Name`. Without the bridge it falls back, and sends none.
#[test]
fn a_name_in_plain_utf8_is_served_and_policy_sees_it_encoded() {
    let read = |gateway: &Gateway| {
        let request = gateway.post_modern(rpc::request(1, "resources/read", json!({"uri": URI})));
        assert_eq!(request.header("mcp-name", URI).send().result()["contents"], json!([]));
        gateway.upstream.last("resources/read").header("mcp-name").map(str::to_owned)
    };
    let legacy =
        || LegacyServer::new().on("resources/read", |call| call.result(json!({"contents": []})));
    assert_ne!(read(&serving(legacy().handler())).as_deref(), Some(URI));

    let with_policy = EnvoyConfig::new().bridge(json!({"policy_headers": true}));
    let gateway = Gateway::shared(with_policy, legacy().handler());
    assert_eq!(read(&gateway).as_deref(), Some(ENCODED_URI));

    let modern =
        ModernServer::new().on("resources/read", |call| call.complete(json!({"contents": []})));
    let gateway = serving(modern.handler());
    // The second request goes to a server that is known to be modern, with its body unread.
    for _ in 0..2 {
        assert_eq!(read(&gateway).as_deref(), Some(ENCODED_URI));
    }
}

#[test]
fn a_subscription_may_have_a_name_which_nobody_sees() {
    for method in ["resources/subscribe", "resources/unsubscribe"] {
        let server = LegacyServer::new().on(method, |call| call.result(json!({})));
        let gateway = serving(server.handler());
        let session = gateway.session(LATEST);
        let request = session.post(rpc::request(1, method, json!({"uri": "file:///a"})));
        request.header("mcp-method", method).header("mcp-name", "file:///a").send().result();
        assert_eq!(gateway.upstream.last(method).header("mcp-name"), None);
    }
}

#[test]
fn a_subscriptions_name_does_not_go_with_the_listen_that_replaces_it() {
    let server = listening_server().capabilities(json!({"resources": {"subscribe": true}}));
    let gateway = serving(server.handler());
    let session = gateway.session(LATEST);
    let request = session.post(rpc::request(1, "resources/subscribe", json!({"uri": "file:///a"})));
    let mut response = request.header("mcp-name", "file:///b").open();
    assert_eq!(response.next_message()["result"], json!({}));
    assert_eq!(gateway.upstream.last("subscriptions/listen").header("mcp-name"), None);
}
