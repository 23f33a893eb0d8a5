//! The official suite's 2026-07-28 requirements, against a legacy SDK server behind the bridge.

use serde_json::json;
use support::sdk::{LegacyMode, ServerKind, conformance};
use support::{Envoy, EnvoyConfig, rpc};

use crate::sdk_peers::start_server;

/// Every check that does not succeed, and why it cannot.
const BASELINE: [(&str, &str); 14] = [
    (
        "input-required-result-basic-elicitation:sep-2322-elicitation-incomplete",
        "needs input_required with a form",
    ),
    (
        "input-required-result-basic-list-roots:sep-2322-list-roots-incomplete",
        "needs input_required with roots/list",
    ),
    (
        "input-required-result-basic-sampling:sep-2322-sampling-incomplete",
        "needs input_required with a sampling request",
    ),
    (
        "input-required-result-capability-check:sep-2322-respect-client-capabilities",
        "needs input_required that fits the client's capabilities",
    ),
    (
        "input-required-result-ignore-extra-params:sep-2322-ignore-unexpected-params",
        "a warning: needs a tool that reads inputResponses",
    ),
    (
        "input-required-result-missing-input-response:sep-2322-missing-response-rerequests",
        "a warning: needs input_required to ask again",
    ),
    (
        "input-required-result-multi-round:sep-2322-multi-round-r1",
        "needs two rounds of input_required",
    ),
    (
        "input-required-result-multiple-input-requests:sep-2322-multiple-inputs-incomplete",
        "needs input_required with several requests",
    ),
    (
        "input-required-result-non-tool-request:sep-2322-non-tool-incomplete",
        "needs input_required from prompts/get",
    ),
    (
        "input-required-result-request-state:sep-2322-request-state-incomplete",
        "needs input_required with a requestState",
    ),
    (
        "input-required-result-result-type:sep-2322-result-type-included",
        "needs the resultType input_required",
    ),
    (
        "input-required-result-tampered-state:sep-2322-reject-tampered-state",
        "needs input_required with a requestState to tamper with",
    ),
    (
        "server-stateless:sep-2575-server-rejects-undeclared-capability",
        "needs a -32021, which no legacy server sends",
    ),
    ("server-stateless:sep-2575-missing-capability-http-400", "needs the status of that -32021"),
];

#[test]
fn every_check_passes_that_needs_neither_input_required_nor_32021() {
    let server = start_server(ServerKind::LegacyTs(LegacyMode::SessionsSse));
    // The suite probes but cannot fall back, and has neither credentials nor a cookie jar.
    let settings = json!({"translate": "when_possible", "anonymous_sessions": "per_request"});
    let envoy = Envoy::start(EnvoyConfig::new().bridge(settings).upstream(server.port()));
    let report = conformance::run(&envoy.url("/mcp"), rpc::MODERN);

    let mut short_of_success = Vec::new();
    for scenario in report.scored() {
        for check in
            scenario.checks.iter().filter(|check| !matches!(&*check.status, "SUCCESS" | "INFO"))
        {
            println!("{} {check:?}", scenario.name);
            short_of_success.push(format!("{}:{}", scenario.name, check.id));
        }
    }
    let checks = report.scored().flat_map(|scenario| &scenario.checks);
    let successes = checks.filter(|check| check.status == "SUCCESS").count();
    println!("{successes} checks succeeded; scenarios passed and scored: {:?}", report.score());
    assert_eq!(short_of_success, BASELINE.map(|(check, _)| check));
}
