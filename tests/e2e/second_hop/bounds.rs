//! Nothing that the second hop holds stays for good, or grows without bound.

use serde_json::json;
use support::{Call, Gateway, rpc, wait_until};

use crate::fixtures::{admit, answers, ask, bridged, call, config, form, listen, nth, server};

fn limited(limits: serde_json::Value) -> support::EnvoyConfig {
    config().bridge(json!({"limits": limits}))
}

#[test]
fn a_call_whose_client_never_retries_is_cancelled_and_leaves_nothing_open() {
    let limits = json!({"input_timeout_ms": 300, "upstream_session_idle_ms": 1000});
    let mut gateway = Gateway::dedicated(limited(limits), server().on("GET", Call::hold).handler());
    gateway.client = gateway.with_header("authorization", "Bearer alice");
    admit(&gateway);
    // A client that declares nothing takes no second hop.
    assert_eq!(gateway.envoy.stat("cluster.mcp_bridge_hop.upstream_rq_total"), 0);

    let pending = call(&gateway, 1, json!({})).start();
    let get = gateway.upstream.next_held().sse();
    let tool = gateway.upstream.next_held().sse();
    tool.event(form(0));
    let asked = pending.response().finish().result();
    let cancellation = nth(&gateway.upstream, "notifications/cancelled", 0);
    assert_eq!(cancellation.params()["requestId"], *tool.id());
    tool.wait_for_disconnect();
    let late = call(&gateway, 2, answers(&asked)).send();
    assert!(late.expect_error(400, -32602).contains("input_timeout_ms"));

    get.wait_for_disconnect();
    for gauge in ["mcp_bridge.held_calls", "mcp_bridge.streams", "http.mcp.downstream_rq_active"] {
        gateway.envoy.wait_for_stat(gauge, 0);
    }
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}

#[test]
fn closing_the_first_request_or_a_retry_cancels_the_call() {
    let gateway = bridged(config(), server());
    let pending = call(&gateway, 1, json!({})).start();
    let tool = gateway.upstream.next_held().sse();
    drop(pending);
    tool.wait_for_disconnect();
    nth(&gateway.upstream, "notifications/cancelled", 0);

    let (tool, asked) = ask(&gateway);
    let pending = call(&gateway, 2, answers(&asked)).start();
    nth(&gateway.upstream, "POST", 0);
    drop(pending);
    tool.wait_for_disconnect();
    assert_eq!(
        nth(&gateway.upstream, "notifications/cancelled", 1).params()["requestId"],
        *tool.id()
    );
}

#[test]
fn a_stream_that_the_server_resets_fails_the_open_retry() {
    let gateway = bridged(config(), server());
    let (tool, asked) = ask(&gateway);
    let pending = call(&gateway, 2, answers(&asked)).start();
    nth(&gateway.upstream, "POST", 0);
    tool.reset();
    let response = pending.response().finish();
    response.expect_error(200, -32603);
    assert_eq!(response.message()["id"], 2);
}

#[test]
fn a_flood_is_cut_off_and_so_are_too_many_rounds() {
    let limits =
        json!({"max_stream_bytes": 100_000, "max_body_bytes": 100_000, "max_input_rounds": 1});
    let gateway = bridged(limited(limits.clone()), server().on("GET", Call::hold));
    let pending = listen(&gateway, 1, json!({"toolsListChanged": true})).start();
    let get = gateway.upstream.next_held().sse();
    let mut unread = pending.response();
    unread.next_message();
    let padded = |method| rpc::notification(method, json!({"padding": "x".repeat(10_000)}));
    wait_until("the listen's limit", || {
        get.event(padded("notifications/tools/list_changed"));
        // One request of the hop holds the GET, and one keeps the listen open.
        gateway.envoy.stat("cluster.mcp_bridge_hop.upstream_rq_active") < 2
    });
    let response = unread.finish();
    assert!(response.text().len() < 110_000);
    drop(get);

    let gateway = bridged(limited(limits), server());
    let (tool, _) = ask(&gateway);
    wait_until("the held call's stream to be cut", || {
        !(0..20).all(|_| tool.event(padded("notifications/other"))) || tool.is_disconnected()
    });
    gateway.envoy.wait_for_log("sent too fast");

    let (tool, asked) = ask(&gateway);
    let pending = call(&gateway, 2, answers(&asked)).start();
    tool.event(form(8));
    assert!(pending.response().finish().expect_error(200, -32603).contains("max_input_rounds"));
}
