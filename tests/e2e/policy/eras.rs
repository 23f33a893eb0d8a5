//! No caller can make a modern server count as legacy for the others, which would hide their calls
//! from the rules.

use serde_json::json;
use support::sdk::Era::Dual;
use support::sdk::ServerKind::{RecordingPy, RecordingTs};
use support::{Call, Client, Gateway, LegacyServer, ModernServer, Response, rpc, wait_until};

use crate::guarded_server::{GuardedServer, LEGACY_REVISION, initialized, modern_call};
use crate::rules::{
    self, ALLOWED_TENANT, ALLOWED_TOOL, DENIED_TOOL, POLICY_HEADERS_PATH, assert_denied, is_denied,
};

const ODD_TOKEN: &str = "Bearer odd";

/// It has no `Mcp-*` headers, and by default gets them only if the server counts as modern.
fn legacy_denied_call(client: &Client) -> Response {
    initialized(client).post(rpc::tool_call(1, DENIED_TOOL, json!({}))).send()
}

/// Sends each kind of request whose reply could make the bridge doubt the era, twice.
fn provoke_doubt(client: &Client) {
    for _ in 0..2 {
        modern_call(client, ALLOWED_TOOL, ALLOWED_TENANT).send();
        client.post_modern(rpc::request(1, "server/discover", json!({}))).send();
        client.post(rpc::tool_call(1, ALLOWED_TOOL, json!({}))).send();
        client.post(rpc::initialize(LEGACY_REVISION, json!({}))).send();
    }
}

/// A dual-era server that gives the requests with [`ODD_TOKEN`] to `serve_odd_caller`.
fn dual_era_gateway(serve_odd_caller: impl Fn(Call) + Send + Sync + 'static) -> Gateway {
    let (modern, legacy) = (ModernServer::new(), LegacyServer::new().without_sessions());
    Gateway::shared(rules::config(), move |call| {
        if call.header("authorization") == Some(ODD_TOKEN) {
            serve_odd_caller(call);
        } else if call.header("mcp-protocol-version") == Some(rpc::MODERN) {
            modern.serve(call);
        } else {
            legacy.serve(call);
        }
    })
}

#[test]
fn a_malformed_token_does_not_demote_a_dual_era_server() {
    for kind in [RecordingTs(Dual), RecordingPy(Dual)] {
        let server = GuardedServer::start(kind);
        let client = server.with_defaults();
        server.assert_serves(&client);

        let malformed = client.with_header("authorization", "Bearer two words");
        for _ in 0..2 {
            assert_eq!(modern_call(&malformed, ALLOWED_TOOL, ALLOWED_TENANT).send().status, 400);
        }

        let newcomer = client.with_header("authorization", "Bearer bob");
        // A call with no handshake comes first, because a handshake may probe the server again.
        let responses = [
            newcomer.post(rpc::tool_call(1, DENIED_TOOL, json!({}))).send(),
            legacy_denied_call(&newcomer),
            modern_call(&client, DENIED_TOOL, ALLOWED_TENANT).send(),
        ];
        server.assert_nothing_ran();
        responses.iter().for_each(assert_denied);
        server.assert_serves(&client);
    }
}

#[test]
fn a_reply_that_is_no_mcp_answer_does_not_demote_a_server() {
    let json_rpc = [307, 401, 403, 407, 429, 500, 503].map(|status| (status, true));
    let plain_text = [200, 400, 404].map(|status| (status, false));
    let demotes = |&(status, is_json_rpc): &(u16, bool)| {
        // The odd caller's `initialize` succeeds, so only the reply to discovery is in question.
        let legacy = LegacyServer::new().without_sessions();
        let gateway = dual_era_gateway(move |call| match call.kind() {
            "server/discover" if is_json_rpc => call.error(status, -32000, "Not now"),
            "server/discover" => call.reply(status, "Not now"),
            "initialize" => legacy.serve(call),
            _ => call.error(400, -32000, "Bad Request"),
        });
        assert_denied(&legacy_denied_call(&gateway));

        let odd = gateway.with_header("authorization", ODD_TOKEN);
        provoke_doubt(&odd);
        !is_denied(&odd.post(rpc::tool_call(1, DENIED_TOOL, json!({}))).send())
    };
    let demoting: Vec<_> = json_rpc.into_iter().chain(plain_text).filter(demotes).collect();
    assert!(demoting.is_empty(), "these (status, is JSON-RPC) demoted it: {demoting:?}");
}

#[test]
fn a_refusal_of_discovery_does_not_demote_a_server_that_refuses_initialize_too() {
    let gateway = dual_era_gateway(|call| call.error(400, -32000, "Malformed token"));
    assert_denied(&legacy_denied_call(&gateway));

    provoke_doubt(&gateway.with_header("authorization", ODD_TOKEN));
    let newcomer = gateway.with_header("authorization", "Bearer bob");
    assert_denied(&newcomer.post(rpc::tool_call(1, DENIED_TOOL, json!({}))).send());
}

#[test]
fn a_server_that_is_legacy_for_one_caller_stays_modern_for_a_caller_who_discovered_it() {
    let gateway = dual_era_gateway(LegacyServer::new().handler());
    let client = gateway.with_header("authorization", "Bearer ada");
    assert_denied(&legacy_denied_call(&client));

    provoke_doubt(&gateway.with_header("authorization", ODD_TOKEN));
    assert_denied(&client.post(rpc::tool_call(1, DENIED_TOOL, json!({}))).send());
    assert_denied(&legacy_denied_call(&client));
    modern_call(&client, ALLOWED_TOOL, ALLOWED_TENANT).send().result();
    assert_eq!(gateway.upstream.last("tools/call").meta("protocolVersion"), rpc::MODERN);
}

#[test]
fn a_rollback_is_followed_for_every_caller_and_the_rule_still_holds() {
    let gateway = Gateway::shared(rules::config(), ModernServer::new().handler());
    let callers = ["Bearer ada", "Bearer bob"]
        .map(|token| gateway.at(POLICY_HEADERS_PATH).with_header("authorization", token));
    for caller in &callers {
        assert_denied(&legacy_denied_call(caller));
    }

    gateway.upstream.set_handler(LegacyServer::new().handler());
    for caller in &callers {
        wait_until("a session of the server's own", || {
            let response = caller.post(rpc::initialize(LEGACY_REVISION, json!({}))).send();
            response.header("mcp-session-id").is_some_and(|id| id.starts_with("legacy-"))
        });
        assert_denied(&legacy_denied_call(caller));
        assert_denied(&modern_call(caller, DENIED_TOOL, ALLOWED_TENANT).send());
        let probe = caller.post_modern(rpc::request(1, "server/discover", json!({}))).send();
        probe.expect_error(400, -32000);
        assert_denied(&modern_call(caller, DENIED_TOOL, ALLOWED_TENANT).send());
        caller.follow(|own| modern_call(own, ALLOWED_TOOL, ALLOWED_TENANT)).result();
    }
}
