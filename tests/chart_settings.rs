//! The chart takes exactly the settings that the module takes, so none of them can stop a proxy from
//! loading it. `HELM` names the binary.

use std::io::Write;
use std::process::{Command, Stdio};

use mcp_bridge::config::Config;
use serde_json::{Value, json};

/// Settings with `?` where a value goes, each with a good value and some doubtful ones.
fn cases() -> Vec<(Value, Value)> {
    let paths = json!(["/a/sse", "a/sse", "/a b/sse", "/?/sse", "/*/sse", "/\u{e9}/sse", ""]);
    let hosts = json!(["a.example.com:80", "[::1]", "*.example.com", "https://a", ""]);
    let headers = json!(["X-User", "x user", ":path", ""]);
    let server = |key: &str| json!({"servers": [{"name": "a", "route": "a", key: "?"}]});
    let mut cases = vec![
        (json!({"paths": ["?"]}), json!(["/mcp", "*/mcp", "mcp", "/mcp*"])),
        (json!({"limits": {"max_sessions": "?"}}), json!([1, 0, 1_048_577, 1.5, "1"])),
        (json!({"limits": {"max_body_bytes": "?"}}), json!([536_870_912, 536_870_913])),
        (json!({"servers": ["?"]}), json!([{"name": "a", "host": "a"}, {"name": "a"}, {}])),
        (server("name"), json!(["a-B_1", "a.b", "default", ""])),
        (server("host"), hosts.clone()),
        (server("path"), paths.clone()),
        (json!({"callout": {"cluster": "?"}}), json!(["outbound|80||a", ""])),
        (json!({"callout": {"authority": "?"}}), hosts),
        (json!({"callout": {"path": "?"}}), paths),
        (json!({"principal": {"header": "?"}}), headers),
        (
            json!({"callout": {"headers": "?"}}),
            json!([
                {"X-Key": "a b"}, {"x key": "a"}, {"Host": "a"}, {"Mcp-Name": "a"}, {"te": "a"},
                {"x-envoy-a": "a"}, {"Content-Length": "1"}, {"a": "b\nc"}, {"a": 1},
            ]),
        ),
    ];
    for (key, values) in [
        ("upstream_era", json!(["legacy", "old"])),
        ("sse_path", json!(["/sse", "a/sse"])),
        ("allowed_origins", json!([["https://a:1/"], ["a.example.com"], ["https://a/b"], ["*"]])),
        ("credential_headers", json!([["X-Key"], ["x key"]])),
        ("modern_only_clients", json!([["a"], "a"])),
        ("principal", json!([{"jwt_claim": "sub"}, {}, {"header": "a", "jwt_claim": "sub"}])),
    ] {
        cases.extend([(json!({key: "?"}), values.clone()), (server(key), values)]);
    }
    cases
}

fn chart_takes(settings: &str) -> bool {
    let mut helm = Command::new(std::env::var_os("HELM").expect("HELM names the binary"))
        .args(["template", "envoy/chart", "--values=envoy/chart/examples/istio-waypoint.yaml"])
        .arg("--values=-")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    write!(helm.stdin.take().unwrap(), r#"{{"settings": {settings}}}"#).unwrap();
    helm.wait().unwrap().success()
}

#[test]
fn the_chart_and_the_module_take_the_same_settings() {
    let mut disagreements = Vec::new();
    for (outline, values) in cases() {
        for (index, value) in values.as_array().unwrap().iter().enumerate() {
            let settings = outline.to_string().replace(r#""?""#, &value.to_string());
            let module_takes = Config::parse(settings.as_bytes()).is_ok();
            assert!(module_takes || index > 0, "the module refuses {settings}");
            if chart_takes(&settings) != module_takes {
                disagreements.push(settings);
            }
        }
    }
    assert_eq!(disagreements, [""; 0], "see scripts/chart/values_schema.py");
}
