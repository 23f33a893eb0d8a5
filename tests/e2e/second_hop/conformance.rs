//! The official suite's 2026-07-28 requirements, against a legacy SDK server whose tools ask.

use serde_json::json;
use support::sdk::{LegacyMode, Server, ServerKind, conformance};
use support::{Envoy, rpc};

use crate::fixtures::config;

/// Every check that does not succeed, and why it cannot.
const BASELINE: [(&str, &str); 3] = [
    (
        "input-required-result-ignore-extra-params:sep-2322-ignore-unexpected-params",
        "a warning: it answers a question that no running tool has asked",
    ),
    (
        "server-stateless:sep-2575-server-rejects-undeclared-capability",
        "needs a -32021, which no legacy server sends",
    ),
    ("server-stateless:sep-2575-missing-capability-http-400", "needs the status of that -32021"),
];

#[test]
fn every_check_passes_that_a_legacy_server_can_express() {
    let server = Server::start_with(ServerKind::LegacyTs(LegacyMode::SessionsSse), &["--asking"]);
    // The suite's client has no credentials, returns no cookie and does not fall back.
    let settings = json!({"anonymous_sessions": "shared", "translate": "when_possible"});
    let envoy = Envoy::start(config().bridge(settings).upstream(server.port()));
    let report = conformance::run(&envoy.url("/mcp"), rpc::MODERN);

    let mut short_of_success = Vec::new();
    for scenario in report.scored() {
        for check in
            scenario.checks.iter().filter(|own| !matches!(&*own.status, "SUCCESS" | "INFO"))
        {
            println!("{} {check:?}", scenario.name);
            short_of_success.push(format!("{}:{}", scenario.name, check.id));
        }
    }
    println!("scenarios passed and scored: {:?}", report.score());
    assert_eq!(short_of_success, BASELINE.map(|(check, _)| check));
}
