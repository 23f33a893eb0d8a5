//! The limits on what sessions can make the bridge hold.

use serde_json::{Value, json};
use support::{EnvoyConfig, rpc, wait_until};

use crate::messages::{
    TOOLS_CHANGED, accepted, answer, answer_ping, assert_failed, cancel, form, input_required,
    sampling, text_reply,
};
use crate::rig::{
    BUFFERED_BYTES, HELD_CALLS, LATEST, OLDER, Rig, STREAMS, SUBSCRIPTIONS, open_get,
};
use crate::streams::{ReopeningGet, reply_on};
use crate::subscriptions::{start_subscribe, subscribe, unsubscribe};

const KIB: usize = 1024;

fn cramped() -> Rig {
    let limits = json!({
        "max_held_calls": 3,
        "max_held_calls_per_session": 2,
        "max_input_rounds": 3,
        "max_streams": 4,
        "max_subscriptions": 3,
        "max_subscriptions_per_session": 2,
        "max_stream_bytes": 256 * KIB,
        "max_buffered_bytes": 1024 * KIB,
    });
    Rig::with(EnvoyConfig::new().bridge(json!({"sse_path": "/sse", "limits": limits})))
}

fn question() -> Value {
    json!({"name": form("Your name?")})
}

#[test]
fn held_calls_are_bounded_for_each_session_and_in_total() {
    let rig = cramped();
    let (busy, mut busy_get) = rig.listening(OLDER);
    let _held = [1, 2].map(|id| (rig.ask(&busy, id, question()), busy_get.next_message()));
    assert_failed(&reply_on(rig.ask(&busy, 3, question())), 3, "max_held_calls_per_session");
    rig.wait_for_refusals("max_held_calls_per_session", 1);

    let (other, mut other_get) = rig.listening(OLDER);
    let _third = (rig.ask(&other, 1, question()), other_get.next_message());
    assert_failed(&reply_on(rig.ask(&other, 2, question())), 2, "max_held_calls");
    rig.wait_for_refusals("max_held_calls", 1);
    assert_eq!(rig.envoy.stat(HELD_CALLS), 3);

    cancel(&busy, 1);
    rig.envoy.wait_for_stat(HELD_CALLS, 2);
    let post = rig.ask(&other, 3, question());
    answer(&other, &other_get.next_message(), accepted("Ada"));
    rig.complete_retry("done");
    assert_eq!(reply_on(post), text_reply(3, "done"));
}

#[test]
fn rounds_are_bounded() {
    let rig = cramped();
    let (session, mut get) = rig.listening(OLDER);
    for (rounds, is_allowed) in [(3, true), (4, false)] {
        let post = rig.ask(&session, 1, question());
        answer(&session, &get.next_message(), accepted("Ada"));
        for round in 2..=rounds {
            rig.upstream
                .next_held()
                .result(json!({"resultType": "input_required", "requestState": "again"}));
            if round <= 3 {
                answer_ping(&session, &mut get);
            }
        }
        if is_allowed {
            rig.complete_retry("done");
            assert_eq!(reply_on(post), text_reply(1, "done"));
        } else {
            assert_failed(&reply_on(post), 1, "max_input_rounds");
        }
    }
    rig.wait_for_refusals("max_input_rounds", 1);
}

#[test]
fn streams_are_bounded() {
    let rig = cramped();
    let mut open: Vec<_> = (0..4).map(|_| rig.listening(OLDER)).collect();
    let session = rig.session(OLDER);
    for refused in [session.get().send(), rig.at("/sse").get().send()] {
        assert!(refused.status == 503 && refused.text().contains("max_streams"), "{refused:?}");
    }
    assert_failed(&reply_on(start_subscribe(&session, "test://a")), "test://a", "max_streams");
    rig.wait_for_refusals("max_streams", 3);
    assert_eq!(rig.envoy.stat(STREAMS), 4);

    open.pop();
    rig.envoy.wait_for_stat(STREAMS, 3);
    open_get(&session);
}

#[test]
fn subscriptions_are_bounded_for_each_session_and_in_total() {
    let rig = cramped();
    let older = rig.session(OLDER);
    let _posts = ["test://a", "test://b"].map(|uri| subscribe(&older, uri));
    assert_failed(
        &reply_on(start_subscribe(&older, "test://c")),
        "test://c",
        "max_subscriptions_per_session",
    );
    rig.wait_for_refusals("max_subscriptions_per_session", 1);

    let latest = rig.session(LATEST);
    let get = ReopeningGet::open(&latest);
    subscribe(&latest, "test://c");
    rig.envoy.wait_for_stat(SUBSCRIPTIONS, 3);
    assert_failed(&reply_on(start_subscribe(&latest, "test://d")), "test://d", "max_subscriptions");
    rig.wait_for_refusals("max_subscriptions", 1);
    rig.listeners.updated(json!({"uri": "test://c"}));
    assert_eq!(
        get.next_message()["params"]["uri"],
        "test://c",
        "a refusal must leave the GET as it was"
    );

    unsubscribe(&older, "test://a");
    rig.envoy.wait_for_stat(SUBSCRIPTIONS, 2);
    subscribe(&latest, "test://d");
    assert_failed(&reply_on(start_subscribe(&latest, "test://e")), "test://e", "max_subscriptions");
    latest.delete();
}

#[test]
fn a_question_that_no_stream_could_take_fails_the_call() {
    let rig = cramped();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"sample": sampling(&"x".repeat(300 * KIB))}));
    assert_failed(&reply_on(post), 1, "max_stream_bytes");
    rig.listeners.list_changed("tools");
    get.read_until(TOOLS_CHANGED);
}

#[test]
fn the_bodies_of_held_calls_count_against_the_buffer_budget() {
    let rig = cramped();
    let (session, mut get) = rig.listening(OLDER);
    let large_call = |id| rpc::tool_call(id, "echo", json!({"text": "x".repeat(300 * KIB)}));
    let _post = session.post(large_call(1)).start();
    rig.upstream.next_held().result(input_required(question()));
    get.next_message();
    wait_until("the held call to be counted", || {
        rig.envoy.stat(BUFFERED_BYTES) >= 300 * KIB as u64
    });

    let post = rig.ask(&session, 2, json!({"sample": sampling(&"x".repeat(1100 * KIB))}));
    let refused = post.response().finish();
    assert!(refused.text().contains("max_buffered_bytes"), "{refused:?}");
    rig.wait_for_refusals("max_buffered_bytes", 1);
}

#[test]
fn a_worker_bounds_its_exchanges() {
    let limits = json!({"max_exchanges": 2});
    let rig = Rig::with(EnvoyConfig::new().workers(1).bridge(json!({"limits": limits})));
    let mut streams = vec![rig.listening(OLDER), rig.listening(OLDER)];
    let refused = streams[0].0.post(rpc::request(1, "ping", json!({}))).send();
    assert_eq!(refused.status, 503);
    assert!(refused.text().contains("max_exchanges"), "{refused:?}");

    drop(streams.pop());
    rig.envoy.wait_for_stat(STREAMS, 1);
    streams[0].0.call("ping", json!({})).result();
}
