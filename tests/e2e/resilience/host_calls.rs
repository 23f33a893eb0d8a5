//! What would make the `proxy-wasm` crate panic or misbehave, if the module called it carelessly.

use serde_json::{Value, json};
use support::{Call, Envoy, EnvoyConfig, Gateway, LegacyServer, repository_root, rpc};

use crate::chains;
use crate::fixtures::*;

/// The reference configuration, with every call between Envoy and the module allowed but one.
fn denying(denied: &str) -> EnvoyConfig {
    let module = std::fs::read(repository_root().join("dist/mcp_bridge.wasm")).unwrap();
    let text = String::from_utf8_lossy(&module);
    let names = text
        .split(|character: char| !character.is_ascii_lowercase() && character != '_')
        .filter(|word| word.starts_with("proxy_") || *word == "random_get");
    let allowed: Value =
        names.filter(|name| *name != denied).map(|name| (name, json!({}))).collect();
    EnvoyConfig::new().edit_plugins(|plugin| {
        plugin["capability_restriction_config"] = json!({"allowed_capabilities": allowed});
    })
}

#[test]
fn the_module_does_not_load_without_random_bytes() {
    let log = Envoy::try_start(denying("random_get")).err().expect("Envoy has started");
    assert!(log.contains("allow random_get"), "{log}");
}

#[test]
fn a_request_is_refused_without_a_queue() {
    let gateway = Gateway::dedicated(denying("proxy_register_shared_queue"), server().handler());
    let response = gateway.post(rpc::initialize(LATEST, json!({}))).send();
    assert!(response.expect_error(500, -32603).contains("allow proxy_register_shared_queue"));
    gateway.envoy.wait_for_log("cannot register a queue");
}

#[test]
fn debug_lines_appear_at_envoys_debug_level() {
    let gateway = Gateway::dedicated(EnvoyConfig::new().log_level("debug"), server().handler());
    gateway.at("/other").get().send();
    gateway.envoy.wait_for_log("it is not a request to an MCP endpoint");
}

/// The crate has no name for this level.
#[test]
fn the_module_serves_with_its_log_off() {
    let gateway = Gateway::dedicated(EnvoyConfig::new().log_level("off"), server().handler());
    assert_serves(&gateway.session(LATEST), 1);
}

#[test]
fn a_callout_carries_a_credential_that_is_not_utf8_unchanged() {
    const CREDENTIAL: &[u8] = b"Basic caf\xe9\xff";
    let gateway = Gateway::shared(limited(json!({})), server().handler());
    assert_serves(&gateway.with_header("authorization", CREDENTIAL).session(LATEST), 1);
    assert_eq!(gateway.upstream.last("tools/list").headers.bytes("authorization"), [CREDENTIAL]);
}

/// The crate would panic at one, so Envoy's codecs must keep it away.
#[test]
fn a_header_name_that_is_not_utf8_never_reaches_the_module() {
    let reply = |call: Call| {
        call.write_raw(b"HTTP/1.1 200 OK\r\ncaf\xe9: 1\r\ncontent-length: 0\r\n\r\n");
    };
    let gateway = Gateway::shared(limited(json!({})), server().on("tools/call", reply).handler());
    let mut connection = support::Connection::open(gateway.port);
    connection.write(b"POST /mcp HTTP/1.1\r\nhost: a\r\ncaf\xe9: 1\r\ncontent-length: 0\r\n\r\n");
    assert_eq!(connection.next_status(), 400);
    let response = gateway.session(LATEST).post(tool_call("text", 0, 1)).send();
    assert!(response.status == 502 || response.message()["error"].is_object(), "{response:?}");
}

/// The module gets Envoy's own buffer as its chunk, and a write that passes the limit re-enters it.
#[test]
fn a_buffered_reply_that_passes_the_limit_only_once_it_is_translated() {
    const LIMIT: usize = 4 * KIB;
    let script = "function envoy_on_response(handle) handle:body() end";
    let lua =
        chains::filter("lua.v3.Lua", json!({"default_source_code": {"inline_string": script}}));
    let config = EnvoyConfig::new().buffer_limit(LIMIT).filter_after(&lua.to_string());
    let answer = |call: Call| {
        let result = requested_text(&call);
        if call.params()["name"] == "text" {
            return call.result(result);
        }
        let stream = call.sse();
        let progress = json!({"progressToken": "token", "progress": 1});
        stream.event(rpc::notification("notifications/progress", progress));
        stream.result(result);
    };
    let server = LegacyServer::new().without_sessions().on("tools/call", answer);
    let gateway = Gateway::dedicated(config, server.handler());
    gateway.post_modern(rpc::request(1, "server/discover", json!({}))).send().result();
    for tool in ["text", "on_stream"] {
        let mut delivered = Vec::new();
        for bytes in (LIMIT - 400..LIMIT).step_by(10) {
            let mut call = tool_call(tool, 0, bytes);
            call["params"]["_meta"] = json!({"progressToken": "token"});
            let Some(mut response) = gateway.post_modern(call).start().try_response() else {
                continue;
            };
            if response.wait_for_end() != support::Ending::Reset && response.status == 200 {
                assert_text(response.messages().last().unwrap(), bytes);
                delivered.push(bytes);
            }
        }
        assert_eq!(delivered.first(), Some(&(LIMIT - 400)), "{tool}");
    }
}
