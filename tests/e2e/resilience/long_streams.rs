//! A stream that is read meets no lifetime limit. What the bridge itself sends is paced.

use std::time::{Duration, Instant};

use serde_json::json;
use support::{Call, Ending, EnvoyConfig, Gateway};

use crate::fixtures::*;

const STREAM_BYTES: usize = 128 * KIB;

fn paced() -> EnvoyConfig {
    limited(json!({"max_stream_bytes": STREAM_BYTES}))
}

#[test]
fn relayed_notifications_do_not_count_against_the_streams_limit() {
    let gateway = Gateway::shared(paced(), server().on(LISTEN, Call::hold).handler());
    let (listen, mut get) = open_held_get(&gateway, &gateway.session(OLDER));
    let start = Instant::now();
    for _ in 0..8 * STREAM_BYTES / (4 * KIB) {
        notify(&listen, 4 * KIB);
        assert_eq!(get.next_message()["method"], TOOLS_CHANGED);
    }
    assert!(start.elapsed() < Duration::from_secs(20), "they were paced");
}

#[test]
fn results_over_the_streams_limit_wait_and_then_arrive() {
    let gateway = Gateway::shared(paced(), server().handler());
    let mut session = SseSession::open(&gateway);
    let start = Instant::now();
    for _ in 0..2 {
        assert_text(&session.request(tool_call("text", 0, 100 * KIB)), 100 * KIB);
    }
    assert!(start.elapsed() > Duration::from_secs(2), "nothing waited: {:?}", start.elapsed());
}

#[test]
fn a_stream_is_reset_when_more_than_its_limit_is_waiting() {
    let gateway = Gateway::shared(paced(), server().handler());
    let mut session = SseSession::open(&gateway);
    std::thread::scope(|scope| {
        for id in 0..5 {
            let endpoint = &session.endpoint;
            scope.spawn(move || endpoint.post(with_id(tool_call("text", 0, 100 * KIB), id)).send());
        }
    });
    assert_eq!(session.stream.wait_for_end(), Ending::Reset);
    assert!(refusals(&gateway.envoy.stats(), "max_stream_bytes") > 0);
}

#[test]
fn what_idle_streams_have_read_does_not_end_a_new_one() {
    let config = limited(json!({"max_pushed_bytes": 256 * KIB})).workers(1);
    let gateway = Gateway::shared(config, server().handler());
    let mut sessions = Vec::new();
    for bytes in [60, 60, 60, 60, 40].map(|kib| kib * KIB) {
        let mut session = SseSession::open(&gateway);
        assert_text(&session.request(tool_call("text", 0, bytes)), bytes);
        sessions.push(session);
    }
    for session in &mut sessions {
        assert_text(&session.request(tool_call("text", 0, 1)), 1);
    }
}
