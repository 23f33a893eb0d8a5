//! `x-mcp-header`: learning the annotations, and deriving `Mcp-Param-*` from them.

use serde_json::{Value, json};
use support::{Call, Client, EnvoyConfig, Gateway, ModernServer, rpc};

use crate::fixtures::{LATEST, param_headers, region_server, region_tool, tight_limits, tool_list};

/// Calls `query` in the region `eu`, and returns the `Mcp-Param-*` headers that the server got.
#[track_caller]
fn query(gateway: &Gateway, client: &Client) -> Vec<String> {
    client.post(rpc::tool_call(1, "query", json!({"region": "eu"}))).send().result();
    param_headers(&gateway.upstream.last("tools/call"))
}

fn lists(gateway: &Gateway) -> usize {
    gateway.upstream.received("tools/list").len()
}

fn typed_tool() -> Value {
    json!({"name": "typed", "inputSchema": {"type": "object", "properties": {
        "text": {"type": "string", "x-mcp-header": "Text"},
        "count": {"type": "integer", "x-mcp-header": "Count"},
        "flag": {"type": "boolean", "x-mcp-header": "Flag"},
        "target": {"type": "object", "properties": {"tenant": {"type": "string", "x-mcp-header": "Tenant"}}},
        "plain": {"type": "string"},
    }}})
}

#[test]
fn values_are_mirrored_as_the_specification_says() {
    let gateway = Gateway::new(ModernServer::new().tools(json!([typed_tool()])).handler());
    let session = gateway.session(LATEST);
    let cases: [(Value, &[&str]); 10] = [
        (
            json!({"text": "us-west1", "count": -7, "flag": false, "plain": "p"}),
            &["count: -7", "flag: false", "text: us-west1"],
        ),
        (json!({"target": {"tenant": "acme"}, "tenant": "decoy"}), &["tenant: acme"]),
        (json!({"text": "Hello, 世界"}), &["text: =?base64?SGVsbG8sIOS4lueVjA==?="]),
        (json!({"text": " padded "}), &["text: =?base64?IHBhZGRlZCA=?="]),
        (json!({"text": "line1\nline2"}), &["text: =?base64?bGluZTEKbGluZTI=?="]),
        (json!({"text": "=?base64?literal?="}), &["text: =?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="]),
        (json!({"text": ""}), &["text: "]),
        (json!({"count": 42.0}), &["count: 42"]),
        (json!({"text": null, "target": null}), &[]),
        (json!({}), &[]),
    ];
    for (arguments, headers) in cases {
        session.call_tool("typed", arguments.clone()).result();
        assert_eq!(param_headers(&gateway.upstream.last("tools/call")), headers, "{arguments}");
    }
}

#[test]
fn a_passing_list_teaches_every_worker() {
    for sse in [false, true] {
        let server = region_server().on("tools/list", move |call| {
            let list = tool_list(json!([region_tool("query", "Region")]), "private");
            if sse { call.sse().result(list) } else { call.complete(list) }
        });
        let gateway = Gateway::new(server.handler());
        let session = gateway.session(LATEST);
        session.call("tools/list", json!({})).result();
        for _ in 0..6 {
            assert_eq!(query(&gateway, &session), ["region: eu"]);
        }
        assert_eq!(lists(&gateway), 1, "sse: {sse}");
    }
}

/// Lists `tool-<n>` on page n, up to `pages`, and `query` on the last.
fn paginated(pages: u64) -> impl Fn(Call) + Send + Sync {
    move |call| {
        let page = call.params()["cursor"].as_str().map_or(1, |cursor| cursor.parse().unwrap());
        let name = if page == pages { "query".to_owned() } else { format!("tool-{page}") };
        let mut list = tool_list(json!([region_tool(&name, "Region")]), "private");
        if page < pages {
            list["nextCursor"] = json!((page + 1).to_string());
        }
        call.complete(list);
    }
}

#[test]
fn a_cold_cache_fetches_every_page_once_with_the_callers_credentials() {
    let gateway = Gateway::new(region_server().on("tools/list", paginated(3)).handler());
    let session = gateway.with_header("authorization", "Bearer alice").session(LATEST);
    gateway.upstream.take_requests();

    assert_eq!(query(&gateway, &session), ["region: eu"]);
    session.call_tool("tool-1", json!({"region": "us"})).result();

    assert_eq!(
        gateway.upstream.kinds(),
        ["tools/list", "tools/list", "tools/list", "tools/call", "tools/call"]
    );
    for fetch in gateway.upstream.received("tools/list") {
        assert_eq!(fetch.header("authorization"), Some("Bearer alice"));
        assert_eq!(fetch.headers.names_from("mcp-"), ["mcp-method", "mcp-protocol-version"]);
    }
}

#[test]
fn a_client_that_listed_only_the_first_page_can_call_a_tool_of_the_last() {
    let gateway = Gateway::new(region_server().on("tools/list", paginated(3)).handler());
    let session = gateway.session(LATEST);
    assert_eq!(session.call("tools/list", json!({})).result()["nextCursor"], "2");
    assert_eq!(query(&gateway, &session), ["region: eu"]);
}

#[test]
fn endless_pages_end_in_an_error_that_names_the_limit() {
    let server = region_server().on("tools/list", paginated(u64::MAX));
    let gateway = Gateway::shared(tight_limits(), server.handler());
    let response = gateway.session(LATEST).call_tool("query", json!({"region": "eu"}));
    assert!(response.expect_error(200, -32603).contains("max_tool_pages"), "{response:?}");
    assert_eq!(lists(&gateway), 3);
    assert!(gateway.upstream.received("tools/call").is_empty());
}

#[test]
fn a_failed_fetch_lets_the_call_through_and_is_not_remembered() {
    let failures: [fn(Call); 4] = [
        |call| call.reply(500, "oops"),
        |call| call.error(404, -32601, "Method not found"),
        |call| call.reply_json(200, "{"),
        Call::reset,
    ];
    for failure in failures {
        let gateway = Gateway::new(ModernServer::new().on("tools/list", failure).handler());
        let session = gateway.session(LATEST);
        assert_eq!(query(&gateway, &session), [""; 0]);

        gateway.upstream.set_handler(region_server().handler());
        assert_eq!(query(&gateway, &session), ["region: eu"]);
    }
}

#[test]
fn invalid_tools_are_left_out_of_the_list_and_cannot_be_called() {
    let header = |kind: &str, name: Value| json!({"type": kind, "x-mcp-header": name});
    let valid = header("string", json!("A"));
    let invalid = [
        ("empty", json!({"a": header("string", json!(""))})),
        ("space", json!({"a": header("string", json!("A B"))})),
        ("newline", json!({"a": header("string", json!("A\r\nB"))})),
        ("non_ascii", json!({"a": header("string", json!("É"))})),
        ("not_text", json!({"a": header("string", json!(1))})),
        ("repeated", json!({"a": valid, "b": header("string", json!("a"))})),
        ("number", json!({"a": header("number", json!("A"))})),
        ("object", json!({"a": header("object", json!("A"))})),
        ("in_items", json!({"a": {"type": "array", "items": valid}})),
        ("in_one_of", json!({"a": {"oneOf": [valid]}})),
        ("in_defs", json!({"a": {"$ref": "#/properties/a/$defs/b", "$defs": {"b": valid}}})),
    ];
    let tool = |name: &str, properties: &Value| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
    // These two only look like annotations: one is a property's name, the other is data.
    let lookalike = tool(
        "lookalike",
        &json!({"x-mcp-header": {"type": "string"}, "b": {"default": {"x-mcp-header": ""}}}),
    );
    let mut tools: Vec<_> =
        invalid.iter().map(|(name, properties)| tool(name, properties)).collect();
    tools.insert(4, region_tool("query", "Region"));
    tools.insert(7, lookalike);
    // On a shared Envoy, another test's warning about a tool would hold this one back.
    let server = ModernServer::new().tools(json!(tools));
    let gateway = Gateway::dedicated(EnvoyConfig::new(), server.handler());
    let session = gateway.session(LATEST);

    let listed = session.call("tools/list", json!({})).result();

    let names: Vec<_> =
        listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["query", "lookalike"]);
    assert!(gateway.envoy.wait_for_log(r#"tool "empty""#).contains("x-mcp-header"));
    for (name, _) in invalid {
        session.call_tool(name, json!({"a": "x"})).expect_error(200, -32602);
    }
    assert!(gateway.upstream.received("tools/call").is_empty());
}

#[test]
fn a_header_mismatch_fails_that_call_and_refreshes_the_cache_for_the_next() {
    let gateway =
        Gateway::new(ModernServer::new().tools(json!([region_tool("query", "Zone")])).handler());
    let session = gateway.session(LATEST);
    assert_eq!(query(&gateway, &session), ["zone: eu"]);
    gateway.upstream.set_handler(region_server().handler());
    gateway.upstream.take_requests();

    session.call_tool("query", json!({"region": "eu"})).expect_error(200, -32020);

    assert_eq!(gateway.upstream.received("tools/call").len(), 1, "a retry would skip policy");
    assert_eq!(query(&gateway, &session), ["region: eu"]);
}

#[test]
fn a_later_list_replaces_what_an_earlier_one_taught() {
    let gateway = Gateway::new(region_server().handler());
    let session = gateway.session(LATEST);
    assert_eq!(query(&gateway, &session), ["region: eu"]);

    let plain = json!([{"name": "query", "inputSchema": {"type": "object"}}]);
    gateway.upstream.set_handler(ModernServer::new().tools(plain).handler());
    session.call("tools/list", json!({})).result();
    for _ in 0..4 {
        assert_eq!(query(&gateway, &session), [""; 0]);
    }
}

#[test]
fn a_private_list_serves_its_caller_alone_and_a_public_one_serves_all() {
    let callers: [fn(&Client, &str) -> Client; 3] = [
        |client, user| client.with_header("authorization", format!("Bearer {user}")),
        |client, user| client.with_header("cookie", format!("user={user}")),
        |client, user| client.at(&format!("/mcp?key={user}")),
    ];
    // A query may select other tools, so a list is public only within it.
    for (caller, shares_url) in callers.into_iter().zip([true, true, false]) {
        for scope in ["private", "public"] {
            let (bobs_header, fetches) =
                if scope == "public" && shares_url { ("alice: eu", 1) } else { ("bob: eu", 2) };
            let server = ModernServer::new().on("tools/list", move |call| {
                let user =
                    if format!("{:?}", call.request).contains("alice") { "Alice" } else { "Bob" };
                call.complete(tool_list(json!([region_tool("query", user)]), scope));
            });
            let gateway = Gateway::new(server.handler());
            let [alice, bob] = ["alice", "bob"].map(|user| caller(&gateway, user).session(LATEST));

            alice.call("tools/list", json!({})).result();

            assert_eq!(query(&gateway, &bob), [bobs_header]);
            assert_eq!(query(&gateway, &alice), ["alice: eu"]);
            assert_eq!(lists(&gateway), fetches);
        }
    }
}

#[test]
fn a_clients_own_param_header_must_agree_with_the_body() {
    let gateway = Gateway::new(ModernServer::new().tools(json!([typed_tool()])).handler());
    let session = gateway.session(LATEST);
    let post = |name, value| {
        session
            .post(rpc::tool_call(1, "typed", json!({"text": "eu", "count": 42})))
            .header(name, value)
            .send()
    };
    for (name, value) in
        [("mcp-param-text", "us"), ("Mcp-Param-Count", "43"), ("mcp-param-flag", "true")]
    {
        post(name, value).expect_error(400, -32020);
    }
    assert!(gateway.upstream.received("tools/call").is_empty());

    for (name, value) in [
        ("mcp-param-text", "eu"),
        ("mcp-param-text", "=?base64?ZXU=?="),
        ("mcp-param-count", "42.0"),
    ] {
        post(name, value).result();
        assert_eq!(param_headers(&gateway.upstream.last("tools/call")), ["count: 42", "text: eu"]);
    }
}

#[test]
fn a_repeated_key_that_decides_a_param_header_is_refused() {
    let gateway = Gateway::new(ModernServer::new().tools(json!([typed_tool()])).handler());
    let session = gateway.session(LATEST);
    let post = |arguments: &str| {
        let params = format!(r#"{{"name":"typed","arguments":{arguments}}}"#);
        session
            .post(format!(r#"{{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{params}}}"#))
            .send()
    };
    for arguments in [
        r#"{"text":"eu","text":"us"}"#,
        r#"{"text":"eu","t\u0065xt":"us"}"#,
        r#"{"target":{"tenant":"a","tenant":"b"}}"#,
        r#"{"target":{"tenant":"a"},"target":{"tenant":"b"}}"#,
    ] {
        let response = post(arguments);
        response.expect_error(400, -32600);
        assert_eq!(response.json()["id"], 4);
    }
    assert!(gateway.upstream.received("tools/call").is_empty());

    post(r#"{"plain":"a","plain":"b"}"#).result();
}

/// Schemas are walked by recursion, on the VM's small stack.
#[test]
fn schemas_at_the_depth_limit_are_converted() {
    // The message, its result, the list and the tool take four of the 256 levels.
    let nest = |leaf: &str| r#"{"not":"#.repeat(251) + leaf + &"}".repeat(251);
    let list = format!(
        r#"{{"tools":[{{"name":"hidden","inputSchema":{}}},{{"name":"kept","outputSchema":{}}}]}}"#,
        nest(r#"{"x-mcp-header":"Deep"}"#),
        nest(r##"{"$ref":"#"}"##),
    );
    let server = ModernServer::new().on("tools/list", move |call| {
        let id = call.id().clone();
        call.reply_json(200, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{list}}}"#));
    });
    let gateway = Gateway::new(server.handler());
    let response = gateway.session(LATEST).post(rpc::request(1, "tools/list", json!({}))).send();
    let text = response.text();
    assert!(text.contains(&nest(r##"{"$ref":"#/properties/result"}"##)), "{text}");
    assert!(!text.contains("hidden"), "{text}");
}
