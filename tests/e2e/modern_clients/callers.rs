//! A session with the server belongs to one caller.

use std::collections::HashSet;

use serde_json::json;
use support::{Call, LegacyServer, Request};

use crate::fixtures::{
    DENIED_HEADER, SHARED_ANONYMOUS, WITH_PRINCIPAL, bridged, caller, deletion_of, discover, echo,
    echo_with_meta, holding_calls, session_of, session_used, wait_for_requests,
};

#[test]
fn each_server_credential_and_declaration_has_a_session_of_its_own() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    let declaring = |key: &str, value| {
        echo_with_meta(&alice, json!({format!("io.modelcontextprotocol/{key}"): value}))
    };
    let callers: Vec<Request> = vec![
        echo(&alice),
        echo(&caller(&gateway, "bob")),
        echo(&alice).header("cookie", "user=alice"),
        echo(&alice).add_header("authorization", "Bearer bob"),
        echo(&gateway).header("cookie", "user=alice"),
        echo(&gateway).header("cookie", "user=bob"),
        echo(&gateway).header("x-api-key", "one"),
        echo(&gateway).header("x-api-key", "two"),
        echo(&gateway).header("api-key", "one"),
        echo(&alice.at("/mcp?key=one")),
        echo(&alice.at("/mcp?key=two")),
        echo(&alice.at("/other/mcp")),
        echo(&alice.at(WITH_PRINCIPAL)).header("x-user", "one"),
        echo(&alice.at(WITH_PRINCIPAL)).header("x-user", "two"),
        echo(&gateway.at(WITH_PRINCIPAL)).header("x-user", "three"),
        declaring("clientInfo", json!({"name": "raw-client", "version": "2.0.0"})),
        declaring("clientCapabilities", json!({"experimental": {"lens": {}}})),
    ];
    let sessions = || -> Vec<_> {
        callers.iter().map(|call| session_used(&gateway.upstream, call.clone())).collect()
    };

    let first = sessions();
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), callers.len(), "{first:?}");
    assert_eq!(sessions(), first, "each caller keeps its session");

    let refreshed = echo(&caller(&gateway.at(WITH_PRINCIPAL), "refreshed")).header("x-user", "one");
    let of_principal = echo(&alice.at(WITH_PRINCIPAL)).header("x-user", "one");
    assert_eq!(
        session_used(&gateway.upstream, refreshed),
        session_used(&gateway.upstream, of_principal),
        "a principal keeps its session through a change of token"
    );
}

#[test]
fn what_varies_from_request_to_request_opens_no_new_session() {
    let gateway = bridged(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    let session = session_used(&gateway.upstream, echo(&alice));
    for call in [
        echo(&alice).header("x-request-id", "another"),
        echo_with_meta(&alice, json!({"progressToken": 1, "traceparent": "00-ab-cd-01"})),
        echo_with_meta(&alice, json!({"io.modelcontextprotocol/logLevel": "info"})),
    ] {
        assert_eq!(session_used(&gateway.upstream, call), session);
    }
}

#[test]
fn a_client_can_neither_see_a_session_id_nor_name_one() {
    // The SDK servers repeat the id on every reply.
    let gateway = bridged(LegacyServer::new().on("tools/call", |call| {
        let session = session_of(&call);
        call.with_header("mcp-session-id", session).result(json!({"content": []}));
    }));
    let alice = caller(&gateway, "alice");
    let alices = session_used(&gateway.upstream, echo(&alice));
    for request in [echo(&alice), discover(&alice)] {
        let response = request.send();
        assert!(!format!("{response:?}").contains(&alices), "{response:?}");
    }

    for other in [caller(&gateway, "bob"), gateway.client.clone()] {
        let call = echo(&other).header("mcp-session-id", &alices);
        assert_ne!(session_used(&gateway.upstream, call), alices);
    }
}

#[test]
fn by_default_each_anonymous_request_has_a_session_that_ends_with_it() {
    let gateway = holding_calls();
    // A query may be a setting that many callers share, and a certificate may be a proxy's.
    let call = echo(&gateway.at("/mcp?region=eu")).header("x-forwarded-client-cert", "URI=gateway");
    let calls = [(); 2].map(|()| call.clone().start());
    let held = [(); 2].map(|()| gateway.upstream.next_held());
    let sessions = held.each_ref().map(|call| session_of(call));
    assert_ne!(sessions[0], sessions[1]);
    assert_eq!(gateway.upstream.received("DELETE").len(), 0);

    held.into_iter().for_each(|call| call.result(json!({"content": []})));
    for (call, session) in calls.into_iter().zip(sessions) {
        call.response().finish().result();
        deletion_of(&gateway.upstream, &session);
    }
}

#[test]
fn an_anonymous_session_is_deleted_however_the_request_ends() {
    let endings: [fn(Call); 4] = [
        Call::reset,
        |call| call.error(200, -32602, "No such tool"),
        |call| call.reply(500, "broken"),
        |call| call.sse().end(),
    ];
    let gateway = holding_calls();
    for ending in endings {
        let call = echo(&gateway).start();
        let held = gateway.upstream.next_held();
        let session = session_of(&held);
        ending(held);
        call.response().wait_for_end();
        deletion_of(&gateway.upstream, &session);
    }
    discover(&gateway).send().result();
    echo(&gateway).header(DENIED_HEADER, "1").send();
    let opened = gateway.upstream.received("initialize").len();
    wait_for_requests(&gateway.upstream, "DELETE", opened);
}

#[test]
fn anonymous_callers_share_a_session_only_if_the_operator_says_so_and_they_declare_the_same() {
    let gateway = bridged(LegacyServer::new());
    let anonymous = gateway.at(SHARED_ANONYMOUS);
    let session = |call| session_used(&gateway.upstream, call);
    let shared = session(echo(&anonymous));
    assert_eq!(session(echo(&anonymous)), shared);

    let other = json!({"io.modelcontextprotocol/clientInfo": {"name": "other", "version": "1"}});
    assert_ne!(session(echo_with_meta(&anonymous, other)), shared);
    assert_ne!(session(echo(&gateway.at(&format!("{SHARED_ANONYMOUS}?key=one")))), shared);
    assert_ne!(session(echo(&caller(&anonymous, "alice"))), shared);
    assert_eq!(gateway.upstream.received("DELETE").len(), 0);
}
