//! All that an exchange holds counts against `max_buffered_bytes`, and it holds only what it needs.

use serde_json::json;
use support::filters::rbac_allowing;
use support::{Call, Connection, EnvoyConfig, Gateway, Session, rpc, wait_until};

use crate::fixtures::*;

const BUDGET: usize = 1024 * KIB;
const LIMIT: &str = "max_buffered_bytes";

fn cramped(handler: impl Fn(Call) + Send + Sync + 'static) -> Turn {
    Turn::take(limited(json!({LIMIT: BUDGET})).workers(1), handler)
}

/// Starts slow calls until one is refused. Each keeps its body, in case the server asks for input.
#[track_caller]
fn fill_budget(turn: &Turn, session: &Session, padding: usize) -> Vec<(Connection, Call)> {
    assert_serves(session, 1);
    let mut calls = Vec::new();
    loop {
        let request = session.post(with_id(tool_call("slow", padding, 0), calls.len()));
        match start_slow_call(turn, request) {
            (post, Some(call)) => calls.push((post, call)),
            (post, None) => {
                let refusal = post.response().finish();
                assert!(refusal.status == 503 && refusal.text().contains(LIMIT), "{refusal:?}");
                return calls;
            }
        }
        let held = calls.len() * padding.max(KIB);
        assert!(held <= BUDGET, "{} calls of {padding} bytes were let in", calls.len());
    }
}

#[test]
fn small_bodies_count_and_the_excess_is_refused() {
    let turn = cramped(server().handler());
    let session = eliciting(&turn, LATEST);
    let calls = fill_budget(&turn, &session, 15 * KIB);
    assert!(calls.len() >= 16, "only {} calls were let in", calls.len());
    wait_until("the gauge to count them", || {
        turn.envoy.stat(BUFFERED_BYTES) >= (calls.len() * 15 * KIB) as u64
    });
    let (_post, large) = start_slow_call(&turn, session.post(tool_call("slow", 200 * KIB, 0)));
    assert!(large.is_none(), "a large call was let in as well");

    drop(calls);
    turn.envoy.wait_for_stat(BUFFERED_BYTES, 0);
    assert_serves(&session, 200 * KIB);
}

#[test]
fn an_exchange_with_next_to_no_body_has_a_cost_too() {
    let turn = Turn::take(limited(json!({LIMIT: 128 * KIB})).workers(1), server().handler());
    let session = turn.session(LATEST);
    let start = |id| start_slow_call(&turn, session.post(with_id(tool_call("slow", 0, 0), id)));
    let calls: Vec<_> = (0..128).map(start).take_while(|(_, call)| call.is_some()).collect();
    assert!((4..128).contains(&calls.len()), "{} calls were let in", calls.len());
    assert_eq!(turn.refusals(LIMIT), 1);
}

#[test]
fn large_calls_leave_room_for_small_ones() {
    let turn = cramped(server().handler());
    let session = eliciting(&turn, LATEST);
    let calls = fill_budget(&turn, &session, 65 * KIB);
    assert!(calls.len() * 65 * KIB <= BUDGET / 8 * 7, "{} calls were let in", calls.len());
    assert_serves(&session, 40 * KIB);
    assert_eq!(turn.refusals(LIMIT), 1);
}

#[test]
fn the_caller_who_holds_most_gives_way_to_anothers_result() {
    let turn = cramped(server().handler());
    let other = caller(&turn, "other").session(LATEST);
    let (post, call) = start_slow_call(&turn, other.post(tool_call("slow", 0, 0)));
    let greedy = fill_budget(&turn, &eliciting(&caller(&turn, "greedy"), LATEST), 20 * KIB);

    call.unwrap().complete(rpc::text_result(&"x".repeat(60 * KIB)));
    assert_text(&post.response().finish().message(), 60 * KIB);
    let is_ended = |(_, call): &(Connection, Call)| call.is_disconnected();
    wait_until("a call to give way", || greedy.iter().any(is_ended));
    let (ended, kept): (Vec<_>, Vec<_>) = greedy.into_iter().partition(is_ended);
    assert!(ended.len() < kept.len(), "{} calls gave way", ended.len());
    for (post, _) in ended {
        let reply = post.response().finish();
        assert!(reply.text().contains(LIMIT), "{reply:?}");
    }
}

/// 40 requests with this much padding are over the budget together.
const PADDING: usize = 30 * KIB;

#[track_caller]
fn assert_padding_is_not_held(turn: &Turn) {
    // An exchange's own state is charged too, at about half of the padding.
    wait_until("the bodies to be let go", || {
        turn.envoy.stat(BUFFERED_BYTES) < (40 * PADDING * 2 / 3) as u64
    });
    assert_eq!(turn.refusals(LIMIT), 0);
}

#[test]
fn parked_subscribes_do_not_hold_their_bodies() {
    let turn = cramped(server().handler());
    let session = turn.session(OLDER);
    let _posts: Vec<_> = (0..40).map(|number| subscribe(&session, number, PADDING)).collect();
    assert_serves(&turn.session(LATEST), 40 * KIB);
    assert_padding_is_not_held(&turn);
}

#[test]
fn parked_listens_do_not_hold_their_bodies() {
    let turn = cramped(legacy_server().handler());
    let params =
        json!({"notifications": {"toolsListChanged": true}, "padding": "x".repeat(PADDING)});
    caller(&turn, "one").post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    let listen = |id| {
        open_stream(caller(&turn, "one").post_modern(rpc::request(id, LISTEN, params.clone())))
    };
    let _listens: Vec<_> = (0..40).map(listen).collect();
    assert_padding_is_not_held(&turn);
}

#[test]
fn the_lua_helper_keeps_no_body_of_a_get() {
    // Or Envoy itself keeps what it has read from each refused connection for a second.
    let config = EnvoyConfig::new()
        .edit_manager(|manager| manager["delayed_close_timeout"] = json!("0s"))
        .filter_after(&rbac_allowing("good"));
    let gateway = Gateway::dedicated(config, server().handler());
    let session = caller(&gateway, "good").session(OLDER);
    let before = gateway.envoy.peak_mib();
    let body = vec![b'x'; 16_000_000];
    let start_get = |path| {
        let get = gateway.at(path).get().header("mcp-session-id", "mcpb");
        let mut get = get.header("content-length", (body.len() + 1).to_string()).start_head();
        get.write(&body);
        get
    };
    let paths = ["/mcp", "/sse", "/other"].into_iter().cycle();
    let _unfinished: Vec<_> = paths.take(30).map(start_get).collect();
    let growth = gateway.envoy.peak_mib() - before;
    println!("Envoy grew by {growth} MiB");
    assert!(growth < 150, "Envoy grew by {growth} MiB");
    open_stream(session.get());
}

/// Starts a call with a token that RBAC would refuse, and withholds the last byte.
fn park(gateway: &Gateway, number: usize, forwarded_for: Option<String>) -> Connection {
    let mut post = caller(gateway, format!("made-up-{number}")).post(tool_call("text", 45_000, 0));
    if let Some(address) = forwarded_for {
        post = post.header("x-forwarded-for", address);
    }
    let bytes = post.to_bytes();
    let mut connection = Connection::open(gateway.port);
    connection.write(&bytes[..bytes.len() - 1]);
    connection
}

/// A budget that 100 parked requests overfill.
fn behind_rbac() -> Turn {
    let config = limited(json!({LIMIT: 4 * BUDGET})).filter_after(&rbac_allowing("good"));
    Turn::take(config.workers(1), server().handler())
}

#[test]
fn requests_that_have_not_passed_authorization_give_way_first() {
    let own_address = |number| Some(format!("192.0.2.{number}"));
    for address_of in [|_| None, own_address] {
        let turn = behind_rbac();
        let good = eliciting(&caller(&turn, "good"), LATEST);
        assert_serves(&good, 1);
        let mut parked: Vec<_> = (0..30).map(|at| park(&turn, at, address_of(at))).collect();
        // It holds more than any of the others, and has no response yet.
        let (post, call) = start_slow_call(&turn, good.post(tool_call("slow", 200 * KIB, 0)));
        parked.extend((30..130).map(|at| park(&turn, at, address_of(at))));
        wait_until("the budget to be full", || turn.refusals(LIMIT) > 0);

        for session in [&good, &caller(&turn, "good-newcomer").session(LATEST)] {
            assert_text(
                &session.post(with_id(tool_call("text", 100_000, 1), 2)).send().message(),
                1,
            );
        }
        call.unwrap().complete(rpc::text_result("x"));
        assert_text(&post.response().finish().message(), 1);
    }
}

#[test]
fn the_slow_upload_of_a_caller_who_has_passed_authorization_outlasts_a_flood() {
    let turn = behind_rbac();
    let mut parked: Vec<_> = (0..100).map(|number| park(&turn, number, None)).collect();
    wait_until("the budget to be full", || turn.refusals(LIMIT) > 0);
    let good = caller(&turn, "good").session(LATEST);
    let bytes = good.post(tool_call("text", 100_000, 1)).to_bytes();
    let (start, rest) = bytes.split_at(bytes.len() - 1);
    let mut post = Connection::open(turn.port);
    post.write(start);

    parked.extend((100..300).map(|number| park(&turn, number, None)));
    wait_until("the flood to replace itself", || turn.refusals(LIMIT) > 200);
    post.write(rest);
    assert_text(&post.response().finish().message(), 1);
}
