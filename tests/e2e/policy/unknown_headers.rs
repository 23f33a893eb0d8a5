//! With `policy_headers`, a header that the bridge cannot check is left to a server that will.

use serde_json::json;
use support::sdk::Era::{Dual, ModernOnly};
use support::sdk::ServerKind::{RecordingPy, RecordingTs};
use support::{Gateway, ModernServer, rpc};

use crate::guarded_server::{GuardedServer, modern_call};
use crate::rules::{
    self, ALLOWED_TENANT, DENIED_TENANT, HEADER_MISMATCH, POLICY_HEADERS_PATH, TENANT_HEADER,
    assert_denied,
};

const NEW_TOOL: &str = "export_records";

#[test]
fn a_tool_that_the_server_has_added_can_be_called_before_and_after_a_new_list() {
    for kind in [RecordingTs(ModernOnly), RecordingPy(ModernOnly)] {
        let server = GuardedServer::start(kind);
        let client = server.with_policy_headers();
        server.assert_serves(&client);

        for (tool, lists_again) in [(NEW_TOOL, true), ("import_records", false)] {
            server.add_tool(tool);
            if lists_again {
                client.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
                // Only the renewed schema says that this is a spelling of an integer.
                let call = modern_call(&client, tool, DENIED_TENANT);
                assert_denied(&call.header(TENANT_HEADER, "42.0").send());
            }
            modern_call(&client, tool, ALLOWED_TENANT).send().result();
            assert_eq!(server.take_runs()[0].headers[TENANT_HEADER], "7");

            let denied = modern_call(&client, tool, DENIED_TENANT);
            assert_denied(&denied.clone().send());
            denied.clone().header(TENANT_HEADER, "7").send().expect_error(400, HEADER_MISMATCH);
            denied.header(TENANT_HEADER, "42.0").send();
            server.assert_nothing_ran();
        }
    }
}

/// A dual-era server checks no header of a legacy request, so the bridge cannot leave any to it.
#[test]
fn a_legacy_call_to_a_tool_that_the_server_has_added_does_not_run_for_the_denied_tenant() {
    let server = GuardedServer::start(RecordingTs(Dual));
    let client = server.with_policy_headers();
    server.assert_serves(&client);
    server.add_tool(NEW_TOOL);

    let call = client
        .post(rpc::tool_call(1, NEW_TOOL, json!({"tenant": DENIED_TENANT})))
        .header("mcp-session-id", "not-the-bridges");
    call.clone().send();
    call.header(TENANT_HEADER, "7").send();
    server.assert_nothing_ran();
}

#[test]
fn a_legacy_call_whose_token_cannot_list_the_tools_gets_the_servers_challenge() {
    let server = ModernServer::new();
    let gateway =
        Gateway::shared(rules::config(), move |call| match call.header("authorization") {
            Some(_) => call.with_header("www-authenticate", "Bearer").reply(401, "expired"),
            None => server.serve(call),
        });
    let client = gateway.at(POLICY_HEADERS_PATH);
    client.post_modern(rpc::request(1, "server/discover", json!({}))).send().result();

    let refusal = client
        .post(rpc::tool_call(1, "echo", json!({})))
        .header("mcp-session-id", "not-the-bridges")
        .header("authorization", "Bearer expired")
        .send();
    assert_eq!((refusal.status, refusal.header("www-authenticate")), (401, Some("Bearer")));
    assert_eq!(gateway.upstream.received("tools/call").len(), 0);
}

#[test]
fn the_name_of_a_method_that_the_bridge_does_not_know_reaches_the_server() {
    let server = ModernServer::new().on("tasks/get", |call| call.complete(json!({})));
    let gateway = Gateway::shared(rules::config(), server.handler());
    let request = rpc::request(1, "tasks/get", json!({"taskId": "task-1"}));
    gateway
        .at(POLICY_HEADERS_PATH)
        .post_modern(request)
        .header("mcp-name", "task-1")
        .send()
        .result();
    assert_eq!(gateway.upstream.last("tasks/get").header("mcp-name"), Some("task-1"));
}
