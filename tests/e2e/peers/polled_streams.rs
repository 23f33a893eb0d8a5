//! A legacy server that ends a call's stream early, to be polled with `Last-Event-ID`.

use std::time::{Duration, Instant};

use serde_json::json;
use support::sdk::{Client, ConnectOptions, Release, Server, ServerKind, text_of};
use support::{Call, Envoy, Gateway, LegacyServer, rpc};

use crate::fixtures::{discover, modern_echo, pinned_clients, reply_on, serving, signed_in};

fn gateway() -> Gateway {
    let server = LegacyServer::new().on("tools/call", Call::hold).on("GET", Call::hold);
    let gateway = serving(server.handler());
    discover(&signed_in(&gateway)).send().result();
    gateway
}

fn end_after_event(call: Call, id: &str) {
    let stream = call.sse();
    stream.write(format!("id: {id}\nretry: 300\ndata: \n\n"));
    stream.end();
}

#[test]
fn the_stream_is_resumed_until_the_result_comes() {
    let gateway = gateway();
    let post = modern_echo(&signed_in(&gateway)).start();
    let mut stream = gateway.upstream.next_held();
    let call = stream.request.clone();
    for event_id in ["first", "second"] {
        end_after_event(stream, event_id);
        stream = gateway.upstream.next_held();
        assert_eq!(stream.header("last-event-id"), Some(event_id), "{:?}", stream.request);
        assert_eq!(stream.header("mcp-session-id"), call.header("mcp-session-id"));
        assert_eq!(stream.header("authorization"), Some("Bearer ada"));
    }
    let stream = stream.sse();
    stream.event(call.result_message(rpc::text_result("done")));
    stream.end();

    let reply = reply_on(post);
    assert_eq!((&reply["id"], text_of(&reply["result"])), (&json!(1), "done"));
    let calls = gateway.upstream.received("tools/call");
    assert_eq!(calls.len(), 1, "{calls:#?}");
    assert!(gateway.upstream.received("notifications/cancelled").is_empty());
}

#[test]
fn a_server_that_ends_each_get_at_once_is_not_polled_in_a_busy_loop() {
    let gateway = gateway();
    let _post = modern_echo(&signed_in(&gateway)).start();
    let call = gateway.upstream.next_held();
    let start = Instant::now();
    end_after_event(call, "call");
    for event_id in ["first", "second", "third", "fourth"] {
        end_after_event(gateway.upstream.next_held(), event_id);
    }
    assert!(start.elapsed() >= Duration::from_millis(600), "{:?}", start.elapsed());
}

#[test]
fn a_refused_resumption_fails_the_call() {
    let gateway = gateway();
    let post = modern_echo(&signed_in(&gateway)).start();
    end_after_event(gateway.upstream.next_held(), "first");
    gateway.upstream.next_held().reply(405, "");
    assert_eq!(post.response().finish().message()["error"]["code"], -32603);
}

#[test]
fn a_client_that_leaves_meanwhile_cancels_the_call() {
    let gateway = gateway();
    let post = modern_echo(&signed_in(&gateway)).start();
    let call = gateway.upstream.next_held();
    let id = call.id().clone();
    end_after_event(call, "first");
    let _resumed = gateway.upstream.next_held();
    drop(post);
    assert_eq!(gateway.upstream.last("notifications/cancelled").params()["requestId"], id);
}

#[test]
fn a_typescript_tool_may_close_its_stream() {
    let server = Server::start(ServerKind::PolledTs);
    let envoy = Envoy::start(pinned_clients().upstream(server.port()));
    let options = ConnectOptions::new(&envoy.url("/mcp")).header("authorization", "Bearer ada");
    let mut client = Client::connect(Release::Ts("2.6.0"), &options);
    // The result is ready after the stream has been resumed, and then before.
    for work_ms in [600, 0] {
        assert_eq!(text_of(&client.call_tool("close_stream", json!({"work_ms": work_ms}))), "done");
    }
}

#[test]
fn a_resumed_stream_that_stays_open_is_read_on_the_clients_retry() {
    let gateway = gateway();
    let post = modern_echo(&gateway).start();
    let call = gateway.upstream.next_held();
    let request = call.request.clone();
    end_after_event(call, "first");
    let _callout = gateway.upstream.next_held().sse();
    let state = reply_on(post)["result"]["requestState"].take();
    assert!(gateway.upstream.received("DELETE").is_empty());

    let mut retry = rpc::tool_call(2, "echo", json!({"n": 1}));
    retry["params"]["requestState"] = state;
    let post = gateway.post_modern(retry).start();
    let get = gateway.upstream.next_held();
    assert_eq!((get.kind(), get.header("last-event-id")), ("GET", Some("first")));
    assert_eq!(get.header("x-envoy-internal"), None, "it must take the route");
    let stream = get.sse();
    stream.event(request.result_message(rpc::text_result("done")));

    let reply = post.response().next_message();
    assert_eq!((&reply["id"], text_of(&reply["result"])), (&json!(2), "done"));
    assert_eq!(
        gateway.upstream.last("DELETE").header("mcp-session-id"),
        request.header("mcp-session-id")
    );
    assert!(gateway.upstream.received("notifications/cancelled").is_empty());
}

#[test]
fn a_retry_is_served_by_a_replica_whose_probe_the_server_turns_away() {
    let gateway = gateway();
    let post = modern_echo(&signed_in(&gateway)).start();
    end_after_event(gateway.upstream.next_held(), "first");
    let _callout = gateway.upstream.next_held().sse();
    let mut retry = rpc::tool_call(2, "echo", json!({"n": 1}));
    retry["params"]["requestState"] = reply_on(post)["result"]["requestState"].take();

    let call = gateway.upstream.last("tools/call");
    gateway.upstream.set_handler(move |request| match request.kind() {
        "server/discover" => request.reply(403, ""),
        "GET" => drop(request.sse().event(call.result_message(rpc::text_result("done")))),
        _ => request.error(400, -32000, "Bad Request: Server not initialized"),
    });
    let cold = gateway.envoy.replica();
    let retry = signed_in(&gateway).via(cold.port()).post_modern(retry);
    assert_eq!(retry.clone().send().status, 307);
    let mut response = retry.open();
    assert_eq!(response.status, 200, "{response:?}");
    assert_eq!(text_of(&response.next_message()["result"]), "done");
}
