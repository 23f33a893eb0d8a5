//! A server moves to the other era and back under the official clients, with no reload of the bridge.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use support::rollout::{Rollout, WEIGHTED};
use support::{EnvoyConfig, Mode};

use crate::report::Report;

const WEIGHTS: [usize; 13] = [0, 5, 25, 50, 75, 95, 100, 95, 75, 50, 25, 5, 0];
const CALLS_AT_EACH: i64 = 100;
const RAW_CLIENTS: usize = 4;

pub fn run(mode: Mode, report: &mut Report) {
    let rollout = Rollout::start(EnvoyConfig::in_mode(mode));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for index in 0..RAW_CLIENTS {
            let (rollout, is_over) = (&rollout, &is_over);
            scope.spawn(move || {
                let client = rollout.envoy.client().at(WEIGHTED);
                while !is_over.load(Ordering::Relaxed) {
                    rollout.run_raw_client(&client, index % 2 == 0, 5);
                }
            });
        }
        let moved = scope.spawn(|| rollout.move_under_sdk_clients(&WEIGHTS, CALLS_AT_EACH)).join();
        is_over.store(true, Ordering::Relaxed);
        moved.unwrap();
    });
    let tally = rollout.tally();
    tally.failures.iter().for_each(|failure| eprintln!("{failure}"));
    let (calls, failed, twice) = (tally.calls, tally.failures.len(), tally.run_twice);
    report.check(
        format!("Of {calls} calls while the weights moved, {failed} failed and {twice} ran twice"),
        "none",
        failed == 0 && twice == 0,
    );
}
