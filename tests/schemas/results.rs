//! What a server sends. The examples are modern, so each is made legacy and checked, which then
//! makes it a valid input for the other direction.

use mcp_bridge::protocol::listen::Filter;
use mcp_bridge::protocol::meta::LogLevel;
use mcp_bridge::protocol::method::Method::{self, *};
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::translate::handshake::{self, Discovery};
use mcp_bridge::translate::to_legacy;
use mcp_bridge::translate::to_modern::{self, Audience};
use serde_json::{Value, json};

use crate::specification::{assert_fits, assert_legacy, examples, fits, parts};
use crate::translated::{
    client, legacy_call, legacy_result, modern_call, parse, request, response, view,
};

fn results(name: &str) -> Vec<Value> {
    [examples(&[name]), parts(&format!("{name}Response"), "result")].concat()
}

fn assert_crosses_both_ways(method: Method, name: &str, result: &Value) {
    for revision in Revision::LEGACY {
        let legacy = legacy_result(result, legacy_call(method, revision));
        assert_legacy(revision, name, &legacy);
        assert!(!fits(Revision::NEWEST_MODERN, name, &legacy), "already modern: {legacy}");
        let modern = parse(&to_modern::response(&response("result", &legacy), modern_call(method)));
        assert_fits(Revision::NEWEST_MODERN, "JSONRPCResultResponse", &modern);
        assert_fits(Revision::NEWEST_MODERN, name, &modern["result"]);
    }
}

#[test]
fn every_result_crosses_both_ways() {
    for (method, name) in [
        (CallTool, "CallToolResult"),
        (Complete, "CompleteResult"),
        (GetPrompt, "GetPromptResult"),
        (ListPrompts, "ListPromptsResult"),
        (ListResources, "ListResourcesResult"),
        (ListResourceTemplates, "ListResourceTemplatesResult"),
        (ListTools, "ListToolsResult"),
        (ReadResource, "ReadResourceResult"),
    ] {
        results(name).iter().for_each(|result| assert_crosses_both_ways(method, name, result));
    }
}

#[test]
fn every_content_block_crosses_in_a_tool_result_and_in_a_prompt() {
    let types = ["TextContent", "ImageContent", "AudioContent", "ResourceLink", "EmbeddedResource"];
    for block in examples(&types) {
        let called = json!({ "resultType": "complete", "content": [block] });
        assert_crosses_both_ways(CallTool, "CallToolResult", &called);
        let messages = json!([{ "role": "user", "content": block }]);
        let prompt = json!({ "resultType": "complete", "messages": messages });
        assert_crosses_both_ways(GetPrompt, "GetPromptResult", &prompt);
    }
}

#[test]
fn every_tool_and_resource_crosses_in_a_list() {
    for (method, name, key, types) in [
        (ListTools, "ListToolsResult", "tools", &["Tool"][..]),
        (ListResources, "ListResourcesResult", "resources", &["Resource"]),
        (
            ReadResource,
            "ReadResourceResult",
            "contents",
            &["TextResourceContents", "BlobResourceContents"],
        ),
    ] {
        let items = examples(types);
        let result =
            json!({ "resultType": "complete", "ttlMs": 5, "cacheScope": "public", key: items });
        assert_crosses_both_ways(method, name, &result);
        let listed = legacy_result(&result, legacy_call(method, Revision::NEWEST_LEGACY));
        assert_eq!(listed[key].as_array().map(Vec::len), Some(items.len()));
    }
}

fn error_type(revision: Revision) -> &'static str {
    if revision < Revision::V2025_11_25 { "JSONRPCError" } else { "JSONRPCErrorResponse" }
}

#[test]
fn every_error_crosses_both_ways_unchanged() {
    let bare =
        examples(&["InternalError", "InvalidParamsError", "MethodNotFoundError", "ParseError"]);
    let whole = [
        "HeaderMismatchError",
        "MissingRequiredClientCapabilityError",
        "UnsupportedProtocolVersionError",
    ];
    for error in bare.into_iter().chain(whole.iter().flat_map(|name| parts(name, "error"))) {
        let sent = response("error", &error);
        let legacy = Revision::LEGACY.map(|revision| {
            (revision, to_legacy::response(&sent, legacy_call(CallTool, revision)))
        });
        let modern = (Revision::NEWEST_MODERN, to_modern::response(&sent, modern_call(CallTool)));
        for (revision, text) in legacy.into_iter().chain([modern]) {
            assert_fits(revision, error_type(revision), &parse(&text));
            assert_eq!(parse(&text)["error"], error);
        }
    }
}

#[test]
fn input_required_that_is_not_served_becomes_an_error() {
    for result in examples(&["InputRequiredResult"]) {
        for revision in Revision::LEGACY {
            let text =
                to_legacy::response(&response("result", &result), legacy_call(CallTool, revision));
            assert_fits(revision, error_type(revision), &parse(&text));
        }
    }
}

#[test]
fn every_notification_crosses_both_ways() {
    for (name, is_subscribed) in [
        ("LoggingMessageNotification", false),
        ("ProgressNotification", false),
        ("PromptListChangedNotification", true),
        ("ResourceListChangedNotification", true),
        ("ResourceUpdatedNotification", true),
        ("ToolListChangedNotification", true),
    ] {
        for example in examples(&[name]) {
            let legacy = parse(&to_legacy::notification(&request(&example)));
            Revision::LEGACY.iter().for_each(|&revision| assert_legacy(revision, name, &legacy));
            let params = &example["params"];
            let modern = if is_subscribed {
                let id = params["_meta"]["io.modelcontextprotocol/subscriptionId"].to_string();
                to_modern::subscribed(&request(&legacy), &id)
            } else {
                let token = &params["progressToken"].to_string();
                let log_level = Some(LogLevel::MOST_VERBOSE);
                let audience = Audience { alias: token, progress_token: Some(token), log_level };
                to_modern::notification(&request(&legacy), audience).unwrap()
            };
            assert_eq!(parse(&modern), example);
        }
    }
}

#[test]
fn a_listen_stream_opens_and_closes_as_in_the_examples() {
    let id = r#""listen-1""#;
    for example in examples(&["SubscriptionsAcknowledgedNotification"]) {
        let filter = Filter::of(&request(&example), 10).unwrap();
        assert_eq!(parse(&to_modern::acknowledgement(&filter, id)), example);
    }
    let result = view(&parse(&to_modern::subscription_meta(id).object()));
    let call = to_modern::Call { id, method: Listen, server_info: "" };
    for example in examples(&["SubscriptionsListenResultResponse"]) {
        assert_eq!(parse(&to_modern::own_result(result, call)), example);
    }
}

#[test]
fn discover_becomes_initialize_and_back() {
    let mut discovered = results("DiscoverResult");
    for capabilities in examples(&["ServerCapabilities"]) {
        discovered.push(discovered[0].clone());
        discovered.last_mut().unwrap()["capabilities"] = capabilities;
    }
    for result in discovered {
        let Discovery::Modern(result) = Discovery::of(&response("result", &result)) else {
            panic!("not taken for modern: {result}");
        };
        for revision in Revision::LEGACY {
            let (client, offers) = (client(&json!({})), handshake::offers(result));
            let legacy = parse(&handshake::initialize_result(result, revision, &client, offers));
            assert_legacy(revision, "InitializeResult", &legacy);
            let own = view(&parse(&handshake::discover_result(view(&legacy), offers)));
            let modern = parse(&to_modern::own_result(own, modern_call(Discover)));
            assert_fits(Revision::NEWEST_MODERN, "DiscoverResultResponse", &modern);
        }
    }
}
