//! No client is offered a tool or an extension whose calls cannot work, and the others' calls do.

use serde_json::{Value, json};
use support::{LegacyServer, ModernServer, rpc};

use crate::fixtures::{LATEST, discover, serving};
use crate::task_server::TASKS;

const EVENTS: &str = "io.modelcontextprotocol/events";
/// An extension that has no calls of its own.
const APPS: &str = "io.modelcontextprotocol/ui";

fn extensions() -> Value {
    json!({TASKS: {}, EVENTS: {}, APPS: {}})
}

#[test]
fn a_legacy_tool_that_runs_only_as_a_task_is_not_listed() {
    let tools = ["required", "optional", "forbidden"].map(|support| {
        json!({"name": support, "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}})
    });
    let gateway = serving(LegacyServer::new().tools(json!(tools)).handler());

    let result = gateway.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
    let names: Vec<_> =
        result["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["optional", "forbidden"]);
}

#[test]
fn a_legacy_client_is_offered_neither_tasks_nor_events() {
    let capabilities = json!({"tools": {}, "extensions": extensions()});
    let gateway = serving(ModernServer::new().capabilities(capabilities).handler());
    let session = gateway.session_with(LATEST, json!({"extensions": extensions()}));
    assert_eq!(session.initialized.result()["capabilities"]["extensions"], json!({APPS: {}}));
}

#[test]
fn a_modern_client_is_offered_neither_tasks_nor_events() {
    let capabilities = json!({"tools": {}, "tasks": {"list": {}}, "extensions": extensions()});
    let gateway = serving(LegacyServer::new().capabilities(capabilities).handler());
    let offered = discover(&gateway).send().result()["capabilities"].take();
    assert_eq!(offered, json!({"tools": {}, "extensions": {APPS: {}}}));
}

#[test]
fn the_results_of_the_skills_extension_get_cache_hints() {
    for method in ["skills/list", "skills/get", "resources/directory/read"] {
        let server = LegacyServer::new().on(method, |call| call.result(json!({})));
        let gateway = serving(server.handler());
        let request = rpc::request(1, method, json!({"uri": "skill://a"}));
        // The extension defines no `Mcp-Name`, so a client may or may not send one.
        let plain = gateway.post_modern(request);
        for post in [plain.clone(), plain.header("mcp-name", "skill://a")] {
            let result = post.send().result();
            assert_eq!(result["ttlMs"], 0, "{method}");
            assert_eq!(result["cacheScope"], "private", "{method}");
        }
    }
}
