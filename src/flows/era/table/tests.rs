use super::Evidence::*;
use super::{
    Belief, CachedEra, Disputed, Era, Evidence, Legacy, Millis, Modern, Purpose, Unproven,
};

const NOW: Millis = 1_000_000;

const MODERN: Option<CachedEra> = Some(Modern);
const DISPUTED: Option<CachedEra> = Some(Disputed);
const OLD_LEGACY: Option<CachedEra> = Some(Legacy { checked: 7 });
const NEW_LEGACY: Option<CachedEra> = Some(Legacy { checked: NOW });
const OLD_UNPROVEN: Option<CachedEra> = Some(Unproven { until: 7 });
const NEW_UNPROVEN: Option<CachedEra> = Some(Unproven { until: NOW + 5000 });

const ALL_EVIDENCE: [Evidence; 8] = [
    Discovered,
    ProbeRefused,
    ProbeUnanswered,
    ProbeBlocked,
    Initialized,
    SessionReused,
    RecheckStarted,
    LegacyRefused,
];

fn belief(server: Option<CachedEra>, caller: Option<CachedEra>) -> Belief {
    Belief { server, caller }
}

/// Release 0.1.0 may have stored `Unproven` for a server.
fn all_beliefs() -> impl Iterator<Item = Belief> {
    let servers = [None, MODERN, DISPUTED, OLD_LEGACY, OLD_UNPROVEN].into_iter();
    servers.flat_map(|server| [None, OLD_LEGACY, OLD_UNPROVEN].map(|caller| belief(server, caller)))
}

#[test]
fn a_discovery_makes_any_server_modern() {
    for before in all_beliefs() {
        assert_eq!(before.next(Discovered, NOW), belief(MODERN, None), "{before:?}");
        assert_eq!(before.era_after_probe(Discovered), Era::Modern, "{before:?}");
    }
}

#[test]
fn a_blocked_probe_is_no_evidence() {
    for before in all_beliefs() {
        assert_eq!(before.next(ProbeBlocked, NOW), before);
    }
}

#[test]
fn no_caller_can_make_a_modern_server_legacy_for_another() {
    for before in all_beliefs().filter(|each| [MODERN, DISPUTED].contains(&each.server)) {
        for evidence in ALL_EVIDENCE {
            let server = before.next(evidence, NOW).server;
            assert!([MODERN, DISPUTED].contains(&server), "{before:?} after {evidence:?}");
            let for_another = belief(server, None).era(Purpose::Continue, NOW);
            assert!(matches!(for_another, None | Some(Era::Modern)));
        }
    }
}

#[test]
fn each_belief_changes_only_on_the_evidence_that_is_listed() {
    let changes = [
        ((None, None), ProbeRefused, (None, NEW_UNPROVEN)),
        ((None, None), ProbeUnanswered, (None, NEW_UNPROVEN)),
        ((None, None), Initialized, (NEW_LEGACY, None)),
        ((None, None), SessionReused, (None, NEW_LEGACY)),
        ((None, None), RecheckStarted, (None, NEW_LEGACY)),
        ((None, OLD_UNPROVEN), ProbeRefused, (None, NEW_UNPROVEN)),
        ((None, OLD_UNPROVEN), ProbeUnanswered, (None, NEW_UNPROVEN)),
        ((None, OLD_UNPROVEN), Initialized, (NEW_LEGACY, None)),
        ((None, OLD_UNPROVEN), SessionReused, (None, NEW_LEGACY)),
        ((None, OLD_UNPROVEN), RecheckStarted, (None, NEW_LEGACY)),
        ((None, OLD_UNPROVEN), LegacyRefused, (None, None)),
        ((None, OLD_LEGACY), Initialized, (NEW_LEGACY, None)),
        ((None, OLD_LEGACY), SessionReused, (None, NEW_LEGACY)),
        ((None, OLD_LEGACY), RecheckStarted, (None, NEW_LEGACY)),
        ((None, OLD_LEGACY), LegacyRefused, (None, None)),
        ((OLD_LEGACY, None), Initialized, (NEW_LEGACY, None)),
        ((OLD_LEGACY, None), RecheckStarted, (NEW_LEGACY, None)),
        ((OLD_LEGACY, None), LegacyRefused, (None, None)),
        ((MODERN, None), ProbeRefused, (DISPUTED, NEW_UNPROVEN)),
        ((DISPUTED, None), ProbeRefused, (DISPUTED, NEW_UNPROVEN)),
        ((DISPUTED, None), Initialized, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, None), SessionReused, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, None), RecheckStarted, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, OLD_LEGACY), Initialized, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, OLD_LEGACY), SessionReused, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, OLD_LEGACY), RecheckStarted, (DISPUTED, NEW_LEGACY)),
        ((DISPUTED, OLD_LEGACY), LegacyRefused, (DISPUTED, None)),
    ];
    for (before, ..) in changes {
        for evidence in ALL_EVIDENCE.into_iter().filter(|&each| each != Discovered) {
            let listed = changes.iter().find(|row| (row.0, row.1) == (before, evidence));
            let (server, caller) = listed.map_or(before, |row| row.2);
            let after = belief(before.0, before.1).next(evidence, NOW);
            assert_eq!(after, belief(server, caller), "{before:?} after {evidence:?}");
        }
    }
}

#[test]
fn a_settled_server_decides_and_otherwise_the_caller() {
    for (server, caller, expected) in [
        (MODERN, OLD_LEGACY, Some(Era::Modern)),
        (OLD_LEGACY, NEW_UNPROVEN, Some(Era::Legacy)),
        (DISPUTED, OLD_LEGACY, Some(Era::Legacy)),
        (None, NEW_UNPROVEN, Some(Era::Unproven)),
        (NEW_UNPROVEN, None, None),
        (DISPUTED, None, None),
        (None, None, None),
    ] {
        let belief = belief(server, caller);
        assert_eq!(belief.era(Purpose::Continue, NOW), expected, "{belief:?}");
        assert_eq!(belief.is_legacy(), expected == Some(Era::Legacy), "{belief:?}");
    }
}

#[test]
fn a_legacy_server_is_probed_again_after_a_minute_but_only_to_open_a_session() {
    let legacy = belief(NEW_LEGACY, None);
    assert_eq!(legacy.era(Purpose::Open, NOW + 59_999), Some(Era::Legacy));
    assert_eq!(legacy.era(Purpose::Open, NOW + 60_000), None);
    assert_eq!(legacy.era(Purpose::Continue, NOW + 60_000), Some(Era::Legacy));
}

#[test]
fn a_probe_that_found_nothing_is_not_repeated_for_five_seconds_but_to_open_a_session() {
    let unproven = Belief::default().next(ProbeRefused, NOW);
    assert_eq!(unproven.era(Purpose::Continue, NOW + 4999), Some(Era::Unproven));
    assert_eq!(unproven.era(Purpose::Continue, NOW + 5000), None);
    assert_eq!(unproven.era(Purpose::Open, NOW), None);
}

#[test]
fn a_failed_probe_gives_its_request_the_era_that_was_known_before() {
    for (server, caller, refused, unanswered, blocked) in [
        (None, None, Era::Unproven, Era::Unanswered, Era::Unknown),
        (None, OLD_UNPROVEN, Era::Unproven, Era::Unanswered, Era::Unknown),
        (MODERN, None, Era::Modern, Era::Modern, Era::Modern),
        (OLD_LEGACY, None, Era::Legacy, Era::Legacy, Era::Legacy),
        (DISPUTED, None, Era::Unproven, Era::Modern, Era::Modern),
        (DISPUTED, OLD_UNPROVEN, Era::Unproven, Era::Unanswered, Era::Unanswered),
        (DISPUTED, OLD_LEGACY, Era::Legacy, Era::Legacy, Era::Legacy),
    ] {
        let belief = belief(server, caller);
        let eras =
            [ProbeRefused, ProbeUnanswered, ProbeBlocked].map(|each| belief.era_after_probe(each));
        assert_eq!(eras, [refused, unanswered, blocked], "{belief:?}");
    }
}
