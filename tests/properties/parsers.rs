//! The parsers of JSON, event streams, session ids and queue messages.

use std::cell::Cell;

use mcp_bridge::host::queue;
use mcp_bridge::protocol::http;
use mcp_bridge::protocol::json::{Document, MAX_DEPTH};
use mcp_bridge::protocol::jsonrpc::Message;
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::state::encode;
use mcp_bridge::state::session_id::{Negotiated, SessionId};
use mcp_bridge::translate::declaration::Declaration;
use mcp_bridge::translate::envelope::{self, Envelope};
use mcp_bridge::translate::to_legacy::{self, Call};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::checks::{Dice, json, messages, session_id, sse};
use crate::formats;
use crate::generate::{self, choices, for_all, json_object, json_string, nearly};

/// Tries `accepts` on inputs of which a good part must pass, and a good part fail.
fn for_both_verdicts<S: Strategy>(cases: u32, inputs: S, accepts: impl Fn(S::Value) -> bool) {
    let accepted = Cell::new(0);
    for_all(cases, inputs, |input| accepted.set(accepted.get() + u32::from(accepts(input))));
    assert!((cases / 20..cases - cases / 20).contains(&accepted.get()), "{accepted:?} of {cases}");
}

#[test]
fn the_scanner_reads_valid_json_as_serde_json_does() {
    for_all(300, generate::json(), |text| assert!(json::reads_like_serde(text.as_bytes())));
}

#[test]
fn the_scanner_refuses_what_serde_json_refuses() {
    let damaged = nearly(generate::json().prop_map(String::into_bytes));
    for_both_verdicts(500, damaged, |bytes| json::reads_like_serde(&bytes));
    let tokens = b"{ } [ ] , : \"k\": \" \\ u 0 1 - + . e true nul \xef\xbb\xbf \x0c";
    let soup = vec(select(tokens.split(|&byte| byte == b' ').collect::<Vec<_>>()), 0..4);
    for_both_verdicts(3000, soup, |tokens| json::reads_like_serde(&tokens.concat()));
}

#[test]
fn a_long_string_is_read_alike_wherever_its_blocks_end() {
    let pieces: [&[u8]; 7] = [b"\\", b"\"", b"n", b"t", b"u00e9", b"\x1f", b" "];
    let runs = (0..pieces.len().pow(4)).map(|number| {
        [0, 1, 2, 3].map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]).concat()
    });
    let mut accepted = 0;
    for run in runs {
        for offset in 10..=17 {
            let text = [b"\"", &b"a".repeat(offset)[..], &run, &[b'a'; 140], b"\""].concat();
            let is_valid = serde_json::from_slice::<String>(&text).is_ok();
            assert_eq!(Document::parse(&text).is_ok(), is_valid, "{}", text.escape_ascii());
            accepted += usize::from(is_valid);
        }
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn depth_is_the_one_limit_of_the_scanner() {
    for (opener, closer) in [("[", "]"), ("{\"k\":", "}")] {
        for depth in [MAX_DEPTH, MAX_DEPTH + 1, 100_000] {
            let text = [opener.repeat(depth), "0".to_owned(), closer.repeat(depth)].concat();
            assert_eq!(json::reads_like_serde(text.as_bytes()), depth == MAX_DEPTH);
        }
    }
}

#[test]
fn a_splice_changes_no_byte_outside_its_edits() {
    for_all(400, (generate::json(), choices(200)), |(text, choices)| {
        json::splices_only_what_is_edited(text.as_bytes(), &mut Dice(&choices));
    });
}

fn translated(text: &str, translate: impl Fn(Message<'_>) -> String) -> String {
    translate(Message::parse(Document::parse(text.as_bytes()).unwrap().root()).unwrap())
}

#[test]
fn a_translation_changes_no_byte_of_the_payload() {
    for_all(100, generate::json(), |payload| {
        let call = |meta: &str| {
            format!(
                r#"{{ "x": {payload}, "params": {{"arguments": {{"a": {payload}}}, "_meta": {{"y": {payload}{meta}}} }}, "method": "tools/call", "id": 1.0, "jsonrpc": "2.0" }}"#
            )
        };
        let modern = translated(&call(""), |message| {
            let Message::Request(request) = message else { panic!("not a request") };
            Envelope::new(&Declaration::default(), false, None).wrap(&request).unwrap()
        });
        let envelope = r#","io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}"#;
        assert_eq!(modern, call(envelope));
        let legacy = translated(&modern, |message| {
            let Message::Request(request) = message else { panic!("not a request") };
            envelope::unwrap(&request, "1.0")
        });
        assert_eq!(legacy, call(""));

        let result = |modern: &str| {
            format!(
                r#"{{"result": {{ "content": [], "structuredContent": {{"a": {payload}}}{modern}, "z": {payload} }}, "id": 1.0, "jsonrpc": "2.0"}}"#
            )
        };
        let legacy = translated(&result(r#", "resultType": "complete", "ttlMs": 0"#), |message| {
            let Message::Response(response) = message else { panic!("not a response") };
            let (method, revision) = (Method::CallTool, Revision::NEWEST_LEGACY);
            to_legacy::response(
                &response,
                Call { id: "1.0", method, revision, wraps_output: false },
            )
        });
        assert_eq!(legacy, result(""));
    });
}

#[test]
fn any_split_of_an_event_stream_gives_the_same_events() {
    let words = "data:|data: |data|event: |event:message|id: 1|:| |{\"a\": 1}|é|\u{feff}|\n|\n|\n\n|\r|\r\n|\r\n\r\n";
    let stream = vec(select(words.split('|').collect::<Vec<_>>()), 0..40);
    let stream = nearly(stream.prop_map(|words| words.concat().into_bytes()));
    for_all(1500, (stream, choices(24)), |(stream, choices)| {
        sse::frames_alike_however_split(&stream, &mut Dice(&choices));
        sse::writes_one_event(&String::from_utf8_lossy(&stream));
    });
}

fn named(names: &[&str]) -> impl Strategy<Value = String> + use<> {
    let known = select(names.iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>());
    prop_oneof![3 => known, 1 => json_string(60)]
}

#[test]
fn a_session_id_holds_any_declaration_and_shows_any_damage() {
    let text = || prop_oneof![json_string(40), json_string(400)];
    let control = (0..400_usize).prop_map(|count| format!("\"{}\"", "\\u0001".repeat(count)));
    let info_keys = named(&["name", "version", "title", "icons", "description"]);
    let info = json_object(info_keys, prop_oneof![text(), control], 5);
    let settings = json_object(
        named(&["tools", "url"]),
        text().prop_map(|text| format!("{{\"v\":{text}}}")),
        6,
    );
    let capability_keys =
        named(&["experimental", "extensions", "roots", "sampling", "elicitation"]);
    let capabilities = json_object(capability_keys, settings, 6);
    for_all(250, (info, capabilities, choices(24)), |(info, capabilities, choices)| {
        let [info, capabilities] =
            [&info, &capabilities].map(|text| Document::parse(text.as_bytes()).unwrap());
        let (info, capabilities) = (Some(info.root()), Some(capabilities.root()));
        session_id::holds_any_declaration(info, capabilities, &mut Dice(&choices));
    });
}

#[test]
fn a_forged_session_id_adds_nothing_to_a_request() {
    let pieces = ["{}", "\"a\":{}", "}", "{", ",", "\"", "\"name\":\"x\"", "}},\"method\":{"];
    let text = || vec(select(pieces.to_vec()), 0..4).prop_map(|pieces| pieces.concat());
    for_both_verdicts(
        1000,
        (text(), text(), any::<bool>()),
        |(client_info, capabilities, roots)| {
            let mut negotiated = Negotiated::undeclared(Revision::NEWEST_LEGACY);
            negotiated.client = Declaration { client_info, capabilities, ..negotiated.client };
            negotiated.client.inputs.roots = roots;
            session_id::forgery_stays_in_the_envelope(&encode(&SessionId {
                random: [0; 16],
                negotiated,
            }))
        },
    );
}

fn queue_message() -> queue::Message<'static> {
    let edits = vec![http::set("a", "b"), http::unset("c")];
    queue::Message::Resume { context: 5, edits, body: Some(b"{}"), relay_response: true }
}

#[test]
fn a_queue_message_of_another_version_is_dropped() {
    let mut bytes = queue::encode(&queue_message());
    assert_eq!(queue::decode(&bytes), Some(queue_message()));
    bytes[0] += 1;
    assert_eq!(queue::decode::<queue::Message<'_>>(&bytes), None);
}

#[test]
fn a_damaged_message_or_record_decodes_or_is_refused() {
    let originals = [formats::encodings(), vec![queue::encode(&queue_message())]].concat();
    let damaged = nearly(nearly(select(originals)));
    for_both_verdicts(2000, damaged, |bytes| messages::decode_or_are_refused(&bytes) > 0);
}
