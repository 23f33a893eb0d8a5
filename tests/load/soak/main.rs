//! `make soak`: loads and faults that must not take the bridge down, all on loopback.
//! `docs/performance.md` describes the scenarios.

mod bad_input;
mod cases;
mod departures;
mod fairness;
mod gauges;
mod interruption;
mod memory;
mod peers;
mod report;
mod restarts;
mod rollout;
mod second_hop;
mod sessions;
mod steps;
mod streams;
mod uploads;
mod upstream_faults;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use driver::process;
use driver::settings::chosen;
use support::Mode;

use crate::report::Report;

type Scenario = fn(Mode, &mut Report);

const SCENARIOS: [(&str, Scenario); 19] = [
    ("reset", upstream_faults::reset),
    ("stalled", upstream_faults::stalled),
    ("killed", upstream_faults::killed),
    ("departures", departures::run),
    ("second-hop", second_hop::run),
    ("bad-input", bad_input::run),
    ("restart", restarts::restart),
    ("replicas", restarts::replicas),
    ("rollout", rollout::run),
    ("uploads", uploads::run),
    ("streams", streams::run),
    ("slow-calls", memory::slow_calls),
    ("unread", memory::unread_results),
    ("full-load", memory::streams_and_large_bodies),
    ("subscribes", fairness::padded_subscribes),
    ("unauthorized", fairness::unauthorized_uploads),
    ("held-calls", fairness::held_calls_left_behind),
    ("notifications", fairness::long_stream),
    ("sessions", sessions::run),
];

const MODES: [(&str, Mode); 2] = [("single", Mode::Single), ("paired", Mode::Paired)];

fn main() -> ExitCode {
    let scenarios = chosen("SOAK_SCENARIOS", SCENARIOS.to_vec(), |(name, _)| name);
    let modes = chosen("SOAK_MODES", MODES.to_vec(), |(name, _)| name);
    let start = Instant::now();
    println!("{}.\n", process::machine());
    Report::print_head();
    let mut misses = 0;
    for (name, scenario) in scenarios {
        for &(mode_name, mode) in &modes {
            // Both modes keep sessions in the same way, and this is the longest scenario.
            if name == "sessions" && mode_name != modes[0].0 {
                continue;
            }
            let mut report = Report::new(name, mode_name);
            // The harness panics at a deadline, a wrong answer, a trap or a dead Envoy.
            if catch_unwind(AssertUnwindSafe(|| scenario(mode, &mut report))).is_err() {
                report.check("Stopped early; see above", "runs to its end", false);
            }
            misses += report.misses();
        }
    }
    println!("\nTargets missed: {misses}. The run took {} s.", start.elapsed().as_secs());
    if misses == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
