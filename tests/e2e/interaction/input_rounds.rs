//! `input_required` as server requests on the GET stream.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use support::rpc::{self, LEGACY_REVISIONS};
use support::sdk::{Server, ServerKind, report_of};
use support::{Envoy, EnvoyConfig};

use crate::messages::{
    accepted, answer, answer_ping, answer_without_retry, assert_failed, every_input, form,
    input_required, inputs_of, progress, roots, sampled, sampling, text_reply,
};
use crate::rig::{HELD_CALLS, LATEST, OLDER, Rig, open_get, wait_until_all_is_freed};
use crate::streams::reply_on;

#[test]
fn tools_prompts_and_resources_can_ask_in_every_revision() {
    let rig = Rig::new();
    for revision in LEGACY_REVISIONS {
        let (session, mut get) = rig.listening(revision);
        for (method, params, result) in [
            ("tools/call", json!({"name": "echo"}), json!({"content": []})),
            ("prompts/get", json!({"name": "greet"}), json!({"messages": []})),
            ("resources/read", json!({"uri": "test://a"}), json!({"contents": []})),
        ] {
            let post = session.post(rpc::request("mine", method, params)).start();
            rig.upstream
                .next_held()
                .result(input_required(json!({"sample": sampling("Say hello.")})));

            let question = get.next_message();
            assert_eq!(question["jsonrpc"], "2.0");
            assert_eq!(question["method"], "sampling/createMessage");
            assert_eq!(question["params"], sampling("Say hello.")["params"]);
            answer(&session, &question, sampled("Hello."));

            let retry = rig.upstream.next_held();
            assert_eq!(retry.kind(), method);
            assert_eq!(retry.params()["inputResponses"], json!({"sample": sampled("Hello.")}));
            retry.complete(result.clone());
            let reply = json!({"jsonrpc": "2.0", "id": "mine", "result": result});
            assert_eq!(post.response().finish().messages(), [reply], "{revision}");
        }
    }
}

#[test]
fn several_requests_in_a_round_may_be_answered_in_any_order() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(LATEST);
    let post = rig.ask(
        &session,
        1,
        json!({"a \"key\"": form("Your name?"), "": sampling("Hi"), "ü": roots()}),
    );
    let questions = [(); 3].map(|()| get.next_message());
    let listed = json!({"roots": [{"uri": "file:///project"}]});
    for (index, question) in questions.iter().enumerate().rev() {
        assert_eq!(rig.upstream.received("tools/call").len(), 1, "retried before the last answer");
        let result = match question["method"].as_str().unwrap() {
            "elicitation/create" => accepted("Ada"),
            "roots/list" => listed.clone(),
            _ => sampled("Hello."),
        };
        match index {
            0 => answer(&session, question, result),
            _ => answer_without_retry(&session, question, result),
        }
    }
    assert_eq!(
        rig.complete_retry("done"),
        json!({"a \"key\"": accepted("Ada"), "": sampled("Hello."), "ü": listed})
    );
    assert_eq!(reply_on(post), text_reply(1, "done"));
}

#[test]
fn each_round_carries_only_its_own_answers_and_state() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let (post, mut call) = rig.start_call(&session, 1);
    let mut question_ids = Vec::new();
    for (key, state) in [
        (Some("one"), Some("s1")),
        (None, Some("s2")),
        (Some("two"), None),
        (Some("two"), Some("")),
    ] {
        let mut result = json!({"resultType": "input_required"});
        if let Some(key) = key {
            result["inputRequests"] = json!({key: form(key)});
        }
        if let Some(state) = state {
            result["requestState"] = json!(state);
        }
        let previous_id = call.id().clone();
        call.result(result);
        if let Some(key) = key {
            let question = get.next_message();
            assert!(!question_ids.contains(&question["id"]), "{question}");
            question_ids.push(question["id"].clone());
            answer(&session, &question, accepted(key));
        } else {
            answer_ping(&session, &mut get);
        }

        call = rig.upstream.next_held();
        assert_ne!(*call.id(), previous_id);
        assert_eq!(call.params().get("requestState").cloned(), state.map(Value::from));
        let responses = call.params().get("inputResponses").cloned().unwrap_or(json!({}));
        assert_eq!(responses, key.map_or(json!({}), |key| json!({key: accepted(key)})));
    }
    call.complete(rpc::text_result("done"));
    assert_eq!(reply_on(post), text_reply(1, "done"));
}

#[test]
fn rounds_with_only_state_need_no_stream_and_no_session() {
    let rig = Rig::new();
    for client in [&rig.client, &*rig.session(OLDER)] {
        let post = client.post(rpc::tool_call(1, "echo", json!({}))).start();
        rig.upstream
            .next_held()
            .result(json!({"resultType": "input_required", "requestState": "later"}));
        let retry = rig.upstream.next_held();
        assert_eq!(retry.params()["requestState"], "later");
        retry.complete(rpc::text_result("done"));
        assert_eq!(reply_on(post), text_reply(1, "done"));
    }
}

#[test]
fn progress_before_and_after_the_question_reaches_the_client() {
    let rig = Rig::new();
    for revision in [OLDER, LATEST] {
        let (session, mut get) = rig.listening(revision);
        let (post, call) = rig.start_call(&session, 1);
        let reply = call.sse();
        reply.event(progress(1));
        let mut post = post.response();
        assert_eq!(post.next_message(), progress(1));
        reply.result(input_required(json!({"name": form("Your name?")})));

        answer(&session, &get.next_message(), accepted("Ada"));
        let retry = rig.upstream.next_held().sse();
        retry.event(progress(2));
        assert_eq!(get.next_message(), progress(2), "it must not wait for the result");
        retry.result(rpc::text_result("done"));
        assert_eq!(post.finish().messages(), [progress(1), text_reply(1, "done")], "{revision}");
    }
}

#[test]
fn a_json_only_client_and_a_batch_get_their_result_in_their_own_form() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening("2025-03-26");
    let (call, reply) = (rpc::tool_call(1, "echo", json!({})), text_reply(1, "done"));
    for (body, expected) in [(call.clone(), reply.clone()), (json!([call]), json!([reply]))] {
        let post = session.post(body).header("accept", "application/json").start();
        let first = rig.upstream.next_held().sse();
        first.event(progress(1));
        first.result(input_required(json!({"sample": sampling("Hi")})));
        answer(&session, &get.next_message(), sampled("Hello."));
        rig.upstream.next_held().sse().result(rpc::text_result("done"));
        assert_eq!(post.response().finish().json(), expected);
    }
}

#[test]
fn a_call_that_arrives_before_the_get_waits_for_it() {
    let rig = Rig::new();
    for revision in ["2024-11-05", "2025-03-26", OLDER] {
        let session = rig.session_with(revision, inputs_of(revision));
        let (post, call) = rig.start_call(&session, 1);
        assert_eq!(call.meta("clientCapabilities")["sampling"], json!({}));
        call.result(input_required(json!({"sample": sampling("Hi")})));
        rig.envoy.wait_for_stat(HELD_CALLS, 1);

        let mut get = open_get(&session);
        answer(&session, &get.next_message(), sampled("Hello."));
        rig.complete_retry("done");
        assert_eq!(reply_on(post), text_reply(1, "done"));
        rig.envoy.wait_for_stat(HELD_CALLS, 0);
    }
}

#[test]
fn the_operator_can_turn_input_requests_off() {
    let rig = Rig::new();
    let session = rig.at("/no-input/mcp").session_with(LATEST, every_input());
    let _get = open_get(&session);
    assert_eq!(rig.declared_upstream(&session), json!({}));

    for result in [
        input_required(json!({"name": form("Your name?")})),
        json!({"resultType": "input_required", "requestState": "s"}),
    ] {
        let (post, call) = rig.start_call(&session, 1);
        call.result(result);
        assert_failed(&reply_on(post), 1, "input_requests");
    }
    assert_eq!(rig.upstream.received("tools/call").len(), 3, "nothing may be retried");
}

#[test]
fn two_hundred_sessions_eliciting_at_once_each_get_their_own_answer() {
    let server = Server::start(ServerKind::ModernTs);
    let envoy = Envoy::start(EnvoyConfig::new().upstream(server.port()));
    let mut sessions: Vec<_> = (0..200)
        .map(|number| {
            let session = envoy.client().session_with([OLDER, LATEST][number % 2], every_input());
            let get = open_get(&session);
            (format!("user {number}"), session, get)
        })
        .collect();
    // Every call has the same id, so that only its session tells it from the others.
    let ask = |user: &str| {
        rpc::tool_call(1, "ask", json!({"rounds": [{"name": form(user)}], "state": true}))
    };
    let posts: Vec<_> =
        sessions.iter().map(|(user, session, _)| session.post(ask(user)).start()).collect();
    envoy.wait_for_stat(HELD_CALLS, 200);
    let per_worker: BTreeMap<_, _> = envoy
        .stats()
        .into_iter()
        .filter(|(name, _)| name.contains(".worker_") && name.ends_with("cx_active"))
        .collect();
    assert!(
        per_worker.len() == 2 && per_worker.values().all(|&open| open >= 100),
        "{per_worker:?}"
    );

    for (user, session, get) in sessions.iter_mut().rev() {
        let question = get.next_message();
        assert_eq!(question["params"]["message"], *user);
        answer(session, &question, accepted(user));
    }
    for (post, (user, ..)) in posts.into_iter().zip(&sessions) {
        assert_eq!(
            report_of(&reply_on(post)["result"])["answers"],
            json!({"name": accepted(user)})
        );
    }
    drop(sessions);
    wait_until_all_is_freed(&envoy);
}
