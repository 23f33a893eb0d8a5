//! The second hop is no way around policy.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use support::filters::{bearer, jwt_authn, rbac_reserving};
use support::{Connection, Gateway, Request, Response, rpc};

use crate::fixtures::{
    HOP_HEADER, HttpSseServer, admit, answers, ask, bridged, call, config, listen, server,
};

const OTHER_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const RBAC: &str = "envoy.filters.http.rbac";

fn rules(action: &str, permission: Value, principal: Value) -> Value {
    let policy = json!({"permissions": [permission], "principals": [principal]});
    json!({"action": action, "policies": {"only": policy}})
}

fn by_address(action: &str) -> Value {
    let address = json!({"address_prefix": OTHER_ADDRESS.to_string(), "prefix_len": 32});
    rules(action, json!({"any": true}), json!({"direct_remote_ip": address}))
}

fn rbac(rules: Value) -> String {
    let kind = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";
    json!({"name": RBAC, "typed_config": {"@type": kind, "rules": rules}}).to_string()
}

/// The rules hold on the server's route, and not on the hop's.
fn on_servers_route(rules: Value) -> support::EnvoyConfig {
    let kind = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute";
    config().filter_after(&rbac(Value::Null)).edit_virtual_host(|host| {
        host["routes"][1]["typed_per_filter_config"][RBAC] =
            json!({"@type": kind, "rbac": {"rules": rules}});
    })
}

/// It follows redirects.
fn send_from(source: Ipv4Addr, gateway: &Gateway, request: &Request) -> Response {
    let send = |_| {
        let mut connection = Connection::open_from(source, gateway.envoy.port());
        connection.write(request.to_bytes());
        connection.response().finish()
    };
    (0..4).map(send).find(|response| response.status != 307).expect("an end of the redirects")
}

#[test]
fn an_address_that_is_denied_gets_no_call_listen_or_retry() {
    let rules = by_address("DENY");
    for config in [config().filter_after(&rbac(rules.clone())), on_servers_route(rules)] {
        let gateway = bridged(config, server());
        let (_tool, asked) = ask(&gateway);
        gateway.upstream.take_requests();
        for request in [
            call(&gateway, 2, json!({})),
            call(&gateway, 2, answers(&asked)),
            listen(&gateway, 2, json!({"toolsListChanged": true})),
        ] {
            assert_eq!(send_from(OTHER_ADDRESS, &gateway, &request).status, 403);
        }
        let kinds = gateway.upstream.kinds();
        assert!(kinds.iter().all(|kind| kind == "ping"), "{kinds:?}");
    }
}

#[test]
fn where_envoys_own_address_is_denied_a_call_goes_without_the_hop() {
    let rules = by_address("ALLOW");
    for config in [config().filter_after(&rbac(rules.clone())), on_servers_route(rules)] {
        let gateway = Gateway::shared(config, support::LegacyServer::new().handler());
        let alice = gateway.with_header("authorization", "Bearer alice");
        for runs in 1..=2 {
            let response = send_from(OTHER_ADDRESS, &gateway, &call(&alice, 1, json!({})));
            assert_eq!(response.result()["resultType"], "complete");
            let in_session = |call: &&support::Received| call.header("mcp-session-id").is_some();
            assert_eq!(
                gateway.upstream.received("tools/call").iter().filter(in_session).count(),
                runs
            );
        }
    }
}

#[test]
fn a_rule_on_the_name_holds_on_the_servers_route() {
    let name = json!({"header": {"name": "mcp-name", "string_match": {"exact": "forbidden"}}});
    let config = on_servers_route(rules("DENY", name, json!({"any": true})))
        .bridge(json!({"policy_headers": true}));
    let gateway = bridged(config, server());
    let forbidden = call(&gateway, 1, json!({"name": "forbidden"}));
    assert_eq!(send_from(Ipv4Addr::LOCALHOST, &gateway, &forbidden).status, 403);
    assert!(gateway.upstream.received("tools/call").is_empty());
    ask(&gateway);
}

#[test]
fn a_rule_on_both_the_address_and_the_name_holds_on_the_servers_route() {
    let name = json!({"header": {"name": "mcp-name", "string_match": {"exact": "forbidden"}}});
    let address = json!({"address_prefix": OTHER_ADDRESS.to_string(), "prefix_len": 32});
    let config = on_servers_route(rules("DENY", name, json!({"direct_remote_ip": address})))
        .bridge(json!({"policy_headers": true}));
    let gateway = bridged(config, support::LegacyServer::new());
    for _ in 0..2 {
        send_from(OTHER_ADDRESS, &gateway, &call(&gateway, 1, json!({}))).result();
    }
    let forbidden = call(&gateway, 1, json!({"name": "forbidden"}));
    assert_eq!(send_from(OTHER_ADDRESS, &gateway, &forbidden).status, 403);
    let calls = gateway.upstream.received("tools/call");
    assert!(calls.iter().all(|call| call.params()["name"] == "echo"), "{calls:?}");
}

#[test]
fn a_rule_on_the_servers_route_holds_for_requests_that_no_hop_carries_there() {
    let tenant = json!({"header": {"name": "x-tenant", "string_match": {"exact": "42"}}});
    let config = on_servers_route(rules("DENY", tenant, json!({"any": true})));
    let assert_denied = |gateway: &Gateway, request: Request| {
        let response = send_from(Ipv4Addr::LOCALHOST, gateway, &request.header("x-tenant", "42"));
        assert_eq!(response.status, 403, "{response:?}");
    };

    let (gateway, _server) = HttpSseServer::bridged(config.clone());
    assert_denied(&gateway, call(&gateway, 1, json!({})));
    assert!(gateway.upstream.received("tools/call").is_empty());

    let gateway = bridged(config.clone(), server());
    let (_tool, asked) = ask(&gateway);
    assert_denied(&gateway, call(&gateway, 2, answers(&asked)));
    assert!(gateway.upstream.received("POST").is_empty());

    let gateway = bridged(config, server().on("GET", support::Call::hold));
    let filter = json!({"toolsListChanged": true});
    let pending = listen(&gateway, 1, filter.clone()).start();
    let _get = gateway.upstream.next_held().sse();
    let _allowed = pending.response();
    assert_denied(&gateway, listen(&gateway, 2, filter));
}

#[test]
fn a_token_that_the_server_has_revoked_cannot_join_the_sessions_open_get() {
    let gateway = bridged(config(), server().on("GET", support::Call::hold));
    let filter = json!({"toolsListChanged": true});
    let pending = listen(&gateway, 1, filter.clone()).start();
    let _get = gateway.upstream.next_held().sse();
    let _earlier = pending.response();

    gateway
        .upstream
        .set_handler(|call| call.with_header("www-authenticate", "Bearer").reply(401, ""));
    let response = listen(&gateway, 2, filter).open();
    assert_eq!((response.status, response.header("www-authenticate")), (401, Some("Bearer")));
}

#[test]
fn each_request_needs_its_own_token_and_the_rule_on_its_name() {
    let config = config()
        .filter_before(&jwt_authn())
        .filter_after(&rbac_reserving("echo", "alice"))
        .bridge(json!({"policy_headers": true}));
    let mut gateway = Gateway::shared(config, server().handler());
    let [alice, bob] =
        ["alice", "bob"].map(|name| gateway.with_header("authorization", bearer(name)));
    admit(&alice);
    admit(&bob);
    assert_eq!(call(&bob, 1, json!({})).send().status, 403);

    gateway.client = alice;
    let (tool, asked) = ask(&gateway);
    assert_eq!(tool.header("authorization"), Some(&*bearer("alice")));
    assert_eq!(call(&gateway, 2, answers(&asked)).without("authorization").send().status, 401);
    tool.result(rpc::text_result("done"));
    assert_eq!(call(&gateway, 2, answers(&asked)).send().result()["resultType"], "complete");
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}

#[test]
fn a_client_cannot_send_the_hops_header() {
    let gateway = bridged(config(), server());
    gateway.upstream.take_requests();
    for request in [call(&gateway, 1, json!({})), gateway.at("/other").get()] {
        let response = request.header(HOP_HEADER, "mcpb.AAAAAAAAAAAAAAAAAAAAAAAAAAAA").send();
        assert!(response.expect_error(400, -32603).contains("reserved"));
    }
    assert!(gateway.upstream.requests().is_empty());
}
