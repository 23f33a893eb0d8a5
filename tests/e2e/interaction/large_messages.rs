//! Questions, answers and results of 2 MiB. The paired modes carry them under a 32 KiB buffer limit.

use serde_json::{Value, json};
use support::{ResponseStream, Session, rpc};

use crate::messages::{
    TOOLS_CHANGED, answer, answer_ping, assert_failed, every_input, input_required, progress,
    sampled, sampling, text_reply,
};
use crate::rig::{LATEST, OLDER, Rig};
use crate::streams::{reply_on, resume, resume_until_message};

/// 2 MiB in which a lost, repeated or reordered slice shows, with characters for a slice to split.
pub fn large_text() -> String {
    let filler = "é".repeat(124);
    (0..8192).map(|block| format!("{block:08}{filler}")).collect()
}

/// `assert_eq!` would print megabytes.
#[track_caller]
pub fn assert_same(actual: &Value, expected: &Value) {
    assert!(actual == expected, "got {:.300}", actual.to_string());
}

/// Starts call 1, whose progress starts the POST's stream before the server asks for `request`.
fn ask_after_progress(rig: &Rig, session: &Session, request: Value) -> ResponseStream {
    let (post, call) = rig.start_call(session, 1);
    let reply = call.sse();
    reply.event(progress(1));
    let mut post = post.response();
    assert_eq!(post.next_message(), progress(1));
    reply.result(input_required(json!({"sample": request})));
    post
}

/// Checks the large question, answers it at length, and completes the retry at length.
#[track_caller]
fn converse(rig: &Rig, session: &Session, question: &Value, text: &str) {
    assert_same(&question["params"], &sampling(text)["params"]);
    answer(session, question, sampled(text));
    assert_same(&rig.complete_retry(text), &json!({"sample": sampled(text)}));
}

#[test]
fn they_cross_a_held_call() {
    let (rig, text) = (Rig::new(), large_text());
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"sample": sampling(&text)}));
    converse(&rig, &session, &get.next_message(), &text);
    assert_same(&reply_on(post), &text_reply(1, &text));
}

#[test]
fn after_progress_an_older_client_gets_the_result_on_its_get() {
    let (rig, text) = (Rig::new(), large_text());
    let (session, mut get) = rig.listening(OLDER);
    let post = ask_after_progress(&rig, &session, sampling(&text));
    converse(&rig, &session, &get.next_message(), &text);
    assert_same(&get.next_message(), &text_reply(1, &text));
    assert_eq!(post.finish().messages(), [progress(1)]);
}

#[test]
fn after_progress_a_2025_11_25_client_resumes_for_the_result() {
    let (rig, text) = (Rig::new(), large_text());
    let (session, mut get) = rig.listening(LATEST);
    let post = ask_after_progress(&rig, &session, sampling(&text));
    converse(&rig, &session, &get.next_message(), &text);
    assert_same(&resume_until_message(&session, post.finish()).message(), &text_reply(1, &text));
}

#[test]
fn they_cross_by_resumption_with_and_without_progress() {
    let (rig, text) = (Rig::without_lua(), large_text());
    let session = rig.session_with(LATEST, every_input());
    for with_progress in [false, true] {
        let post = match with_progress {
            true => ask_after_progress(&rig, &session, sampling(&text)),
            false => rig.ask(&session, 1, json!({"sample": sampling(&text)})).response(),
        };
        let asked = resume_until_message(&session, post.finish());
        converse(&rig, &session, &asked.message(), &text);
        assert_same(&reply_on(resume(&session, &asked)), &text_reply(1, &text));
    }
}

#[test]
fn a_result_with_no_way_left_to_the_client_becomes_a_clear_error() {
    let rig = Rig::new();
    let session = rig.session(OLDER);
    rig.serve(|server| {
        server.on("subscriptions/listen", |call| call.error(404, -32601, "Method not found"))
    });
    assert_eq!(session.get().send().status, 405);
    let (post, call) = rig.start_call(&session, 1);
    let reply = call.sse();
    reply.event(progress(1));
    let mut post = post.response();
    post.next_message();
    reply.result(json!({"resultType": "input_required", "requestState": "s"}));
    rig.complete_retry(&large_text());
    assert_failed(&post.finish().message(), 1, "too large");
}

#[test]
fn late_writes_are_safe_under_a_small_buffer_in_every_mode() {
    let (rig, text) = (Rig::with(Rig::config().buffer_limit(32 * 1024)), large_text());
    let (session, mut get) = rig.listening(OLDER);
    // Single mode cannot hold a large body here, so the large messages are those of retries.
    let (post, call) = rig.start_call(&session, 1);
    call.result(json!({"resultType": "input_required", "requestState": "s"}));
    answer_ping(&session, &mut get);
    rig.upstream.next_held().result(input_required(json!({"sample": sampling(&text)})));
    let question = get.next_message();
    assert_same(&question["params"], &sampling(&text)["params"]);
    answer(&session, &question, sampled("short"));
    rig.upstream.next_held().complete(rpc::text_result(&text));
    assert_same(&reply_on(post), &text_reply(1, &text));

    let post = ask_after_progress(&rig, &session, sampling(&text));
    answer(&session, &get.next_message(), sampled("short"));
    rig.complete_retry(&text);
    assert_same(&get.next_message(), &text_reply(1, &text));
    post.finish();
}

#[test]
fn no_result_size_around_the_last_write_is_lost() {
    let rig = Rig::with(Rig::config().buffer_limit(32 * 1024));
    let (session, mut get) = rig.listening(OLDER);
    for size in (11_000..17_000).step_by(250).chain([31_000, 33_000, 40_000]) {
        let text = "x".repeat(size);
        let post = ask_after_progress(&rig, &session, sampling("Hi"));
        answer(&session, &get.next_message(), sampled("Hello."));
        rig.complete_retry(&text);
        let on_post = post.finish().messages().into_iter().nth(1);
        assert_same(&on_post.unwrap_or_else(|| get.next_message()), &text_reply(1, &text));
    }
}

#[test]
fn notifications_do_not_cut_into_a_large_question() {
    let (rig, text) = (Rig::new(), large_text());
    let (session, mut get) = rig.listening(OLDER);
    let _post = rig.ask(&session, 1, json!({"sample": sampling(&text)}));
    let mut changes = 0;
    let question = loop {
        rig.listeners.list_changed("tools");
        let message = get.next_message();
        if message.get("id").is_some() {
            break message;
        }
        changes += 1;
    };
    assert_same(&question["params"], &sampling(&text)["params"]);
    assert_eq!(get.next_message()["method"], TOOLS_CHANGED, "after {changes} changes");
}
