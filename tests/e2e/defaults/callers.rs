//! Which requests of modern clients share a legacy server's session.

use serde_json::json;
use support::filters::{bearer, jwt_authn};
use support::{Client, EnvoyConfig, Gateway, rpc};

use crate::fixtures::*;

fn next_count(client: &Client) -> String {
    counted(client.follow(count))
}

#[test]
fn users_whom_a_proxy_names_behind_one_token_each_have_a_session() {
    let gateway = Gateway::new(counting_server().handler());
    let proxy = with_token(&gateway, "proxy");
    for header in ["x-auth-request-email", "X-Forwarded-User"] {
        let users = ["ada", "grace"].map(|user| proxy.with_header(header, user));
        for expected in ["1", "2"] {
            assert_eq!(users.each_ref().map(next_count), [expected; 2], "{header}");
        }
    }
}

#[test]
fn of_a_forwarded_certificate_only_the_identity_counts() {
    let config = EnvoyConfig::new().edit_manager(|manager| {
        manager["forward_client_cert_details"] = json!("ALWAYS_FORWARD_ONLY")
    });
    let gateway = Gateway::shared(config, counting_server().handler());
    let through = |hash: &str, workload: &str| {
        let certificate = format!("Hash={hash};Subject=\"\";URI=spiffe://mesh/sa/{workload}");
        next_count(&with_token(&gateway, "ada").with_header("x-forwarded-client-cert", certificate))
    };
    assert_eq!([through("aa", "gateway"), through("bb", "gateway")], ["1", "2"]);
    assert_eq!(through("aa", "another"), "1");
}

#[test]
fn the_subject_of_a_verified_token_keeps_its_session_when_the_token_changes() {
    let config = EnvoyConfig::new().filter_before(&jwt_authn());
    let gateway = Gateway::shared(config, counting_server().handler());
    let with = |token: String| next_count(&gateway.with_header("authorization", token));
    assert_eq!([with(bearer("ada")), with(bearer("grace"))], ["1", "1"]);
    assert_eq!(with(support::filters::bearer_issued_at("ada", 1)), "2");
}

#[test]
fn a_balancers_cookie_is_no_credential() {
    let gateway = Gateway::new(counting_server().handler());
    let refusal = gateway.with_header("cookie", "SERVERID=s1").follow(count);
    assert!(refusal.expect_error(400, -32600).contains("readOnlyHint"));
    let calls = gateway.upstream.received("tools/call");
    assert!(calls.iter().all(|call| !call.headers.has("mcp-session-id")), "{calls:?}");
}

#[test]
fn one_caller_who_varies_the_query_evicts_only_its_own_sessions() {
    let config = EnvoyConfig::new().bridge(json!({"limits": {"max_upstream_sessions": 256}}));
    let gateway = Gateway::shared(config, counting_server().handler());
    let others: Vec<_> =
        (0..20).map(|user| with_token(&gateway, &format!("user-{user}"))).collect();
    assert!(others.iter().all(|client| next_count(client) == "1"));

    let greedy = with_token(&gateway, "greedy");
    for query in 0..600 {
        next_count(&greedy.at(&format!("/mcp?n={query}")));
    }
    assert!(others.iter().all(|client| next_count(client) == "2"));
}

#[test]
fn a_loss_is_told_only_to_a_tool_call_and_only_if_a_tool_has_left_state() {
    let gateway = Gateway::new(counting_server().handler());
    let list = |client: &Client| client.post_modern(rpc::request(1, "tools/list", json!({})));
    let [reader, writer] = ["reader", "writer"].map(|name| with_token(&gateway, name));
    reader.follow(list).result();
    assert_eq!(next_count(&writer), "1");

    gateway.upstream.set_handler(counting_server().handler());
    assert_eq!(next_count(&reader), "1");
    writer.follow(list).result();
    assert_reports_loss(&writer.follow(count).result());
    assert_eq!(next_count(&writer), "1");
}
