//! A legacy server's requests become `input_required`, and the retry's answers go to the waiting tool.

use serde_json::json;
use support::{Call, Ending, EnvoyConfig, rpc};

use crate::fixtures::{
    HOP_HEADER, admit, answers, ask, assert_no_marks, bridged, call, config, form, nth, progress,
    server,
};

#[test]
fn rounds_of_questions_run_the_tool_once_with_progress_on_the_open_request() {
    let gateway = bridged(config(), server());
    let pending = call(&gateway, 1, json!({})).start();
    let tool = gateway.upstream.next_held().sse();
    tool.event(progress(&tool, 1));
    let mut first = pending.response();
    assert_eq!(first.next_message()["params"]["progressToken"], 1);
    let roots = rpc::request("roots", "roots/list", json!({}));
    tool.write(format!("data: {}\n\ndata: {roots}\n\n", form(0)));
    let asked = first.next_message()["result"].take();
    assert_eq!(first.wait_for_end(), Ending::Clean);
    assert_eq!(asked["inputRequests"]["0"]["params"]["message"], "Go on?");
    assert_eq!(asked["inputRequests"]["roots"]["method"], "roots/list");

    // What a retry leaves unanswered is asked again.
    let mut partial = answers(&asked);
    partial["inputResponses"].as_object_mut().unwrap().remove("roots");
    let asked = call(&gateway, 2, partial).send().result();
    assert_eq!(asked["inputRequests"].as_object().unwrap().len(), 1);
    let answer = nth(&gateway.upstream, "POST", 0);
    assert_eq!(*answer.json(), json!({"jsonrpc": "2.0", "id": 0, "result": {"action": "accept"}}));
    assert_eq!(answer.header("mcp-session-id"), tool.header("mcp-session-id"));

    let pending = call(&gateway, 3, answers(&asked)).start();
    assert_eq!(*nth(&gateway.upstream, "POST", 1).id(), "roots");
    tool.event(progress(&tool, 2));
    let mut last = pending.response();
    assert_eq!(last.next_message()["params"]["progressToken"], 3);
    let text = "x".repeat(300_000);
    tool.result(rpc::text_result(&text));
    let response = last.next_message();
    assert_eq!(
        (&response["id"], &response["result"]["content"][0]["text"]),
        (&json!(3), &json!(text))
    );
    let response = last.finish();
    assert_eq!(response.header(HOP_HEADER), None);

    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
    let declared = &gateway.upstream.last("initialize");
    assert_eq!(declared.params()["capabilities"], json!({"roots": {}, "elicitation": {}}));
    assert_no_marks(&gateway.upstream);
}

#[test]
fn a_question_on_the_get_reaches_the_call_of_a_server_that_answers_in_json() {
    let gateway = bridged(config(), server().on("GET", Call::hold));
    let pending = call(&gateway, 1, json!({})).start();
    let get = gateway.upstream.next_held().sse();
    let tool = gateway.upstream.next_held();
    get.event(form(4));
    let asked = pending.response().finish().result();
    let pending = call(&gateway, 2, answers(&asked)).start();
    assert_eq!(*nth(&gateway.upstream, "POST", 0).id(), 4);
    tool.result(rpc::text_result("done"));
    assert_eq!(pending.response().finish().result()["content"][0]["text"], "done");
}

#[test]
fn a_question_that_has_reached_the_wrong_call_is_answered_after_that_calls_result() {
    let gateway = bridged(config(), server().on("GET", Call::hold));
    let asking = call(&gateway, 1, json!({})).start();
    let get = gateway.upstream.next_held().sse();
    let asking_tool = gateway.upstream.next_held();
    let newer = call(&gateway, 2, json!({})).start();
    let newer_tool = gateway.upstream.next_held().sse();
    get.event(form(4));
    let asked = newer.response().finish().result();
    // The bridge hangs up once it has read the result.
    newer_tool.event(newer_tool.result_message(rpc::text_result("newer")));
    newer_tool.wait_for_disconnect();

    let result = call(&gateway, 3, answers(&asked)).send().result();
    assert_eq!(result["content"][0]["text"], "newer");
    assert_eq!(nth(&gateway.upstream, "POST", 0).json()["result"]["action"], "accept");
    asking_tool.result(rpc::text_result("asking"));
    assert_eq!(asking.response().finish().result()["content"][0]["text"], "asking");
}

#[test]
fn what_the_client_has_not_declared_is_refused_at_once() {
    let gateway = bridged(config(), server());
    let pending = call(&gateway, 1, json!({})).start();
    let tool = gateway.upstream.next_held().sse();
    tool.event(rpc::request(1, "sampling/createMessage", json!({"messages": []})));
    tool.event(rpc::request(
        2,
        "elicitation/create",
        json!({"mode": "url", "url": "https://a.test"}),
    ));
    for position in 0..2 {
        assert_eq!(nth(&gateway.upstream, "POST", position).json()["error"]["code"], -32601);
    }
    tool.result(rpc::text_result("done"));
    assert_eq!(pending.response().finish().result()["resultType"], "complete");
}

#[test]
fn a_result_that_comes_ahead_of_the_retry_waits_for_it() {
    let gateway = bridged(config(), server());
    let (tool, asked) = ask(&gateway);
    tool.result(rpc::text_result("gave up"));
    let result = call(&gateway, 2, answers(&asked)).send().result();
    assert_eq!(result["content"][0]["text"], "gave up");
}

#[test]
fn a_state_is_good_once_and_only_for_its_caller_and_its_call() {
    let gateway = bridged(config(), server());
    let (tool, asked) = ask(&gateway);
    let bob = gateway.with_header("authorization", "Bearer bob");
    admit(&bob);
    let with = |key: &str, value| {
        let mut params = answers(&asked);
        params[key] = value;
        params
    };
    let altered = json!(format!("{}A", asked["requestState"].as_str().unwrap()));
    for retry in [
        call(&bob, 2, answers(&asked)),
        call(&gateway, 2, with("requestState", altered)),
        call(&gateway, 2, with("name", json!("other"))),
        call(&gateway, 2, with("arguments", json!({"text": "b"}))),
    ] {
        assert!(retry.send().expect_error(400, -32602).contains("altered"));
    }

    let pending = call(&gateway, 2, answers(&asked)).start();
    nth(&gateway.upstream, "POST", 0);
    let repeat = || call(&gateway, 3, answers(&asked)).send().expect_error(400, -32602);
    assert!(repeat().contains("used already"));
    tool.result(rpc::text_result("done"));
    pending.response().finish().result();
    assert!(repeat().contains("used already"));
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
    assert_eq!(gateway.upstream.received("POST").len(), 1);
}

#[test]
fn a_retry_at_another_replica_is_refused() {
    let gateway = bridged(config(), server());
    let (_tool, asked) = ask(&gateway);
    let replica = gateway.envoy.replica();
    let retry = call(&gateway.via(replica.port()), 2, answers(&asked)).send();
    assert!(retry.expect_error(400, -32602).contains("another Envoy process"));
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}

#[test]
fn without_the_cluster_or_the_route_nothing_is_declared_and_questions_are_refused() {
    let without_route = config().edit_virtual_host(|host| {
        host["routes"].as_array_mut().unwrap().remove(0);
    });
    for config in [EnvoyConfig::new(), without_route] {
        let gateway = bridged(config, server());
        let pending = call(&gateway, 1, json!({})).start();
        let tool = gateway.upstream.next_held().sse();
        tool.event(form(0));
        assert_eq!(nth(&gateway.upstream, "POST", 0).json()["error"]["code"], -32601);
        tool.result(rpc::text_result("done"));
        pending.response().finish().result();
        assert_eq!(gateway.upstream.last("initialize").params()["capabilities"], json!({}));
        assert_no_marks(&gateway.upstream);
    }
}
