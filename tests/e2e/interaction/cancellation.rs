//! `notifications/cancelled`, whichever worker holds the request.

use serde_json::json;
use support::rpc::{self, LEGACY_REVISIONS};

use crate::messages::{
    TOOLS_CHANGED, accepted, answer, answer_without_retry, assert_accepted, cancel, form, progress,
    text_reply,
};
use crate::rig::{HELD_CALLS, OLDER, Rig};
use crate::streams::{assert_ends_unanswered, reply_on};

#[test]
fn it_closes_the_upstream_request_and_is_not_forwarded() {
    let rig = Rig::new();
    for revision in LEGACY_REVISIONS {
        let session = rig.session(revision);
        for id in [json!(0), json!(""), json!("call"), json!(9007199254740993_u64)] {
            let (post, call) = rig.start_call(&session, id.clone());
            cancel(&session, id);
            call.wait_for_disconnect();
            assert_ends_unanswered(post);
        }
    }
    assert_eq!(rig.upstream.received("notifications/cancelled").len(), 0);
}

#[test]
fn it_closes_a_reply_that_has_started() {
    let rig = Rig::new();
    let session = rig.session(OLDER);

    let (post, call) = rig.start_call(&session, 1);
    let streaming = call.sse();
    streaming.event(progress(1));
    let mut post = post.response();
    post.next_message();
    cancel(&session, 1);
    streaming.wait_for_disconnect();
    post.wait_for_end();
    assert_eq!(post.messages(), [progress(1)]);

    let (post, call) = rig.start_call(&session, 2);
    let unfinished = call.with_header("content-type", "application/json").stream(200);
    unfinished.write("{\"jsonrpc\":");
    cancel(&session, 2);
    unfinished.wait_for_disconnect();
    assert_ends_unanswered(post);
}

#[test]
fn it_ends_a_call_that_waits_for_input() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
    let question = get.next_message();
    cancel(&session, 1);
    assert_ends_unanswered(post);
    rig.envoy.wait_for_stat(HELD_CALLS, 0);
    assert_eq!(
        get.next_message()["params"]["requestId"],
        question["id"],
        "the question is withdrawn"
    );

    answer_without_retry(&session, &question, accepted("late"));
    rig.declared_upstream(&session);
    assert_eq!(rig.upstream.received("tools/call").len(), 2);
}

#[test]
fn it_ends_a_call_and_aborts_the_retry_that_is_under_way() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
    answer(&session, &get.next_message(), accepted("Ada"));
    let retry = rig.upstream.next_held();
    cancel(&session, 1);
    assert_ends_unanswered(post);
    rig.envoy.wait_for_stat(HELD_CALLS, 0);

    retry.wait_for_disconnect();
    rig.declared_upstream(&session);
    rig.listeners.list_changed("tools");
    assert_eq!(get.next_message()["method"], TOOLS_CHANGED);
}

#[test]
fn it_reaches_no_other_request() {
    let rig = Rig::new();
    let (session, other) = (rig.session(OLDER), rig.session(OLDER));
    let sessionless = rig.post(rpc::tool_call(1, "echo", json!({}))).start();
    let sessionless = (sessionless, rig.upstream.next_held());
    let spared = [
        (json!(1), rig.start_call(&other, 1)),
        (json!("1"), rig.start_call(&session, "1")),
        (json!(1), sessionless),
    ];
    let (cancelled, call) = rig.start_call(&session, 1);

    assert_accepted(
        &rig.post(rpc::notification("notifications/cancelled", json!({"requestId": 1}))).send(),
    );
    for params in [json!({"requestId": 99}), json!({"requestId": null}), json!({})] {
        assert_accepted(&session.notify("notifications/cancelled", params));
    }
    cancel(&session, 1);
    call.wait_for_disconnect();
    assert_ends_unanswered(cancelled);

    for (id, (post, call)) in spared {
        call.complete(rpc::text_result("done"));
        assert_eq!(reply_on(post), text_reply(id, "done"));
    }
}

#[test]
fn it_works_from_inside_a_batch() {
    let rig = Rig::new();
    let session = rig.session("2025-03-26");
    let (post, call) = rig.start_call(&session, 1);
    let batch = json!([rpc::notification("notifications/cancelled", json!({"requestId": 1}))]);
    assert_accepted(&session.post(batch).send());
    call.wait_for_disconnect();
    assert_ends_unanswered(post);
}
