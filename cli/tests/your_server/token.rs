//! The token that the gateway adds.

use std::fs;

use serde_json::json;
use support::{Call, LegacyServer, ModernServer, Upstream, rpc, wait_until};

use crate::command::{Gateway, assert_has, file_with, mcp_bridge, output_of};
use crate::servers::url_of;

/// With characters that mean something to Envoy's formatter and to YAML.
const TOKEN: &str = "s3cret%PATH%\"x";
const RECOGNIZABLE_PART: &str = "s3cret";

fn answer(call: Call) {
    call.complete(rpc::text_result("done"));
}

#[test]
fn it_reaches_the_server_on_every_request_and_shows_nowhere_else() {
    let upstream = Upstream::start(ModernServer::new().on("tools/call", answer).handler());
    let url = url_of(&upstream, "/api/v1");
    let gateway = Gateway::start(mcp_bridge("run", &url).env("UPSTREAM_TOKEN", TOKEN));

    let client = gateway.client().with_header("authorization", "Bearer own");
    client.session("2025-11-25").call_tool("any", json!({})).result();

    assert_eq!(upstream.received("tools/list").len(), 1, "the callout for the tool's headers");
    for request in upstream.requests() {
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {TOKEN}")));
        assert_eq!(request.path, "/api/v1");
    }
    wait_until("the access log", || gateway.log().contains("\"tool\":\"any\""));
    let places = [
        ("the arguments", gateway.arguments()),
        ("the log", gateway.log()),
        ("the stats", gateway.admin("/stats")),
        ("the config", output_of(mcp_bridge("config", &url).env("UPSTREAM_TOKEN", TOKEN))),
        ("the report", output_of(mcp_bridge("check", &url).env("UPSTREAM_TOKEN", TOKEN))),
        ("the help", output_of(mcp_bridge("run", "--help").env("UPSTREAM_TOKEN", TOKEN))),
    ];
    for (place, text) in places {
        let leak = text.lines().find(|line| line.contains(RECOGNIZABLE_PART));
        assert_eq!(leak, None, "in {place}");
    }
    assert_has(&gateway.arguments(), "--config-path");
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn it_does_not_merge_callers_and_follows_its_file() {
    let upstream = Upstream::start(LegacyServer::new().on("tools/call", answer).handler());
    let file = file_with(&format!("{TOKEN}\n"));
    let mut command = mcp_bridge("run", &url_of(&upstream, "/"));
    command.env("UPSTREAM_TOKEN_FILE", file.path()).env("UPSTREAM_TOKEN_HEADER", "X-API-Key");
    let gateway = Gateway::start(&mut command);
    upstream.take_requests();
    let call_as = |user: &str| {
        let client = gateway.client().with_header("authorization", format!("Bearer {user}"));
        client.post_modern(rpc::tool_call(1, "any", json!({}))).send().result();
        upstream.last("tools/call")
    };

    let [first, second] = ["first", "second"].map(call_as);

    assert_ne!(first.header("mcp-session-id"), second.header("mcp-session-id"));
    for request in upstream.requests() {
        assert_eq!(request.header("x-api-key"), Some(TOKEN), "{}", request.kind());
        assert_eq!(request.header("authorization"), None);
    }
    gateway.reload_after(|| fs::write(&file, "renewed").unwrap());
    assert_eq!(call_as("first").header("x-api-key"), Some("renewed"));
}
