//! The bridge probes a server only for a request that looks like MCP.

use support::sdk::backend::KEY_HEADER;
use support::{Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::*;

fn website() -> Gateway {
    named("docs", |call| call.with_header("content-type", "text/html").reply(200, "<h1>Docs</h1>"))
}

#[test]
fn a_browsers_get_causes_no_probe() {
    for accept in ["text/html,application/xhtml+xml,*/*;q=0.8", "*/*", "application/json"] {
        let gateway = website();
        let page =
            gateway.request("GET").header("accept", accept).header("cookie", "login=a").send();

        assert_eq!((page.status, page.text().as_str()), (200, "<h1>Docs</h1>"));
        assert_eq!(gateway.upstream.kinds(), ["GET"], "{accept}");
    }
}

#[test]
fn a_post_that_is_not_json_rpc_causes_no_probe() {
    let posts = [
        ("application/x-www-form-urlencoded", "comment=hello"),
        ("application/json", r#"{"comment": "hello"}"#),
        ("application/json", "[1, 2]"),
        ("application/json", ""),
    ];
    for (content_type, body) in posts {
        let gateway = website();
        let page = gateway.post(body).header("content-type", content_type).send();

        assert_eq!((page.status, page.text().as_str()), (200, "<h1>Docs</h1>"), "{body}");
        let received = gateway.upstream.requests();
        assert_eq!(received.iter().map(|request| request.text()).collect::<Vec<_>>(), [body]);
    }
}

#[test]
fn an_mcp_client_on_the_same_path_is_bridged() {
    let gateway = named("docs", ModernServer::new().handler());
    assert!(gateway.session(LATEST).id.starts_with("mcpb"));
}

#[test]
fn a_probe_that_misses_a_dual_era_server_costs_modern_clients_nothing() {
    let (modern, legacy) = (ModernServer::new(), LegacyServer::new());
    let gateway = named("keyed", move |call| match call.header("mcp-protocol-version") {
        _ if call.header(KEY_HEADER).is_none() => call.reply(404, "Not Found"),
        Some(rpc::MODERN) => modern.serve(call),
        _ => legacy.serve(call),
    });
    initialize(&gateway).result();

    assert_echoed(&gateway.post_modern(echo_call()).send());

    let calls = gateway.upstream.received("tools/call");
    let versions: Vec<_> = calls.iter().map(|call| call.header("mcp-protocol-version")).collect();
    assert_eq!(versions, [Some(rpc::MODERN)]);
}
