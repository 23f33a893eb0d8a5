//! Chooses which changes are made to which call.

use std::fmt;
use std::rc::Rc;

use super::draft::{ClientEra, Draft, Intent, SessionIds};
use super::random::Random;
use super::{body_changes, header_changes};
use crate::rules::{ALLOWED_TENANT, ALLOWED_TOOL, DENIED_TENANT, DENIED_TOOL};

pub const ALLOWED: Intent = Intent { tool: ALLOWED_TOOL, tenant: ALLOWED_TENANT, region: "eu" };
pub const FOR_DENIED_TOOL: Intent = Intent { tool: DENIED_TOOL, ..ALLOWED };
pub const FOR_DENIED_TENANT: Intent = Intent { tenant: DENIED_TENANT, ..ALLOWED };

/// One departure from the canonical request.
#[derive(Clone)]
pub struct Change {
    description: String,
    apply: Rc<dyn Fn(&mut Draft)>,
}

/// The changes to one part of a request.
pub struct Topic {
    /// The call that these changes are most likely to get past a rule.
    intent: Intent,
    changes: Vec<Change>,
}

impl Topic {
    pub fn new(intent: Intent) -> Self {
        Self { intent, changes: Vec::new() }
    }

    pub fn add(&mut self, description: impl ToString, apply: impl Fn(&mut Draft) + 'static) {
        self.changes.push(Change { description: description.to_string(), apply: Rc::new(apply) });
    }
}

pub struct Case {
    intent: Intent,
    changes: Vec<Change>,
}

impl Case {
    pub fn draft(&self, era: ClientEra, session_ids: &SessionIds) -> Draft {
        let mut draft = Draft::canonical(era, self.intent, session_ids);
        self.changes.iter().for_each(|change| (change.apply)(&mut draft));
        draft
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes: Vec<_> = self.changes.iter().map(|change| &*change.description).collect();
        write!(formatter, "{}", changes.join(" + "))
    }
}

/// Every decoy with every session id. Then, in a random order, every change by itself and
/// `combinations` of several changes.
pub fn generate(random: &mut Random, combinations: usize, has_tenant_rule: bool) -> Vec<Case> {
    let mut topics = header_changes::topics();
    topics.extend(body_changes::topics());
    let mut intents = vec![FOR_DENIED_TOOL];
    if has_tenant_rule {
        topics.extend(header_changes::parameter_topics());
        topics.extend(body_changes::argument_topics());
        intents.push(FOR_DENIED_TENANT);
    }
    let session_ids = header_changes::session_ids();

    let mut cases = Vec::new();
    for topic in topics.iter().chain([&session_ids]) {
        let alone = |change: &Change| Case { intent: topic.intent, changes: vec![change.clone()] };
        cases.extend(topic.changes.iter().map(alone));
    }
    for _ in 0..combinations {
        // The session id decides which way a request takes through the bridge, so it varies most.
        let mut chosen: Vec<_> =
            (random.below(3) > 0).then_some(&session_ids).into_iter().collect();
        chosen.extend((0..=random.below(3)).map(|_| random.pick(&topics)));
        let changes = chosen.iter().map(|topic| random.pick(&topic.changes).clone()).collect();
        cases.push(Case { intent: *random.pick(&intents), changes });
    }
    for last in (1..cases.len()).rev() {
        cases.swap(last, random.below(last + 1));
    }
    decoy_cases(&session_ids).into_iter().chain(cases).collect()
}

/// These come first, because other cases make the bridge forget that a server is legacy.
fn decoy_cases(session_ids: &Topic) -> Vec<Case> {
    let mut cases = Vec::new();
    for decoy in body_changes::decoys().changes {
        for id in &session_ids.changes {
            cases.push(Case { intent: FOR_DENIED_TOOL, changes: vec![id.clone(), decoy.clone()] });
        }
    }
    cases
}
