//! Trace context crosses the bridge, in headers and in `_meta`.

use serde_json::{Value, json};
use support::{Client, Gateway, LegacyServer, ModernServer, Received, rpc};

use crate::fixtures::*;

const CONTEXT: [(&str, &str); 3] = [
    ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
    ("tracestate", "vendor=a,other=b"),
    ("baggage", "tenant=blue;ttl=1"),
];

fn traced(gateway: &Gateway) -> Client {
    CONTEXT
        .iter()
        .fold(gateway.client.clone(), |client, (name, value)| client.with_header(name, value))
}

fn traced_call(tool: &str) -> Value {
    let mut call = rpc::tool_call(1, tool, json!({"n": 1}));
    CONTEXT.iter().for_each(|(key, value)| call["params"]["_meta"][key] = json!(value));
    call
}

#[track_caller]
fn assert_traced(requests: &[Received]) {
    assert!(requests.iter().any(|request| request.kind() == "tools/call"));
    for (request, (name, value)) in
        requests.iter().flat_map(|request| CONTEXT.map(|field| (request, field)))
    {
        assert_eq!(request.header(name), Some(value), "{request:?}");
        if matches!(request.kind(), "tools/call" | "tasks/get") {
            assert_eq!(request.params()["_meta"][name], value, "{request:?}");
        }
    }
}

#[test]
fn a_legacy_clients_trace_reaches_the_server_also_on_callouts_and_retries() {
    let gateway = named("plain", interactive_server().handler());
    let session = eliciting_session(&traced(&gateway));
    let mut stream = session.get().open();
    let pending = session.post(traced_call("ask")).start();
    // The retry takes the place of this POST, which is in a trace of its own.
    let other_trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let answer = session.post(answer(&stream.next_message(), "Ada")).without("baggage");
    assert_eq!(answer.header("traceparent", other_trace).send().status, 202);

    assert_eq!(pending.response().finish().result(), rpc::text_result("Ada"));
    assert_traced(&gateway.upstream.requests());
}

#[test]
fn a_legacy_clients_trace_reaches_the_server_with_each_poll_of_its_task() {
    let server = ModernServer::new()
        .on("tools/call", |call| {
            call.result(json!({"resultType": "task", "taskId": "t", "status": "working", "pollIntervalMs": 1}));
        })
        .on("tasks/get", |call| {
            call.complete(json!({"taskId": "t", "status": "completed", "result": rpc::text_result("done")}));
        });
    let gateway = named("plain", server.handler());
    let response = traced(&gateway).session("2025-06-18").post(traced_call("echo")).send();
    assert_eq!(response.result(), rpc::text_result("done"));
    assert_traced(&gateway.upstream.requests());
}

#[test]
fn a_modern_clients_trace_reaches_a_legacy_server_also_after_that_has_lost_its_session() {
    let gateway = named("plain", LegacyServer::new().handler());
    let client = traced(&gateway).with_header("authorization", "Bearer a");
    client.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    gateway.upstream.set_handler(LegacyServer::new().handler());
    assert_echoed(&client.post_modern(traced_call("echo")).send());
    assert_eq!(gateway.upstream.received("initialize").len(), 2);
    assert_traced(&gateway.upstream.requests());
}
