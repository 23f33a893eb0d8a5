//! Progress over several trips of one call.

use mcp_bridge::translate::progress::Progress;
use mcp_bridge::translate::to_legacy;

use crate::support::{json, notice};

/// The `progress` and `total` that the client gets, where each trip has a total of 2.
fn reported(trips: &[&[f64]]) -> Vec<(f64, f64)> {
    let (mut progress, mut seen) = (Progress::default(), Vec::new());
    for trip in trips {
        progress.start_trip();
        for value in *trip {
            let sent = notice("progress", &format!(r#"{{"progress":{value},"total":2}}"#));
            let got = json(&to_legacy::call_notification(&sent, &mut progress));
            let number = |key| got.at(&["params", key]).unwrap().as_f64().unwrap();
            seen.push((number("progress"), number("total")));
        }
    }
    seen
}

#[test]
fn a_trip_that_starts_anew_continues_from_the_last() {
    assert_eq!(
        reported(&[&[1.0, 2.0], &[1.0, 2.0]]),
        [(1.0, 2.0), (2.0, 2.0), (3.0, 4.0), (4.0, 4.0)]
    );
    assert_eq!(reported(&[&[0.5], &[], &[0.0]]), [(0.5, 2.0), (1.5, 3.5)]);
}

#[test]
fn a_server_that_counts_on_by_itself_is_left_alone() {
    assert_eq!(reported(&[&[1.0], &[2.0]]), [(1.0, 2.0), (2.0, 2.0)]);
}

#[test]
fn steps_follow_what_the_server_has_reported_and_keep_their_message_as_text() {
    let mut progress = Progress::default();
    to_legacy::call_notification(&notice("progress", r#"{"progress":2.5}"#), &mut progress);
    let step = json(&progress.step("7", "a \"b\"\n"));
    assert_eq!(
        step.get("params").unwrap().raw(),
        r#"{"progressToken":7,"progress":3,"message":"a \"b\"\n"}"#
    );
}
