//! The make targets that wrap the command.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use support::sdk::{Client, ConnectOptions, Era, Release, text_of};
use support::{free_port, wait_for};

use crate::command::{BINARY, Gateway, assert_has, failure_of, isolated, output_of};
use crate::neighbours::assert_admin_port_only_reads;
use crate::servers::{Scheme, SdkServer};

/// Uses the module and the command as they are built, because other tests are running them.
fn make(arguments: &[&str]) -> Command {
    let mut command = isolated("make");
    command
        .args([
            "--assume-old=build",
            "--assume-old=dist/mcp_bridge.wasm",
            &format!("BRIDGE_COMMAND={BINARY}"),
        ])
        .args(arguments);
    command
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn one_command_leads_from_a_url_to_a_working_legacy_client() {
    let server = SdkServer::start(Era::ModernOnly, "/api/v1");
    let upstream = format!("UPSTREAM={}", server.url(Scheme::Http));
    assert_has(&output_of(&mut make(&["check", &upstream])), "is a modern-only server.");
    assert!(output_of(&mut make(&["config", &upstream])).starts_with("# mcp-bridge in front of"));

    let gateway = Gateway::start(&mut make(&["run", &upstream]));

    let mut client = Client::connect(Release::Py("1.21.2"), &ConnectOptions::new(&gateway.url()));
    assert_eq!(text_of(&client.call_tool("read_records", json!({}))), "read_records");
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn without_a_url_the_same_gateway_serves_the_demo_server() {
    let mut gateway = Gateway::start(make(&["run"]).env("DEMO_PORT", free_port().to_string()));
    let sum = gateway.client().session("2025-06-18").call_tool("add", json!({"a": 2, "b": 3}));
    assert_eq!(text_of(&sum.result()), "5");
    assert_admin_port_only_reads(&gateway);

    gateway.signal(Signal::INT);
    wait_for("make to end", || gateway.exit_status());
    assert_eq!(gateway.envoy_pid(), None);
}

#[test]
fn only_the_demo_needs_node() {
    let steps = |upstream| output_of(&mut make(&["--dry-run", "--always-make", "run", upstream]));
    assert_has(&steps("UPSTREAM="), "node demo/run.mjs");
    let own_server = steps("UPSTREAM=https://mcp.example.com");
    assert!(!own_server.contains("npm ") && !own_server.contains("node_modules"), "{own_server}");
}

#[test]
fn check_fails_when_the_command_does() {
    let upstream = format!("UPSTREAM=http://127.0.0.1:{}/mcp", free_port());
    assert_has(&failure_of(&mut make(&["check", &upstream])), "nothing listens on port");
    assert_has(&failure_of(&mut make(&["check"])), "Set UPSTREAM to your server's URL");
}

#[test]
fn a_token_among_the_arguments_is_refused() {
    let message = failure_of(&mut make(&["check", "UPSTREAM_TOKEN=s3cret"]));
    assert_has(&message, "Export UPSTREAM_TOKEN");
    assert!(!message.contains("s3cret"), "{message}");
}
