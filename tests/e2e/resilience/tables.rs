//! Below a table's limit nothing is evicted, and past it the idle entries go first.

use serde_json::json;
use support::{EnvoyConfig, Gateway, rpc};

use crate::fixtures::*;

const ENTRIES: usize = 64;

/// Each test has one of the two tables to itself.
fn small_tables() -> EnvoyConfig {
    limited(json!({"max_sessions": ENTRIES, "max_upstream_sessions": ENTRIES}))
}

#[test]
fn sessions_with_open_streams_survive_a_full_table_and_a_flood_of_idle_ones() {
    let gateway = Gateway::shared(small_tables(), server().handler());
    let evictions = || gateway.envoy.stat("mcp_bridge.evictions.table.sessions");
    let mut sessions: Vec<_> = (0..ENTRIES - 4).map(|_| SseSession::open(&gateway)).collect();
    let mut ping_all = || {
        for session in &mut sessions {
            assert_eq!(session.request(rpc::request(1, "ping", json!({})))["result"], json!({}));
        }
    };
    ping_all();
    assert_eq!(evictions(), 0);

    for _ in 0..2 * ENTRIES {
        gateway.post(rpc::initialize(LATEST, json!({}))).send().result();
    }
    assert!(evictions() > 0);
    ping_all();
}

#[test]
fn upstream_sessions_fill_their_table_and_one_with_a_listen_survives_a_flood() {
    let gateway = Gateway::shared(small_tables(), legacy_server().handler());
    let evictions = || gateway.envoy.stat("mcp_bridge.evictions.table.upstream_sessions");
    let session_of = |token: usize| {
        caller(&gateway, token).post_modern(rpc::tool_call(1, "echo", json!({}))).send().result();
        gateway.upstream.last("tools/call").header("mcp-session-id").unwrap().to_owned()
    };
    let filter = json!({"notifications": {"toolsListChanged": true}});
    caller(&gateway, 0).post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    let _listen = open_stream(caller(&gateway, 0).post_modern(rpc::request(1, LISTEN, filter)));
    let [first, second] = [(); 2].map(|()| (0..ENTRIES - 4).map(session_of).collect::<Vec<_>>());
    assert_eq!(evictions(), 0);
    assert_eq!(first, second);

    (ENTRIES..3 * ENTRIES).for_each(|token| drop(session_of(token)));
    assert!(evictions() > 0);
    assert_eq!(session_of(0), first[0]);
    assert!(!gateway.upstream.last("GET").is_disconnected());
}
