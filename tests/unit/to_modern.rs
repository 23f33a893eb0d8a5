//! A legacy server's messages, as a modern client gets them.

use mcp_bridge::protocol::listen::Filter;
use mcp_bridge::protocol::method::Method::*;
use mcp_bridge::translate::to_modern::{self, Audience, Call};

use crate::support::{json, level, lists, message, notice, request, response};

#[test]
fn a_result_gains_what_2026_07_28_requires() {
    let server = r#"{"name":"s"}"#;
    for (method, server_info, result, expected) in [
        (CallTool, "", r#"{"n":1.0}"#, r#"{"n":1.0,"resultType":"complete"}"#),
        (CallTool, "", r#"{"resultType":"input_required"}"#, r#"{"resultType":"complete"}"#),
        (ReadResource, "", "{}", r#"{"resultType":"complete","ttlMs":0,"cacheScope":"private"}"#),
        (
            ListPrompts,
            "",
            r#"{"ttlMs":5}"#,
            r#"{"ttlMs":5,"resultType":"complete","cacheScope":"private"}"#,
        ),
        (Other, server, "{}", r#"{"resultType":"complete","_meta":{"@serverInfo":{"name":"s"}}}"#),
        (
            Other,
            server,
            r#"{"_meta":null}"#,
            r#"{"_meta":{"@serverInfo":{"name":"s"}},"resultType":"complete"}"#,
        ),
        (
            Other,
            server,
            r#"{"_meta":{"@serverInfo":1,"k":2}}"#,
            r#"{"_meta":{"k":2,"@serverInfo":{"name":"s"}},"resultType":"complete"}"#,
        ),
        (
            ListTools,
            "",
            r#"{"tools":[{"execution":{},"name":"t"}]}"#,
            r#"{"tools":[{"name":"t"}],"resultType":"complete","ttlMs":0,"cacheScope":"private"}"#,
        ),
    ] {
        let call = Call { id: "7", method, server_info };
        let expected = message(&format!(r#""id":7,"result":{expected}"#));
        let sent = response(&format!(r#""id":"alias","result":{result}"#));
        assert_eq!(to_modern::response(&sent, call), expected);
        assert_eq!(to_modern::own_result(json(result), call), expected);
    }
}

#[test]
fn the_codes_that_2026_07_28_forbids_are_replaced() {
    for (legacy, modern) in [(-32002, -32602), (-32042, -32603), (-32601, -32601), (5, 5)] {
        let error =
            |id, code| format!(r#""id":{id},"error":{{"code":{code},"data":{{"uri":"u"}}}}"#);
        let call = Call { id: "7", method: ReadResource, server_info: "{}" };
        assert_eq!(
            to_modern::response(&response(&error(1, legacy)), call),
            message(&error(7, modern))
        );
    }
}

#[test]
fn progress_reaches_only_its_own_request_under_its_own_token() {
    let progress =
        |token| notice("progress", &format!(r#"{{"progressToken":{token},"progress":1}}"#));
    for (sent, own, expected) in [
        (r#""alias""#, Some("0"), Some("0")),
        (r#""other""#, Some("0"), None),
        (r#""alias""#, None, None),
    ] {
        let audience = Audience { alias: r#""alias""#, progress_token: own, log_level: None };
        assert_eq!(
            to_modern::notification(&progress(sent), audience).as_deref(),
            expected.map(|token| progress(token).json.raw())
        );
    }
}

#[test]
fn a_log_message_needs_a_request_for_its_level() {
    for (sent, asked, passes) in [
        ("error", level("warning"), true),
        ("warning", level("warning"), true),
        ("notice", level("warning"), false),
        ("loud", level("debug"), false),
        ("emergency", None, false),
    ] {
        let log = notice("message", &format!(r#"{{"level":"{sent}"}}"#));
        let audience = Audience { alias: "1", progress_token: None, log_level: asked };
        assert_eq!(
            to_modern::notification(&log, audience).as_deref(),
            passes.then_some(log.json.raw())
        );
    }
}

#[test]
fn of_other_notifications_only_unknown_ones_pass() {
    let audience = Audience { alias: "1", progress_token: Some("1"), log_level: level("debug") };
    for (method, passes) in [
        ("custom", true),
        ("tasks/status", false),
        ("elicitation/complete", false),
        ("tools/list_changed", false),
        ("cancelled", false),
    ] {
        let sent = notice(method, "{}");
        assert_eq!(
            to_modern::notification(&sent, audience).as_deref(),
            passes.then_some(sent.json.raw())
        );
    }
}

#[test]
fn a_subscribed_notification_names_its_listen_request() {
    for (sent, expected) in [
        ("", r#"{"_meta":{"@subscriptionId":7}}"#),
        (r#","params":null"#, r#"{"_meta":{"@subscriptionId":7}}"#),
        (r#","params":{"uri":"u"}"#, r#"{"uri":"u","_meta":{"@subscriptionId":7}}"#),
        (r#","params":{"_meta":{"k":1}}"#, r#"{"_meta":{"k":1,"@subscriptionId":7}}"#),
    ] {
        let tagged = to_modern::subscribed(&request(&format!(r#""method":"a"{sent}"#)), "7");
        assert_eq!(tagged, message(&format!(r#""method":"a","params":{expected}"#)));
    }
}

#[test]
fn the_acknowledgement_lists_what_is_honoured() {
    let honoured = Filter { lists: lists("tools"), uris: vec!["u".into()] };
    assert_eq!(
        to_modern::acknowledgement(&honoured, r#""l""#),
        message(
            r#""method":"notifications/subscriptions/acknowledged","params":{"_meta":{"@subscriptionId":"l"},"notifications":{"toolsListChanged":true,"resourceSubscriptions":["u"]}}"#
        )
    );
}
