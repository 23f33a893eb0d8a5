//! `make bench`: the CPU time that Envoy spends on a request, with the bridge and with baselines.
//! `docs/performance.md` gives the method and the variables.

mod chart;
mod figures;
mod load;
mod proxy;
mod rows;
mod stage;
mod tables;
mod work;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use driver::process;
use driver::settings::{chosen, setting};
use support::repository_root;

use crate::figures::Samples;
use crate::proxy::Module;
use crate::rows::Case;
use crate::stage::Stage;

fn main() {
    let rows = chosen("BENCH_ROWS", rows::all(), |row| row.name);
    let rounds: usize = setting("BENCH_ROUNDS").unwrap_or(15);
    let millis: u64 = setting("BENCH_MILLIS").unwrap_or(200);
    let chart: PathBuf = setting("BENCH_CHART").unwrap_or("dist/performance.svg".into());
    let shows_targets: bool = setting("BENCH_TARGETS").unwrap_or(false);
    assert!(rounds > 0, "BENCH_ROUNDS must be positive");

    let cases = rows.iter().flat_map(|row| [row.measured, row.baseline]);
    let cases: BTreeSet<_> = cases.flat_map(|case| [Some(case), case.rival()]).flatten().collect();
    let machine = process::machine();
    let stage = Stage::start(&cases);
    let samples = measure(&stage, &cases, rounds, Duration::from_millis(millis));
    let envoy = stage.envoy_version();
    // Fails if an Envoy logged a trap.
    drop(stage);

    println!("Envoy {envoy} on {machine}. Median and quartiles of {rounds} rounds of {millis} ms.");
    if shows_targets {
        tables::print_targets(&rows, &samples);
    } else {
        tables::print_ratios(&rows, &samples);
    }
    tables::print_cases(&samples);
    if Module::Rival.path().is_some() {
        tables::print_against_rival(&samples);
    }
    std::fs::write(repository_root().join(&chart), chart::svg(&samples)).expect("a writable chart");
    eprintln!("\nThe chart is in {}.", chart.display());
}

fn measure(stage: &Stage, cases: &BTreeSet<Case>, rounds: usize, duration: Duration) -> Samples {
    let mut loads: Vec<_> = cases.iter().map(|&case| (case, stage.load(case))).collect();
    let mut samples = Samples::default();
    eprint!("Warming up, then round");
    for round in 0..=rounds {
        for (case, load) in &mut loads {
            let sample = load.run(duration);
            if round > 0 {
                samples.0.entry(*case).or_default().push(sample);
            }
        }
        // No case always runs before the one that it is compared with.
        loads.reverse();
        eprint!("{}", if round < rounds { format!(" {}", round + 1) } else { "\n\n".to_owned() });
    }
    samples
}
