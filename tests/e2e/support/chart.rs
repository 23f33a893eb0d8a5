//! The Helm chart, as `helm template` renders it. `HELM` names the binary.

use serde_json::Value;

use crate::manifests::resources_in;
use crate::tools::{program, run};

pub const CHART: &str = "envoy/chart";

/// The path of a file in the chart's `examples`.
pub fn example_path(example: &str) -> String {
    format!("{CHART}/examples/{example}.yaml")
}

/// The resources of the release `mcp-bridge` in the namespace `mcp`, with `values` over an example's.
pub fn render(example: &str, values: &Value) -> Result<Vec<Value>, String> {
    render_release("mcp-bridge", example, values)
}

pub fn render_release(name: &str, example: &str, values: &Value) -> Result<Vec<Value>, String> {
    let mut helm = program("HELM");
    helm.args(["template", name, CHART, "--namespace=mcp"]);
    helm.args(["--values", &example_path(example), "--values", "-"]);
    Ok(resources_in(&run(&mut helm, &values.to_string())?))
}
