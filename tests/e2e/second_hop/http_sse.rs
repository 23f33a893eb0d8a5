//! Scripted servers that have only the HTTP+SSE transport.

use serde_json::json;
use support::{Gateway, rpc};

use crate::fixtures::{HttpSseServer, call, call_message, config};

#[test]
fn the_challenge_to_the_get_reaches_the_client() {
    let gateway = Gateway::shared(config(), |call| match call.method.as_str() {
        "GET" => call.with_header("www-authenticate", "Bearer realm=\"old\"").reply(401, ""),
        _ => call.reply(405, "Method Not Allowed"),
    });
    for method in ["server/discover", "tools/list"] {
        let response = gateway.follow(|own| own.post_modern(rpc::request(1, method, json!({}))));
        assert_eq!(response.status, 401, "{method}: {response:?}");
        assert_eq!(response.header("www-authenticate"), Some("Bearer realm=\"old\""));
    }
}

#[test]
fn a_refused_post_fails_its_call_though_the_stream_has_had_other_messages() {
    let (gateway, server) = HttpSseServer::bridged(config());
    let mut message = call_message(1, json!({}));
    message["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = json!("info");
    let pending = gateway.post_modern(message).start();
    let post = gateway.upstream.next_held();
    server.send(rpc::notification("notifications/message", json!({"level": "info", "data": "a"})));
    let mut response = pending.response();
    assert_eq!(response.next_message()["method"], "notifications/message");

    post.reply(429, "Slow down");
    let error = response.next_message()["error"].take();
    assert!(error["message"].as_str().unwrap().contains("429"), "{error}");

    let pending = call(&gateway, 2, json!({})).start();
    gateway.upstream.next_held().reply(429, "Slow down");
    assert_eq!(pending.response().status, 429);
}
