//! How a task ends other than with a result: errors, cancellation, departure and limits.

use std::time::Duration;

use serde_json::json;
use support::{Call, rpc};

use crate::fixtures::{LATEST, form, reply_on};
use crate::task_server::{CALL_ID, TASK_ID, TaskServer, declares_tasks, slow_call, text_reply};

const HELD_CALLS: &str = "mcp_bridge.held_calls";

#[track_caller]
fn assert_cancelled_upstream(server: &TaskServer) {
    let cancel = server.upstream.last("tasks/cancel");
    assert_eq!(cancel.params()["taskId"], TASK_ID);
    assert_eq!(cancel.header("mcp-name"), Some(TASK_ID));
    assert!(declares_tasks(&cancel), "{cancel:?}");
}

#[test]
fn a_failed_task_gives_the_call_its_error() {
    let server = TaskServer::new();
    let error = json!({"code": -32050, "message": "Out of paper", "data": {"tray": 2}});
    server.set_status("failed", json!({"error": error}));
    let reply = reply_on(server.connect(LATEST).post(slow_call()).start());
    assert_eq!(reply, json!({"jsonrpc": "2.0", "id": CALL_ID, "error": error}));
}

#[test]
fn a_task_that_the_server_cancels_fails_the_call() {
    let server = TaskServer::new();
    server.set_status("cancelled", json!({}));
    let message = server.connect(LATEST).post(slow_call()).send().expect_error(200, -32603);
    assert!(message.contains("cancelled"), "{message}");
}

#[test]
fn a_task_that_the_server_has_forgotten_fails_the_call() {
    let server = TaskServer::new();
    server.serve(|server| server.on("tasks/get", |call| call.error(200, -32602, "Task not found")));
    let reply = reply_on(server.connect(LATEST).post(slow_call()).start());
    assert_eq!(reply["id"], CALL_ID);
    assert!(reply["error"]["message"].as_str().unwrap().contains("Task not found"), "{reply}");
}

#[test]
fn a_refused_poll_whose_body_follows_its_head_fails_the_call_and_cancels_the_task() {
    let server = TaskServer::new();
    server.serve(|server| server.on("tasks/get", Call::hold));
    let client = server.connect(LATEST);
    let mut post = client.post(slow_call()).start();
    let reply = server.upstream.next_held().stream(409);
    assert!(post.stays_silent(Duration::from_millis(100)), "the refusal is not whole yet");
    reply.write("not now");
    reply.end();

    let refusal = post.response().finish();
    assert_eq!((refusal.status, refusal.text().as_str()), (409, "not now"));
    assert_cancelled_upstream(&server);
}

#[test]
fn a_poll_that_meets_an_outage_is_repeated() {
    let server = TaskServer::new();
    server.serve(|server| server.on("tasks/get", Call::hold));
    let client = server.connect(LATEST);
    let post = client.post(slow_call()).start();
    server.upstream.next_held().reply(503, "not now");
    server.upstream.next_held().reset();
    server.upstream.next_held().error(200, -32602, "The third poll");

    let reply = reply_on(post);
    assert!(reply["error"]["message"].as_str().unwrap().contains("The third poll"), "{reply}");
}

#[test]
fn a_cancellation_cancels_the_task() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    assert_eq!(client.notify("notifications/cancelled", json!({"requestId": CALL_ID})).status, 202);

    assert_cancelled_upstream(&server);
    let response = post.response().finish();
    assert!(response.status == 200 && response.messages().is_empty(), "{response:?}");
}

#[test]
fn a_cancellation_during_a_poll_cancels_the_task() {
    let server = TaskServer::new();
    server.serve(|server| server.on("tasks/get", Call::hold));
    let client = server.connect(LATEST);
    let _post = client.post(slow_call()).start();
    let _poll = server.upstream.next_held();
    client.notify("notifications/cancelled", json!({"requestId": CALL_ID}));
    assert_cancelled_upstream(&server);
}

#[test]
fn a_disconnect_cancels_the_task() {
    let server = TaskServer::new();
    let client = server.connect("2025-06-18");
    drop(server.start_call(&client));
    assert_cancelled_upstream(&server);
}

#[test]
fn a_disconnect_during_a_question_cancels_the_task() {
    let server = TaskServer::new();
    server.set_status("input_required", json!({"inputRequests": {"name": form("Your name?")}}));
    let client = server.connect("2025-06-18");
    let post = server.start_call(&client);
    assert_eq!(client.next_message()["method"], "elicitation/create");
    drop(post);
    assert_cancelled_upstream(&server);
}

#[test]
fn deleting_the_session_cancels_the_task() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    let _post = server.start_call(&client);
    assert_eq!(client.delete().status, 200);
    assert_cancelled_upstream(&server);
}

#[test]
fn a_question_that_the_client_cannot_answer_fails_the_call_and_cancels_the_task() {
    let server = TaskServer::new();
    server.set_status("input_required", json!({"inputRequests": {"name": form("Your name?")}}));
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    let error = json!({"code": -32603, "message": "No user"});
    let refusal = json!({"jsonrpc": "2.0", "id": client.next_message()["id"], "error": error});
    let _answer = client.post(refusal).start();

    assert!(reply_on(post)["error"]["code"].is_i64());
    assert_cancelled_upstream(&server);
}

#[test]
fn a_task_that_outlasts_the_limit_is_cancelled_whatever_its_interval() {
    let server = TaskServer::with_limits(json!({"task_timeout_ms": 1000}));
    let client = server.connect(LATEST);
    for interval in [20, 3_600_000] {
        server.set_status("working", json!({"pollIntervalMs": interval}));
        let message = client.post(slow_call()).send().expect_error(200, -32603);
        assert!(message.contains("task_timeout_ms"), "{message}");
        assert_cancelled_upstream(&server);
        server.envoy.wait_for_stat(HELD_CALLS, 0);
        server.upstream.take_requests();
    }
}

#[test]
fn a_task_counts_as_a_held_call() {
    let server = TaskServer::with_limits(json!({"max_held_calls": 1}));
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    server.envoy.wait_for_stat(HELD_CALLS, 1);

    let refused = client.post(rpc::tool_call(8, "slow", json!({}))).send().message();
    assert!(refused["error"]["message"].as_str().unwrap().contains("max_held_calls"), "{refused}");
    let calls = server.upstream.received("tools/call");
    assert_eq!(calls.iter().filter(|call| declares_tasks(call)).count(), 1, "{calls:#?}");

    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));
    server.envoy.wait_for_stat(HELD_CALLS, 0);
}
