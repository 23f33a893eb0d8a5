//! `Expect: 100-continue`, where Envoy leaves the 100 to the server.

use std::time::{Duration, Instant};

use serde_json::json;
use support::{Call, Connection, Gateway, LegacyServer, Request, rpc};

use crate::fixtures::*;

fn proxying_continue(handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    let config =
        limited(json!({})).edit_manager(|manager| manager["proxy_100_continue"] = json!(true));
    Gateway::shared(config, handler)
}

fn expecting(post: Request) -> Request {
    post.header("expect", "100-continue")
}

/// Sends the head, and returns the body that is still to be sent.
fn send_head(post: Request) -> (Connection, Vec<u8>) {
    let post = expecting(post);
    let mut bytes = post.to_bytes();
    let head_end = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4;
    (post.start_head(), bytes.split_off(head_end))
}

#[track_caller]
fn assert_continues(post: Request) {
    let (mut connection, body) = send_head(post);
    assert_eq!(connection.next_status(), 100);
    connection.write(body);
    connection.response().finish().result();
}

#[test]
fn a_modern_client_gets_a_modern_servers_100() {
    let gateway = proxying_continue(server().handler());
    gateway.session(LATEST);
    assert_continues(gateway.post_modern(tool_call("text", 0, 1)));
}

#[test]
fn a_legacy_client_gets_a_legacy_servers_100() {
    let gateway = proxying_continue(LegacyServer::new().handler());
    assert_continues(gateway.session(LATEST).post(rpc::tool_call(1, "echo", json!({}))));
}

#[test]
fn a_request_that_the_bridge_reads_works_if_its_body_comes_anyway() {
    let gateway = proxying_continue(server().handler());
    let post = gateway.session(LATEST).post(tool_call("text", 0, 1));
    assert_text(&expecting(post.clone()).send().message(), 1);

    let (mut connection, body) = send_head(post);
    assert!(connection.stays_silent(Duration::from_millis(200)));
    connection.write(body);
    assert_text(&connection.response().finish().message(), 1);
}

#[test]
fn a_request_that_the_bridge_reads_gets_417_if_its_client_waits() {
    let gateway = proxying_continue(server().handler());
    let post = gateway.session(LATEST).post(tool_call("text", 0, 1));
    let start = Instant::now();
    assert_eq!(send_head(post).0.next_status(), 417);
    assert!(start.elapsed() > Duration::from_secs(4), "clients wait up to 3 s before they send");
}

#[test]
fn by_default_envoy_sends_the_100_itself() {
    let gateway = Turn::take(limited(json!({})), server().handler());
    assert_continues(gateway.session(LATEST).post(tool_call("text", 0, 1)));
}
