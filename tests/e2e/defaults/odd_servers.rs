//! Servers that depart from the specification, and work with clients of their own era all the same.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::*;

const CHALLENGE: &str = r#"Bearer resource_metadata="https://mcp.test/.well-known/oauth""#;

#[test]
fn a_get_with_no_token_gets_a_protected_modern_servers_challenge() {
    let server = ModernServer::new();
    let gateway = Gateway::new(move |call| match call.header("authorization") {
        Some(_) => server.serve(call),
        None => call.with_header("www-authenticate", CHALLENGE).reply(401, ""),
    });
    with_token(&gateway, "ada").session(LATEST);

    let response = gateway.get().send();
    assert_eq!((response.status, response.header("www-authenticate")), (401, Some(CHALLENGE)));
    assert_eq!(with_token(&gateway, "ada").get().send().status, 405);
}

#[test]
fn a_server_that_answers_401_to_a_request_with_no_session_is_reached() {
    let server = counting_server();
    let gateway = Gateway::new(move |call| match (call.kind(), call.header("mcp-session-id")) {
        ("initialize", _) | (_, Some(_)) => server.serve(call),
        _ => {
            let error =
                json!({"code": -32000, "message": "Unauthorized: No valid session ID provided"});
            call.reply_json(401, json!({"jsonrpc": "2.0", "id": null, "error": error}));
        }
    });
    for name in ["ada", "grace"] {
        let client = with_token(&gateway, name);
        assert_eq!([counted(client.follow(count)), counted(client.follow(count))], ["1", "2"]);
    }
}

#[test]
fn a_caller_gets_through_however_a_restarted_server_refuses_the_old_session() {
    let refusals: [fn(Call); 8] = [
        |call| call.error(503, -32001, "Session expired, please reconnect"),
        |call| call.error(503, -32001, "Try again"),
        |call| call.error(401, -32000, "Unauthorized"),
        |call| call.reply(403, "Forbidden"),
        |call| call.reply(409, ""),
        |call| call.reply(500, "Internal Server Error"),
        |call| call.error(500, -32603, "No transport found"),
        |call| call.error(200, -32603, "Unknown session"),
    ];
    for (index, refuse) in refusals.into_iter().enumerate() {
        let gateway = Gateway::new(counting_server().handler());
        let ada = with_token(&gateway, "ada");
        assert_eq!(counted(ada.follow(count)), "1");
        let old = gateway.upstream.last("tools/call").header("mcp-session-id").unwrap().to_owned();
        let restarted = counting_server();
        gateway.upstream.set_handler(move |call| match call.header("mcp-session-id") {
            Some(id) if id == old => refuse(call),
            _ => restarted.serve(call),
        });

        // A refusal that a tool could have made too reaches the client first.
        let mut response = ada.follow(count);
        if response.status != 200 || response.message().get("error").is_some() {
            response = ada.follow(count);
        }
        println!("refusal {index}");
        assert_reports_loss(&response.result());
        assert_eq!(counted(ada.follow(count)), "1");
    }
}

#[test]
fn what_the_client_never_asked_for_does_not_fail_it() {
    let oddities: [fn(Call); 5] = [
        |call| call.reply(500, "Internal Server Error"),
        |call| call.error(200, -32601, "Method not found"),
        |call| call.error(400, -32600, "Invalid request"),
        |call| call.reply(200, "OK"),
        Call::reset,
    ];
    let logged_count = |client: &support::Client| {
        let meta = json!({"io.modelcontextprotocol/logLevel": "info"});
        client.post_modern(rpc::request(1, "tools/call", json!({"name": "count", "_meta": meta})))
    };
    for kind in ["notifications/initialized", "logging/setLevel", "tools/list", "ping"] {
        for (index, odd) in oddities.into_iter().enumerate() {
            let capabilities = json!({"tools": {}, "logging": {}});
            let gateway =
                Gateway::new(counting_server().capabilities(capabilities).on(kind, odd).handler());
            println!("{kind}: oddity {index}");
            let ada = with_token(&gateway, "ada");
            assert_eq!([(); 2].map(|()| counted(ada.follow(logged_count))), ["1", "2"]);
        }
    }

    let pages = AtomicUsize::new(0);
    let endless = counting_server().on("tools/list", move |call| {
        call.result(
            json!({"tools": [], "nextCursor": pages.fetch_add(1, Ordering::Relaxed).to_string()}),
        );
    });
    let gateway = Gateway::new(endless.handler());
    assert_eq!(counted(with_token(&gateway, "ada").follow(count)), "1");
}

#[test]
fn a_stateless_servers_new_capability_shows_in_the_next_discovery() {
    let offering = |capabilities| LegacyServer::new().without_sessions().capabilities(capabilities);
    let gateway = Gateway::new(offering(json!({"tools": {}})).handler());
    let ada = with_token(&gateway, "ada");
    assert_eq!(ada.follow(discover).result()["capabilities"].get("prompts"), None);

    gateway.upstream.set_handler(offering(json!({"tools": {}, "prompts": {}})).handler());
    assert_eq!(ada.follow(discover).result()["capabilities"]["prompts"], json!({}));
}

#[test]
fn a_ping_during_a_callers_first_call_is_answered() {
    let server =
        with_count_tool(LegacyServer::new().without_sessions()).on("tools/call", Call::hold);
    let gateway = Gateway::new(server.handler());
    let post = count(&with_token(&gateway, "ada")).start();
    let stream = gateway.upstream.next_held().sse();
    stream.event(rpc::request("are-you-there", "ping", json!({})));

    let answer = gateway.upstream.last("POST");
    assert_eq!((answer.id(), &answer.json()["result"]), (&json!("are-you-there"), &json!({})));
    stream.result(rpc::text_result("done"));
    assert_eq!(counted(post.response().finish()), "done");
}

#[test]
fn twenty_cold_handshakes_share_one_probe() {
    let server = ModernServer::new();
    let gateway = Gateway::new(move |call| match call.id().as_str() {
        Some("mcp-bridge-probe") => call.hold(),
        _ => server.serve(call),
    });
    let posts = [(); 20].map(|()| gateway.post(rpc::initialize(LATEST, json!({}))).start());
    let probe = gateway.upstream.next_held();
    let mut posts = posts.into_iter().peekable();
    assert!(posts.peek_mut().unwrap().stays_silent(std::time::Duration::from_millis(200)));
    ModernServer::new().serve(probe);

    thread::scope(|scope| {
        posts.for_each(|post| drop(scope.spawn(|| post.response().finish().result())))
    });
    let probes = gateway.upstream.received("server/discover");
    assert_eq!(probes.iter().filter(|own| own.id() == "mcp-bridge-probe").count(), 1);
}

#[test]
fn peers_of_a_later_revision_pass_untouched_unless_policy_needs_their_headers() {
    const LATER: &str = "2027-03-01";
    let server = |call: Call| match call.header("mcp-protocol-version") {
        Some(LATER) => call.reply_json(200, r#"{"jsonrpc":"2.0", "id":1, "result":{"later":1.0}}"#),
        _ => {
            let data = json!({"supported": [LATER], "requested": rpc::MODERN});
            call.reply_error(400, json!({"code": -32022, "message": "Unsupported", "data": data}));
        }
    };
    let guarded =
        json!({"servers": [{"name": "policy", "path": "/policy/mcp", "policy_headers": true}]});
    let gateway = Gateway::shared(EnvoyConfig::new().bridge(guarded), server);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": LATER});
    let post = |path: &str, method: &str| {
        let body = rpc::request(1, method, json!({"tool": "renamed", "_meta": meta})).to_string();
        let post = gateway.at(path).post(&body).header("mcp-protocol-version", LATER);
        (post.header("mcp-method", method).header("mcp-name", "renamed").send(), body)
    };

    for method in ["server/discover", "tools/call", "tools/call"] {
        let (response, body) = post("/mcp", method);
        assert!(response.text().ends_with(r#""result":{"later":1.0}}"#), "{response:?}");
        let received = gateway.upstream.last(method);
        assert_eq!((received.text(), received.header("mcp-name")), (&*body, Some("renamed")));
    }
    let why = post("/policy/mcp", "tools/call").0.expect_error(400, -32022);
    assert!(why.contains("cannot check") && why.contains(LATER), "{why}");
}
