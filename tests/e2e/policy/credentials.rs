//! A call never runs with another caller's credentials.

use serde_json::json;
use support::sdk::{ServerKind, report_of};
use support::{Gateway, LegacyServer, rpc};

use crate::guarded_server::GuardedServer;

#[test]
fn a_call_in_another_callers_session_is_not_retried_with_that_callers_token() {
    let server = GuardedServer::start(ServerKind::ModernTs);
    let owner = server.with_defaults().session_with("2025-06-18", json!({"elicitation": {}}));
    let mut stream = owner.get().open();
    assert_eq!(stream.status, 200, "{stream:?}");

    let other = owner.with_header("authorization", "Bearer bob");
    let call = other.post(rpc::tool_call(1, "ask_form", json!({}))).start();
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    assert_eq!(owner.answer(&stream.next_message()["id"], answer).status, 202);

    let retry = report_of(&call.response().finish().result());
    assert_eq!(retry["headers"]["authorization"], "Bearer bob");
}

#[test]
fn a_cookie_from_a_server_without_sessions_goes_only_to_the_client_that_caused_it() {
    let server = LegacyServer::new().without_sessions();
    let gateway = Gateway::new(move |call| {
        let cookie = format!("{}=ada", call.kind().replace('/', "-"));
        server.serve(call.with_header("set-cookie", cookie));
    });
    gateway.post_modern(rpc::request(1, "server/discover", json!({}))).send().result();

    for _anonymous_caller in 0..2 {
        let response = gateway.post_modern(rpc::tool_call(1, "echo", json!({}))).send();
        assert_eq!(response.header("set-cookie"), Some("tools-call=ada"));
    }
    let calls = gateway.upstream.received("tools/call");
    assert_eq!(calls.iter().map(|call| call.header("cookie")).collect::<Vec<_>>(), [None, None]);
}
