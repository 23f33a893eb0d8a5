//! After a trap Envoy reloads the VM, and the new one gives back what the dead one held.

use std::path::Path;

use serde_json::{Value, json};
use support::{Call, Gateway, Session, rpc, wait_until};

use crate::fixtures::*;

fn trapping(
    limits: Value,
    workers: usize,
    handler: impl Fn(Call) + Send + Sync + 'static,
) -> Gateway {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let module = target.join("wasm32-unknown-unknown/trap/mcp_bridge.wasm");
    assert!(module.exists(), "{} is missing. Run `make build-trap`.", module.display());
    Gateway::dedicated(limited(limits).workers(workers).trapping_module(&module), handler)
}

#[track_caller]
fn trap(session: &Session) {
    let ping = session.post(rpc::request(1, "ping", json!({})));
    assert_eq!(ping.header("x-mcp-bridge-trap", "1").send().status, 503, "the module did not trap");
}

fn answers_ping(session: &Session) -> bool {
    session.call("ping", json!({})).status == 200
}

#[test]
fn a_new_vm_serves_old_sessions_and_reclaims_quotas_gauges_and_marks() {
    let limits = json!({"max_streams": 2, "max_held_calls": 1, "max_subscriptions": 1});
    let gateway = trapping(limits, 1, server().handler());
    let take_every_quota = |session: &Session| {
        let mut get = open_stream(session.get());
        let subscription = subscribe(session, 1, 0);
        let post = session.post(tool_call("ask", 100 * KIB, 1)).start();
        let question = get.next_message();
        (get, subscription, post, question)
    };
    let session = eliciting(&gateway, OLDER);
    let _lost = take_every_quota(&session);
    wait_until("the call's bytes to be counted", || gateway.envoy.stat(BUFFERED_BYTES) > 0);

    trap(&session);
    wait_until("a new VM", || answers_ping(&session));
    wait_until_all_is_freed(&gateway.envoy);
    // While its record says that the session has a GET, the server is told that it can elicit.
    wait_until("the record to lose its GET", || {
        assert_serves(&session, 1);
        gateway.upstream.last("tools/call").meta("clientCapabilities").get("elicitation").is_none()
    });

    let (_get, _subscription, post, question) = take_every_quota(&session);
    accept(&session, &question);
    assert_text(&post.response().finish().message(), 1);
}

#[test]
fn the_other_worker_keeps_its_streams_and_their_count() {
    let gateway = trapping(json!({}), 2, server().on(LISTEN, Call::hold).handler());
    let sessions = [(); 8].map(|()| gateway.session(OLDER));
    let mut streams =
        Vec::from(sessions.each_ref().map(|session| open_held_get(&gateway, session)));

    trap(&sessions[0]);
    let mut keep_live_streams = || {
        streams.iter().for_each(|(listen, _)| notify(listen, 0));
        streams.retain_mut(|(_, get)| try_next_message(get).is_some());
        streams.len()
    };
    let survivors = keep_live_streams();
    assert!((1..sessions.len()).contains(&survivors), "{survivors} streams survived");
    wait_until("the dead VM's streams to be given back", || {
        // A worker reloads its VM only when a request comes.
        answers_ping(&sessions[0]) && gateway.envoy.stat(STREAMS) == survivors as u64
    });
    assert_eq!(keep_live_streams(), survivors);
    drop(streams);
    wait_until_all_is_freed(&gateway.envoy);
}
