//! `config` and `validate`.

use std::fs::File;

use serde_json::{Value, json};
use support::{ModernServer, Upstream, free_port, read_yaml};

use crate::command::{Gateway, assert_has, failure_of, file_with, isolated, mcp_bridge, output_of};
use crate::servers::url_of;

const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";

/// `config` connects to nothing.
fn config_of(url: &str, variables: &[(&str, &str)]) -> Value {
    let yaml = output_of(mcp_bridge("config", url).envs(variables.iter().copied()));
    read_yaml(&yaml)
}

#[test]
fn envoy_runs_the_printed_config_from_any_folder() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let (port, admin_port) = (free_port(), free_port());
    let mut command = mcp_bridge("config", &url_of(&upstream, "/api/v1"));
    command
        .env("LISTEN", format!("127.0.0.1:{port}"))
        .env("ADMIN", format!("127.0.0.1:{admin_port}"));
    let yaml = output_of(command.env("UPSTREAM_TOKEN", "at-print-time"));
    assert_has(&yaml, "# Start Envoy with the token in the variable UPSTREAM_TOKEN.");

    let mut envoy = isolated("sh");
    let script = r#"envoy=$(realpath "$(command -v "$ENVOY")") && cd / && exec "$envoy" "$@""#;
    envoy.args([
        "-c",
        script,
        "sh",
        "--disable-hot-restart",
        "--concurrency",
        "1",
        "--config-yaml",
        &yaml,
    ]);
    let gateway = Gateway::start_on(envoy.env("UPSTREAM_TOKEN", "at-run-time"), port, admin_port);

    gateway.client().session("2025-06-18");
    assert_eq!(
        upstream.last("server/discover").header("authorization"),
        Some("Bearer at-run-time")
    );
}

#[test]
fn the_config_keeps_what_the_shipped_one_sets() {
    let shipped = read_yaml(include_str!("../../../envoy/envoy-paired.yaml"));
    let config = config_of("https://mcp.example.com/api/v1", &[]);
    let mut kept = ["/overload_manager", "/stats_config", "/static_resources/listeners/0/address"]
        .map(String::from)
        .to_vec();
    kept.push("/static_resources/clusters/0/circuit_breakers/thresholds/0".into());
    for pointer in [
        "/stream_idle_timeout",
        "/access_log",
        "/http_filters/0",
        "/http_filters/1/typed_config/config/failure_policy",
        "/http_filters/2/typed_config/config/failure_policy",
    ] {
        kept.push(format!("{MANAGER}{pointer}"));
    }
    for pointer in kept {
        assert_eq!(config.pointer(&pointer), Some(shipped.pointer(&pointer).unwrap()), "{pointer}");
    }
    let routes = &config.pointer(MANAGER).unwrap()["route_config"]["virtual_hosts"][0]["routes"];
    assert_eq!(routes[2]["route"]["timeout"], "0s");
}

#[test]
fn the_address_and_the_host_follow_from_the_url() {
    let cases = [
        ("https://MCP.example.com", "mcp.example.com", 443, "mcp.example.com"),
        ("https://mcp.example.com:443/", "mcp.example.com", 443, "mcp.example.com"),
        ("http://mcp.example.com/", "mcp.example.com", 80, "mcp.example.com"),
        ("http://[::1]:8080/", "::1", 8080, "[::1]:8080"),
    ];
    for (url, host, port, authority) in cases {
        let config = config_of(url, &[]);
        let endpoints = &config["static_resources"]["clusters"][0]["load_assignment"]["endpoints"];
        let address = &endpoints[0]["lb_endpoints"][0]["endpoint"]["address"]["socket_address"];
        assert_eq!(*address, json!({"address": host, "port_value": port}));
        assert_has(&config.to_string(), &format!(r#""host_rewrite_literal":"{authority}""#));
    }
}

#[test]
fn the_settings_file_overrides_key_by_key_in_both_instances() {
    let file = file_with(r#"{"translate": "when_possible", "callout": {"path": "/other"}}"#);
    // Compose passes the options that are not set as empty variables.
    let variables =
        [("SETTINGS", file.path().to_str().unwrap()), ("UPSTREAM_CA", ""), ("ALLOWED_ORIGINS", "")];
    let config = config_of("http://mcp.example.com/api/v1", &variables);

    for (position, role) in [(1, "outer"), (2, "inner")] {
        let filter = &config.pointer(MANAGER).unwrap()["http_filters"][position];
        let text = filter["typed_config"]["config"]["configuration"]["value"].as_str().unwrap();
        let callout = json!({"authority": "mcp.example.com", "path": "/other"});
        let expected = json!({"translate": "when_possible", "callout": callout, "role": role});
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), expected);
    }
}

#[test]
fn validate_names_the_path_of_a_mistake() {
    let validate = |text: &str| {
        let mut command = mcp_bridge("validate", "-");
        command.stdin(File::open(file_with(text)).unwrap());
        command
    };
    for valid in ["", "{}", r#"{"upstream_era": "Legacy"}"#] {
        assert_eq!(output_of(&mut validate(valid)), "The settings are valid.\n");
    }
    let mistakes = [
        (r#"{"limits": {"max_body": 1}}"#, "limits.max_body: unknown field"),
        (r#"{"servers": [{"name": "a", "path": "mcp"}]}"#, "servers[0].path: must start with /"),
        ("{", "EOF while parsing"),
    ];
    for (text, expected) in mistakes {
        assert_has(&failure_of(&mut validate(text)), expected);
    }
}

#[test]
fn settings_that_the_generated_config_cannot_serve_are_refused() {
    for (text, expected) in [
        (r#"{"sse_path": "/events"}"#, "must end in /sse"),
        (r#"{"paths": ["/api"]}"#, "serves /mcp"),
    ] {
        let file = file_with(text);
        let mut command = mcp_bridge("config", "http://mcp.example.com/");
        assert_has(&failure_of(command.env("SETTINGS", file.path())), expected);
    }
}
