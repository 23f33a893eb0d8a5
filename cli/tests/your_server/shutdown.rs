//! Ctrl-C, SIGTERM and SIGKILL.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use support::{Call, ModernServer, Request, Upstream, rpc, wait_for, wait_until};

use crate::command::{Gateway, mcp_bridge};
use crate::servers::url_of;

fn assert_lets_calls_finish(signal: Signal) {
    let server = ModernServer::new().capabilities(json!({"tools": {"listChanged": true}}));
    let server = server.on("tools/call", Call::hold).on("subscriptions/listen", Call::hold);
    let upstream = Upstream::start(server.handler());
    let mut gateway = Gateway::start(&mut mcp_bridge("run", &url_of(&upstream, "/mcp")));
    let session = gateway.client().session("2025-11-25");
    let listen = rpc::request(
        1,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    let _streams = [session.get(), gateway.client().post_modern(listen)].map(|request| {
        let opening = request.start();
        (upstream.next_held().acknowledge_listen(), opening.response())
    });
    let mut call = session.post(rpc::tool_call(1, "slow", json!({}))).start();
    let held = upstream.next_held();

    // As under nohup, or from an operator who expects it to reload.
    gateway.signal(Signal::HUP);
    assert!(call.stays_silent(Duration::from_millis(500)));
    assert!(!gateway.log().contains("Stopping"));

    gateway.signal(signal);

    wait_until("the notice", || gateway.log().contains("Stopping once"));
    assert_eq!(Request::new(gateway.admin_port, "GET", "/ready").send().status, 503);
    assert!(call.stays_silent(Duration::from_millis(500)));
    held.complete(rpc::text_result("done"));
    assert_eq!(call.response().finish().result(), rpc::text_result("done"));
    // The streams never end, so waiting for them would take longer than this wait lasts.
    assert!(wait_for("the command to end", || gateway.exit_status()).success());
    assert_eq!(gateway.envoy_pid(), None);
    assert_eq!(fs::read_dir(&gateway.temporary).unwrap().count(), 0);
}

#[test]
fn ctrl_c_lets_open_calls_finish() {
    assert_lets_calls_finish(Signal::INT);
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn sigterm_lets_open_calls_finish() {
    assert_lets_calls_finish(Signal::TERM);
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_killed_command_takes_envoy_with_it() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let gateway = Gateway::start(&mut mcp_bridge("run", &url_of(&upstream, "/mcp")));
    assert!(gateway.envoy_pid().is_some());
    gateway.signal(Signal::KILL);
    wait_until("Envoy to end", || gateway.envoy_pid().is_none());
}
