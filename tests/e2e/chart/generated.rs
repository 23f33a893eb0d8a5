//! The files that `make chart` writes, and the chart's version.

use std::fs;
use std::process::Command;

use support::chart::{CHART, example_path};
use support::tools::{Scratch, output_of, program, run};
use support::{manifests, read_yaml, repository_root};

#[test]
fn the_values_schema_and_the_plain_manifests_are_in_step_with_their_sources() {
    let (envoy, scratch) = (repository_root().join("envoy"), Scratch::create());
    let copy = scratch.join("envoy");
    output_of(Command::new("cp").arg("-R").arg(&envoy).arg(&copy));
    // So that a manifest which the chart does not render shows as a difference.
    manifests().keys().for_each(|file| fs::remove_file(copy.join(file)).unwrap());
    let generator = repository_root().join("scripts/chart/generate.py");
    output_of(Command::new("python3").arg(generator).arg(&copy));

    let difference = Command::new("diff").arg("-ru").arg(&envoy).arg(&copy).output().unwrap();
    let text = String::from_utf8_lossy(&difference.stdout);
    assert!(difference.status.success(), "Run `make chart`.\n{text}");
}

#[test]
fn the_chart_has_the_version_of_the_module() {
    let read = |path: &str| fs::read_to_string(repository_root().join(path)).unwrap();
    let chart = read_yaml(&read(&format!("{CHART}/Chart.yaml")));
    assert_eq!(chart["version"], chart["appVersion"]);
    assert!(read("Cargo.toml").contains(&format!("\nversion = {}\n", chart["version"])));
}

#[test]
fn helms_linter_passes() {
    for example in ["istio-gateway", "envoy-gateway"] {
        let arguments = ["lint", "--strict", CHART, "--values", &example_path(example)];
        assert_eq!(run(program("HELM").args(arguments), "").err(), None, "{example}");
    }
}
