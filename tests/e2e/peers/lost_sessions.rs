//! The ways in which a legacy server shows that it has lost a session. Each must heal by itself.

use std::sync::{Arc, Mutex};

use serde_json::json;
use support::{Call, Gateway, LegacyServer, wait_for};

use crate::fixtures::{assert_echoed, modern_echo, serving, signed_in};

/// A server with one session in use, which from now on it answers with `refuse`.
fn after_losing_session(refuse: fn(Call)) -> Gateway {
    let (server, lost) = (LegacyServer::new(), Arc::new(Mutex::new(None::<String>)));
    let lost_by_server = Arc::clone(&lost);
    let gateway = serving(move |call| {
        let lost = lost_by_server.lock().unwrap().clone();
        if lost.is_some() && call.header("mcp-session-id") == lost.as_deref() {
            refuse(call)
        } else {
            server.serve(call)
        }
    });
    assert_echoed(&modern_echo(&signed_in(&gateway)).send().result());
    *lost.lock().unwrap() =
        gateway.upstream.last("tools/call").header("mcp-session-id").map(String::from);
    gateway
}

#[test]
fn a_call_that_was_refused_unread_is_repeated_in_a_new_session() {
    let refusals: [fn(Call); 3] = [
        |call| call.reply(410, "Gone"),
        |call| call.reply(404, ""),
        |call| call.reply(400, "Bad Request: No valid session ID provided"),
    ];
    for refuse in refusals {
        let gateway = after_losing_session(refuse);
        assert_echoed(&modern_echo(&signed_in(&gateway)).send().result());
    }
}

#[test]
fn a_call_that_may_have_run_fails_and_a_later_one_has_a_new_session() {
    let refusals: [fn(Call); 4] = [
        |call| call.reply(500, "Internal Server Error"),
        |call| call.reply(422, "Unprocessable"),
        |call| call.reply(400, "Bad Request"),
        |call| call.error(200, -32603, "Unknown session"),
    ];
    for refuse in refusals {
        let gateway = after_losing_session(refuse);
        let calls = gateway.upstream.received("tools/call").len();
        let is_served = || modern_echo(&signed_in(&gateway)).send().text().contains("\"result\"");
        assert!(!is_served());
        assert_eq!(gateway.upstream.received("tools/call").len(), calls + 1);
        wait_for("a call in a new session", || is_served().then_some(()));
    }
}

#[test]
fn a_tool_that_crashes_does_not_cost_its_caller_the_session() {
    let server =
        LegacyServer::new().on("prompts/list", |call| call.reply(500, "Internal Server Error"));
    let gateway = serving(server.handler());
    let client = signed_in(&gateway);
    assert_echoed(&modern_echo(&client).send().result());
    let crash = client.post_modern(support::rpc::request(1, "prompts/list", json!({}))).send();
    assert_eq!(crash.status, 500);
    gateway.upstream.last("ping");
    assert_echoed(&modern_echo(&client).send().result());
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
}
