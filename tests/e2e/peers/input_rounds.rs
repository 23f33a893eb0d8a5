//! The pace, progress and capabilities of `input_required` rounds.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::json;
use support::{Gateway, rpc, wait_for};

use crate::fixtures::{
    LATEST, ListeningClient, accepted, form, listening_server, reply_on, serving,
};
use crate::task_server::refuse_for_lack_of;

#[test]
fn a_tool_that_answers_with_state_alone_for_a_second_does_not_use_up_the_rounds() {
    let started = OnceLock::new();
    let server = listening_server().on("tools/call", move |call| {
        if started.get_or_init(Instant::now).elapsed() < Duration::from_secs(1) {
            return call.result(json!({"resultType": "input_required", "requestState": "busy"}));
        }
        call.complete(rpc::text_result("done"));
    });
    let gateway = serving(server.handler());
    let client = ListeningClient::connect(&gateway, LATEST, json!({}));
    assert_eq!(client.call_tool("echo", json!({})).result(), rpc::text_result("done"));
}

/// Its tool asks for a name, and returns it.
fn asking_for_a_name() -> Gateway {
    let server = listening_server().on("tools/call", |call| {
        if call.meta("clientCapabilities").get("elicitation").is_none() {
            return refuse_for_lack_of(call, json!({"elicitation": {}}));
        }
        match call.params()["inputResponses"]["name"]["content"]["name"]
            .as_str()
            .map(rpc::text_result)
        {
            Some(result) => call.complete(result),
            None => call.result(
                json!({"resultType": "input_required", "inputRequests": {"name": form("Who?")}}),
            ),
        }
    });
    serving(server.handler())
}

#[test]
fn elicitation_is_carried_to_any_client_that_declares_it() {
    let gateway = asking_for_a_name();
    for revision in ["2024-11-05", "2025-03-26"] {
        let client = ListeningClient::connect(&gateway, revision, json!({"elicitation": {}}));
        let post = client.post(rpc::tool_call(1, "echo", json!({}))).start();
        let question = client.next_message();
        assert_eq!(question["params"], form("Who?")["params"]);
        client.start_answer(&question, accepted("Ada"));
        assert_eq!(reply_on(post)["result"], rpc::text_result("Ada"));
    }
}

/// rmcp reads no stream and sends nothing until its POST has a response head.
#[test]
fn a_client_that_waits_for_the_head_of_its_call_can_be_asked() {
    let gateway = asking_for_a_name();
    let mut initialize = rpc::initialize("2025-03-26", json!({"elicitation": {}}));
    initialize["params"]["clientInfo"] = json!({"name": "rmcp", "version": "0.8.5"});
    let initialized = gateway.post(initialize).send();
    let session =
        gateway.with_header("mcp-session-id", initialized.header("mcp-session-id").unwrap());
    let mut get = session.get().open();

    let mut post = session.post(rpc::tool_call(1, "echo", json!({}))).open();
    let question = get.next_message();
    let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": accepted("Ada")});
    assert_eq!(session.post(answer).send().status, 202);

    let on_post = std::iter::from_fn(|| post.next_event()).find_map(|event| event.message());
    let reply = on_post.unwrap_or_else(|| get.next_message());
    assert_eq!(reply["result"], rpc::text_result("Ada"), "{reply}");
}

#[test]
fn progress_increases_from_one_round_to_the_next() {
    let server = listening_server().on("tools/call", |call| {
        let stream = call.sse();
        for step in [1, 2] {
            let params = json!({"progressToken": stream.params()["_meta"]["progressToken"], "progress": step, "total": 2});
            stream.event(rpc::notification("notifications/progress", params));
        }
        if stream.params().get("requestState").is_none() {
            return stream.result(json!({"resultType": "input_required", "requestState": "again"}));
        }
        stream.result(json!({"resultType": "complete", "content": []}));
    });
    let gateway = serving(server.handler());
    let client = ListeningClient::connect(&gateway, LATEST, json!({}));
    let response =
        client.call("tools/call", json!({"name": "echo", "_meta": {"progressToken": "token"}}));
    assert_eq!(response.result(), json!({"content": []}));

    // The first round's progress is on the POST. The second's is on the GET, except for what
    // arrived together with the result, which is on the POST again.
    let mut updates = response.messages();
    updates.pop();
    let with_result = updates.split_off(2);
    wait_for("four updates", || {
        updates.extend(client.take_messages());
        (updates.len() + with_result.len() >= 4).then_some(())
    });
    updates.extend(with_result);
    let numbers = |key: &str| -> Vec<_> {
        updates.iter().map(|update| update["params"][key].as_f64()).collect()
    };
    assert!(numbers("progress").is_sorted_by(|earlier, later| earlier < later), "{updates:?}");
    for (progress, total) in numbers("progress").into_iter().zip(numbers("total")) {
        assert!(total.is_none() || progress <= total, "{updates:?}");
    }
}
