//! A server that answers with something other than the call's result.

use serde_json::json;
use support::{Call, Ending, Gateway, ModernServer, Response, rpc};

use crate::fixtures::{LATEST, holding, tight_limits};

fn answered_by(gateway: &Gateway, reply: impl FnOnce(Call)) -> Response {
    let pending = gateway.session("2025-06-18").post(rpc::tool_call(5, "echo", json!({}))).start();
    reply(gateway.upstream.next_held());
    pending.response().finish()
}

#[track_caller]
fn expect_internal_error(response: &Response) -> String {
    assert_eq!(response.message()["id"], 5, "{response:?}");
    response.expect_error(200, -32603)
}

#[test]
fn a_json_reply_that_is_not_the_answer_becomes_an_error_for_the_call() {
    let gateway = holding("tools/call");
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":5,"result":{{"a":{}{}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let bodies: [&[u8]; 9] = [
        b"",
        br#"{"jsonrpc":"2.0","id":5,"result":{"content":["#,
        b"{\"jsonrpc\":\"2.0\",\"id\":5,\"result\":{\"a\":\"\xff\"}}",
        br#"{"status":"ok"}"#,
        br#"{"jsonrpc":"2.0","id":5}"#,
        br#"{"jsonrpc":"2.0","id":5,"result":7}"#,
        br#"{"jsonrpc":"2.0","id":6,"result":{"content":[]}}"#,
        b"[]",
        deep.as_bytes(),
    ];
    for body in bodies {
        let reply =
            |call: Call| call.with_header("content-type", "application/json").reply(200, body);
        expect_internal_error(&answered_by(&gateway, reply));
    }
    let page =
        |call: Call| call.with_header("content-type", "text/html").reply(200, "<p>Sign in</p>");
    expect_internal_error(&answered_by(&gateway, page));
}

#[test]
fn a_stream_that_ends_without_the_answer_ends_with_an_error_for_the_call() {
    let gateway = holding("tools/call");
    for body in [
        "",
        ": nothing to say\n\n",
        "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"level\":\"info\",\"data\":1}}\n\n",
        "data: {\"jsonrpc\":\"2.0\",\"id\":5,\"result\":{\"cont",
        "data: not json\n\n",
    ] {
        let response = answered_by(&gateway, |call| {
            let stream = call.sse();
            stream.write(body);
            stream.end();
        });
        expect_internal_error(&response);
    }
}

#[test]
fn a_result_of_an_unknown_type_is_an_error_and_no_empty_success() {
    let gateway = holding("tools/call");
    let response =
        answered_by(&gateway, |call| call.result(json!({"resultType": "deferred", "id": "1"})));
    expect_internal_error(&response);
}

#[test]
fn a_connection_lost_in_mid_reply_fails_promptly() {
    let gateway = holding("tools/call");
    let session = gateway.session(LATEST);
    for sent in [
        "",
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 90\r\n\r\n{\"resultType\"",
    ] {
        let pending = session.post(rpc::tool_call(5, "echo", json!({}))).start();
        let call = gateway.upstream.next_held();
        call.write_raw(sent);
        call.reset();
        if let Some(mut response) = pending.try_response() {
            assert!(
                response.wait_for_end() == Ending::Reset || response.status >= 500,
                "{response:?}"
            );
            assert!(!response.text().contains("resultType"), "{response:?}");
        }
    }
    assert_eq!(session.call("ping", json!({})).result(), json!({}));
}

#[test]
fn the_server_is_asked_not_to_compress_and_doing_so_is_a_clear_error() {
    const EMPTY_GZIP: [u8; 20] = [31, 139, 8, 0, 0, 0, 0, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let gateway = holding("tools/call");
    let session = gateway.with_header("accept-encoding", "gzip, deflate").session(LATEST);
    for kind in ["application/json", "text/event-stream"] {
        let pending = session.post(rpc::tool_call(5, "echo", json!({}))).start();
        let call = gateway.upstream.next_held().with_header("content-type", kind);
        call.with_header("content-encoding", "gzip").reply(200, EMPTY_GZIP);

        let response = pending.response().finish();
        assert!(
            expect_internal_error(&response).to_lowercase().contains("content-encoding"),
            "{response:?}"
        );
        assert_eq!(response.header("content-encoding"), None);
    }
    // The client's `initialize` goes first as it came, and is not read unless it is refused.
    for request in gateway.upstream.requests().iter().filter(|own| own.kind() != "initialize") {
        assert_eq!(request.header("accept-encoding"), Some("identity"), "{request:?}");
    }
}

#[test]
fn a_reply_past_the_limit_is_refused_before_it_ends() {
    let gateway =
        Gateway::shared(tight_limits(), ModernServer::new().on("tools/call", Call::hold).handler());
    let session = gateway.session(LATEST);
    for (kind, start) in [("application/json", ""), ("text/event-stream", "data: ")] {
        let pending = session.post(rpc::tool_call(5, "echo", json!({}))).start();
        let reply = gateway.upstream.next_held().with_header("content-type", kind).stream(200);
        reply.write(format!(
            r#"{start}{{"jsonrpc":"2.0","id":5,"result":{{"a":"{}"#,
            "x".repeat(100_000)
        ));

        let mut response = pending.response();
        response.read_until("max_body_bytes");
        reply.end();
        response.wait_for_end();
        expect_internal_error(&response);
    }
}
