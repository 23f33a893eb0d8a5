//! What `check` says of a server that works.

use serde_json::{Value, json};
use support::sdk::{Era, Server, ServerKind};
use support::{Call, LegacyServer, ModernServer, Upstream};

use crate::command::{assert_has, file_with, mcp_bridge, output_of};
use crate::servers::{PATHS, Scheme, SdkServer, url_of};

const LEGACY_REVISIONS: &str = "2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25";
const REMEDY: &str = "put its clientInfo name in MODERN_ONLY_CLIENTS";

/// The text under the heading that starts with `heading`.
fn section<'a>(report: &'a str, heading: &str) -> &'a str {
    let section = report.split("\n\n").find(|section| section.starts_with(heading));
    section.unwrap_or_else(|| panic!("no {heading} in {report}")).split_once('\n').unwrap().1
}

/// The first word on legacy, dual-era and modern-only clients.
fn verdicts(report: &str) -> [&str; 3] {
    ["Legacy clients", "Dual-era clients", "Modern-only clients"]
        .map(|heading| section(report, heading).trim_start().split([' ', '.', ',']).next().unwrap())
}

fn assert_reports(era: Era, kind: &str, revisions: &str, expected_verdicts: [&str; 3]) {
    for path in PATHS {
        let server = SdkServer::start(era, path);
        for scheme in [Scheme::Http, Scheme::Https] {
            let report = output_of(&mut server.command("check", scheme));

            assert_has(&report, &format!("{} is {kind}.\n", server.url(scheme)));
            assert_has(&report, "Name          recording-ts 1.0.0\n");
            assert_has(&report, &format!("Revisions     {revisions}\n"));
            assert_has(&report, "Capabilities  tools");
            assert_eq!(verdicts(&report), expected_verdicts);
            assert_eq!(report.contains(REMEDY), era == Era::Legacy, "{report}");
            assert_eq!(report.contains("other tools are refused"), era == Era::Legacy, "{report}");

            let settings = section(&report, "Settings");
            let callout = json!({"authority": server.authority(scheme), "path": path});
            let expected = json!({"translate": "when_needed", "callout": callout});
            assert_eq!(serde_json::from_str::<Value>(settings).unwrap(), expected);
            output_of(&mut mcp_bridge("validate", file_with(settings).path().to_str().unwrap()));
        }
    }
}

#[test]
fn a_modern_only_server() {
    let verdicts = ["Bridged", "Passed", "Passed"];
    assert_reports(Era::ModernOnly, "a modern-only server", "2026-07-28", verdicts);
}

#[test]
fn a_dual_era_server_with_no_sessions() {
    let (revisions, verdicts) =
        (format!("{LEGACY_REVISIONS}, 2026-07-28"), ["Bridged", "Passed", "Passed"]);
    assert_reports(Era::Dual, "a dual-era server with no sessions", &revisions, verdicts);
}

#[test]
fn a_legacy_server_that_keeps_sessions() {
    let verdicts = ["Passed", "Passed", "Bridged"];
    assert_reports(Era::Legacy, "a legacy server that keeps sessions", LEGACY_REVISIONS, verdicts);
}

#[test]
fn a_legacy_server_with_no_sessions() {
    let (kind, verdicts) = ("a legacy server with no sessions", ["Passed", "Bridged", "Bridged"]);
    assert_reports(Era::LegacyStateless, kind, LEGACY_REVISIONS, verdicts);
}

#[test]
fn a_dual_era_server_that_keeps_sessions() {
    let server = Server::start(ServerKind::RecordingPy(Era::Dual));
    let report = output_of(&mut mcp_bridge("check", &server.url()));
    assert_has(&report, "is a dual-era server that keeps sessions.");
    assert_eq!(verdicts(&report), ["Passed"; 3]);
}

#[test]
fn it_ends_its_sessions_and_lists_only_what_the_server_has() {
    let capabilities =
        json!({"resources": {"subscribe": true, "listChanged": false}, "logging": {}});
    let server = LegacyServer::new().revision("2025-03-26").capabilities(capabilities);
    let upstream = Upstream::start(server.handler());

    let report = output_of(&mut mcp_bridge("check", &url_of(&upstream, "/mcp")));

    assert_has(&report, "Revisions     2024-11-05, 2025-03-26\n");
    assert_has(&report, "Capabilities  resources (subscribe), logging\n");
    assert_eq!(upstream.kinds()[1..], ["initialize", "DELETE"].repeat(4));
}

#[test]
fn a_server_that_forbids_only_the_probe_is_legacy() {
    let legacy = LegacyServer::new();
    let upstream = Upstream::start(move |call: Call| match call.kind() {
        "server/discover" => call.reply(403, ""),
        _ => legacy.serve(call),
    });
    assert_has(&output_of(&mut mcp_bridge("check", &url_of(&upstream, "/"))), "is a legacy server");
}

#[test]
fn a_stream_that_stays_open_after_its_response_is_not_waited_for() {
    let server = ModernServer::new().on("server/discover", |call: Call| {
        let response = call.result_message(json!({"supportedVersions": ["2026-07-28"]}));
        let stream = call.sse();
        stream.event(json!({"jsonrpc": "2.0", "method": "notifications/message"}));
        stream.event(response);
        stream.wait_for_disconnect();
    });
    let upstream = Upstream::start(server.handler());
    assert_has(&output_of(&mut mcp_bridge("check", &url_of(&upstream, "/"))), "is a modern-only");
}
