//! The exchanges, run against each other by the simulator.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use crate::checks::simulator::parked::{Kind, Parked};
use crate::checks::simulator::{ends_cleanly_in_any_order, held_call, log, once, transcript};
use crate::generate::{choices, for_all};

#[test]
fn any_order_of_events_ends_cleanly() {
    let reached = RefCell::new(BTreeSet::new());
    for_all(300, choices(1200), |choices| {
        let (names, lines) = log::capture(|| ends_cleanly_in_any_order(&choices));
        let warnings = lines.into_iter().filter(|line| line.starts_with("WARN "));
        reached.borrow_mut().extend(names.into_iter().chain(warnings));
    });
    // The scripts must keep reaching the states that matter, or the above would prove little.
    let reached = reached.into_inner();
    for wanted in [
        "2025-11-25.method.tools_call.outcome.bridged",
        "2025-06-18.method.tools_call.outcome.abandoned",
        "2025-11-25.method.resources_subscribe.outcome.bridged",
        "2025-03-26.method.GET.outcome.bridged",
        "2026-07-28.method.tools_call.outcome.bridged",
        "2026-07-28.method.subscriptions_listen.outcome.bridged",
        "evictions.table.sessions",
        "evictions.table.upstream_sessions",
        "reason.body_timeout_ms",
        "reason.input_timeout_ms",
        "reason.max_body_bytes",
        "reason.max_held_calls",
        "reason.max_input_rounds",
        "reason.max_streams",
        "reason.unknown_call",
        "reason.buffer_limit",
        "request_payload_too_large",
        "response_payload_too_large",
        "re-entry",
        "hidden trailers",
        "shutdown put off",
        "trap",
        "what it held has been reclaimed",
        "endpoint",
        "question",
        "resumption point",
    ] {
        assert!(reached.iter().any(|name| name.ends_with(wanted)), "{wanted} in {reached:#?}");
    }
}

#[test]
fn no_call_runs_twice_and_no_success_comes_from_the_wrong_session() {
    let seen = RefCell::new(BTreeSet::new());
    for_all(120, choices(900), |choices| {
        seen.borrow_mut().extend(once::holds_for_each_call(&choices));
    });
    let all = [
        "failure",
        "first success",
        "loss",
        "redirect",
        "refusal",
        "success with earlier state",
        "success without a session",
    ];
    assert_eq!(seen.into_inner(), all.into());
}

#[test]
fn the_last_event_of_a_stream_that_has_been_pushed_into_is_delivered() {
    let event = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";
    let received = Parked::new(Kind::GetStream, 1).end_stream_with(event);
    assert!(received.contains("notifications/tools/list_changed"), "{received}");
}

#[test]
fn any_split_of_the_bodies_gives_the_same_output() {
    for_all(200, (choices(400), choices(2000)), |(choices, cuts)| {
        let (cut, whole) = (transcript(&choices, &cuts), transcript(&choices, &[]));
        assert_eq!(cut.len(), whole.len());
        cut.iter().zip(&whole).for_each(|(cut, whole)| assert_eq!(cut, whole));
    });
}

#[test]
fn no_split_of_the_bodies_loses_a_held_calls_notification() {
    let total = Cell::new(0);
    for_all(300, (choices(300), choices(500)), |(choices, cuts)| {
        let (sent, received) = held_call::notifications(&choices, &cuts);
        assert_eq!(sent, received);
        total.update(|total| total + sent.len());
    });
    assert!(total.get() > 50, "only {} were sent", total.get());
}
