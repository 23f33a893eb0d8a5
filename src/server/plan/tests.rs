use std::rc::Rc;

use super::Form::{AsItCame, Translated};
use super::RequestKind::*;
use super::*;
use crate::config::Config;

const WHEN_POSSIBLE: &str = r#"{"translate":"when_possible"}"#;
const SWITCHED_OFF: &str = r#"{"bridge_modern_clients":false}"#;
const FALLS_BACK: RequestKind = Discover { can_fall_back: true };
const PINNED: RequestKind = Discover { can_fall_back: false };

const MODERN: Known = Known {
    finding: Finding::Modern,
    is_disputed: false,
    may_be_missed_by_probes: false,
    keeps_sessions: None,
    is_caller_translated: false,
    has_session_state: false,
};
const LEGACY: Known = Known { finding: Finding::Legacy, ..MODERN };
const WITH_SESSIONS: Known = Known { keeps_sessions: Some(true), ..LEGACY };
const BLOCKED: Known = Known { finding: Finding::ProbeBlocked, ..MODERN };
const DISPUTED: Known = Known { is_disputed: true, ..MODERN };

fn settings(text: &str) -> Rc<Server> {
    Rc::clone(&Config::parse(text.as_bytes()).unwrap().servers()[0])
}

#[test]
fn each_request_goes_first_in_its_form() {
    let rows = [
        (OverSse { is_initialize: true }, LEGACY, "{}", Translated),
        (Initialize, Known { is_caller_translated: true, ..LEGACY }, "{}", AsItCame),
        (Initialize, Known { is_caller_translated: true, ..BLOCKED }, "{}", Translated),
        (Initialize, MODERN, WHEN_POSSIBLE, Translated),
        (Initialize, MODERN, "{}", AsItCame),
        (Initialize, BLOCKED, WHEN_POSSIBLE, AsItCame),
        (Sessionless, MODERN, "{}", Translated),
        (Sessionless, BLOCKED, "{}", AsItCame),
        (InBridgeSession, LEGACY, "{}", AsItCame),
        (InServerSession, MODERN, WHEN_POSSIBLE, AsItCame),
        (OwnProbe, LEGACY, "{}", AsItCame),
        (Modern, LEGACY, SWITCHED_OFF, AsItCame),
        (Retry, Known { is_disputed: true, ..LEGACY }, "{}", AsItCame),
        (Retry, LEGACY, "{}", Translated),
        (Modern, Known { has_session_state: true, ..MODERN }, "{}", AsItCame),
        (Modern, Known { has_session_state: true, ..DISPUTED }, "{}", Translated),
        (Modern, Known { has_session_state: true, ..BLOCKED }, "{}", Translated),
        (FALLS_BACK, LEGACY, "{}", AsItCame),
        (FALLS_BACK, Known { keeps_sessions: Some(false), ..LEGACY }, "{}", Translated),
        (PINNED, WITH_SESSIONS, "{}", Translated),
        (Modern, WITH_SESSIONS, "{}", Translated),
        (Modern, Known { finding: Finding::ProbeRefused, ..MODERN }, "{}", Translated),
        (Modern, Known { may_be_missed_by_probes: true, ..LEGACY }, "{}", AsItCame),
        (Modern, BLOCKED, "{}", AsItCame),
        (Modern, DISPUTED, "{}", AsItCame),
    ];
    for (kind, known, text, expected) in rows {
        assert_eq!(first_form(kind, known, &settings(text)), expected, "{kind:?} {known:?} {text}");
    }
}

#[test]
fn each_refusal_has_its_consequence() {
    let [modern, legacy] = [r#"{"upstream_era":"modern"}"#, r#"{"upstream_era":"legacy"}"#];
    let rows = [
        (Modern, AsItCame, MODERN, modern, OnRefusal::Relay),
        (InBridgeSession, Translated, MODERN, modern, OnRefusal::Relay),
        (Initialize, AsItCame, MODERN, modern, OnRefusal::OtherForm),
        (Initialize, AsItCame, LEGACY, legacy, OnRefusal::Relay),
        (Modern, Translated, LEGACY, legacy, OnRefusal::Relay),
        (OwnProbe, AsItCame, LEGACY, "{}", OnRefusal::Relay),
        (InServerSession, AsItCame, MODERN, "{}", OnRefusal::EndSession),
        (OverSse { is_initialize: false }, Translated, LEGACY, "{}", OnRefusal::EndSession),
        (Modern, AsItCame, LEGACY, SWITCHED_OFF, OnRefusal::Relay),
        (Retry, AsItCame, DISPUTED, "{}", OnRefusal::Redirect),
        (FALLS_BACK, AsItCame, WITH_SESSIONS, "{}", OnRefusal::Relay),
        (FALLS_BACK, AsItCame, LEGACY, "{}", OnRefusal::OtherForm),
        (PINNED, AsItCame, WITH_SESSIONS, "{}", OnRefusal::OtherForm),
        (Sessionless, Translated, DISPUTED, "{}", OnRefusal::OtherForm),
    ];
    for (kind, form, known, text, expected) in rows {
        assert_eq!(on_refusal(kind, form, known, &settings(text)), expected, "{kind:?} {text}");
    }
}

#[test]
fn in_a_dispute_each_form_is_tried_twice() {
    let forms = |known| {
        let next = |form: &mut Form, refusals| {
            *form = next_form(*form, refusals, known);
            Some(*form)
        };
        (1..=4).scan(AsItCame, next).collect::<Vec<_>>()
    };
    assert_eq!(forms(DISPUTED), [Translated, Translated, AsItCame, AsItCame]);
    assert_eq!(forms(MODERN), [Translated, AsItCame, Translated, AsItCame]);
}
