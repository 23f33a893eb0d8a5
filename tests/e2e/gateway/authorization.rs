//! The bridge among Envoy's own `jwt_authn`, `rbac` and `cors` filters.

use serde_json::json;
use support::filters::{self, bearer};
use support::{Call, Client, EnvoyConfig, Gateway, LegacyServer, ModernServer, Response, rpc};

use crate::fixtures::*;

const APP: &str = "https://app.example.com";

#[derive(Clone, Copy, Debug)]
pub enum Cors {
    Before,
    After,
}

/// Callers need a JWT, whose `sub` is the principal. Only `admin` may call the tool `wipe`.
pub fn guarded(cors: Cors, handler: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    let settings = json!({"principal": {"jwt_claim": "sub"}, "policy_headers": true, "modern_only_clients": ["raw-client"]});
    let config = EnvoyConfig::new().bridge(settings).filter_before(&filters::jwt_authn());
    let config =
        config.filter_after(&filters::rbac_reserving("wipe", "admin")).edit_virtual_host(|host| {
            host["typed_per_filter_config"]["cors"] = json!({
                "@type": "type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy",
                "allow_origin_string_match": [{"exact": APP}],
                "allow_headers": "authorization, content-type, mcp-session-id",
                "expose_headers": "mcp-session-id",
            });
        });
    let config = match cors {
        Cors::Before => config.filter_before(filters::CORS),
        Cors::After => config.filter_after(filters::CORS),
    };
    Gateway::shared(config, handler)
}

pub fn as_user(client: &Client, subject: &str) -> Client {
    client.with_header("authorization", bearer(subject))
}

#[test]
fn nothing_is_answered_or_sent_for_a_caller_that_authentication_refuses() {
    let gateway = guarded(Cors::Before, ModernServer::new().handler());
    let refused = initialize(&gateway);
    assert_eq!(refused.status, 401);
    assert!(refused.header("www-authenticate").unwrap().starts_with("Bearer"));
    assert!(gateway.upstream.requests().is_empty());

    let session = bridged_session(&as_user(&gateway, "alice"));
    for request in gateway.upstream.take_requests() {
        assert_eq!(request.header("authorization"), Some(bearer("alice").as_str()), "{request:?}");
    }
    for request in [
        session.post(rpc::request(1, "ping", json!({}))),
        session.post(echo_call()),
        session.get(),
        session.request("DELETE"),
    ] {
        assert_eq!(
            request.without("authorization").send().status,
            401,
            "a session id is no credential"
        );
    }
    assert!(gateway.upstream.requests().is_empty());
    assert_echoed(&session.post(echo_call()).send());
}

#[test]
fn rbac_sees_the_caller_and_the_tool_whatever_the_eras() {
    for gateway in [
        guarded(Cors::Before, ModernServer::new().handler()),
        guarded(Cors::Before, LegacyServer::new().handler()),
    ] {
        for (subject, status, calls) in [("alice", 403, 0), ("admin", 200, 2)] {
            let client = as_user(&gateway, subject);
            client.post_modern(rpc::request(1, "server/discover", json!({}))).send().result();
            let wipe = rpc::tool_call(1, "wipe", json!({}));
            for response in
                [client.session(LATEST).post(&wipe).send(), client.post_modern(wipe).send()]
            {
                assert_eq!(response.status, status, "{subject}: {response:?}");
            }
            assert_eq!(gateway.upstream.received("tools/call").len(), calls);
        }
    }
}

#[track_caller]
fn assert_readable_by_app(response: &Response, status: u16, cors: Cors) {
    let allowed = response.header("access-control-allow-origin");
    assert_eq!((response.status, allowed), (status, Some(APP)), "{cors:?}: {response:?}");
}

#[test]
fn a_browser_can_read_every_reply_with_the_cors_filter_on_either_side() {
    for cors in [Cors::Before, Cors::After] {
        let gateway = guarded(cors, interactive_server().handler());
        let browser = gateway.with_header("origin", APP);
        let preflight =
            browser.request("OPTIONS").header("access-control-request-method", "POST").send();
        assert_readable_by_app(&preflight, 200, cors);

        let session = as_user(&browser, "alice").session(LATEST);
        let exposed = session.initialized.headers.all("access-control-expose-headers").join(",");
        assert!(exposed.to_lowercase().contains("mcp-session-id"), "{cors:?}: {exposed}");
        assert_readable_by_app(&session.initialized, 200, cors);
        assert_readable_by_app(&session.get().open(), 200, cors);
        for (response, status) in [
            (session.call("ping", json!({})), 200),
            (session.notify("notifications/initialized", json!({})), 202),
            (session.post(echo_call()).send(), 200),
            (session.post("{").send(), 400),
            (session.delete(), 200),
        ] {
            assert_readable_by_app(&response, status, cors);
        }

        // Another site's page gets no further than its preflight, or a form that needs none.
        let stranger =
            as_user(&gateway, "alice").with_header("origin", "https://other.example.com");
        for request in [
            stranger.request("OPTIONS").header("access-control-request-method", "POST"),
            stranger.post(rpc::initialize(LATEST, json!({}))).header("content-type", "text/plain"),
        ] {
            assert_eq!(request.send().header("access-control-allow-origin"), None, "{cors:?}");
        }
    }
}
