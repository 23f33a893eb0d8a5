//! Filters after the bridge see every request of a modern client, with headers that they can trust.

use serde_json::{Value, json};
use support::{Client, Gateway, LegacyServer, Request, Upstream, rpc};

use crate::fixtures::{
    DENIED_HEADER, LOOPED_CALLOUTS, POLICY_HEADERS, admit, bridged, bridged_at, caller, config,
    deletion_of, discover, echo, listen, notifying_server, serving, session_used,
};

fn region_server() -> LegacyServer {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let schema = json!({"type": "object", "properties": {"region": region}});
    LegacyServer::new().tools(json!([{"name": "query", "inputSchema": schema}]))
}

fn query(client: &Client, arguments: Value) -> Request {
    client.post_modern(rpc::tool_call(1, "query", arguments))
}

#[test]
fn a_denied_caller_gets_nothing_even_from_a_kept_session() {
    let gateway = bridged(notifying_server());
    let alice = caller(&gateway, "alice");
    echo(&alice).send().result();
    gateway.upstream.take_requests();

    for request in [
        echo(&alice),
        discover(&alice),
        listen(&alice, 1, json!({})),
        listen(&alice, 1, json!({"resourceSubscriptions": ["test://a"]})),
    ] {
        let denied = request.header(DENIED_HEADER, "1").send();
        assert_eq!((denied.status, denied.text().as_str()), (403, "RBAC: access denied"));
    }
    for kind in ["tools/call", "resources/subscribe", "GET"] {
        assert_eq!(gateway.upstream.received(kind).len(), 0, "{kind}");
    }
}

#[test]
fn with_policy_headers_a_rule_on_the_name_holds_in_any_spelling() {
    let gateway = serving(LegacyServer::new().handler());
    let client = gateway.at(POLICY_HEADERS);
    let forbidden = || client.post_modern(rpc::tool_call(1, "forbidden", json!({})));
    for (request, status) in [
        (forbidden(), 403),
        (forbidden().header("mcp-name", "=?base64?Zm9yYmlkZGVu?="), 403),
        (forbidden().header("mcp-name", "echo"), 400),
        (forbidden().without("mcp-name"), 400),
    ] {
        assert_eq!(request.send().status, status);
    }
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);

    echo(&client).send().result();
    let call = gateway.upstream.last("tools/call");
    assert_eq!(
        (call.header("mcp-method"), call.header("mcp-name")),
        (Some("tools/call"), Some("echo"))
    );
}

#[test]
fn parameter_headers_are_checked_against_the_body_even_on_a_cold_cache() {
    for path in ["/mcp", POLICY_HEADERS] {
        for (arguments, header) in [
            (json!({"region": "eu"}), Some("us")),
            (json!({"region": "eu"}), Some("=?base64?dXM=?=")),
            (json!({}), Some("eu")),
            (json!({"region": "eu"}), None),
        ] {
            let gateway = bridged_at(path, region_server());
            let alice = caller(&gateway, "alice");
            let call = header.iter().fold(query(&alice, arguments), |call, value| {
                call.header("mcp-param-region", value)
            });
            println!("{path} {header:?}");
            call.send().expect_error(400, -32020);
            assert_eq!(gateway.upstream.received("tools/call").len(), 0);

            let agreeing = query(&alice, json!({"region": "eu"}));
            agreeing.header("mcp-param-region", "=?base64?ZXU=?=").send().result();
            query(&alice, json!({"region": null})).send().result();
        }
    }
}

#[test]
fn with_policy_headers_a_rule_on_a_parameter_holds_and_an_unchecked_one_is_removed() {
    let gateway = bridged(region_server());
    let client = caller(&gateway.at(POLICY_HEADERS), "alice");
    for header in ["forbidden", "=?base64?Zm9yYmlkZGVu?="] {
        let call = query(&client, json!({"region": "forbidden"}));
        assert_eq!(call.header("mcp-param-region", header).send().status, 403);
    }

    let call = query(&client, json!({"region": "eu"})).header("mcp-param-region", "eu");
    let call = call.header("mcp-param-role", "admin");
    // With no session the header could not be checked, so policy must see the call again without it.
    assert_eq!(call.clone().send().status, 307);
    let so_far = gateway.upstream.received("tools/call");
    assert!(so_far.iter().all(|call| !call.headers.has("mcp-session-id")), "{so_far:?}");
    call.send().result();
    let received = gateway.upstream.last("tools/call");
    assert_eq!(received.headers.names_from("mcp-param-"), ["mcp-param-region"]);
}

#[test]
fn a_first_call_is_checked_for_a_server_that_gives_sessions_but_needs_none() {
    let server = region_server().without_sessions();
    let gateway = serving(move |call| match call.kind() {
        "initialize" => server.serve(call.with_header("mcp-session-id", "optional")),
        _ => server.serve(call),
    });
    let client = gateway.at(POLICY_HEADERS);
    admit(&caller(&client, "alice"));

    for (name, header) in [("bob", None), ("carol", Some("eu"))] {
        let call = query(&caller(&client, name), json!({"region": "forbidden"}));
        let call = header.iter().fold(call, |call, value| call.header("mcp-param-region", value));
        call.send().expect_error(400, -32020);
    }
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
    let agreeing = query(&caller(&client, "dave"), json!({"region": "eu"}));
    agreeing.header("mcp-param-region", "eu").send().result();
}

#[test]
fn a_list_that_fails_for_one_caller_does_not_let_its_first_call_run_unchecked() {
    let server = region_server().without_sessions();
    let gateway = serving(move |call| match call.kind() {
        "initialize" => server.serve(call.with_header("mcp-session-id", "optional")),
        "tools/list" => call.error(200, -32603, "This caller may not list tools"),
        _ => server.serve(call),
    });
    let client = gateway.at(POLICY_HEADERS);
    admit(&caller(&client, "alice"));

    query(&caller(&client, "bob"), json!({"region": "forbidden"})).send().expect_error(502, -32603);
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
}

#[test]
fn a_caller_whose_token_cannot_list_the_tools_gets_the_servers_challenge() {
    const CHALLENGE: &str = r#"Bearer error="invalid_token""#;
    for status in [401, 403] {
        let gateway = bridged_at(POLICY_HEADERS, region_server());
        discover(&caller(&gateway, "alice")).send().result();
        gateway.upstream.set_handler(move |call| {
            call.with_header("www-authenticate", CHALLENGE).reply(status, "expired");
        });

        for name in ["alice", "newcomer"] {
            let refusal = query(&caller(&gateway, name), json!({})).send();
            assert_eq!((refusal.status, refusal.text().as_str()), (status, "expired"), "{name}");
            assert_eq!(refusal.header("www-authenticate"), Some(CHALLENGE));
        }
        assert_eq!(gateway.upstream.received("tools/call").len(), 0);
    }
}

#[test]
fn a_call_does_not_run_when_only_callouts_are_challenged() {
    let gateway = bridged_at(POLICY_HEADERS, region_server());
    let server = region_server().without_sessions();
    gateway.upstream.set_handler(move |call| match call.header("x-envoy-internal") {
        Some(_) => call.reply(401, ""),
        None => server.serve(call),
    });

    let call = query(&caller(&gateway, "newcomer"), json!({"region": "forbidden"}));
    // The list takes the call's place on the route, so the call can be checked when it comes again.
    assert_eq!(call.clone().send().status, 307);
    call.send().expect_error(400, -32020);
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
}

#[test]
fn a_404_that_policy_made_is_not_taken_for_a_lost_session_and_repeated() {
    let elsewhere = Upstream::start(|call| call.reply(404, ""));
    let route = |tool: &str, action: &str| {
        let name = format!("{{ name: mcp-name, string_match: {{ exact: {tool} }} }}");
        // A client sends no session id, so these routes are chosen only after the bridge.
        let session = "{ name: mcp-session-id, present_match: true }";
        format!("{{ match: {{ prefix: /, headers: [{name}, {session}] }}, {action} }}")
    };
    let config = config()
        .cluster("elsewhere", elsewhere.port())
        .route(&route("hidden", "direct_response: { status: 404 }"))
        .route(&route("moved", "route: { cluster: elsewhere }"));
    let gateway = Gateway::dedicated(config, LegacyServer::new().handler());
    let alice = caller(&gateway.at(POLICY_HEADERS), "alice");
    discover(&alice).send().result();
    for tool in ["hidden", "moved"] {
        assert_eq!(alice.post_modern(rpc::tool_call(1, tool, json!({}))).send().status, 404);
    }
    assert_eq!(elsewhere.kinds(), ["tools/call"]);
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
}

#[test]
fn callouts_that_come_back_through_the_listener_work_and_meet_its_policy() {
    let gateway = bridged(LegacyServer::new());
    let client = gateway.at(LOOPED_CALLOUTS);
    assert_eq!(echo(&client).header(DENIED_HEADER, "1").send().status, 403);
    assert_eq!(gateway.upstream.kinds(), [""; 0]);

    deletion_of(&gateway.upstream, &session_used(&gateway.upstream, echo(&client)));
    assert_eq!(echo(&client).header(DENIED_HEADER, "1").send().status, 403);
    assert_eq!(gateway.upstream.received("initialize").len(), 1);
}
