//! A legacy server opens no session for a caller whom the route has not let through.

use serde_json::{Value, json};
use support::sdk::backend::{KEY, KEY_HEADER};
use support::{LegacyServer, rpc};

use crate::fixtures::*;

fn listen() -> Value {
    rpc::request(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
}

#[test]
fn refused_requests_open_no_session() {
    let gateway = named("denied", LegacyServer::new().handler());
    let messages = [
        echo_call(),
        rpc::request(1, "server/discover", json!({})),
        rpc::request(1, "tools/list", json!({})),
        listen(),
    ];
    for (index, message) in messages.iter().cycle().take(20).enumerate() {
        let is_anonymous = index % 5 == 0;
        let client = if is_anonymous {
            gateway.client.clone()
        } else {
            with_token(&gateway, &index.to_string())
        };
        let response = client.post_modern(message.clone()).send();
        assert_eq!(response.status, 403, "{message}: {response:?}");
    }
    let kinds = gateway.upstream.kinds();
    assert!(kinds.iter().all(|kind| kind == "server/discover"), "{kinds:?}");
}

#[test]
fn one_callers_admission_opens_no_session_for_another() {
    let gateway = named("guarded", LegacyServer::new().handler());
    session_used(&gateway.upstream, &with_token(&gateway, "valid"));
    gateway.upstream.take_requests();

    assert_eq!(with_token(&gateway, "revoked").post_modern(echo_call()).send().status, 403);
    assert!(gateway.upstream.received("initialize").is_empty());
}

#[test]
fn a_probe_rides_the_route_as_initialize() {
    let gateway = named("keyed", LegacyServer::new().handler());
    let client = with_token(&gateway, "a");
    assert_eq!(discover(&client).result()["capabilities"], json!({"tools": {}}));
    session_used(&gateway.upstream, &client);

    let [handshake] = &gateway.upstream.received("initialize")[..] else {
        panic!("{:?}", gateway.upstream.kinds());
    };
    assert_eq!(handshake.header(KEY_HEADER), Some(KEY));
    assert_eq!(handshake.params()["clientInfo"]["name"], "raw-client");
}

#[test]
fn a_first_call_takes_the_route_before_a_session_is_opened_for_it() {
    let gateway = named("keyed", LegacyServer::new().handler());
    session_used(&gateway.upstream, &with_token(&gateway, "a"));

    let requests = gateway.upstream.requests();
    let position = |kind| requests.iter().position(|request| request.kind() == kind).unwrap();
    let first = &requests[position("tools/call")];
    assert_eq!((first.header(KEY_HEADER), first.header("mcp-session-id")), (Some(KEY), None));
    assert!(position("tools/call") < position("initialize"), "{requests:?}");
}

#[test]
fn a_first_listen_rides_as_initialize_and_comes_back() {
    let server = LegacyServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("GET", |call| assert!(call.sse().write(": open\n\n")));
    let gateway = named("keyed", server.handler());
    let request = with_token(&gateway, "a").post_modern(listen());

    let first = request.clone().send();
    assert_eq!((first.status, first.header("location")), (307, Some("/keyed/mcp")));
    assert_eq!(gateway.upstream.last("initialize").header(KEY_HEADER), Some(KEY));
    let acknowledgement = request.open().next_message();
    assert_eq!(acknowledgement["params"]["notifications"], json!({"toolsListChanged": true}));
}
