//! The cookie that does the work of `Mcp-Session-Id` for a modern client.

use support::{CookieJar, EnvoyConfig, Gateway, ModernServer};

use crate::fixtures::*;

#[test]
fn it_is_http_only_and_never_reaches_a_server() {
    let gateway = Gateway::new(counting_server().handler());
    let redirect = count(&gateway).send();
    let cookie = redirect.header("set-cookie").expect("a cookie");
    assert!(cookie.starts_with("mcpb1-") && cookie.contains("; HttpOnly"), "{redirect:?}");

    let mut jar = CookieJar::new(&gateway);
    jar.cookies.insert("SERVERID".to_owned(), "s1".to_owned());
    assert_eq!([counted(jar.send(count)), counted(jar.send(count))], ["1", "2"]);
    assert_eq!(gateway.upstream.last("tools/call").header("cookie"), Some("SERVERID=s1"));
    jar.send(|client| client.post(support::rpc::initialize(LATEST, serde_json::json!({}))))
        .result();
    jar.send(|client| client.request("DELETE"));
    gateway.upstream.set_handler(ModernServer::new().handler());
    for _ in 0..3 {
        jar.send(count).result();
    }

    for request in gateway.upstream.requests() {
        assert!(
            !format!("{} {:?}", request.path, request.headers).contains("mcpb1"),
            "{request:?}"
        );
        assert_eq!(request.path, "/mcp");
    }
}

#[test]
fn it_gives_its_holder_nothing_of_a_caller_whose_credentials_differ() {
    let gateway = Gateway::new(counting_server().handler());
    let mut ada = CookieJar::new(&with_token(&gateway, "ada"));
    ada.send(|client| {
        client.post_modern(support::rpc::request(1, "tools/list", serde_json::json!({})))
    });
    assert_eq!([counted(ada.send(count)), counted(ada.send(count))], ["1", "2"]);

    for other in [with_token(&gateway, "mallory"), gateway.client.clone()] {
        let mut holder = ada.given_to(&other);
        assert_reports_loss(&holder.send(count).result());
        assert_eq!(counted(holder.send(count)), "1");
    }
    assert_eq!(counted(ada.send(count)), "3");
}

#[test]
fn it_holds_on_another_replica_and_an_altered_one_holds_nothing() {
    let gateway = Gateway::dedicated(EnvoyConfig::new(), counting_server().handler());
    let replica = gateway.envoy.replica();
    let host = gateway.with_header("host", "mcp.test");
    let mut jar = CookieJar::new(&host);
    assert_eq!(counted(jar.send(count)), "1");
    assert_eq!(counted(jar.given_to(&host.via(replica.port())).send(count)), "2");
    assert_eq!(counted(jar.send(count)), "3");

    jar.cookies
        .values_mut()
        .filter(|value| value.len() > 20)
        .for_each(|value| value.insert(9, 'A'));
    assert_reports_loss(&jar.send(count).result());
}

#[test]
fn a_servers_cookie_that_has_expired_or_is_for_another_path_is_not_sent() {
    let server = counting_server();
    let gateway = Gateway::new(move |call| {
        let cookies: &[&str] = match call.kind() {
            "initialize" => &["kept=1; Path=/", "ended=1", "other=1; Path=/admin"],
            "tools/call" if call.headers.has("mcp-session-id") => &["ended=; max-age=0"],
            _ => &[],
        };
        server.serve(cookies.iter().fold(call, |call, own| call.with_header("set-cookie", own)));
    });
    for sent in ["kept=1; ended=1", "kept=1"] {
        counted(with_token(&gateway, "ada").follow(count));
        assert_eq!(gateway.upstream.last("tools/call").header("cookie"), Some(sent));
    }
}
