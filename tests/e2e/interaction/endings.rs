//! The ways in which a call that waits for input can go wrong. The rig checks that each frees all.

use serde_json::{Value, json};

use crate::messages::{
    accepted, answer, answer_message, answer_ping, answer_without_retry, assert_accepted,
    assert_failed, every_input, form, input_required, progress, text_reply,
};
use crate::rig::{HELD_CALLS, LATEST, OLDER, Rig, STREAMS, open_get};
use crate::streams::reply_on;

fn one_question() -> Value {
    json!({"name": form("Your name?")})
}

/// Asserts that the server saw `count` calls, once a later request has made the round trip.
#[track_caller]
fn assert_calls(rig: &Rig, count: usize) {
    rig.session(OLDER);
    assert_eq!(rig.upstream.received("tools/call").len(), count);
}

#[test]
fn a_refusal_is_an_answer_that_the_server_decides_on() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    for action in ["decline", "cancel"] {
        let post = rig.ask(&session, 1, one_question());
        answer(&session, &get.next_message(), json!({"action": action}));
        assert_eq!(rig.complete_retry("never mind"), json!({"name": {"action": action}}));
        assert_eq!(reply_on(post), text_reply(1, "never mind"));
    }
}

#[test]
fn an_error_answer_fails_the_call_and_withdraws_its_other_questions() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"one": form("One?"), "two": form("Two?")}));
    let (first, second) = (get.next_message(), get.next_message());

    let error = json!({"code": -1, "message": "The user rejected it"});
    assert_accepted(
        &session.post(json!({"jsonrpc": "2.0", "id": first["id"], "error": error})).send(),
    );
    assert_failed(&reply_on(post), 1, "The user rejected it");
    let withdrawn = get.next_message();
    assert_eq!(withdrawn["method"], "notifications/cancelled");
    assert_eq!(withdrawn["params"]["requestId"], second["id"]);

    answer_without_retry(&session, &second, accepted("late"));
    assert_calls(&rig, 1);
}

#[test]
fn a_missing_answer_times_out_and_a_late_one_is_dropped() {
    let rig = Rig::hasty();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, one_question());
    let question = get.next_message();
    assert_failed(&reply_on(post), 1, "input_timeout_ms");

    answer_without_retry(&session, &question, accepted("late"));
    assert_calls(&rig, 1);
}

#[test]
fn a_timeout_ends_a_post_whose_stream_has_started() {
    let rig = Rig::hasty();
    let (session, _get) = rig.listening(OLDER);
    let (post, call) = rig.start_call(&session, 1);
    let reply = call.sse();
    reply.event(progress(1));
    let mut post = post.response();
    post.next_message();
    reply.result(input_required(one_question()));
    assert_failed(&post.finish().message(), 1, "input_timeout_ms");
}

#[test]
fn a_retry_that_the_server_never_answers_times_out() {
    let rig = Rig::hasty();
    let (session, mut get) = rig.listening(OLDER);
    let (post, call) = rig.start_call(&session, 1);
    call.result(json!({"resultType": "input_required", "requestState": "s"}));
    answer_ping(&session, &mut get);
    let retry = rig.upstream.next_held();
    assert_failed(&reply_on(post), 1, "input_timeout_ms");
    retry.wait_for_disconnect();
}

#[test]
fn a_question_that_no_get_ever_takes_fails_the_call() {
    let rig = Rig::hasty();
    let session = rig.session_with(OLDER, every_input());
    assert_failed(&reply_on(rig.ask(&session, 1, one_question())), 1, "");
}

#[test]
fn a_disconnect_frees_the_call() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, one_question());
    let question = get.next_message();
    rig.envoy.wait_for_stat(HELD_CALLS, 1);
    drop(post);
    rig.envoy.wait_for_stat(HELD_CALLS, 0);
    answer_without_retry(&session, &question, accepted("late"));
    assert_calls(&rig, 1);

    let post = rig.ask(&session, 2, one_question());
    let question =
        std::iter::repeat_with(|| get.next_message()).find(|message| message["id"].is_string());
    answer(&session, &question.unwrap(), accepted("Ada"));
    let retry = rig.upstream.next_held();
    drop(post);
    rig.envoy.wait_for_stat(HELD_CALLS, 0);
    retry.wait_for_disconnect();
    assert_calls(&rig, 3);
}

#[test]
fn an_answer_still_counts_after_the_get_has_gone() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, one_question());
    let question = get.next_message();
    drop(get);
    rig.envoy.wait_for_stat(STREAMS, 0);

    answer(&session, &question, accepted("Ada"));
    rig.complete_retry("done");
    assert_eq!(reply_on(post), text_reply(1, "done"));
}

#[test]
fn deleting_the_session_frees_its_calls() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(LATEST);
    let post = rig.ask(&session, 1, one_question());
    get.next_message();
    assert_eq!(session.delete().status, 200);
    let mut post = post.response();
    post.wait_for_end();
    assert!(!post.text().contains("\"result\""), "{post:?}");
    rig.envoy.wait_for_stat(HELD_CALLS, 0);
}

#[test]
fn only_the_first_answer_of_the_right_session_counts() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let (stranger, _stranger_get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"one": form("One?"), "two": form("Two?")}));
    let (first, second) = (get.next_message(), get.next_message());

    answer_without_retry(&stranger, &first, accepted("from another session"));
    assert_accepted(&rig.post(answer_message(&first, accepted("from no session"))).send());
    answer_without_retry(&session, &first, accepted("first"));
    answer_without_retry(&session, &first, accepted("repeated"));
    answer(&session, &second, accepted("second"));

    let retry = rig.upstream.next_held();
    assert_eq!(
        retry.params()["inputResponses"],
        json!({"one": accepted("first"), "two": accepted("second")})
    );
    answer_without_retry(&session, &second, accepted("during the retry"));
    retry.result(input_required(json!({"two": form("Two again?")})));
    let third = get.next_message();
    answer_without_retry(&session, &second, accepted("from the round before"));
    answer(&session, &third, accepted("third"));
    assert_eq!(rig.complete_retry("done"), json!({"two": accepted("third")}));
    assert_eq!(reply_on(post), text_reply(1, "done"));
    assert_calls(&rig, 3);
}

#[test]
fn an_answer_with_an_unknown_or_cut_id_gets_a_clean_reply() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, one_question());
    let question = get.next_message();
    let id = question["id"].as_str().unwrap();
    let cut = (0..id.len()).map(|length| json!(id[..length]));
    for id in cut.chain([
        json!(1),
        json!(format!("{id}9")),
        json!(format!("{id}é")),
        json!("x".repeat(5000)),
    ]) {
        let response = session.answer(&id, accepted("wrong"));
        assert!(matches!(response.status, 202 | 409), "{id}: {response:?}");
    }
    answer(&session, &question, accepted("Ada"));
    assert_eq!(rig.complete_retry("done"), json!({"name": accepted("Ada")}));
    assert_eq!(reply_on(post), text_reply(1, "done"));
}

#[test]
fn an_answer_at_the_wrong_replica_gets_an_error_that_names_affinity() {
    let rig = Rig::new();
    let replica = rig.envoy.replica();
    let session = rig.session_with(OLDER, every_input());
    let mut get = open_get(&session);
    let post = rig.ask(&session, 1, one_question());
    let question = get.next_message();

    let refused =
        session.via(replica.port()).post(answer_message(&question, accepted("lost"))).send();
    assert_eq!(refused.status, 409, "{refused:?}");
    assert!(
        refused.json()["error"]["message"].as_str().unwrap().contains("affinity"),
        "{refused:?}"
    );

    answer(&session, &question, accepted("Ada"));
    assert_eq!(rig.complete_retry("done"), json!({"name": accepted("Ada")}));
    assert_eq!(reply_on(post), text_reply(1, "done"));
}
