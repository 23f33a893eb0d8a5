//! Bodies that a server would decode to another message than the bridge has read.

use serde_json::json;
use support::sdk::Era::LegacyStateless;
use support::sdk::ServerKind::RecordingTs;
use support::{Client, Gateway, ModernServer, Request, rpc};

use crate::encodings::{call_hidden_in_utf7, deflate, gzip};
use crate::guarded_server::{GuardedServer, LEGACY_REVISION};
use crate::rules::{self, ALLOWED_TOOL, DENIED_TOOL};

const UTF_7: &str = "application/json; charset=utf-7";

fn denied_call_as_initialize(client: &Client) -> Request {
    let initialize = rpc::initialize(LEGACY_REVISION, json!({}));
    let body = call_hidden_in_utf7(initialize, &format!(r#""name":"{DENIED_TOOL}""#));
    client.post(body).header("content-type", UTF_7)
}

#[test]
fn a_call_in_utf7_that_reads_as_initialize_in_utf8_is_refused() {
    let server = GuardedServer::start(RecordingTs(LegacyStateless));
    denied_call_as_initialize(&server.without_envoy()).send().result();
    assert_eq!(server.take_runs()[0].tool, DENIED_TOOL);

    let client = server.with_policy_headers();
    server.assert_serves(&client);
    for client in [client.clone(), client.with_header("mcp-session-id", "mcpb")] {
        let response = denied_call_as_initialize(&client).send();
        server.assert_nothing_ran();
        assert_eq!(response.status, 415, "{response:?}");
    }
}

#[test]
fn a_compressed_call_is_refused_where_policy_needs_its_headers() {
    let server = GuardedServer::start(RecordingTs(LegacyStateless));
    let call = rpc::tool_call(1, DENIED_TOOL, json!({})).to_string();
    for (encoding, body) in [("gzip", gzip(call.as_bytes())), ("deflate", deflate(call.as_bytes()))]
    {
        let send = |client: Client| {
            client.post("").header("content-encoding", encoding).body(body.clone()).send()
        };
        send(server.without_envoy()).result();
        assert_eq!(server.take_runs()[0].tool, DENIED_TOOL);

        let response = send(server.with_policy_headers());
        server.assert_nothing_ran();
        assert_eq!(response.status, 415, "{response:?}");
    }
}

#[test]
fn a_body_in_another_charset_is_not_translated() {
    let gateway = Gateway::shared(rules::config(), ModernServer::new().handler());
    let session = gateway.session(LEGACY_REVISION);
    let call = session.post(rpc::tool_call(1, ALLOWED_TOOL, json!({})));
    call.clone().header("content-type", "application/json; charset=UTF-8").send().result();

    let response = call.header("content-type", UTF_7).send();
    assert_eq!(response.status, 415, "{response:?}");
    assert_eq!(gateway.upstream.received("tools/call").len(), 1);
}
