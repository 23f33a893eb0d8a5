//! A caller's first call, which takes the route with no session, and how servers refuse it.

use serde_json::{Value, json};
use support::{Call, Gateway, LegacyServer, rpc};

use crate::fixtures::{POLICY_HEADERS, admit, caller, echo, echo_with_meta, serving};

const RUST_SDK_REFUSAL: &str = "Unexpected message, expect initialize request";

/// A server that has given Alice a session, and answers a request that has none with `refuse`.
fn refusing(path: &str, refuse: fn(Call)) -> Gateway {
    let server = LegacyServer::new();
    let mut gateway = serving(move |call| match (call.kind(), call.header("mcp-session-id")) {
        ("tools/list" | "tools/call" | "ping", None) => refuse(call),
        _ => server.serve(call),
    });
    gateway.client = gateway.at(path);
    admit(&caller(&gateway, "alice"));
    gateway
}

/// What the Go SDK sends, at status 200.
fn uninitialized(call: &Call) -> Value {
    let message = format!("method {:?} is invalid during session initialization", call.kind());
    json!({"jsonrpc": "2.0", "id": call.id(), "error": {"code": 0, "message": message}})
}

#[test]
fn it_is_repeated_in_a_session_if_the_refusal_shows_that_it_has_not_run() {
    let refusals: [fn(Call); 6] = [
        |call| call.reply(400, ""),
        |call| call.reply(404, ""),
        |call| call.reply(410, ""),
        |call| call.reply(422, RUST_SDK_REFUSAL),
        |call| {
            let error = uninitialized(&call);
            call.reply_json(200, error);
        },
        |call| {
            let error = uninitialized(&call);
            let stream = call.sse();
            stream.event(error);
            stream.end();
        },
    ];
    for path in ["/mcp", POLICY_HEADERS] {
        for (index, refuse) in refusals.into_iter().enumerate() {
            println!("refusal {index} at {path}");
            let gateway = refusing(path, refuse);
            echo(&caller(&gateway, "bob")).send().result();
            assert_eq!(gateway.upstream.received("tools/call").len(), 2);
        }
    }
}

#[test]
fn it_is_served_by_a_proxy_that_has_seen_no_discovery() {
    let server = LegacyServer::new();
    let gateway = serving(move |call| match call.header("mcp-session-id") {
        None if call.kind() == "server/discover" => call.reply(415, "Unknown method"),
        None if call.kind() != "initialize" => call.reply(422, RUST_SDK_REFUSAL),
        _ => server.serve(call),
    });
    for name in ["alice", "bob"] {
        echo(&caller(&gateway, name)).send().result();
    }
}

#[test]
fn another_422_is_not_repeated_while_the_era_is_unknown() {
    let gateway = serving(|call| call.reply(422, "Unprocessable"));
    let response = echo(&caller(&gateway, "alice")).send();
    assert_eq!((response.status, response.text().as_str()), (422, "Unprocessable"));
    assert_eq!(gateway.upstream.kinds(), ["server/discover", "tools/call"]);
}

#[test]
fn its_progress_is_live_from_a_server_that_is_known_to_keep_no_sessions() {
    let gateway =
        serving(LegacyServer::new().without_sessions().on("tools/call", Call::hold).handler());
    admit(&caller(&gateway, "bob"));
    let post = echo_with_meta(&caller(&gateway, "alice"), json!({"progressToken": "p"})).start();

    let call = gateway.upstream.next_held();
    let params = json!({"progressToken": call.params()["_meta"]["progressToken"], "progress": 1});
    let reply = call.sse();
    reply.event(rpc::notification("notifications/progress", params));
    let mut stream = post.response();
    assert_eq!(stream.next_message()["params"], json!({"progressToken": "p", "progress": 1}));
    reply.result(json!({"content": []}));
    assert_eq!(stream.next_message()["result"]["content"], json!([]));
}

#[test]
fn a_large_streamed_result_arrives_whole_as_its_first_event() {
    let text = "x".repeat(3_000_000);
    let result = rpc::text_result(&text);
    let server = LegacyServer::new()
        .without_sessions()
        .on("tools/call", move |call| call.sse().result(result.clone()));
    let gateway = serving(server.handler());
    assert!(echo(&caller(&gateway, "alice")).send().result()["content"][0]["text"] == text);
    assert_eq!(gateway.upstream.received("initialize").len(), 0);
}

#[test]
fn its_stream_is_resumed_if_it_ends_before_any_message() {
    let server =
        LegacyServer::new().without_sessions().on("GET", Call::hold).on("tools/call", |call| {
            let stream = call.sse();
            stream.write("id: 1\ndata:\n\n");
            stream.end();
        });
    let gateway = serving(server.handler());
    let post = echo(&caller(&gateway, "alice")).start();

    let stream = gateway.upstream.next_held().sse();
    stream.event(gateway.upstream.last("tools/call").result_message(rpc::text_result("late")));
    stream.end();
    assert_eq!(post.response().finish().result()["content"][0]["text"], "late");
}

#[test]
fn after_any_other_failure_it_is_not_repeated_and_the_next_call_has_a_session() {
    let failures: [fn(Call); 5] = [
        |call| call.reply(422, "Unprocessable"),
        |call| call.reply(409, "Conflict"),
        |call| call.reply(500, "Internal Server Error"),
        |call| call.reply(503, "Service Unavailable"),
        |call| call.error(200, -32603, "The database is not initialized"),
    ];
    for fail in failures {
        let gateway = refusing("/mcp", fail);
        let bob = caller(&gateway, "bob");
        assert!(!echo(&bob).send().text().contains("\"result\""));
        assert_eq!(gateway.upstream.received("tools/call").len(), 1);
        echo(&bob).send().result();
    }
}

#[test]
fn a_caller_whom_the_server_challenges_gets_no_session() {
    let gateway = refusing("/mcp", |call| call.reply(401, ""));
    for _ in 0..2 {
        assert_eq!(echo(&caller(&gateway, "bob")).send().status, 401);
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
}
