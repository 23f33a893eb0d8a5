use super::Evidence::*;
use super::*;

const START: Millis = 1_000_000;

const ALL_EVIDENCE: [Evidence; 7] = [
    ServedModern,
    ServedLegacy,
    RefusedModern,
    RefusedLegacy,
    ProbeInconclusive,
    ProbeBlocked,
    Redirected,
];

#[derive(Clone, Debug, Default)]
struct Profiles {
    server: ServerProfile,
    caller: CallerProfile,
}

impl Profiles {
    fn after(mut self, evidence: &[Evidence], now: Millis) -> Self {
        for &each in evidence {
            apply(&mut self.server, &mut self.caller, each, now);
        }
        self
    }

    fn finding(&self, now: Millis) -> Option<Finding> {
        finding(&self.server, || self.caller, false, now)
    }

    fn for_another_caller(&self) -> Self {
        Self { server: self.server.clone(), caller: CallerProfile::default() }
    }
}

fn after(evidence: &[Evidence]) -> Profiles {
    Profiles::default().after(evidence, START)
}

fn histories() -> impl Iterator<Item = [Evidence; 4]> {
    let pick = |number: usize, place: u32| ALL_EVIDENCE[number / 7_usize.pow(place) % 7];
    (0..7_usize.pow(4)).map(move |number| [0, 1, 2, 3].map(|place| pick(number, place)))
}

#[test]
fn each_history_gives_its_finding_to_its_caller_and_to_others() {
    use Finding as F;
    let rows: [(&[Evidence], _, _, _); 11] = [
        (&[], None, None, ServerEra::Unproven),
        (&[ServedModern], Some(F::Modern), Some(F::Modern), ServerEra::Modern),
        (&[RefusedLegacy], Some(F::Modern), Some(F::Modern), ServerEra::Modern),
        (&[ProbeBlocked, ServedLegacy], Some(F::ProbeBlocked), None, ServerEra::Unproven),
        (&[RefusedModern], Some(F::ProbeRefused), None, ServerEra::Unproven),
        (&[RefusedModern, ProbeBlocked], Some(F::ProbeRefused), None, ServerEra::Unproven),
        (&[RefusedModern, ServedLegacy], Some(F::Legacy), Some(F::Legacy), ServerEra::Legacy),
        (&[ProbeInconclusive, ServedLegacy], Some(F::Legacy), Some(F::Legacy), ServerEra::Unproven),
        (&[ServedModern, ServedLegacy], Some(F::Modern), Some(F::Modern), ServerEra::Modern),
        (&[ServedModern, RefusedModern, ServedLegacy], Some(F::Legacy), None, ServerEra::Unproven),
        (&[RefusedModern, ServedLegacy, RefusedLegacy], Some(F::Modern), None, ServerEra::Unproven),
    ];
    for (history, own, others, policy) in rows {
        let profiles = after(history);
        let found = (profiles.finding(START), profiles.for_another_caller().finding(START));
        assert_eq!(found, (own, others), "{history:?}");
        assert_eq!(for_policy(&profiles.server, START), policy, "{history:?}");
    }
}

#[test]
fn a_server_that_has_been_modern_is_never_legacy_for_policy_or_for_another_caller() {
    for first in [ServedModern, RefusedLegacy] {
        for history in histories() {
            let profiles = after(&[first]).after(&history, START + RECHECK_AFTER);
            let now = START + RECHECK_AFTER;
            assert_ne!(for_policy(&profiles.server, now), ServerEra::Legacy, "{history:?}");
            assert_ne!(profiles.for_another_caller().finding(now), Some(Finding::Legacy));
        }
    }
}

#[test]
fn one_callers_refused_probe_and_anothers_success_prove_nothing() {
    let profiles = after(&[RefusedModern]).for_another_caller().after(&[ServedLegacy], START);
    assert_eq!(profiles.server.era, None);
}

#[test]
fn a_legacy_server_is_probed_again_after_a_minute_and_its_proof_ends() {
    let legacy = after(&[RefusedModern, ServedLegacy]);
    let (before, later) = (START + RECHECK_AFTER - 1, START + RECHECK_AFTER);
    assert_eq!((legacy.finding(before), legacy.finding(later)), (Some(Finding::Legacy), None));
    assert_eq!(for_policy(&legacy.server, later), ServerEra::Unproven);
    // A caller whose probe is blocked must not use up the check for the others.
    assert_eq!(
        legacy.clone().after(&[ProbeBlocked], later).for_another_caller().finding(later),
        None
    );
    assert_eq!(for_policy(&legacy.after(&[RefusedModern], later).server, later), ServerEra::Legacy);
}

#[test]
fn a_dispute_ends_with_a_modern_answer_a_minute_after_the_last_refusal() {
    let disputed = after(&[ServedModern, RefusedModern]);
    let settled_at = |now| settled(&disputed.clone().after(&[ServedModern], now).server);
    assert_eq!(settled_at(START + RECHECK_AFTER - 1), None);
    assert_eq!(settled_at(START + RECHECK_AFTER), Some(Finding::Modern));
}

#[test]
fn a_probe_that_found_nothing_is_not_repeated_for_five_seconds_but_to_open_a_session() {
    let refused = after(&[RefusedModern]);
    assert_eq!(refused.finding(START + 4999), Some(Finding::ProbeRefused));
    assert_eq!(refused.finding(START + 5000), None);
    assert_eq!(finding(&refused.server, || refused.caller, true, START), None);
}

#[test]
fn every_second_redirect_in_a_row_keeps_the_refused_form() {
    let once = after(&[ServedModern, RefusedModern, Redirected]);
    assert_eq!(once.finding(START), Some(Finding::ProbeRefused));
    let twice = once.after(&[RefusedLegacy, Redirected], START);
    assert_eq!(twice.finding(START), Some(Finding::Legacy));
}
