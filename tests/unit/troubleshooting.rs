//! The troubleshooting page lists each reason that the code can give, under its fault, and no other.

use std::collections::BTreeSet;

use mcp_bridge::runtime::cause::Cause;
use serde_json::Value;

const PAGE: &str = include_str!("../../docs/troubleshooting.md");
const CONFIG_SCHEMA: &str = include_str!("../../envoy/config.schema.json");

/// These evict, wait or set a period, and fail no request.
const HARMLESS_LIMITS: [&str; 5] = [
    "keepalive_ms",
    "max_pushed_bytes",
    "max_sessions",
    "max_upstream_sessions",
    "upstream_session_idle_ms",
];

/// A section's heading is its fault, and the first cell of a row has its reasons.
fn listed() -> BTreeSet<(&'static str, &'static str)> {
    let mut listed = BTreeSet::new();
    for section in PAGE.split("\n#").filter_map(|section| section.strip_prefix("## `")) {
        let (fault, table) = section.split_once('`').unwrap();
        for cell in table.lines().filter_map(|row| row.split('|').nth(1)) {
            listed.extend(cell.split('`').skip(1).step_by(2).map(|reason| (fault, reason)));
        }
    }
    listed
}

#[test]
fn the_page_and_the_code_have_the_same_reasons() {
    let schema: Value = serde_json::from_str(CONFIG_SCHEMA).unwrap();
    let limits = schema["$defs"]["Limits"]["properties"].as_object().unwrap().keys();
    let limits = limits.map(String::as_str).filter(|key| !HARMLESS_LIMITS.contains(key));
    let named = Cause::NAMED.iter().map(|cause| (cause.fault(), cause.reason()));
    let given: BTreeSet<_> = named.chain(limits.map(|key| ("limit", key))).collect();
    let listed = listed();
    let differences: Vec<_> = given.symmetric_difference(&listed).collect();
    assert!(differences.is_empty(), "only in the code or only on the page: {differences:?}");
}
