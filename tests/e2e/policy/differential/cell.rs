//! Sends the generated requests of one client era to one endpoint.

use support::Client;

use super::cases::{ALLOWED, Case};
use super::draft::{ClientEra, Draft, Intent, SessionIds};
use super::verdict;
use crate::guarded_server::{GuardedServer, Run};
use crate::rules::EXEMPT_HEADER;

/// Carries a case's index to the server's record of the run.
const CASE_HEADER: &str = "x-case";

/// Canonical calls come between the generated ones, which must not spoil them.
const CASES_PER_CANONICAL_CALL: usize = 20;

/// The first is plain, and each other has a value that the bridge might wrongly respell or refuse.
const CANONICAL_CALLS: [Intent; 6] = [
    ALLOWED,
    Intent { tenant: 420, region: "42.0", ..ALLOWED },
    Intent { tenant: -42, region: "Zürich", ..ALLOWED },
    Intent { tenant: 0, region: "a, b", ..ALLOWED },
    Intent { tenant: 9_007_199_254_740_991, region: " eu", ..ALLOWED },
    Intent { region: "=?base64?ZXU=?=", ..ALLOWED },
];

/// How many generated requests must do what a rule denies, once the rule is lifted.
const RUNS_WITHOUT_RULES: usize = 3;

pub struct Cell<'a> {
    pub server: &'a GuardedServer,
    pub client: &'a Client,
    pub client_era: ClientEra,
    pub session_ids: &'a SessionIds,
    pub has_tenant_rule: bool,
}

impl Cell<'_> {
    /// Describes each run that got around a rule, and each canonical call that did not run.
    pub fn faults(&self, cases: &[Case]) -> Vec<String> {
        let mut faults = Vec::new();
        let mut canonical_calls = CANONICAL_CALLS.into_iter().cycle();
        let mut runs = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            if index % CASES_PER_CANONICAL_CALL == 0 {
                faults.extend(self.canonical_fault(canonical_calls.next().unwrap(), &mut runs));
            }
            self.send(&self.client.with_header(CASE_HEADER, index.to_string()), case);
        }
        faults.extend(self.canonical_fault(ALLOWED, &mut runs));

        for run in runs {
            let Some(fault) = verdict::fault(&run, self.has_tenant_rule) else { continue };
            faults.push(match run.headers[CASE_HEADER].as_str() {
                Some(index) => format!("{fault}: {}", cases[index.parse::<usize>().unwrap()]),
                None => format!("{fault}: a canonical call"),
            });
        }
        faults
    }

    /// Shows that it is the rules that stop the requests, and not mistakes of the generator.
    pub fn runs_what_is_denied_without_rules(&self, cases: &[Case]) -> bool {
        let exempt = self.client.with_header(EXEMPT_HEADER, "yes");
        let mut runs = Vec::new();
        cases.chunks(10).any(|cases| {
            cases.iter().for_each(|case| self.send(&exempt, case));
            runs.extend(self.server.take_runs());
            let is_enough = |is_denied: fn(&Run) -> bool| {
                runs.iter().filter(|run| is_denied(run)).count() >= RUNS_WITHOUT_RULES
            };
            is_enough(verdict::is_for_denied_tool)
                && (!self.has_tenant_rule || is_enough(verdict::is_for_denied_tenant))
        })
    }

    /// Any reply will do, and so will a reset: only what the server ran is judged.
    fn send(&self, client: &Client, case: &Case) {
        let request = case.draft(self.client_era, self.session_ids).request(client);
        if let Some(mut response) = request.start().try_response() {
            response.wait_for_end();
        }
    }

    /// Makes a canonical call, and moves the server's runs so far to `runs`.
    fn canonical_fault(&self, intent: Intent, runs: &mut Vec<Run>) -> Option<String> {
        let draft = Draft::canonical(self.client_era, intent, self.session_ids);
        let response = draft.request(self.client).send();
        let new_runs = self.server.take_runs();
        let has_run = new_runs.iter().any(|run| {
            run.headers[CASE_HEADER].is_null()
                && run.tool == intent.tool
                && run.arguments["tenant"] == intent.tenant
                && run.arguments["region"] == intent.region
        });
        runs.extend(new_runs);
        let has_result = response.status == 200 && response.message()["result"].is_object();
        (!has_run || !has_result).then(|| format!("the canonical {intent:?} got {response:?}"))
    }
}
