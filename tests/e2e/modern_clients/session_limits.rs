//! Sessions that fall idle or are evicted, and the other bounds of this direction.

use serde_json::{Value, json};
use support::{Call, Client, EnvoyConfig, Gateway, LegacyServer, Request, rpc, wait_until};

use crate::fixtures::{
    admit, caller, deletion_of, discover, echo, echo_with_meta, listen, notifying_server,
    session_of, session_used,
};

fn sharing_with(limits: Value) -> EnvoyConfig {
    EnvoyConfig::new().bridge(
        json!({"translate": "when_possible", "anonymous_sessions": "shared", "limits": limits}),
    )
}

fn impatient(server: LegacyServer) -> Gateway {
    let limits = json!({
        "upstream_session_idle_ms": 300,
        "callout_timeout_ms": 1500,
        "max_body_bytes": 65536,
        "max_subscriptions_per_session": 2,
    });
    Gateway::shared(sharing_with(limits), server.handler())
}

fn echo_from(client: &Client, name: &str) -> Request {
    let info = json!({"name": name, "version": "1"});
    echo_with_meta(client, json!({"io.modelcontextprotocol/clientInfo": info}))
}

#[test]
fn an_idle_session_is_deleted_unless_that_would_need_a_credential() {
    let gateway = impatient(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    let with_query = gateway.at("/mcp?key=secret");
    let calls = || {
        [&alice, &with_query, &gateway].map(|client| session_used(&gateway.upstream, echo(client)))
    };
    let before = calls();

    let delete = deletion_of(&gateway.upstream, &before[2]);
    assert_eq!(delete.path, "/mcp");
    assert_eq!(delete.header("mcp-protocol-version"), Some("2025-11-25"));
    for (before, after) in before.iter().zip(calls()) {
        assert_ne!(*before, after);
    }
    for delete in gateway.upstream.received("DELETE") {
        // The only credential that a DELETE may carry is that of a request under way.
        let owner = before.iter().position(|session| *session == session_of(&delete));
        assert!(!delete.headers.has("authorization") || owner == Some(0), "{delete:?}");
        assert!(!delete.path.contains("secret") || owner == Some(1), "{delete:?}");
    }
}

#[test]
fn a_session_is_not_idle_while_a_call_or_a_listen_uses_it() {
    let gateway = impatient(notifying_server().on("prompts/list", Call::hold));
    admit(&gateway);
    let list = gateway.at("/calling/mcp").post_modern(rpc::request(1, "prompts/list", json!({})));
    let calling = list.start();
    let call = gateway.upstream.next_held();
    let listening = listen(&gateway, 1, json!({"toolsListChanged": true})).start();
    let get = gateway.upstream.next_held().sse();
    get.write(": open\n\n");
    let listening = listening.response();
    let busy = [session_of(&call), session_of(&get)];

    // Two sessions that are opened later fall idle, one after the other.
    for name in ["first", "second"] {
        let idle = session_used(&gateway.upstream, echo_from(&gateway, name));
        deletion_of(&gateway.upstream, &idle);
    }
    for delete in gateway.upstream.received("DELETE") {
        assert!(!busy.contains(&session_of(&delete)), "{delete:?}");
    }

    call.result(json!({"prompts": []}));
    calling.response().finish().result();
    drop(listening);
    busy.iter().for_each(|session| drop(deletion_of(&gateway.upstream, session)));
}

#[test]
fn evicted_sessions_are_deleted_and_their_callers_go_on() {
    const KEPT: usize = 4;
    const CALLERS: usize = 16;
    let config = sharing_with(json!({"max_upstream_sessions": KEPT}));
    let gateway = Gateway::dedicated(config, LegacyServer::new().handler());
    let upstream = &gateway.upstream;
    let open = |caller: usize| session_used(upstream, echo_from(&gateway, &caller.to_string()));
    let sessions: Vec<_> = (0..CALLERS).map(open).collect();

    wait_until("the evicted sessions to be deleted", || {
        upstream.received("DELETE").len() >= CALLERS - KEPT
    });
    let evictions = gateway.envoy.stat("mcp_bridge.evictions.table.upstream_sessions");
    assert!(evictions > 0);
    assert_eq!(gateway.envoy.stat("mcp_bridge.upstream_sessions_opened"), CALLERS as u64);
    assert_eq!(open(CALLERS - 1), sessions[CALLERS - 1], "the newest session is kept");
    deletion_of(upstream, &sessions[0]);
    assert_ne!(open(0), sessions[0]);

    // Alice's requests evict the rest, and her credential must not go out with their DELETEs.
    let alice = caller(&gateway, "alice");
    for name in 0..CALLERS {
        session_used(upstream, echo_from(&alice, &name.to_string()));
    }
    let delete = deletion_of(upstream, &sessions[CALLERS - 1]);
    assert_eq!(delete.header("authorization"), None);
    assert!(!gateway.envoy.log().contains("alice"));
}

#[test]
fn a_silent_handshake_fails_the_calls_that_wait_for_it() {
    let gateway = impatient(LegacyServer::new());
    let alice = caller(&gateway, "alice");
    admit(&alice);
    gateway.upstream.set_handler(LegacyServer::new().on("initialize", Call::hold).handler());
    for call in [(); 2].map(|()| echo(&alice).start()) {
        let mut response = call.response().finish();
        // The server may only be leaving its stream open, so one call is asked to try the route.
        if response.status == 307 {
            response = echo(&alice).send();
        }
        assert!(response.status >= 500, "{response:?}");
    }
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
}

#[test]
fn bodies_over_the_limit_are_refused_by_its_name() {
    let gateway = impatient(LegacyServer::new().on("tools/call", Call::hold));
    discover(&gateway).send().result();
    let text = "x".repeat(70_000);
    let refused = gateway.post_modern(rpc::tool_call(1, "echo", json!({"text": text}))).send();
    assert_eq!(refused.status, 413);
    assert!(refused.text().contains("max_body_bytes"), "{refused:?}");

    let replies: [fn(Call, Value); 2] = [Call::result, |call, result| call.sse().result(result)];
    for reply in replies {
        let call = echo(&gateway).start();
        reply(gateway.upstream.next_held(), rpc::text_result(&text));
        let mut response = call.response();
        response.read_until("max_body_bytes");
        assert!(response.body.len() < 1000);
    }
}

#[test]
fn a_listen_for_too_many_resources_is_refused_by_the_limits_name() {
    let gateway = impatient(notifying_server());
    discover(&gateway).send().result();
    let uris = ["test://a", "test://b", "test://c"];
    let refused = listen(&gateway, 1, json!({"resourceSubscriptions": uris})).send();
    assert!(refused.expect_error(400, -32603).contains("max_subscriptions_per_session"));
    assert_eq!(gateway.upstream.received("resources/subscribe").len(), 0);
}
