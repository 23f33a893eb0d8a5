//! The HTTP+SSE transport of 2024-11-05.

use std::time::Duration;

use serde_json::{Value, json};
use support::{Client, ResponseStream, rpc};

use crate::large_messages::{assert_same, large_text};
use crate::messages::{
    TOOLS_CHANGED, answer_message, assert_accepted, assert_failed, input_required, inputs_of,
    progress, sampled, sampling, text_reply,
};
use crate::rig::{HELD_CALLS, Rig, STREAMS};

/// The stream, and the endpoint that it named.
struct Channel {
    stream: ResponseStream,
    endpoint: Client,
}

impl Channel {
    #[track_caller]
    fn open(rig: &Rig) -> Self {
        let mut stream = rig.at("/sse").get().open();
        assert!(stream.status == 200 && stream.is_sse(), "{stream:?}");
        let first =
            std::iter::from_fn(|| stream.next_event()).find(|event| event.data.is_some()).unwrap();
        assert_eq!(first.name.as_deref(), Some("endpoint"));
        Self { endpoint: rig.at(&first.data.unwrap()), stream }
    }

    #[track_caller]
    fn initialized(rig: &Rig) -> Self {
        let mut channel = Self::open(rig);
        let reply = channel.request(rpc::initialize("2024-11-05", inputs_of("2024-11-05")));
        assert_eq!(reply["result"]["protocolVersion"], "2024-11-05");
        channel.send(rpc::notification("notifications/initialized", json!({})));
        channel
    }

    #[track_caller]
    fn send(&self, message: Value) {
        assert_accepted(&self.endpoint.post(message).without("accept").send());
    }

    #[track_caller]
    fn request(&mut self, message: Value) -> Value {
        self.send(message);
        self.stream.next_message()
    }
}

fn call(id: u64) -> Value {
    rpc::tool_call(id, "echo", json!({}))
}

#[test]
fn the_endpoint_is_the_mcp_path_and_replies_arrive_on_the_stream() {
    let rig = Rig::new();
    let mut channel = Channel::initialized(&rig);
    assert!(channel.endpoint.path.starts_with("/mcp?"), "{}", channel.endpoint.path);
    assert_eq!(
        channel.request(rpc::request(1, "ping", json!({}))),
        json!({"jsonrpc": "2.0", "id": 1, "result": {}})
    );
    let hints = json!({"readOnlyHint": true});
    let tools = json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}, "annotations": hints}]});
    assert_eq!(channel.request(rpc::request(2, "tools/list", json!({})))["result"], tools);
    assert_failed(
        &channel.request(rpc::request(3, "unknown/method", json!({}))),
        3,
        "Method not found",
    );

    rig.listeners.list_changed("tools");
    assert_eq!(channel.stream.next_message()["method"], TOOLS_CHANGED);
    for request in rig.upstream.requests() {
        assert_eq!(
            request.path, "/mcp",
            "the server must see neither the stream's path nor its id"
        );
    }
}

#[test]
fn the_202_waits_for_the_server_while_progress_flows() {
    let rig = Rig::new();
    let mut channel = Channel::initialized(&rig);
    let mut post = channel.endpoint.post(call(1)).start();
    let call = rig.upstream.next_held();
    assert_eq!(call.header("mcp-name"), Some("echo"));
    assert!(post.stays_silent(Duration::from_millis(50)));

    let reply = call.sse();
    reply.event(progress(1));
    assert_eq!(channel.stream.next_message(), progress(1));
    let text = large_text();
    reply.result(rpc::text_result(&text));
    assert_same(&channel.stream.next_message(), &text_reply(1, &text));
    assert_accepted(&post.response().finish());
}

#[test]
fn a_call_that_asks_gets_its_202_before_the_answer() {
    let rig = Rig::new();
    let mut channel = Channel::initialized(&rig);
    let post = channel.endpoint.post(call(1)).start();
    let call = rig.upstream.next_held();
    assert_eq!(call.meta("clientCapabilities")["sampling"], json!({}));
    call.result(input_required(json!({"sample": sampling("Hi")})));
    // The Python client sends one POST at a time.
    assert_accepted(&post.response().finish());

    let question = channel.stream.next_message();
    let answer = channel.endpoint.post(answer_message(&question, sampled("Hello.")));
    let answer = answer.without("accept").start();
    assert_eq!(rig.complete_retry("done"), json!({"sample": sampled("Hello.")}));
    assert_accepted(&answer.response().finish());
    assert_eq!(channel.stream.next_message(), text_reply(1, "done"));
}

#[test]
fn a_call_can_be_cancelled() {
    let rig = Rig::new();
    let channel = Channel::initialized(&rig);
    let post = channel.endpoint.post(call(1)).start();
    let call = rig.upstream.next_held();
    channel.send(rpc::notification("notifications/cancelled", json!({"requestId": 1})));
    call.wait_for_disconnect();
    assert_accepted(&post.response().finish());
}

#[test]
fn streams_do_not_cross() {
    let rig = Rig::new();
    let mut channels = [(); 3].map(|()| Channel::initialized(&rig));
    for (id, channel) in channels.iter().enumerate() {
        channel.send(rpc::request(id, "tools/list", json!({})));
    }
    for (id, channel) in channels.iter_mut().enumerate() {
        assert_eq!(channel.stream.next_message()["id"], id);
    }
}

#[test]
fn the_session_ends_with_its_stream() {
    let rig = Rig::new();
    let Channel { mut stream, endpoint } = Channel::initialized(&rig);
    let post = endpoint.post(call(1)).start();
    rig.upstream.next_held().result(input_required(json!({"sample": sampling("Hi")})));
    post.response().finish();
    stream.next_message();

    drop(stream);
    rig.envoy.wait_for_stat(STREAMS, 0);
    rig.envoy.wait_for_stat(HELD_CALLS, 0);
    rig.listeners.wait_for_open(0);
    assert_eq!(endpoint.post(call(2)).send().status, 404);
    let damaged = rig.at(&endpoint.path[..endpoint.path.len() - 3]);
    assert_eq!(damaged.post(call(3)).send().status, 404);
    assert_eq!(rig.upstream.received("tools/call").len(), 1);
}

#[test]
fn it_needs_a_server_that_can_listen_and_the_lua_helper() {
    let rig = Rig::new();
    rig.serve(|server| {
        server.on("subscriptions/listen", |call| call.error(404, -32601, "Method not found"))
    });
    assert_eq!(rig.at("/sse").get().send().status, 405);
    assert_eq!(Rig::without_lua().at("/sse").get().send().status, 405);
}

#[test]
fn it_is_off_until_a_stream_path_is_named() {
    let rig = Rig::hasty();
    rig.upstream.set_handler(|call| call.reply(200, "the server's own page"));
    assert_eq!(rig.at("/sse").get().send().text(), "the server's own page");
    assert_eq!(rig.upstream.kinds(), ["GET"]);
}

#[test]
fn the_policy_of_the_mcp_path_applies_to_the_messages() {
    let rig = Rig::guarded();
    let channel = Channel::initialized(&rig);
    let forbidden = rpc::tool_call(1, "forbidden", json!({}));
    assert_eq!(channel.endpoint.post(forbidden).send().status, 403);
    assert_eq!(rig.upstream.received("tools/call").len(), 0);
}
