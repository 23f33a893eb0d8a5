//! The server loses a session: the bridge opens another, and repeats only a call that did not run.

use serde_json::{Value, json};
use support::{Call, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::{
    SERVER_INFO, bridged, caller, discover, echo, echo_with_meta, listen, log_message,
    notifying_server, progress, serving, session_of, session_used,
};

/// What the TypeScript and Python SDKs, server-everything and a plain web framework answer.
const UNKNOWN_SESSION: [fn(Call); 5] = [
    |call| refuse(call, 404, Value::Null, -32001, "Session not found"),
    |call| refuse(call, 404, json!("server-error"), -32600, "Session not found"),
    |call| {
        let id = call.id().clone();
        refuse(call, 400, id, -32000, "Bad Request: No valid session ID provided");
    },
    |call| call.reply(400, "Bad Request: No valid session ID provided"),
    |call| call.reply(404, ""),
];

fn refuse(call: Call, status: u16, id: Value, code: i32, message: &str) {
    let error = json!({"code": code, "message": message});
    call.reply_json(status, json!({"jsonrpc": "2.0", "id": id, "error": error}));
}

/// Replaces the server with one that answers the session `lost` with `refusal`.
fn restart(gateway: &Gateway, server: LegacyServer, lost: &str, refusal: fn(Call)) {
    let lost = lost.to_owned();
    gateway.upstream.take_requests();
    gateway.upstream.set_handler(move |call| {
        if call.header("mcp-session-id") == Some(&lost) {
            refusal(call)
        } else {
            server.serve(call)
        }
    });
}

#[test]
fn the_call_runs_once_on_a_new_session_which_is_then_kept() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    for refusal in UNKNOWN_SESSION {
        let lost = session_used(&gateway.upstream, echo(&alice));
        restart(&gateway, LegacyServer::new(), &lost, refusal);

        let response = alice.post_modern(rpc::tool_call("again", "echo", json!({"n": 1}))).send();
        assert_eq!(response.message()["id"], "again");
        let result = response.result();
        assert_eq!(result["content"][0]["text"], r#"{"n":1}"#);
        assert_eq!(result["resultType"], "complete");
        assert_eq!(result["_meta"][SERVER_INFO]["name"], "scripted");
        assert_eq!(response.header("mcp-session-id"), None);

        let calls = gateway.upstream.received("tools/call");
        let [refused, repeated] = &calls[..] else { panic!("{calls:#?}") };
        assert_eq!(session_of(refused), lost);
        assert_eq!(repeated.params(), refused.params());
        assert_eq!(repeated.header("authorization"), Some("Bearer alice"));
        assert_eq!(session_used(&gateway.upstream, echo(&alice)), session_of(repeated));
        assert_eq!(gateway.upstream.received("initialize").len(), 1);
    }
}

#[test]
fn calls_that_lose_the_session_together_share_the_new_handshake() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    let lost = session_used(&gateway.upstream, echo(&alice));
    restart(&gateway, LegacyServer::new(), &lost, |call| match call.kind() {
        "ping" => UNKNOWN_SESSION[0](call),
        _ => call.hold(),
    });
    let calls = [(); 6].map(|()| echo(&alice).start());
    let [late, held @ ..] = [(); 6].map(|()| gateway.upstream.next_held());

    held.into_iter().for_each(UNKNOWN_SESSION[0]);
    // News of the old session must not cost the caller its new one.
    gateway.upstream.last("notifications/initialized");
    UNKNOWN_SESSION[0](late);

    for call in calls {
        call.response().finish().result();
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
}

#[test]
fn a_call_that_may_have_run_is_never_repeated() {
    let failures: [fn(Call); 9] = [
        Call::reset,
        |call| call.reply(500, "Session not found"),
        |call| call.reply(503, ""),
        |call| call.error(200, -32001, "Session not found"),
        |call| call.error(400, -32602, "No such session in the conference programme"),
        |call| call.error(400, -32602, "The argument is not a session id"),
        |call| call.error(404, -32002, "Resource not found"),
        |call| call.reply(400, "Bad Request"),
        |call| call.sse().end(),
    ];
    for (case, failure) in failures.into_iter().enumerate() {
        let gateway = bridged(LegacyServer::new());
        let alice = caller(&gateway, "alice");
        let session = session_used(&gateway.upstream, echo(&alice));
        restart(&gateway, LegacyServer::new(), &session, failure);

        let response = echo(&alice).send();
        assert!(!response.text().contains("\"result\""), "case {case}: {response:?}");
        assert_eq!(gateway.upstream.received("tools/call").len(), 1, "case {case}");
    }
}

#[test]
fn a_server_that_forgets_every_session_gets_one_repeat_and_the_client_an_error() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    echo(&alice).send().result();
    gateway.upstream.take_requests();
    gateway
        .upstream
        .set_handler(LegacyServer::new().on("tools/call", UNKNOWN_SESSION[0]).handler());

    let message = echo(&alice).send().message();
    assert!(message["error"].is_object() && message["id"] == 1, "{message}");
    assert_eq!(gateway.upstream.received("tools/call").len(), 2);
}

#[test]
fn a_repeated_call_keeps_its_progress_and_its_logs() {
    let gateway = bridged(notifying_server());
    let alice = caller(&gateway, "alice");
    let meta = json!({"progressToken": "mine", "io.modelcontextprotocol/logLevel": "info"});
    let lost = session_used(&gateway.upstream, echo_with_meta(&alice, meta.clone()));
    let server = notifying_server().on("tools/call", |call| {
        let stream = call.sse();
        stream.event(progress(&stream.params()["_meta"]["progressToken"], 1));
        stream.event(log_message("debug"));
        stream.event(log_message("error"));
        stream.result(json!({"content": []}));
    });
    restart(&gateway, server, &lost, UNKNOWN_SESSION[0]);

    let response = echo_with_meta(&alice, meta).send();
    response.result();
    assert_eq!(response.messages()[..2], [progress(&json!("mine"), 1), log_message("error")]);
    assert_ne!(session_of(&gateway.upstream.last("logging/setLevel")), lost);
}

#[test]
fn discovery_describes_the_server_that_is_there_now() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    let lost = session_used(&gateway.upstream, echo(&alice));
    let server = LegacyServer::new().capabilities(json!({"prompts": {}}));
    restart(&gateway, server, &lost, UNKNOWN_SESSION[0]);

    assert_eq!(discover(&alice).send().result()["capabilities"], json!({"prompts": {}}));
}

#[test]
fn a_listen_opens_although_the_session_was_lost() {
    for filter in
        [json!({"toolsListChanged": true}), json!({"resourceSubscriptions": ["test://a"]})]
    {
        let gateway = bridged(notifying_server());
        let alice = caller(&gateway, "alice");
        let lost = session_used(&gateway.upstream, echo(&alice));
        restart(&gateway, notifying_server(), &lost, UNKNOWN_SESSION[0]);

        let pending = listen(&alice, 1, filter.clone()).start();
        let get = gateway.upstream.next_held().sse();
        get.write(": open\n\n");
        assert_eq!(pending.response().next_message()["params"]["notifications"], filter);
    }
}

#[test]
fn a_server_upgraded_under_a_session_is_then_reached_directly() {
    for server in [LegacyServer::new(), LegacyServer::new().without_sessions()] {
        let gateway = bridged(server);
        let alice = caller(&gateway, "alice");
        echo(&alice).send().result();
        gateway.upstream.set_handler(ModernServer::new().handler());

        // Policy has not seen the request's headers, so it must take the route again.
        assert_eq!(echo(&alice).send().status, 307);
        for _ in 0..2 {
            echo(&alice).send().result();
            assert_eq!(*gateway.upstream.last("tools/call").meta("protocolVersion"), rpc::MODERN);
        }
    }
}

#[test]
fn a_server_rolled_back_to_a_legacy_release_is_then_bridged() {
    let gateway = serving(ModernServer::new().handler());
    let alice = caller(&gateway, "alice");
    echo(&alice).send().result();
    gateway.upstream.set_handler(LegacyServer::new().handler());

    // The first request passes unread, so only the client can send it again.
    assert_eq!(echo(&alice).send().status, 307);
    assert_eq!(echo(&alice).send().result()["resultType"], "complete");
}
