//! The results as Markdown.

use crate::figures::{Samples, quantile, rounded};
use crate::proxy::Module;
use crate::rows::{MAX_MODULE_KIB, Row, Target};

/// The ratios alone, as the docs show them.
pub fn print_ratios(rows: &[Row], samples: &Samples) {
    print_head(&["Work", "Through", "Against", "CPU ratio"]);
    for row in rows {
        let (work, proxy) = (row.measured.work.label(), row.measured.proxy_label());
        println!("| {work} | {proxy} | {} | {} |", row.baseline_label(), samples.row_ratio(row));
    }
    println!("| Module size | | | {:.0} KiB |", module_kib(Module::Measured));
}

pub fn print_targets(rows: &[Row], samples: &Samples) {
    print_head(&["Work", "Through", "Against", "CPU ratio", "Target", "Met"]);
    for row in rows {
        let ratio = samples.row_ratio(row);
        let (target, met) = match row.target {
            Target::AtMost(most) => (format!("at most {most:.2}"), verdict(ratio.median <= most)),
            Target::AtLeast(least) => (format!("at least {least}"), verdict(ratio.median >= least)),
            Target::None => (String::new(), ""),
        };
        let (work, proxy) = (row.measured.work.label(), row.measured.proxy_label());
        println!("| {work} | {proxy} | {} | {ratio} | {target} | {met} |", row.baseline_label());
    }
    let size = module_kib(Module::Measured);
    let met = verdict(size < MAX_MODULE_KIB);
    println!("| Module size | | | {size:.0} KiB | under {MAX_MODULE_KIB} KiB | {met} |");
}

pub fn print_cases(samples: &Samples) {
    print_head(&["Work", "Through", "CPU a request, µs", "p50, ms", "p99, ms", "Requests"]);
    for &case in samples.0.keys() {
        let latencies = samples.latencies(case);
        let [p50, p99] = [0.5, 0.99].map(|share| rounded(quantile(&latencies, share)));
        let (work, proxy, cpu) = (case.work.label(), case.proxy_label(), samples.cpu_micros(case));
        println!("| {work} | {proxy} | {cpu} | {p50} | {p99} | {} |", latencies.len());
    }
}

pub fn print_against_rival(samples: &Samples) {
    print_head(&["Work", "Through", "CPU over the other module's"]);
    for &case in samples.0.keys().filter(|case| case.module == Module::Measured) {
        if let Some(rival) = case.rival() {
            let ratio = samples.ratio(case, rival, 1);
            let (work, proxy) = (case.work.label(), case.proxy_label());
            let (low, median, high) = (ratio.low, ratio.median, ratio.high);
            println!("| {work} | {proxy} | {median:.3} ({low:.3} to {high:.3}) |");
        }
    }
    let [own, other] = [Module::Measured, Module::Rival].map(module_kib);
    println!("| Module size | | {own:.0} KiB against {other:.0} KiB |");
}

fn module_kib(module: Module) -> f64 {
    std::fs::metadata(module.path().unwrap()).unwrap().len() as f64 / 1024.0
}

fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}

fn print_head(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}
