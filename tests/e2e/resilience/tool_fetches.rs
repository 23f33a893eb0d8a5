//! One `tools/list` callout serves all who wait, and no caller can force more without bound.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::{Value, json};
use support::{Call, Received, rpc, wait_until};

use crate::fixtures::*;

const CALLERS: usize = 4;
const CALLS: usize = 40;

fn tools() -> Value {
    let with_header = |name, header| {
        let region = json!({"type": "string", "x-mcp-header": header});
        json!({"name": name, "inputSchema": {"type": "object", "properties": {"region": region}}})
    };
    json!([
        with_header("good", "Region"),
        with_header("stale", "Region"),
        with_header("bad", "no spaces")
    ])
}

fn list(call: Call, scope: &str) {
    call.complete(json!({"tools": tools(), "ttlMs": 60_000, "cacheScope": scope}));
}

fn call(id: usize, tool: &str) -> Value {
    rpc::tool_call(id, tool, json!({"region": "north"}))
}

/// The fetches that [`CALLS`] calls cause, when all wait for a list of this `cacheScope`.
fn fetches_for_a_cold_cache(scope: &'static str) -> Vec<Received> {
    let all_wait = Arc::new(AtomicBool::new(false));
    let may_answer = all_wait.clone();
    let server = server().on("tools/list", move |call| {
        wait_until("all calls to wait", || may_answer.load(Ordering::Relaxed));
        list(call, scope);
    });
    let turn = Turn::take(limited(json!({})), server.handler());
    let sessions: Vec<_> = (0..CALLERS).map(|name| caller(&turn, name).session(LATEST)).collect();
    let start = |id: usize| sessions[id % CALLERS].post(call(id, "good")).start();
    let posts: Vec<_> = (0..CALLS).map(start).collect();
    turn.envoy.wait_for_stat(ACTIVE_REQUESTS, CALLS as u64);
    all_wait.store(true, Ordering::Relaxed);

    posts.into_iter().for_each(|post| drop(post.response().finish().result()));
    for call in turn.upstream.received("tools/call") {
        assert_eq!(call.header("mcp-param-region"), Some("north"));
    }
    turn.upstream.received("tools/list")
}

#[test]
fn a_public_list_is_fetched_once_for_all_callers() {
    assert_eq!(fetches_for_a_cold_cache("public").len(), 1);
}

#[test]
fn a_private_list_is_fetched_once_for_each_caller() {
    let fetches = fetches_for_a_cold_cache("private");
    let callers: BTreeSet<_> = fetches.iter().map(|fetch| fetch.header("authorization")).collect();
    assert_eq!((fetches.len(), callers.len()), (CALLERS, CALLERS));
}

#[test]
fn no_call_forces_refetches_without_bound() {
    for tool in ["bad", "stale", "unlisted"] {
        let server =
            server().on("tools/list", |call| list(call, "public")).on("tools/call", |call| {
                match call.params()["name"].as_str() {
                    Some("good") => call.complete(rpc::text_result("done")),
                    Some("stale") => call.error(400, -32020, "Header mismatch"),
                    _ => call.error(400, -32602, "Unknown tool"),
                }
            });
        let turn = Turn::take(limited(json!({})), server.handler());
        let [careless, other] =
            ["careless", "other"].map(|name| caller(&turn, name).session(LATEST));
        let start = Instant::now();
        for id in 0..CALLS {
            assert!(careless.post(call(id, tool)).send().message()["error"].is_object());
            other.post(call(id, "good")).send().result();
            assert_eq!(turn.upstream.last("tools/call").header("mcp-param-region"), Some("north"));
        }
        let allowed = 1 + 4 + start.elapsed().as_secs().div_ceil(2) as usize;
        let fetches = turn.upstream.received("tools/list").len();
        assert!(fetches <= allowed, "calls of {tool} caused {fetches} fetches, not {allowed}");
    }
}
