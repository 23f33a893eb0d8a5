//! What a retry carries to the server, and what its outcome becomes.

use serde_json::{Value, json};
use support::{Call, Connection, Received, ResponseStream, Session, rpc};

use crate::messages::{
    accepted, answer, answer_message, assert_accepted, assert_failed, every_input, form,
    input_required, text_reply,
};
use crate::rig::{LATEST, OLDER, Rig, open_get};
use crate::streams::reply_on;

/// Takes the call with id 1 as far as its retry.
#[track_caller]
fn start_retry(rig: &Rig, session: &Session, get: &mut ResponseStream) -> (Connection, Call) {
    let post = rig.ask(session, 1, json!({"name": form("Your name?")}));
    answer(session, &get.next_message(), accepted("Ada"));
    (post, rig.upstream.next_held())
}

#[test]
fn a_retry_keeps_every_parameter_and_header_byte_for_byte() {
    let rig = Rig::new();
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let tool = json!({"name": "query", "inputSchema": {"type": "object", "properties": {"region": region}}});
    rig.serve(|server| server.tools(json!([tool])));
    let (session, mut get) = rig.listening(OLDER);
    let arguments = r#"{"region":"eu","big":9007199254740993,"price":1.50,"text":"\u00e9"}"#;
    let params = format!(
        r#"{{"name":"query","arguments":{arguments},"future":[1],"_meta":{{"progressToken":7}}}}"#
    );
    let post = session
        .post(format!(
            r#"{{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{params}}}"#
        ))
        .header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
        .header("x-tenant", "acme")
        .start();

    let call = rig.upstream.next_held();
    let first = call.request.clone();
    let state = r#""op\u0061que\/ \"state\"""#;
    let result = format!(
        r#"{{"resultType":"input_required","requestState":{state},"inputRequests":{{"name":{}}}}}"#,
        form("?")
    );
    call.reply_json(200, format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, first.id()));
    let given = r#"{"action":"accept","content":{"age":4.20e1},"future":true}"#;
    let id = &get.next_message()["id"];
    session
        .start_answer(session.post(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{given}}}"#)));

    let retry = rig.upstream.next_held();
    for exact in [arguments, state, given] {
        assert!(retry.text().contains(exact), "no {exact} in {:?}", retry.request);
    }
    for key in ["name", "future", "_meta"] {
        assert_eq!(retry.params()[key], first.params()[key]);
    }
    for name in [
        "host",
        "accept",
        "content-type",
        "traceparent",
        "x-tenant",
        "mcp-name",
        "mcp-param-region",
    ] {
        assert_eq!(retry.header(name), Some(first.header(name).unwrap()), "{name}");
    }
    assert_eq!(retry.headers.names_from("mcp-"), first.headers.names_from("mcp-"));
    retry.complete(rpc::text_result("done"));
    let response = post.response().finish();
    assert!(response.text().contains(r#""id":9007199254740993"#), "{response:?}");
}

#[test]
fn without_a_principal_a_retry_carries_the_credentials_of_the_call() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let credentials = [
        ("authorization", "Bearer of-the-call"),
        ("cookie", "user=of-the-call"),
        ("x-api-key", "of-the-call"),
    ];
    let post = credentials
        .iter()
        .fold(session.post(rpc::tool_call(1, "echo", json!({}))), |post, (name, value)| {
            post.header(name, value)
        })
        .start();
    let mut call = rig.upstream.next_held();
    let other = session
        .with_header("authorization", "Bearer of-the-answer")
        .with_header("api-key", "of-the-answer");
    for answerer in [&other, &session] {
        call.result(input_required(json!({"name": form("Your name?")})));
        let answer = answer_message(&get.next_message(), accepted("Ada"));
        session.start_answer(answerer.post(answer));

        call = rig.upstream.next_held();
        assert_eq!(call.params()["inputResponses"], json!({"name": accepted("Ada")}));
        for (name, value) in credentials {
            assert_eq!(call.header(name), Some(value));
        }
        assert!(!format!("{:?}", call.request).contains("of-the-answer"), "{:?}", call.request);
    }
    call.complete(rpc::text_result("done"));
    assert_eq!(reply_on(post), text_reply(1, "done"));
    assert!(!rig.envoy.log().contains("of-the-"));
}

#[test]
fn with_a_principal_a_retry_carries_the_credentials_of_the_latest_answer() {
    let rig = Rig::new();
    let session =
        rig.at("/private/mcp").with_header("x-user", "ada").session_with(OLDER, every_input());
    let mut get = open_get(&session);
    let post = session
        .post(rpc::tool_call(1, "echo", json!({})))
        .header("authorization", "Bearer expired")
        .header("cookie", "token=expired")
        .start();
    let questions = json!({"name": form("Your name?"), "friend": form("Your friend's name?")});
    rig.upstream.next_held().result(input_required(questions));
    let mut answer_with = |token: &str| {
        let answer = answer_message(&get.next_message(), accepted("Ada"));
        session.post(answer).header("authorization", token)
    };
    assert_accepted(&answer_with("Bearer refreshed-once").send());
    session.start_answer(answer_with("Bearer refreshed-twice"));

    let retry = rig.upstream.next_held();
    assert_eq!(retry.header("authorization"), Some("Bearer refreshed-twice"));
    assert_eq!(retry.header("cookie"), None);
    retry.complete(rpc::text_result("done"));
    assert_eq!(reply_on(post), text_reply(1, "done"));
    assert!(!rig.envoy.log().contains("refreshed"));
}

#[test]
fn another_principal_cannot_answer_with_the_same_session_id() {
    let rig = Rig::new();
    let session =
        rig.at("/private/mcp").with_header("x-user", "ada").session_with(OLDER, every_input());
    let mut get = open_get(&session);
    let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
    let question = get.next_message();

    let other = session.with_header("x-user", "bob");
    assert_accepted(&other.post(answer_message(&question, accepted("Bob"))).send());
    answer(&session, &question, accepted("Ada"));
    assert_eq!(rig.complete_retry("done"), json!({"name": accepted("Ada")}));
    assert_eq!(reply_on(post), text_reply(1, "done"));
}

#[test]
fn the_result_of_a_retry_is_converted_like_any_other() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(LATEST);
    let (post, retry) = start_retry(&rig, &session, &mut get);
    retry.complete(
        json!({"content": [], "structuredContent": [1], "ttlMs": 0, "cacheScope": "private"}),
    );
    assert_eq!(
        reply_on(post)["result"],
        json!({"content": [], "structuredContent": {"result": [1]}})
    );
}

#[test]
fn a_retry_that_fails_ends_the_call_with_an_error_under_its_id() {
    type Failure = fn(Call);
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let failures: [(Failure, &str); 3] = [
        (|retry| retry.error(400, -32602, "Stale requestState"), "Stale requestState"),
        (|retry| retry.reply_json(200, "{\"jsonrpc\":"), ""),
        (|retry| retry.sse().end(), ""),
    ];
    for (fail, reason) in failures {
        let (post, retry) = start_retry(&rig, &session, &mut get);
        fail(retry);
        assert_failed(&reply_on(post), 1, reason);
    }
}

#[test]
fn a_retry_that_is_reset_fails_the_call() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    for has_sent_head in [false, true] {
        let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
        let answer = session.post(answer_message(&get.next_message(), accepted("Ada"))).start();
        let retry = rig.upstream.next_held();
        if has_sent_head {
            retry.sse().reset();
            assert_failed(&reply_on(post), 1, "");
        } else {
            retry.reset();
            assert_eq!(post.response().finish().status, 503, "as after a reset of the first trip");
        }
        // Once a filter holds a response's head, Envoy's own reply to a reset skips the filters.
        let status = answer.response().finish().status;
        assert!(status == 202 || (has_sent_head && status == 502), "{status}");
    }
}

#[test]
fn closing_the_post_that_a_retry_rides_aborts_the_retry_and_fails_the_call() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
    let answer = session.post(answer_message(&get.next_message(), accepted("Ada"))).start();
    let retry = rig.upstream.next_held();
    drop(answer);
    retry.wait_for_disconnect();
    assert_failed(&reply_on(post), 1, "");
}

#[test]
fn a_challenge_to_a_retry_reaches_the_client() {
    let rig = Rig::new();
    let (session, mut get) = rig.listening(OLDER);
    let (post, retry) = start_retry(&rig, &session, &mut get);
    retry.with_header("www-authenticate", "Bearer scope=\"write\"").reply(403, "more scope");
    let response = post.response().finish();
    assert_eq!(
        (response.status, response.header("www-authenticate")),
        (403, Some("Bearer scope=\"write\""))
    );
    assert_eq!(response.text(), "more scope");
}

#[test]
fn a_retry_passes_later_filters_wherever_callouts_point() {
    let rig = Rig::guarded();
    for path in ["/mcp", "/looped/mcp"] {
        let session = rig.at(path).session_with(OLDER, every_input());
        let mut get = open_get(&session);
        let (post, retry) = start_retry(&rig, &session, &mut get);
        let is_first = |call: &&Received| call.params()["inputResponses"] == Value::Null;
        assert!(
            rig.upstream
                .received("tools/call")
                .iter()
                .filter(is_first)
                .all(|call| call.headers.has("x-checked"))
        );
        assert_eq!(rig.upstream.last("subscriptions/listen").header("x-checked"), Some("yes"));
        assert_eq!(retry.header("x-checked"), Some("yes"));
        retry.complete(rpc::text_result("done"));
        assert_eq!(reply_on(post), text_reply(1, "done"));
    }
}

#[test]
fn an_answer_cannot_send_the_retry_to_another_query() {
    let rig = Rig::new();
    let session = rig.at("/mcp?env=staging").session_with(OLDER, every_input());
    let mut get = open_get(&session);
    let post = rig.ask(&session, 1, json!({"name": form("Your name?")}));
    let question = get.next_message();

    let elsewhere = session.at("/mcp?env=prod");
    assert_accepted(&elsewhere.post(answer_message(&question, accepted("Bob"))).send());
    answer(&session, &question, accepted("Ada"));
    assert_eq!(rig.complete_retry("done"), json!({"name": accepted("Ada")}));
    assert_eq!(reply_on(post), text_reply(1, "done"));
}
