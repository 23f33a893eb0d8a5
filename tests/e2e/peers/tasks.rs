//! A modern server's task looks like a slow call to a legacy client.

use std::time::Duration;

use serde_json::{Value, json};
use support::{Received, rpc, wait_until};

use crate::fixtures::{LATEST, ListeningClient, accepted, form, reply_on};
use crate::task_server::{
    ROUTE_HEADER, TASK_ID, TaskServer, declares_tasks, refuse_for_lack_of, slow_call, text_reply,
};

#[test]
fn every_legacy_revision_gets_the_tasks_result_as_the_calls() {
    for revision in rpc::LEGACY_REVISIONS {
        let server = TaskServer::new();
        let client = server.connect(revision);
        let post = server.start_call(&client);
        server.complete("done");
        assert_eq!(reply_on(post), text_reply("done"), "{revision}");
        assert_eq!(client.take_messages(), [] as [Value; 0]);
        assert!(server.upstream.received("tasks/cancel").is_empty());
    }
}

#[test]
fn the_result_is_translated_for_the_clients_revision() {
    let server = TaskServer::new();
    let link = json!({"type": "resource_link", "uri": "test://report", "name": "report"});
    let result = json!({"resultType": "complete", "content": [link], "isError": true});
    server.set_status("completed", json!({"result": result}));

    let result = server.connect("2025-03-26").post(slow_call()).send().result();
    assert_eq!(result["content"][0]["type"], "text", "{result}");
    assert_eq!(result["isError"], true, "{result}");
    assert_eq!(result.get("resultType"), None);
}

#[test]
fn the_extension_is_declared_only_after_the_server_has_demanded_it() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    server.complete("done");
    assert_eq!(client.post(slow_call()).send().message(), text_reply("done"));

    let [first, repeat] = server.upstream.received("tools/call").try_into().unwrap();
    assert!(!declares_tasks(&first) && declares_tasks(&repeat), "{first:?} {repeat:?}");
    assert_eq!(repeat.params()["arguments"], first.params()["arguments"]);
    assert_eq!(repeat.header("mcp-name"), Some("slow"));
    assert!(repeat.meta("clientCapabilities")["elicitation"].is_object(), "{repeat:?}");
}

#[test]
fn a_call_that_the_server_answers_directly_does_not_become_a_task() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    server.complete("from a task");
    for (tool, text) in [("either", "direct"), ("slow", "from a task"), ("either", "direct")] {
        assert_eq!(client.call_tool(tool, json!({})).result(), rpc::text_result(text));
    }
}

#[test]
fn a_refusal_for_another_capability_is_not_repeated() {
    let server = TaskServer::new();
    let missing = json!({"extensions": {"com.example/other": {}}});
    server.serve(|server| {
        server.on("tools/call", move |call| refuse_for_lack_of(call, missing.clone()))
    });

    server.connect(LATEST).post(slow_call()).send().expect_error(200, -32021);
    assert_eq!(server.upstream.received("tools/call").len(), 1);
}

#[test]
fn polls_ride_the_route_with_the_tasks_name_and_the_callers_credentials() {
    let server = TaskServer::new();
    let caller = server.with_header("authorization", "Bearer ada");
    let client = ListeningClient::connect(&caller, LATEST, json!({}));
    let post = server.start_call(&client);
    server.wait_for_polls(2);
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));

    let polls = server.upstream.received("tasks/get");
    for poll in &polls {
        assert_eq!(poll.params()["taskId"], TASK_ID);
        assert_eq!(poll.header("mcp-name"), Some(TASK_ID));
    }
    for request in polls.iter().chain(&server.upstream.received("tools/call")) {
        assert_eq!(request.header(ROUTE_HEADER), Some("yes"), "{request:?}");
        assert_eq!(request.header("authorization"), Some("Bearer ada"), "{request:?}");
    }
}

#[test]
fn a_client_with_no_get_is_served_by_callouts() {
    let server = TaskServer::new();
    let session = server.session("2025-06-18");
    let post = server.start_call(&session);
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));
    assert_eq!(server.upstream.last("tasks/get").header(ROUTE_HEADER), None);
}

#[test]
fn a_client_with_no_session_that_accepts_only_json_gets_the_result() {
    let server = TaskServer::new();
    server.complete("done");
    let response = server.post(slow_call()).header("accept", "application/json").send();
    assert_eq!(response.json(), text_reply("done"));
}

#[test]
fn polls_keep_to_the_servers_latest_interval() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    server.set_status("working", json!({"pollIntervalMs": 1200}));
    let first = server.polled_at().len();
    server.wait_for_polls(2);
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));

    let times = server.polled_at();
    let gap = times[first + 1] - times[first];
    assert!(gap >= Duration::from_millis(1150), "{gap:?}");
}

#[test]
fn an_interval_of_zero_does_not_make_a_busy_loop() {
    let server = TaskServer::new();
    server.set_status("working", json!({"pollIntervalMs": 0}));
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    server.wait_for_polls(5);
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));

    let times = server.polled_at();
    assert!(times[5] - times[0] >= Duration::from_millis(50), "{times:?}");
}

#[test]
fn a_task_may_be_polled_more_often_than_a_call_has_input_rounds() {
    let server = TaskServer::with_limits(json!({"max_input_rounds": 2}));
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    server.wait_for_polls(4);
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));
}

#[test]
fn input_requests_become_questions_and_their_answers_an_update() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    let post = server.start_call(&client);
    for (key, name) in [("first", "Ada"), ("second", "Grace")] {
        server.set_status("input_required", json!({"inputRequests": {key: form(key)}}));
        let question = client.next_message();
        assert_eq!(question["method"], "elicitation/create");
        assert_eq!(question["params"], form(key)["params"]);
        client.start_answer(&question, accepted(name));

        let is_update =
            |update: &Received| update.params()["inputResponses"] == json!({key: accepted(name)});
        wait_until("the update", || server.upstream.received("tasks/update").iter().any(is_update));
        // The server may go on showing a request that has been answered.
        server.wait_for_polls(2);
    }
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));

    assert_eq!(client.take_messages(), [] as [Value; 0]);
    let updates = server.upstream.received("tasks/update");
    assert_eq!(updates.len(), 2, "{updates:#?}");
    for update in updates {
        assert_eq!(update.params()["taskId"], TASK_ID);
        assert_eq!(update.header(ROUTE_HEADER), Some("yes"), "{update:?}");
    }
}

#[test]
fn the_status_is_reported_as_increasing_progress() {
    let server = TaskServer::new();
    let client = server.connect(LATEST);
    let mut call = slow_call();
    call["params"]["_meta"] = json!({"progressToken": "token"});
    let post = client.post(call).start();
    let mut updates = Vec::new();
    // An unchanged status is reported too, or the client's timeout would run out.
    for status in ["reading", "reading", "reading", "writing"] {
        server.set_status("working", json!({"statusMessage": status}));
        loop {
            let update = client.next_message();
            assert_eq!(update["method"], "notifications/progress", "{update}");
            assert_eq!(update["params"]["progressToken"], "token", "{update}");
            updates.push(update["params"]["progress"].as_f64().unwrap());
            if update["params"]["message"].as_str().is_some_and(|text| text.contains(status)) {
                break;
            }
        }
    }
    server.complete("done");
    assert_eq!(reply_on(post), text_reply("done"));
    assert!(updates.is_sorted_by(|earlier, later| earlier < later), "{updates:?}");
}
