//! Headers that the bridge learns of only after a call has begun are shown to the rules too.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use support::{Gateway, ModernServer, rpc};

use crate::rules::{self, ALLOWED_TOOL, DENIED_TENANT, HEADER_MISMATCH, TENANT_HEADER};

/// Its first `tools/list` fails, so the first call comes without its header.
fn server() -> ModernServer {
    let has_failed = AtomicBool::new(false);
    let tenant = json!({"type": "integer", "x-mcp-header": "Tenant"});
    let schema = json!({"type": "object", "properties": {"tenant": tenant}});
    let list = json!({"tools": [{"name": ALLOWED_TOOL, "inputSchema": schema}]});
    ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
        .on("tools/list", move |call| match has_failed.swap(true, Ordering::Relaxed) {
            false => call.reply(503, ""),
            true => call.complete(list.clone()),
        })
        .on("tools/call", |call| match call.header(TENANT_HEADER) {
            Some(_) => call.complete(rpc::text_result("ran")),
            None => call.error(400, HEADER_MISMATCH, "Header mismatch"),
        })
}

#[test]
fn a_call_is_not_repeated_by_callout_with_headers_that_no_rule_has_seen() {
    // The first ignores the ping that the repeat would ride. The second is one that gets callouts.
    for (agent, pings_answered, status) in [("node", 1, 200), ("python-httpx/0.28.1", 2, 403)] {
        let config = rules::config().bridge(json!({"limits": {"callout_timeout_ms": 1000}}));
        let gateway = Gateway::dedicated(config, server().handler());
        let session = gateway.with_header("user-agent", agent).session("2025-06-18");
        let mut get = session.get().open();

        let call = rpc::tool_call(1, ALLOWED_TOOL, json!({"tenant": DENIED_TENANT}));
        let post = session.post(call).start();
        for _ in 0..pings_answered {
            assert_eq!(session.answer(&get.next_message()["id"], json!({})).status, 202);
        }

        let response = post.response().finish();
        assert_eq!(gateway.upstream.received("tools/call").len(), 1, "{agent}: {response:?}");
        assert_eq!(response.status, status, "{agent}: {response:?}");
    }
}
