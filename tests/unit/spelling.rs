//! What can be said of a mirror header without the tool's definition.

use mcp_bridge::protocol::http::{self, Headers};
use mcp_bridge::protocol::mirror;
use mcp_bridge::protocol::spelling::{self, Spelling};

use crate::support::call;

const PARAM: &str = "mcp-param-p";

#[derive(Debug, PartialEq)]
enum Outcome {
    Kept,
    Respelled(String),
    Doubtful(String),
    Refused(i32),
}
use Outcome::*;

fn outcome(name: &'static str, values: &[impl AsRef<[u8]>]) -> Outcome {
    let mut headers = Headers::default();
    values.iter().for_each(|value| headers.add(name, value));
    match spelling::of(&headers, name) {
        Ok(Spelling::Certain(None)) => Kept,
        Ok(Spelling::Certain(Some(edit))) => {
            let value = edit.1.as_deref().unwrap().to_owned();
            assert_eq!(edit, http::set(name, value.clone()));
            Respelled(value)
        }
        Ok(Spelling::Doubtful(text)) => Doubtful(text),
        Err(error) => Refused(error.code),
    }
}

fn may_misstate(text: &str, arguments: &str) -> bool {
    let params = format!(r#"{{"name":"t","arguments":{arguments}}}"#);
    spelling::may_misstate(text, &call("tools/call", &params))
}

#[test]
fn a_header_gets_its_one_canonical_spelling() {
    for name in [mirror::NAME, PARAM] {
        for (values, expected) in [
            (&["a"][..], Kept),
            (&["=?base64?w6k=?="], Kept),
            (&["=?base64?YQ==?="], Respelled("a".into())),
            (&["=?base64??="], Respelled("".into())),
            (&["a\tb"], Respelled("=?base64?YQli?=".into())),
            (&["a", "a"], Respelled("a".into())),
            (&["a", "b"], Respelled("a".into())),
        ] {
            assert_eq!(outcome(name, values), expected, "{name}: {values:?}");
        }
    }
}

#[test]
fn the_method_is_never_in_base64() {
    assert_eq!(outcome(mirror::METHOD, &["=?base64?YQ==?="]), Kept);
    assert_eq!(outcome(mirror::METHOD, &["ping", "tools/call"]), Respelled("ping".into()));
    assert_eq!(outcome(mirror::METHOD, &[b"\xe9"]), Refused(-32020));
}

#[test]
fn latin_1_and_sloppy_base64_are_refused() {
    for value in [&b"\xe9"[..], b"=?base64?YR==?=", b"=?base64?YQ?="] {
        assert_eq!(outcome(mirror::NAME, &[value]), Refused(-32020), "{value:?}");
    }
}

#[test]
fn only_a_name_may_be_plain_utf8() {
    assert_eq!(outcome(mirror::NAME, &["é"]), Respelled("=?base64?w6k=?=".into()));
    assert_eq!(outcome(PARAM, &["é"]), Refused(-32020));
}

#[test]
fn a_leading_byte_order_mark_is_doubtful_whatever_the_body() {
    let text = "\u{feff}a";
    for name in [mirror::NAME, PARAM] {
        assert_eq!(outcome(name, &[mirror::encode(text)]), Doubtful(text.into()));
    }
    assert!(may_misstate(text, "{}"));
}

#[test]
fn a_parameter_that_may_be_an_integer_in_another_spelling_is_doubtful() {
    for text in ["42.0", "042", "+42", "-0", "4_2", "0-42", "4.2e1", "1E3", " 42", "\u{a0}42"] {
        let header = [mirror::encode(text)];
        assert_eq!(outcome(PARAM, &header), Doubtful(text.into()));
        assert_eq!(outcome(mirror::NAME, &header), Kept, "{text}");
    }
    for text in ["42", "-42", "0", "", "-", "e", "v1.0", "4 2"] {
        assert_eq!(outcome(PARAM, &[text]), Kept, "{text}");
    }
}

#[test]
fn a_doubtful_number_may_misstate_only_an_integer_of_its_value() {
    for (text, arguments, expected) in [
        ("42.0", r#"{"a":42}"#, true),
        (" 042", r#"{"a":"x","b":{"c":4.2e1}}"#, true),
        ("-0", r#"{"a":0}"#, true),
        ("41.99999999999999999999", r#"{"a":42}"#, true),
        ("42.0", r#"{"a":43}"#, false),
        ("42.0", r#"{"a":"42.0"}"#, false),
        ("42.0", r#"{"a":[42]}"#, false),
        ("42.0", "null", false),
        ("1.5", r#"{"a":1.5}"#, false),
        ("2026-07-28", r#"{"a":2026}"#, false),
    ] {
        assert_eq!(may_misstate(text, arguments), expected, "{text} for {arguments}");
    }
}

#[test]
fn arguments_over_64_kib_are_assumed_to_hold_the_integer() {
    let of_size = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8));
    assert!(!may_misstate("42.0", &of_size(65_536)));
    assert!(may_misstate("42.0", &of_size(65_537)));
}
