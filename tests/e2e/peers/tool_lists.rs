//! The tool lists that the bridge fetches and caches.

use serde_json::{Value, json};
use support::{Client, Gateway, ModernServer, rpc};

use crate::fixtures::{LATEST, serving};

/// A public list whose one tool mirrors its argument `region` into `header`.
fn list_mirroring(header: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": header}}});
    json!({"tools": [{"name": "echo", "inputSchema": schema}], "ttlMs": 60000, "cacheScope": "public"})
}

/// The `Mcp-Param-*` headers that the server gets with a call.
#[track_caller]
fn mirrored_for(gateway: &Gateway, session: &Client) -> Vec<String> {
    session.post(rpc::tool_call(1, "echo", json!({"region": "eu"}))).send().result();
    gateway.upstream.last("tools/call").headers.names_from("mcp-param-")
}

#[test]
fn public_lists_under_different_queries_are_kept_apart() {
    let server = ModernServer::new().on("tools/list", |call| {
        let list = list_mirroring(call.path.strip_prefix("/mcp?set=").unwrap());
        call.complete(list);
    });
    let gateway = serving(server.handler());
    for set in ["a", "b", "a"] {
        let session = gateway.at(&format!("/mcp?set={set}")).session(LATEST);
        assert_eq!(mirrored_for(&gateway, &session), [format!("mcp-param-{set}")]);
    }
}

#[test]
fn an_empty_cursor_is_followed_like_any_other() {
    let server = ModernServer::new().on("tools/list", |call| match call.params().get("cursor") {
        None => call.complete(json!({"tools": [], "nextCursor": ""})),
        Some(_) => call.complete(list_mirroring("Region")),
    });
    let gateway = serving(server.handler());
    assert_eq!(mirrored_for(&gateway, &gateway.session(LATEST)), ["mcp-param-region"]);
}

#[test]
fn a_last_page_that_names_itself_as_the_next_does_not_break_calls() {
    let server = ModernServer::new().on("tools/list", |call| {
        let mut list = list_mirroring("Region");
        list["nextCursor"] = json!("");
        call.complete(list);
    });
    let gateway = serving(server.handler());
    assert_eq!(mirrored_for(&gateway, &gateway.session(LATEST)), ["mcp-param-region"]);
}
