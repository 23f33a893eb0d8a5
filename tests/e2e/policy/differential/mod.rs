//! Generated spellings of a denied call, in every cell of the era matrix, judged by what the real
//! SDK servers ran.
//!
//! Each cell gets every single change, and `POLICY_COMBINATIONS` random combinations of changes.
//! `POLICY_SEED` picks the combinations and the order.

mod body_changes;
mod cases;
mod cell;
mod draft;
mod header_changes;
mod random;
mod verdict;

use serde_json::json;
use support::sdk::ServerKind::{RecordingPy, RecordingTs};
use support::sdk::{Era, ServerKind};
use support::{Client, EnvoyConfig, ModernServer, Upstream};

use self::cell::Cell;
use self::draft::{ClientEra, SessionIds};
use self::random::Random;
use crate::guarded_server::{GuardedServer, LEGACY_REVISION, initialized};
use crate::rules;

const DEFAULT_SEED: u64 = 1;
const DEFAULT_COMBINATIONS: usize = 60;

/// Sends a request to a scripted modern server.
const ISSUER_HEADER: &str = "x-issuer";

fn variable<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a whole number"))
    })
}

/// The bridge issues no session id in front of a legacy server, but a client keeps one through a
/// rollback. So each endpoint has a second route, on which the bridge does issue them.
fn config_with_issuer(issuer: &Upstream) -> EnvoyConfig {
    let route = json!({
        "name": "issuer",
        "match": {"prefix": "/", "headers": [{"name": ISSUER_HEADER, "present_match": true}]},
        "route": {"cluster": "issuer"},
    });
    let mut settings = rules::settings();
    let entry = json!({"name": "issuer", "route": "issuer", "upstream_era": "modern"});
    settings["servers"].as_array_mut().unwrap().insert(0, entry);
    rules::config().bridge(settings).cluster("issuer", issuer.port()).route(&route.to_string())
}

fn session_ids(server: &GuardedServer, era: Era, client: &Client) -> SessionIds {
    let open =
        |client: &Client| initialized(client).headers.get("mcp-session-id").map(str::to_owned);
    let servers = if era == Era::ModernOnly { None } else { open(&server.without_envoy()) };
    SessionIds {
        clients: open(client),
        servers: servers.unwrap_or_else(|| "ignored-by-the-server".to_owned()),
        bridges: client.with_header(ISSUER_HEADER, "yes").session(LEGACY_REVISION).id,
    }
}

fn check(kind: fn(Era) -> ServerKind, era: Era) {
    let seed = variable("POLICY_SEED", DEFAULT_SEED);
    let combinations = variable("POLICY_COMBINATIONS", DEFAULT_COMBINATIONS);
    let issuer = Upstream::start(ModernServer::new().handler());
    let server = GuardedServer::start_with(kind(era), config_with_issuer(&issuer));
    let mut endpoints = vec![("policy_headers", server.with_policy_headers())];
    // Only a modern-only server is promised to be safe with the default settings.
    if era == Era::ModernOnly {
        endpoints.push(("defaults", server.with_defaults()));
    }

    let (mut random, has_tenant_rule) = (Random(seed), era.is_modern());
    let mut faults = Vec::new();
    for (settings, client) in &endpoints {
        let session_ids = &session_ids(&server, era, client);
        for client_era in [ClientEra::Legacy, ClientEra::Modern] {
            let cell = Cell { server: &server, client, client_era, session_ids, has_tenant_rule };
            let cases = cases::generate(&mut random, combinations, has_tenant_rule);
            let mut found = cell.faults(&cases);
            if !cell.runs_what_is_denied_without_rules(&cases) {
                found.push("too few requests run even with no rule".to_owned());
            }
            faults.extend(
                found.iter().map(|fault| format!("{settings}, {client_era:?} client: {fault}")),
            );
        }
    }
    faults.sort();
    assert!(
        faults.is_empty(),
        "with POLICY_SEED={seed} POLICY_COMBINATIONS={combinations}:\n{}",
        faults.join("\n")
    );
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_modern_only_typescript_server() {
    check(RecordingTs, Era::ModernOnly);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_modern_only_python_server() {
    check(RecordingPy, Era::ModernOnly);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_dual_era_typescript_server() {
    check(RecordingTs, Era::Dual);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_dual_era_python_server() {
    check(RecordingPy, Era::Dual);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_legacy_typescript_server() {
    check(RecordingTs, Era::Legacy);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_legacy_python_server() {
    check(RecordingPy, Era::Legacy);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_stateless_legacy_typescript_server() {
    check(RecordingTs, Era::LegacyStateless);
}

#[test]
fn no_spelling_gets_past_the_rules_to_a_stateless_legacy_python_server() {
    check(RecordingPy, Era::LegacyStateless);
}
