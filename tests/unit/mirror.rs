//! `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`.

use mcp_bridge::protocol::annotations::{Annotation, ArgumentType};
use mcp_bridge::protocol::error::RpcError;
use mcp_bridge::protocol::http::Headers;
use mcp_bridge::protocol::mirror::{self, Mirror};

use crate::support::{call, headers};

/// A call of the tool `t`, whose argument `a.b` is mirrored into `Mcp-Param-P`.
fn typed_call(arguments: &str, argument_type: ArgumentType) -> Result<Mirror<'static>, RpcError> {
    let request = call("tools/call", &format!(r#"{{"name":"t","arguments":{arguments}}}"#));
    let mut mirror = Mirror::of(&request)?;
    let annotation =
        Annotation { name: "p".into(), path: vec!["a".into(), "b".into()], argument_type };
    mirror.add_params(&request, &[annotation])?;
    Ok(mirror)
}

fn tool_call(arguments: &str) -> Result<Mirror<'static>, RpcError> {
    typed_call(arguments, ArgumentType::Any)
}

fn with_argument(value: &str) -> Result<Mirror<'static>, RpcError> {
    tool_call(&format!(r#"{{"a":{{"b":{value}}}}}"#))
}

fn sent(mirror: &Mirror<'_>) -> Headers {
    Headers::default().edited(&mirror.edits().collect::<Vec<_>>())
}

fn mismatch(problem: &str) -> Result<(), RpcError> {
    Err(RpcError::new(-32020, format!("Header mismatch: {problem}")))
}

#[test]
fn a_value_is_encoded_only_if_it_is_unsafe_or_ambiguous() {
    for (value, header) in [
        ("us-west1", "us-west1"),
        ("", ""),
        ("a b~", "a b~"),
        ("=?base64?open", "=?base64?open"),
        ("=?BASE64?YQ==?=", "=?BASE64?YQ==?="),
        ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
        (" padded ", "=?base64?IHBhZGRlZCA=?="),
        ("a ", "=?base64?YSA=?="),
        ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
        ("\u{7f}", "=?base64?fw==?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        assert_eq!(mirror::encode(value), header);
        assert_eq!(mirror::decode(header.as_bytes()).as_deref(), Some(value));
    }
}

#[test]
fn a_header_with_forbidden_bytes_or_bad_base64_has_no_value() {
    for header in ["é", "a\u{1}b", "a\u{7f}", "=?base64?YQ?=", "=?base64?Y!==?=", "=?base64?/w==?="]
    {
        assert_eq!(mirror::decode(header.as_bytes()), None, "{header:?}");
    }
    assert_eq!(mirror::decode(b"\xff"), None);
    assert_eq!(mirror::decode(b"a\tb").as_deref(), Some("a\tb"));
}

#[test]
fn three_methods_have_a_name() {
    for (method, name, header) in [
        ("tools/call", Some("é"), Some("=?base64?w6k=?=")),
        ("prompts/get", Some("é"), Some("=?base64?w6k=?=")),
        ("resources/read", Some("file:///a"), Some("file:///a")),
        ("resources/subscribe", None, None),
        // The sentinel is not defined for `Mcp-Method`.
        ("=?base64?YQ==?=", None, None),
    ] {
        let mirror = Mirror::of(&call(method, r#"{"name":"\u00e9","uri":"file:///a"}"#)).unwrap();
        let mut expected = vec![("mcp-method", method)];
        expected.extend(header.map(|header| ("mcp-name", header)));
        assert_eq!((mirror.name(), sent(&mirror)), (name, headers(&expected)));
    }
}

#[test]
fn an_argument_becomes_its_plain_text() {
    for (argument, expected) in [
        (r#""us-west1""#, Some("us-west1")),
        (r#""\n""#, Some("=?base64?Cg==?=")),
        ("true", Some("true")),
        ("false", Some("false")),
        ("-7", Some("-7")),
        ("42.0", Some("42")),
        ("1e3", Some("1000")),
        ("-0", Some("0")),
        ("9007199254740991.0", Some("9007199254740991")),
        ("-9007199254740993", Some("-9007199254740993")),
        ("1.50", Some("1.50")),
        ("null", None),
        ("{}", None),
        ("[1]", None),
    ] {
        let all = sent(&with_argument(argument).unwrap());
        assert_eq!(all.text("mcp-param-p").as_deref(), expected, "{argument}");
    }
    for absent in ["null", "{}", r#"{"b":1}"#, r#"{"a":1}"#, r#"{"a":[{"b":1}]}"#] {
        let expected = headers(&[("mcp-method", "tools/call"), ("mcp-name", "t")]);
        assert_eq!(sent(&tool_call(absent).unwrap()), expected, "{absent}");
    }
}

#[test]
fn a_body_that_gives_no_single_sendable_value_is_refused() {
    let string = |bytes: usize| format!("\"{}\"", "a".repeat(bytes));
    for (case, (mirror, code)) in [
        (Mirror::of(&call("", "{}")), Some(-32600)),
        (Mirror::of(&call(r"a\r\nb", "{}")), Some(-32600)),
        (Mirror::of(&call("tools/call", "{}")), Some(-32602)),
        (tool_call(r#"{"a":{"b":1,"b":2}}"#), Some(-32600)),
        (tool_call(r#"{"a":{},"\u0061":{"b":2}}"#), Some(-32600)),
        (tool_call(r#"{},"arguments":{}"#), Some(-32600)),
        (tool_call("[]"), Some(-32602)),
        (tool_call(r#"{"other":1,"other":2}"#), None),
        (with_argument(r#""\ud800""#), Some(-32602)),
        (with_argument(&string(32 * 1024)), None),
        (with_argument(&string(32 * 1024 + 1)), Some(-32602)),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(mirror.err().map(|error| error.code), code, "case {case}");
    }
}

#[test]
fn a_header_is_compared_after_decoding_and_an_integer_by_value() {
    for (argument, header, agrees) in [
        (r#""a""#, "a", true),
        (r#""a""#, "=?base64?YQ==?=", true),
        ("42", "42.0", true),
        ("9007199254740993", "9007199254740993", true),
        ("9007199254740993", "9007199254740992", false),
        ("1e999", "inf", false),
        ("42", "43", false),
        (r#""42""#, "42.0", false),
        (r#""a""#, "A", false),
        (r#""é""#, "é", false),
        ("true", "True", false),
        ("null", "null", false),
        ("null", "", false),
    ] {
        let checked = with_argument(argument).unwrap().check(&headers(&[("mcp-param-p", header)]));
        let expected =
            if agrees { Ok(()) } else { mismatch("mcp-param-p does not match the body") };
        assert_eq!(checked, expected, "{argument} as {header}");
    }
}

#[test]
fn a_modern_request_needs_every_header_and_a_legacy_one_none() {
    let mirror = with_argument("null").unwrap();
    let (method, name) = (("mcp-method", "tools/call"), ("mcp-name", "t"));
    for (pairs, problem) in
        [(&[name][..], "mcp-method is missing"), (&[method], "mcp-name is missing")]
    {
        assert_eq!(mirror.check(&headers(pairs)), Ok(()));
        assert_eq!(mirror.require(&headers(pairs)), mismatch(problem));
    }
    assert_eq!(mirror.require(&headers(&[method, name, ("mcp-param-other", "x")])), Ok(()));
    assert_eq!(
        mirror.require(&headers(&[method, name, ("mcp-name", "u")])),
        mismatch("mcp-name does not match the body")
    );
    assert_eq!(
        mirror.require(&headers(&[("mcp-method", "=?base64?dG9vbHMvY2FsbA==?="), name])),
        mismatch("mcp-method does not match the body")
    );
}

#[test]
fn a_body_with_no_request_allows_neither_standard_header() {
    assert_eq!(Mirror::of_nothing().check(&headers(&[("accept", "*/*")])), Ok(()));
    for name in ["mcp-method", "mcp-name"] {
        let checked = Mirror::of_nothing().check(&headers(&[(name, "")]));
        assert_eq!(checked, mismatch(&format!("{name} does not match the body")));
    }
}

#[test]
fn a_mirror_covers_only_its_own_headers() {
    let names = ["mcp-method", "mcp-name", "mcp-param-p", "mcp-param-q", "mcp-session-id"];
    assert_eq!(names.map(mirror::is_mirror), [true, true, true, true, false]);
    let mirror = with_argument("null").unwrap();
    assert_eq!(names.map(|name| mirror.covers(name)), [true, true, true, false, false]);
}

#[test]
fn the_name_of_an_unknown_method_is_left_unchecked() {
    let named = |method| headers(&[("mcp-method", method), ("mcp-name", "task-1")]);
    let unknown = Mirror::of(&call("tasks/get", r#"{"taskId":"task-1"}"#)).unwrap();
    assert_eq!((unknown.covers("mcp-name"), unknown.require(&named("tasks/get"))), (false, Ok(())));
    let known = Mirror::of(&call("tools/list", "{}")).unwrap();
    assert_eq!(known.check(&named("tools/list")), mismatch("mcp-name does not match the body"));
}

#[test]
fn an_argument_that_a_server_would_convert_is_refused() {
    use ArgumentType::*;
    for (declared, accepted, refused) in [
        (Any, &[r#""042""#, r#""True""#, "1.5"][..], &[][..]),
        (
            Integer,
            &["42", "42.0", "-0", "-7", r#""42""#, r#""0""#, "null"],
            &[r#""042""#, r#""+42""#, r#""4_2""#, r#""-0""#, r#""-""#, r#""""#, "1.5", "true"],
        ),
        (Boolean, &["true", "false", r#""true""#, "null"], &["1", r#""True""#, r#""yes""#]),
    ] {
        let code = |value: &str| {
            let arguments = format!(r#"{{"a":{{"b":{value}}}}}"#);
            typed_call(&arguments, declared).err().map(|error| error.code)
        };
        for value in accepted {
            assert_eq!(code(value), None, "{value} as {declared:?}");
        }
        for value in refused {
            assert_eq!(code(value), Some(-32602), "{value} as {declared:?}");
        }
    }
}
