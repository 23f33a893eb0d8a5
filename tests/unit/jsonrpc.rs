//! JSON-RPC messages and errors.

use mcp_bridge::protocol::error::{self, RpcError};
use mcp_bridge::protocol::json::{Json, SyntaxError};
use mcp_bridge::protocol::jsonrpc::{self, Message};
use mcp_bridge::protocol::method::Method;

use crate::support::{call, json, message, request, response};

#[test]
fn what_is_not_json_rpc_is_an_invalid_request() {
    let no_outcome = "a message needs a method, a result object or an error";
    for (text, why) in [
        ("[]".into(), "a message must be an object"),
        (r#"{"id":1,"method":"a"}"#.into(), r#""jsonrpc" must be "2.0""#),
        (r#"{"jsonrpc":2.0,"method":"a"}"#.into(), r#""jsonrpc" must be "2.0""#),
        (message(r#""method":1"#), r#""method" must be a string"#),
        (
            message(r#""id":null,"method":"a""#),
            r#""id" must be a string or a number, of at most 1 KiB"#,
        ),
        (
            message(r#""id":[1],"method":"a""#),
            r#""id" must be a string or a number, of at most 1 KiB"#,
        ),
        (message(r#""method":"a","params":[]"#), r#""params" must be an object"#),
        (message(r#""id":1"#), no_outcome),
        (message(r#""id":1,"result":[]"#), no_outcome),
        (message(r#""id":1,"error":{"code":"1"}"#), no_outcome),
        (message(r#""id":1,"result":{},"error":{"code":1}"#), no_outcome),
    ] {
        let expected = RpcError::new(-32600, format!("Not JSON-RPC: {why}"));
        assert_eq!(Message::parse(json(&text)).err(), Some(expected), "{text}");
    }
    assert_eq!(
        Message::parse(json(&message(r#""method":"a","Method":"b""#))).err(),
        Some(RpcError::new(
            -32600,
            r#"Ambiguous request: the key "method" is repeated, or written in another letter case"#
        ))
    );
}

#[test]
fn a_request_is_read_through_escapes_and_null_is_absent() {
    let read = request(r#""id":"","method":"tools\/call","params":{"a":null,"_meta":{"k":2}}"#);
    assert_eq!((read.method, &*read.method_name), (Method::CallTool, "tools/call"));
    let parts = [read.id, read.param("a"), read.meta("k"), read.meta("a")];
    assert_eq!(parts.map(|part| part.map(Json::raw)), [Some(r#""""#), None, Some("2"), None]);
    let bare = request(r#""method":"a","params":null"#);
    assert!(bare.id.is_none() && bare.params.is_none());
}

#[test]
fn a_text_parameter_is_one_string() {
    for (params, expected) in [
        (r#"{"name":"\u0061"}"#, Ok("a".into())),
        (r#"{"name":1}"#, Err(-32602)),
        ("{}", Err(-32602)),
        ("null", Err(-32602)),
        (r#"{"name":"a","name":"a"}"#, Err(-32600)),
    ] {
        assert_eq!(call("a", params).text_param("name").map_err(|error| error.code), expected);
    }
}

#[test]
fn a_response_has_a_result_or_an_error() {
    let failed = response(r#""id":1,"result":null,"error":{"code":-5,"message":"no"}"#);
    assert_eq!((failed.error_code(), failed.error_message()), (Some(-5), Some("no".into())));
    let done = response(r#""id":1,"result":{"code":-5,"message":"no"},"error":null"#);
    assert_eq!((done.error_code(), done.error_message()), (None, None));
}

#[test]
fn a_response_answers_its_id_in_any_spelling() {
    for (own, asked, expected) in [
        ("1", "1", true),
        ("1", "1.0", true),
        ("9007199254740992", "9007199254740993", true),
        (r#""é/""#, r#""\u00e9\/""#, true),
        ("1", "2", false),
        ("1", r#""1""#, true),
        (r#""1""#, "1", true),
        (r#""2""#, "1", false),
        (r#""a""#, r#""b""#, false),
        ("null", "1", false),
    ] {
        let answers = response(&format!(r#""id":{own},"result":{{}}"#)).answers(asked);
        assert_eq!(answers, expected, "{own} for {asked}");
    }
    assert!(response(r#""id":null,"error":{"code":1}"#).answers("1"));
    assert!(response(r#""error":{"code":1}"#).answers("1"));
    assert!(!response(r#""id":2,"error":{"code":1}"#).answers("1"));
}

#[test]
fn an_id_is_readable_only_if_it_is_valid_and_alone() {
    for (text, expected) in [
        (r#"{"id":0,"method":1}"#, Some("0")),
        (r#"{"id":"a"}"#, Some(r#""a""#)),
        (r#"{"id":true}"#, None),
        (r#"{"id":1,"id":2}"#, None),
        ("[1]", None),
    ] {
        assert_eq!(jsonrpc::readable_id(json(text)).map(Json::raw), expected, "{text}");
    }
}

#[test]
fn messages_are_written_with_their_ids_untouched() {
    let syntax = RpcError::from(SyntaxError::Unexpected(3));
    for (written, members) in [
        (
            jsonrpc::request(Some("1.0"), Method::Ping, "{}"),
            r#""id":1.0,"method":"ping","params":{}"#,
        ),
        (jsonrpc::result(r#""a""#, "{}"), r#""id":"a","result":{}"#),
        (
            jsonrpc::cancellation("7"),
            r#""method":"notifications/cancelled","params":{"requestId":7}"#,
        ),
        (
            jsonrpc::error(None, &syntax),
            r#""error":{"code":-32700,"message":"The request body is not valid JSON at byte 3"}"#,
        ),
        (
            jsonrpc::error(Some("0"), &RpcError::method_not_found("a\"b")),
            r#""id":0,"error":{"code":-32601,"message":"Method not found: a\"b"}"#,
        ),
    ] {
        assert_eq!(written, message(members));
    }
}

#[test]
fn an_unsupported_version_names_both_sides() {
    assert_eq!(
        RpcError::unsupported_version("1900-01-01").to_json(),
        r#"{"code":-32022,"message":"Unsupported protocol version","data":{"supported":["2026-07-28"],"requested":"1900-01-01"}}"#
    );
}

#[test]
fn each_modern_error_has_its_status() {
    assert_eq!([error::HEADER_MISMATCH, error::MISSING_CAPABILITY], [-32020, -32021]);
    let codes = [-32601, -32603, -32700, -32600, -32602, -32020, -32021, -32022];
    assert_eq!(codes.map(error::modern_status), [404, 500, 400, 400, 400, 400, 400, 400]);
}

#[test]
fn an_excerpt_is_at_most_128_bytes_of_whole_characters() {
    assert_eq!(error::excerpt("short"), "short");
    assert_eq!(error::excerpt(&"a".repeat(129)), "a".repeat(128));
    assert_eq!(error::excerpt(&"世".repeat(43)), "世".repeat(42));
}

#[test]
fn an_id_has_at_most_1_kib() {
    for (length, is_valid) in [(1022, true), (1023, false)] {
        let text = format!(r#"{{"jsonrpc":"2.0","method":"ping","id":"{}"}}"#, "x".repeat(length));
        assert_eq!(Message::parse(json(&text)).is_ok(), is_valid);
    }
}
