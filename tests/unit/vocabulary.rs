//! Revisions, methods and log levels.

use mcp_bridge::protocol::meta::LogLevel;
use mcp_bridge::protocol::method::{self, Method};
use mcp_bridge::protocol::revision::{self, Feature, ProtocolEra, Revision};

use crate::support::level;

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

const METHODS: &str = "completion/complete elicitation/create initialize logging/setLevel \
    notifications/cancelled notifications/initialized notifications/message \
    notifications/progress notifications/prompts/list_changed \
    notifications/resources/list_changed notifications/resources/updated \
    notifications/roots/list_changed notifications/subscriptions/acknowledged \
    notifications/tools/list_changed ping prompts/get prompts/list resources/list resources/read \
    resources/subscribe resources/templates/list resources/unsubscribe roots/list \
    sampling/createMessage server/discover subscriptions/listen tools/call tools/list";

#[test]
fn a_version_can_be_legacy_without_being_known() {
    for (text, known, known_legacy, legacy) in [
        ("2024-11-05", true, true, true),
        ("2025-11-25", true, true, true),
        ("2026-07-28", true, false, false),
        ("2024-10-07", false, false, true),
        ("2026-07-27", false, false, true),
        ("2027-01-01", false, false, false),
        ("2025-11", false, false, false),
        ("2025/11/25", false, false, false),
        ("", false, false, false),
    ] {
        assert_eq!(Revision::parse(text).map(Revision::as_str), known.then_some(text));
        assert_eq!(Revision::parse_legacy(text).is_some(), known_legacy, "{text}");
        assert_eq!(revision::is_legacy_version(text), legacy, "{text}");
    }
}

#[test]
fn each_revision_has_its_era() {
    let of_era =
        |era| REVISIONS.into_iter().filter(move |name| Revision::parse(name).unwrap().era() == era);
    assert!(of_era(ProtocolEra::Legacy).eq(Revision::LEGACY.map(Revision::as_str)));
    assert_eq!(
        revision::modern_versions(),
        format!("{:?}", of_era(ProtocolEra::Modern).collect::<Vec<_>>())
    );
    assert_eq!(
        [Revision::NEWEST_LEGACY, Revision::NEWEST_MODERN].map(Revision::as_str),
        REVISIONS[3..]
    );
}

#[test]
fn each_feature_spans_its_revisions() {
    use Feature::*;
    for (features, span) in [
        (&[Batches][..], &REVISIONS[..2]),
        (&[Audio, CompletionsCapability], &REVISIONS[1..]),
        (&[ResourceLinks, StructuredContent, Titles], &REVISIONS[2..]),
        (&[RichElicitation, RichSampling, RichIdentity, ErrorsWithoutId], &REVISIONS[3..]),
        (&[Reconnection], &REVISIONS[3..4]),
    ] {
        for &feature in features {
            let has_it = |name: &&str| Revision::parse(name).unwrap().supports(feature);
            assert_eq!(
                REVISIONS.into_iter().filter(has_it).collect::<Vec<_>>(),
                span,
                "{feature:?}"
            );
        }
    }
}

#[test]
fn method_names_match_exactly() {
    for name in METHODS.split(' ') {
        assert_eq!(Method::parse(name).as_str(), name);
    }
    assert_eq!(["Ping", "ping ", "tasks/get", ""].map(Method::parse), [Method::Other; 4]);
}

#[test]
fn each_rule_covers_its_methods() {
    let covered = |rule: fn(Method) -> bool| {
        METHODS.split(' ').filter(|name| rule(Method::parse(name))).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(covered(|each| each.name_parameter() == Some("name")), "prompts/get tools/call");
    assert_eq!(covered(|each| each.name_parameter() == Some("uri")), "resources/read");
    assert_eq!(covered(Method::takes_input), "prompts/get resources/read tools/call");
    assert_eq!(
        covered(Method::is_cacheable),
        "prompts/list resources/list resources/read resources/templates/list server/discover tools/list"
    );
    assert_eq!(
        covered(Method::is_legacy_only),
        "initialize logging/setLevel notifications/initialized notifications/roots/list_changed \
         ping resources/subscribe resources/unsubscribe"
    );
}

#[test]
fn tasks_and_url_elicitation_belong_to_2025_11_25() {
    for name in ["tasks/get", "notifications/tasks/status", "notifications/elicitation/complete"] {
        assert!(method::is_legacy_feature(name), "{name}");
    }
    assert_eq!(METHODS.split(' ').find(|name| method::is_legacy_feature(name)), None);
}

#[test]
fn log_levels_rise_as_in_syslog() {
    let names = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    let levels = names.map(|name| level(name).unwrap());
    assert_eq!(levels.map(LogLevel::as_str), names);
    assert_eq!(names.map(LogLevel::named), levels.map(Some));
    assert!(levels.is_sorted_by(|lower, higher| lower < higher));
    assert_eq!(levels[0], LogLevel::MOST_VERBOSE);
    assert_eq!(["warn", "INFO"].map(level), [None; 2]);
}
