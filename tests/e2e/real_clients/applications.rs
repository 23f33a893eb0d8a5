//! Measures the table of applications and frameworks in `docs/clients.md`.

use std::io::Write;

use serde_json::{Value, json};
use support::sdk::{Application, LegacyMode, Server, ServerKind};
use support::{Envoy, EnvoyConfig, repository_root};

const HEADER: &str = "\
| Client | Version | Lists | Calls | Elicits | Without the bridge | Legacy server |
| --- | --- | --- | --- | --- | --- | --- |
";

/// Each program, its package, and the file that pins it.
const APPLICATIONS: [(Application, &str, &str); 6] = [
    (Application::McpRemote, "mcp-remote", "package.json"),
    (Application::Inspector, "@modelcontextprotocol/inspector", "package.json"),
    (Application::LangChain, "langchain-mcp-adapters", "langchain-mcp-adapters.txt"),
    (Application::PydanticAi, "pydantic-ai-slim", "pydantic-ai.txt"),
    (Application::VercelAi, "@ai-sdk/mcp", "package.json"),
    (Application::Rmcp, "rmcp", "rmcp/Cargo.toml"),
];

#[test]
fn the_docs_show_what_each_application_can_do() {
    let modern = Server::start(ServerKind::ModernTs);
    let legacy = Server::start(ServerKind::LegacyTs(LegacyMode::SessionsSse));
    let envoys =
        [&modern, &legacy].map(|server| Envoy::start(EnvoyConfig::new().upstream(server.port())));
    let urls = [envoys[0].url("/mcp"), modern.url(), envoys[1].url("/mcp")];

    let mut table = HEADER.to_owned();
    for (application, package, pins) in APPLICATIONS {
        let [bridged, direct, on_legacy] =
            urls.each_ref().map(|url| application.run(url).unwrap_or_default());
        println!("{application:?}: {bridged}\n{direct}\n{on_legacy}");
        let cells: [&str; 7] = [
            &format!("`{package}`"),
            &pinned_version(package, pins),
            cell(lists(&bridged)),
            cell(calls(&bridged)),
            if application == Application::Inspector { "n/a" } else { cell(elicits(&bridged)) },
            if lists(&direct) && calls(&direct) { "works" } else { "fails" },
            cell(lists(&on_legacy) && calls(&on_legacy)),
        ];
        table += &format!("| {} |\n", cells.join(" | "));
    }
    // Past the harness's capture, which then shows the rest only on a failure.
    writeln!(std::io::stdout(), "\n{table}").unwrap();

    let docs = std::fs::read_to_string(repository_root().join("docs/clients.md")).unwrap();
    assert!(
        docs.contains(&format!("\n\n{table}\n")),
        "docs/clients.md does not show the table above"
    );
}

/// The first number on the line that pins `package`.
fn pinned_version(package: &str, file: &str) -> String {
    let path = repository_root().join("tests/peers/applications").join(file);
    let pins = std::fs::read_to_string(path).unwrap();
    let pin = pins
        .lines()
        .find_map(|line| line.trim_start_matches([' ', '"']).strip_prefix(package))
        .unwrap();
    pin.split(['"', '=']).find(|part| part.starts_with(char::is_numeric)).unwrap().to_owned()
}

fn cell(has_worked: bool) -> &'static str {
    if has_worked { "yes" } else { "**no**" }
}

fn lists(report: &Value) -> bool {
    report["tools"].as_array().is_some_and(|tools| tools.contains(&json!("echo")))
}

fn calls(report: &Value) -> bool {
    report["echo"] == "hello"
}

fn elicits(report: &Value) -> bool {
    let form = serde_json::from_str::<Value>(report["form"].as_str().unwrap_or_default());
    form.is_ok_and(|form| form["answers"]["name"]["content"]["name"] == "Ada")
}
