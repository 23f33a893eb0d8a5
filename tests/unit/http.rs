//! Headers, and the rules of RFC 9110 that the transport leans on.

use mcp_bridge::flows::Credentials;
use mcp_bridge::protocol::http::{self, Headers};
use mcp_bridge::state;

use crate::support::headers;

#[test]
fn a_repeated_header_keeps_its_values_in_order() {
    let all = || headers(&[("a", "1"), ("b", "2"), ("a", "3")]);
    assert_eq!(all().all("a").collect::<Vec<_>>(), [b"1", b"3"]);
    assert_eq!(all().text("a").as_deref(), Some("1"));
    assert_eq!((all().has("b"), all().has("c")), (true, false));
    assert_eq!(all().with("a", "4"), headers(&[("b", "2"), ("a", "4")]));
    assert_eq!(all().filtered(|name| name == "b"), headers(&[("b", "2")]));
    assert_eq!(headers(&[("b", "0")]).or(&all()), headers(&[("b", "0"), ("a", "1"), ("a", "3")]));
    let edits = [http::unset("b"), http::set("a", "5"), http::set("c", "")];
    assert_eq!(all().edited(&edits), headers(&[("a", "5"), ("c", "")]));
    assert_eq!(Headers::default().with("a", *b"x\xff").text("a").as_deref(), Some("x\u{fffd}"));
}

#[test]
fn any_name_and_any_value_survive() {
    for byte in 0..=u8::MAX {
        let name = format!("{}x", char::from(byte).to_ascii_lowercase());
        let all = Headers::default().with(&name, [byte]).with("other", "1").filtered(|_| true);
        assert_eq!(all.all(&name).collect::<Vec<_>>(), [[byte]], "{name:?}");
        assert!(all.iter().any(|header| header == (&name, &[byte])), "{name:?}");
        assert_eq!(all.edited(&[http::unset(name)]), headers(&[("other", "1")]));
    }
}

#[test]
fn an_edit_differs_unless_it_leaves_the_same_values() {
    let all = headers(&[("once", "1"), ("twice", "1"), ("twice", "1")]);
    for (edit, differs) in [
        (http::set("once", "1"), false),
        (http::unset("absent"), false),
        (http::set("once", "2"), true),
        (http::set("twice", "1"), true),
        (http::set("absent", ""), true),
        (http::unset("once"), true),
    ] {
        assert_eq!(all.differs(&edit), differs, "{edit:?}");
    }
}

#[test]
fn numbers_are_read_only_if_well_formed() {
    let good = headers(&[(":status", "404"), ("content-length", "12")]);
    assert_eq!((good.status(), good.content_length()), (404, Some(12)));
    let bad = headers(&[(":status", "ok"), ("content-length", "-1")]);
    assert_eq!((bad.status(), bad.content_length()), (0, None));
}

#[test]
fn a_media_type_ignores_case_and_parameters() {
    for (value, is_json) in [
        ("application/json", true),
        ("Application/JSON ; charset=utf-8", true),
        ("application/json; malformed", true),
        ("application/json-seq", false),
        ("text/plain; x=application/json", false),
    ] {
        assert_eq!(headers(&[("content-type", value)]).has_media_type(http::JSON), is_json);
    }
}

#[test]
fn any_coding_but_identity_is_compression() {
    for (value, expected) in [("gzip", true), ("br", true), ("Identity", false), ("", false)] {
        assert_eq!(headers(&[("content-encoding", value)]).is_compressed(), expected, "{value}");
    }
}

#[test]
fn a_body_is_plain_unless_compressed_or_in_another_charset() {
    for (name, value, expected) in [
        ("content-type", "application/json", true),
        ("content-type", "application/json; Charset=\"UTF-8\"", true),
        ("content-type", "application/json;charset=utf8;x=y", true),
        ("content-type", "application/json; charset=utf-16", false),
        ("content-type", "application/json; charset=utf-8; charset = utf-7", false),
        ("content-encoding", "gzip", false),
        ("accept", "*/*", true),
    ] {
        assert_eq!(headers(&[(name, value)]).is_plain_utf8(), expected, "{value}");
    }
}

#[test]
fn no_spelling_of_another_charset_is_plain() {
    for parameters in [
        r#"CHARSET="UTF-7""#,
        "charset = utf-7",
        r#"charset="utf\-7""#,
        "charset=utf-_7",
        "charset=",
        r#"a=";"; charset=utf-7"#,
        r#"a="; charset=utf-7""#,
        "charset*=utf-7",
        "charset=utf-7; charset=utf-8",
        "charset=utf-8; charset=utf-7",
    ] {
        let value = format!("application/json; {parameters}");
        assert!(!headers(&[("content-type", &value)]).is_plain_utf8(), "{value}");
        let repeated = [("content-type", "application/json"), ("content-type", &value)];
        assert!(!headers(&repeated).is_plain_utf8(), "{value}");
    }
}

#[test]
fn a_content_type_that_does_not_parse_is_not_plain() {
    for value in [&b""[..], b"json", b"application/json; x", b"a/b,a/b", b"a/b; x=\"\xff\""] {
        assert!(!Headers::default().with("content-type", value).is_plain_utf8(), "{value:?}");
    }
}

#[test]
fn the_size_of_headers_is_that_of_their_names_and_values() {
    assert_eq!(headers(&[("ab", "123"), ("c", "45")]).bytes(), 8);
}

#[test]
fn headers_cross_a_queue_unchanged() {
    let sent = headers(&[("a", "1"), ("b", ""), ("a", "3")]).with("c", *b"\xff");
    let sent = Credentials { headers: sent, query: String::new() };
    assert_eq!(state::decode(&state::encode(&sent)), Some(sent));
}

#[test]
fn a_stream_is_accepted_only_by_name_and_with_some_weight() {
    for (values, expected) in [
        (&["application/json, text/event-stream"][..], true),
        (&["application/json", "Text/Event-Stream;q=0.1"], true),
        (&["application/json;q=0, text/event-stream;v=0"], true),
        (&["*; q=.2, text/event-stream"], true),
        (&[r#"text/plain; x="a,text/event-stream,b""#, "text/event-stream+json"], false),
        (&["text/event-stream;q=0"], false),
        (&["text/event-stream; Q=0.000, */*"], false),
        (&["application/json"], false),
        (&["*/*", "text/*"], false),
        (&[], false),
    ] {
        let accept: Vec<_> = values.iter().map(|&value| ("accept", value)).collect();
        assert_eq!(headers(&accept).accepts_event_stream(), expected, "{values:?}");
    }
}

#[test]
fn framing_headers_are_those_of_one_message_or_hop() {
    let framing = ":path x-envoy-internal content-length transfer-encoding connection te expect";
    for name in framing.split(' ') {
        assert!(http::is_framing(name), "{name}");
    }
    for name in ["authorization", "cookie", "content-type", "x-request-id"] {
        assert!(!http::is_framing(name), "{name}");
    }
}

#[test]
fn a_target_splits_at_its_first_question_mark() {
    for (target, path, query) in [("/mcp", "/mcp", ""), ("/mcp?a=?b", "/mcp", "a=?b")] {
        assert_eq!(http::split_target(target), (path, query));
        assert_eq!(http::join_target(path, query), target);
    }
}

#[test]
fn a_host_name_has_no_port() {
    for (authority, host) in
        [("a.test", "a.test"), ("a.test:80", "a.test"), ("[::1]", "[::1]"), ("[::1]:80", "[::1]")]
    {
        assert_eq!(http::host_name(authority), host);
    }
}

#[test]
fn a_token_has_no_delimiter_space_or_control() {
    for byte in 0..=u8::MAX {
        let is_tchar = byte.is_ascii_graphic() && !br#""(),/:;<=>?@[\]{}"#.contains(&byte);
        assert_eq!(http::is_token(&format!("a{}", char::from(byte))), is_tchar, "{byte:#x}");
    }
    assert!(!http::is_token(""));
}
