//! Starting the Lua helper costs more than what it does, so calls must skip it.

use serde_json::json;
use support::{EnvoyConfig, Gateway, Mode, rpc};

const SCRIPT: &str = "/typed_config/extension_config/typed_config/default_source_code";
const REPORTING_SCRIPT: &str =
    r#"function envoy_on_request(handle) handle:headers():add("x-started", "yes") end"#;

#[test]
fn the_script_starts_for_a_get_and_an_initialize_but_not_for_a_call() {
    let config = EnvoyConfig::in_mode(Mode::Single).edit_filters(|filters| {
        filters[0].pointer_mut(SCRIPT).unwrap()["inline_string"] = json!(REPORTING_SCRIPT);
        filters.drain(1..filters.len() - 1);
    });
    let gateway = Gateway::dedicated(config, |call| call.reply(200, ""));
    let initialize = || gateway.post(rpc::initialize("2025-06-18", json!({})));
    let call = || rpc::tool_call(1, "echo", json!({}));
    for (request, starts) in [
        (gateway.get().header("mcp-session-id", "mcpb1.a"), true),
        (initialize(), true),
        (initialize().header("mcp-method", "initialize"), true),
        (initialize().header("mcp-session-id", "of-the-old-server"), true),
        (gateway.post(call()).header("mcp-session-id", "mcpb1.a"), false),
        (gateway.post_modern(call()), false),
    ] {
        assert_eq!(request.send().status, 200);
        let seen = gateway.upstream.take_requests().remove(0);
        assert_eq!(seen.header("x-started").is_some(), starts, "{:?}", seen.headers);
    }
}
