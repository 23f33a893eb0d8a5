//! Replies that a client does not read. The shipped timeouts, shortened, free them and cut nothing
//! else, and the shipped overload manager bounds their sum.

use serde_json::json;
use support::{Call, EnvoyConfig, Gateway, Session, UnreadReply, wait_until};

use crate::fixtures::*;

/// More than the sockets on both sides can take.
const RESULT_BYTES: usize = 12 * KIB * KIB;
const CONNECTIONS: &str = "http.mcp.downstream_cx_active";

fn hasty() -> Turn {
    let config = EnvoyConfig::new().edit_manager(|manager| {
        for timeout in ["/stream_flush_timeout", "/common_http_protocol_options/idle_timeout"] {
            *manager.pointer_mut(timeout).expect("a shipped timeout") = json!("0.5s");
        }
        manager["drain_timeout"] = json!("0.1s");
    });
    Turn::take(config, server().on(LISTEN, Call::hold).handler())
}

fn large_call() -> serde_json::Value {
    tool_call("text", 0, RESULT_BYTES)
}

fn unread_over_http2(session: &Session, window: u32) -> UnreadReply {
    let reply = UnreadReply::over_http2(session, &large_call(), window);
    assert_eq!(reply.status, 200);
    reply
}

#[test]
fn an_unread_reply_is_freed_over_http1_and_http2() {
    let turn = hasty();
    let session = turn.session(LATEST);
    let mut over_http1 = session.post(large_call()).open();
    assert_eq!(over_http1.status, 200);
    // The first stays in its stream's buffer, and the second moves to its connection's.
    let _over_http2 = [64 << 10, 1 << 30].map(|window| unread_over_http2(&session, window));

    turn.envoy.wait_for_stat(CONNECTIONS, 0);
    assert_eq!(over_http1.wait_for_end(), support::Ending::Reset);
    assert!(turn.envoy.stat("http2.tx_flush_timeout") > 0);
    wait_until_all_is_freed(&turn.envoy);
}

#[test]
fn a_slow_call_and_a_silent_stream_outlast_the_timeouts() {
    let turn = hasty();
    let session = turn.session(LATEST);
    let (listen, mut get) = open_held_get(&turn, &session);
    let (post, call) = start_slow_call(&turn, session.post(tool_call("slow", 0, 1)));

    let mut idle = support::Connection::open(turn.port);
    let moment = std::time::Duration::from_millis(10);
    wait_until("Envoy to close an idle connection", || !idle.stays_silent(moment));

    notify(&listen, 0);
    assert_eq!(get.next_message()["method"], TOOLS_CHANGED);
    call.unwrap().complete(support::rpc::text_result("x"));
    assert_text(&post.response().finish().message(), 1);
}

const LARGE_RESULTS: usize = 80;
const LARGE_RESULT_BYTES: usize = 15_000_000;
/// Istio gives a proxy 1 GiB.
const MOST_MIB: usize = 900;

/// The config as shipped. The tool `large` has a result that is written out only once.
fn with_large_results() -> Gateway {
    let text = "x".repeat(LARGE_RESULT_BYTES);
    let result =
        format!(r#""content":[{{"type":"text","text":"{text}"}}],"resultType":"complete""#);
    let reply = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{{result}}}}}"#);
    let ordinary = server().handler();
    Gateway::dedicated(EnvoyConfig::new(), move |call| match call.params()["name"].as_str() {
        Some("large") => call.with_header("content-type", "application/json").reply(200, &reply),
        _ => ordinary(call),
    })
}

#[track_caller]
fn assert_fits_a_default_pod(gateway: &Gateway) {
    let peak = gateway.envoy.peak_mib();
    println!("Envoy peaked at {peak} MiB");
    assert!(peak < MOST_MIB, "Envoy peaked at {peak} MiB");
}

#[test]
fn an_http2_client_that_opens_no_window_neither_fills_envoy_nor_keeps_others_out() {
    let gateway = with_large_results();
    let [greedy, other] = ["greedy", "other"].map(|name| caller(&gateway, name).session(LATEST));
    let call = tool_call("large", 0, 0);
    let mut unread = UnreadReply::over_http2(&greedy, &call, 0);
    for _ in 1..LARGE_RESULTS {
        unread.post_another(&call);
        assert_serves(&other, 1);
    }
    assert_text(&other.post(call).send().message(), LARGE_RESULT_BYTES);
    assert_fits_a_default_pod(&gateway);
}

/// Envoy cannot single out an HTTP/1.1 reply, so it refuses everyone until it has closed those.
#[test]
fn http1_clients_that_do_not_read_cannot_fill_envoy_and_are_soon_disconnected() {
    let gateway = with_large_results();
    let [greedy, other] = ["greedy", "other"].map(|name| caller(&gateway, name).session(LATEST));
    let ask = || greedy.post(tool_call("large", 0, 0));
    let _unread: Vec<_> = (0..LARGE_RESULTS).map(|_| ask().open()).collect();
    assert_fits_a_default_pod(&gateway);
    let small_call = || other.post(tool_call("text", 0, 1)).send();
    wait_until("another caller to be served", || small_call().status == 200);
}
