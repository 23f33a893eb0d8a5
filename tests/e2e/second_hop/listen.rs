//! Listens share their session's GET, and wait for none of its bytes.

use serde_json::json;
use support::{Call, rpc};

use crate::fixtures::{HOP_HEADER, assert_no_marks, bridged, config, listen, nth, server};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

#[test]
fn it_is_acknowledged_while_the_server_is_silent_and_ends_cleanly_with_the_get() {
    let gateway = bridged(config(), server().on("GET", Call::hold));
    let pending = listen(&gateway, 1, json!({"resourceSubscriptions": ["test://a"]})).start();
    let get = gateway.upstream.next_held().sse();
    let mut stream = pending.response();
    assert_eq!(stream.next_message()["method"], ACKNOWLEDGED);

    get.event(rpc::notification("notifications/resources/updated", json!({"uri": "test://a"})));
    assert_eq!(stream.next_message()["params"]["uri"], "test://a");
    get.end();
    assert_eq!(stream.next_message()["id"], 1);
    let response = stream.finish();
    assert_eq!(response.header(HOP_HEADER), None);
    assert_no_marks(&gateway.upstream);
}

#[test]
fn it_is_acknowledged_though_the_server_sends_no_head() {
    let gateway = bridged(config(), server().on("GET", Call::hold));
    let mut stream = listen(&gateway, 1, json!({"toolsListChanged": true})).open();
    assert_eq!(stream.next_message()["method"], ACKNOWLEDGED);
}

#[test]
fn two_listens_share_the_session_its_get_and_a_subscription() {
    let gateway = bridged(config(), server().on("GET", Call::hold));
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["test://a"]});
    let pending = listen(&gateway, 1, filter.clone()).start();
    let get = gateway.upstream.next_held().sse();
    let mut first = pending.response();
    first.next_message();
    let mut second = listen(&gateway, 2, filter).open();
    second.next_message();

    let change = rpc::notification("notifications/tools/list_changed", json!({}));
    get.event(&change);
    for stream in [&mut first, &mut second] {
        assert_eq!(stream.next_message()["method"], change["method"]);
    }
    drop(first);
    get.event(&change);
    second.next_message();
    assert!(gateway.upstream.received("resources/unsubscribe").is_empty());
    drop(second);
    let unsubscription = nth(&gateway.upstream, "resources/unsubscribe", 0);
    assert_eq!(unsubscription.header("mcp-session-id"), get.header("mcp-session-id"));
    assert_eq!(gateway.upstream.received("GET").len(), 1);
}

#[test]
fn a_server_with_no_get_gives_an_empty_listen() {
    let gateway = bridged(config(), server());
    let messages = listen(&gateway, 1, json!({"toolsListChanged": true})).send().messages();
    assert_eq!(messages[0]["params"]["notifications"], json!({}));
    assert_eq!(messages[1]["id"], 1);
}
