//! A call never runs with another caller's credentials.

use serde_json::json;
use support::rpc;
use support::sdk::{ServerKind, report_of};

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
