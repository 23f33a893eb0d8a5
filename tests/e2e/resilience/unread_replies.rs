//! The shipped timeouts, shortened, free a reply that its client does not read and cut nothing else.

use serde_json::json;
use support::{Call, EnvoyConfig, Session, UnreadReply, wait_until};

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
