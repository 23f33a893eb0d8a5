use super::fixtures::{body, content_type, forwarded, gate, headers, outcome, refusal, request};
use super::{Approved, Checked, Passage, ServerEra};
use crate::protocol::annotations::{Annotation, ArgumentType};
use crate::protocol::http;
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra::{Legacy, Modern};

const LEGACY_TO_MODERN: Passage = Passage::LEGACY_TO_MODERN;
const LEGACY_TO_DUAL_ERA: Passage = Passage::as_it_came(Legacy, ServerEra::Modern);
const LEGACY_TO_UNPROVEN: Passage = Passage::as_it_came(Legacy, ServerEra::Unproven);
const LEGACY_TO_LEGACY: Passage = Passage::as_it_came(Legacy, ServerEra::Legacy);
const MODERN_TO_MODERN: Passage = Passage::as_it_came(Modern, ServerEra::Modern);
const MODERN_TO_UNPROVEN: Passage = Passage::as_it_came(Modern, ServerEra::Unproven);
const MODERN_TO_LEGACY: Passage = Passage::translated(Modern, ServerEra::Legacy);
const MODERN_TO_UNPROVEN_LEGACY: Passage = Passage::translated(Modern, ServerEra::Unproven);
const MODERN_BEFORE_HANDSHAKE: Passage = Passage::translated(Modern, ServerEra::Modern);

const PASSAGES: [Passage; 9] = [
    LEGACY_TO_MODERN,
    LEGACY_TO_DUAL_ERA,
    LEGACY_TO_UNPROVEN,
    LEGACY_TO_LEGACY,
    MODERN_TO_MODERN,
    MODERN_TO_UNPROVEN,
    MODERN_TO_LEGACY,
    MODERN_TO_UNPROVEN_LEGACY,
    MODERN_BEFORE_HANDSHAKE,
];
const SERVED_BY_BRIDGE: [Passage; 3] =
    [MODERN_TO_LEGACY, MODERN_TO_UNPROVEN_LEGACY, MODERN_BEFORE_HANDSHAKE];

const MISMATCH: &str = "400 -32020";
const NAMED: &str = "mcp-method: tools/call | mcp-name: t";
const CANONICAL: &str = "mcp-method: tools/call | mcp-name: t | mcp-param-tenant: 42";
const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

fn cells() -> impl Iterator<Item = (Passage, bool)> {
    PASSAGES.into_iter().flat_map(|passage| [(passage, false), (passage, true)])
}

fn call() -> Request<'static> {
    request(r#""id":1,"method":"tools/call","params":{"name":"t","arguments":{"tenant":42}}"#)
}

fn annotations() -> [Annotation; 1] {
    [Annotation {
        name: "tenant".into(),
        path: vec!["tenant".into()],
        argument_type: ArgumentType::Integer,
    }]
}

/// The outcome for [`call`], whose tool is known.
fn checked((passage, policy_headers): (Passage, bool), sent: &str) -> String {
    let gate = gate(passage, policy_headers, sent);
    outcome(gate, gate.check_call(Some(&call()), Some(&annotations())))
}

#[test]
fn a_true_header_is_made_canonical_unless_no_filter_or_server_needs_it() {
    let sent =
        "mcp-method: tools/call | mcp-name: =?base64?dA==?= | mcp-name: t | mcp-param-tenant: 42.0";
    for cell in cells() {
        let expected = if cell == (MODERN_TO_LEGACY, false) { "" } else { CANONICAL };
        assert_eq!(checked(cell, sent), expected, "{cell:?}");
    }
}

#[test]
fn a_header_that_lies_is_always_refused() {
    for lie in [
        "mcp-method: tools/list",
        "mcp-name: u",
        "mcp-name: t | mcp-name: u",
        "mcp-name: =?base64?dB==?=",
        "mcp-name: =?base64?77u/dA==?=",
        "mcp-param-tenant: 7",
    ] {
        let name = lie.split(':').next().unwrap();
        let others: Vec<_> =
            CANONICAL.split(" | ").filter(|each| !each.starts_with(name)).collect();
        for cell in cells() {
            let sent = format!("{} | {lie}", others.join(" | "));
            assert_eq!(checked(cell, &sent), MISMATCH, "{cell:?}: {lie}");
        }
    }
}

#[test]
fn a_missing_header_is_demanded_or_added_or_left_to_the_server() {
    for cell in cells() {
        let expected = match cell {
            (passage, _) if SERVED_BY_BRIDGE.contains(&passage) => MISMATCH,
            (LEGACY_TO_LEGACY | MODERN_TO_MODERN, false) => NAMED,
            _ => CANONICAL,
        };
        assert_eq!(checked(cell, NAMED), expected, "{cell:?}");
    }
}

#[test]
fn a_modern_notification_needs_no_headers() {
    let gate = gate(MODERN_TO_LEGACY, true, "");
    let checked = gate.check(Some(&request(r#""method":"notifications/cancelled""#)));
    assert_eq!(outcome(gate, checked), "mcp-method: notifications/cancelled");
}

#[test]
fn an_unknown_header_stays_only_for_a_server_that_will_check_it() {
    let sent = format!("{CANONICAL} | mcp-param-x: =?base64?YQ==?=");
    for cell in cells() {
        let expected = match cell {
            (LEGACY_TO_MODERN | MODERN_TO_MODERN | MODERN_BEFORE_HANDSHAKE, _)
            | (MODERN_TO_UNPROVEN, false) => format!("{CANONICAL} | mcp-param-x: a"),
            (MODERN_TO_LEGACY, false) => String::new(),
            _ => CANONICAL.to_owned(),
        };
        assert_eq!(checked(cell, &sent), expected, "{cell:?}");
    }
}

#[test]
fn an_unknown_header_is_refused_if_it_could_be_an_argument_in_another_spelling() {
    for (value, expected) in
        [("42.0", None), ("é", None), ("1.50", Some("1.50")), ("=?base64?MS41MA==?=", Some("1.50"))]
    {
        let gate = gate(MODERN_TO_MODERN, true, &format!("mcp-param-x: {value}"));
        let expected =
            expected.map_or(MISMATCH.into(), |value| format!("{NAMED} | mcp-param-x: {value}"));
        assert_eq!(outcome(gate, gate.check(Some(&call()))), expected, "{value}");
    }
}

#[test]
fn a_method_of_an_extension_keeps_its_name() {
    let sent = "mcp-method: tasks/get | mcp-name: task-1";
    let gate = gate(MODERN_TO_MODERN, true, sent);
    assert_eq!(outcome(gate, gate.check(Some(&request(r#""id":1,"method":"tasks/get""#)))), sent);
}

#[test]
fn no_mirror_header_passes_without_a_request() {
    for (passage, policy_headers) in cells() {
        for (sent, expected) in [("mcp-method: ping", MISMATCH), ("mcp-param-x: a", "")] {
            let gate = gate(passage, policy_headers, sent);
            assert_eq!(outcome(gate, gate.check(None)), expected, "{passage:?}: {sent}");
        }
    }
}

#[test]
fn the_name_is_checked_before_the_tool_is_looked_up() {
    let name = |sent| gate(LEGACY_TO_MODERN, false, sent).check_name(&call());
    assert_eq!(name("").unwrap(), "t");
    assert_eq!(refusal(&name("mcp-name: u").unwrap_err()), MISMATCH);
}

#[test]
fn a_body_goes_unread_only_within_one_era_and_without_policy_headers() {
    for cell @ (passage, policy_headers) in cells() {
        let is_unread = gate(passage, policy_headers, "").check_unread().unwrap().is_some();
        assert_eq!(
            is_unread,
            matches!(cell, (LEGACY_TO_LEGACY | MODERN_TO_MODERN, false)),
            "{cell:?}"
        );
    }
}

#[test]
fn the_headers_of_an_unread_body_are_canonical() {
    for (passage, sent, expected) in [
        (LEGACY_TO_LEGACY, "mcp-session-id: a", Some("")),
        (LEGACY_TO_LEGACY, "mcp-name: t", None),
        (MODERN_TO_MODERN, CANONICAL, Some(CANONICAL)),
        (MODERN_TO_MODERN, "mcp-name: =?base64?dA==?= | mcp-name: u", Some("mcp-name: t")),
        (MODERN_TO_MODERN, "mcp-name: =?base64?dB==?=", Some(MISMATCH)),
        (MODERN_TO_MODERN, "mcp-param-tenant: 42.0", None),
    ] {
        let gate = gate(passage, false, sent);
        let found = gate.check_unread().transpose().map(|checked| outcome(gate, checked));
        assert_eq!(found.as_deref(), expected, "{passage:?}: {sent}");
    }
}

#[test]
fn only_a_modern_server_demands_the_parameters() {
    let checking: Vec<_> =
        PASSAGES.into_iter().filter(|each| each.is_checked_by_server()).collect();
    assert_eq!(checking, [LEGACY_TO_MODERN, MODERN_TO_MODERN, MODERN_BEFORE_HANDSHAKE]);
}

#[test]
fn a_doubtful_parameter_is_one_that_the_definition_does_not_explain() {
    for (sent, expected) in [
        ("mcp-param-x: 42.0", true),
        ("mcp-param-x: 42", false),
        ("mcp-param-tenant: 42.0", false),
        ("mcp-name: =?base64?77u/dA==?=", false),
    ] {
        let gate = gate(MODERN_TO_MODERN, true, sent);
        assert_eq!(gate.has_doubtful_param(&annotations()), expected, "{sent}");
    }
}

#[test]
fn a_body_that_a_server_could_read_differently_is_refused() {
    const UNSUPPORTED: Option<&str> = Some("415 -32600");
    for passage in PASSAGES {
        let is_translated = passage == LEGACY_TO_MODERN || SERVED_BY_BRIDGE.contains(&passage);
        for (sent, text, expected) in [
            ("content-type: application/json; charset=utf-8", PING, None),
            (
                "content-type: application/json; charset=ISO-8859-1",
                PING,
                UNSUPPORTED.filter(|_| !is_translated),
            ),
            ("content-type: application/json; charset=utf-7", PING, UNSUPPORTED),
            ("content-type: text/plain; charset=utf-7", PING, UNSUPPORTED),
            ("content-type: application/json | content-encoding: gzip", "?", UNSUPPORTED),
            ("", "{\0}\0", Some("400 -32700")),
            ("", &format!("[{PING},{PING}]"), Some("400 -32600")),
        ] {
            let body = body(text);
            let parsed = body.parse().unwrap();
            let refused = gate(passage, true, sent).read(&parsed).err().map(|stop| refusal(&stop));
            assert_eq!(refused.as_deref(), expected, "{passage:?}: {sent}");
        }
    }
}

#[test]
fn a_translated_request_is_framed_anew_and_asks_for_a_readable_response() {
    let sent = "transfer-encoding: chunked | last-event-id: 1 | accept-encoding: br | accept: */*";
    let gate = gate(LEGACY_TO_MODERN, false, sent);
    let approved = gate.translated(gate.check(Some(&call())).unwrap(), "{}".into());
    assert!(approved.is_translated);
    let expected = format!(
        ":method: POST | :authority: a.test | :path: /mcp | {NAMED} | content-length: 2 | \
         accept-encoding: identity | accept: application/json, text/event-stream | \
         content-type: application/json"
    );
    assert_eq!(forwarded(gate, approved), headers(&expected));
}

#[test]
fn a_translated_request_is_labelled_as_json_unless_it_could_be_a_forged_form() {
    for (sent, expected) in [
        ("", Some(http::JSON)),
        ("content-type: application/json; charset=utf-7 | origin: null", Some(http::JSON)),
        (":method: GET | origin: null", Some(http::JSON)),
        ("content-type: text/plain", Some("text/plain")),
        ("origin: null", None),
    ] {
        assert_eq!(
            content_type(gate(LEGACY_TO_MODERN, false, sent)).as_deref(),
            expected,
            "{sent}"
        );
    }
}

#[test]
fn a_message_of_the_bridges_own_has_only_its_method() {
    let gate = gate(LEGACY_TO_MODERN, false, CANONICAL);
    let (edits, body) = gate.own_message(Method::Discover.as_str(), None, "{}".into()).into_parts();
    assert_eq!(outcome(gate, Ok(Checked(edits))), "mcp-method: server/discover");
    assert_eq!(body.as_deref(), Some(&b"{}"[..]));
}

#[test]
fn an_approved_request_takes_no_edit_of_a_mirror_header() {
    let approved = Checked(Vec::new()).untranslated(Some(&body(PING)));
    assert!(!approved.is_translated);
    let edits = [http::set("mcp-name", "u"), http::set("a", "b"), http::unset("mcp-param-tenant")];
    assert_eq!(approved.with(edits).into_parts(), (vec![http::set("a", "b")], Some(PING.into())));
}

#[test]
fn policy_has_seen_a_request_only_if_it_has_seen_each_of_its_headers() {
    for policy_headers in [false, true] {
        let gate = gate(LEGACY_TO_MODERN, policy_headers, "");
        let named = gate.check(Some(&call())).unwrap();
        let full = gate.check_call(Some(&call()), Some(&annotations())).unwrap();
        let has_seen = |seen: &Checked, next: &Checked| {
            gate.has_policy_seen(seen, &next.clone().untranslated(None))
        };
        assert!(has_seen(&named, &named) && has_seen(&full, &full));
        assert!(!has_seen(&Checked::default(), &named) && !has_seen(&named, &full));
        assert_eq!(has_seen(&full, &named), !policy_headers);
    }
}

#[test]
fn a_check_counts_the_memory_of_its_edits() {
    assert_eq!(Checked(vec![http::set("abc", "de"), http::unset("fg")]).heap_bytes(), 7);
}

#[test]
fn a_held_call_keeps_nothing_of_its_retry_posts_headers_but_the_scheme() {
    let retry_post = gate(
        LEGACY_TO_MODERN,
        false,
        ":scheme: https | authorization: other | cookie: c | mcp-name: u",
    );
    let held = headers(
        ":method: POST | :authority: a.test | :path: /mcp | authorization: own | mcp-name: t",
    );
    let sent = forwarded(retry_post, Approved::of_held_call(retry_post.headers, &held, Vec::new()));
    assert_eq!(sent, headers(":scheme: https").or(&held));
}
