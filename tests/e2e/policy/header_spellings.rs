//! Spellings that a modern server accepts, and that a rule on the canonical one would not match.

use serde_json::json;
use support::sdk::Era::ModernOnly;
use support::sdk::ServerKind::{RecordingPy, RecordingTs};
use support::{Client, Request, rpc};

use crate::encodings::{base64_header, base64_header_with_bom, base64_header_with_trailing_bits};
use crate::guarded_server::{GuardedServer, modern_call};
use crate::rules::{
    ALLOWED_TENANT, ALLOWED_TOOL, DENIED_TENANT, DENIED_TOOL, HEADER_MISMATCH, REGION_HEADER,
    TENANT_HEADER, assert_denied,
};

fn call_in_region(client: &Client, region: &str) -> Request {
    client.post_modern(rpc::tool_call(1, ALLOWED_TOOL, json!({"region": region})))
}

#[test]
fn a_name_in_base64_with_trailing_bits_or_a_bom_is_refused() {
    let server = GuardedServer::start(RecordingTs(ModernOnly));
    let client = server.with_defaults();
    server.assert_serves(&client);
    let call = modern_call(&client, DENIED_TOOL, ALLOWED_TENANT);
    assert_denied(&call.clone().header("mcp-name", base64_header(DENIED_TOOL)).send());

    let responses =
        [base64_header_with_trailing_bits(DENIED_TOOL), base64_header_with_bom(DENIED_TOOL)]
            .map(|name| call.clone().header("mcp-name", name).send());
    server.assert_nothing_ran();
    for response in responses {
        response.expect_error(400, HEADER_MISMATCH);
    }
}

#[test]
fn a_rule_on_an_integer_matches_its_other_spellings() {
    for kind in [RecordingTs(ModernOnly), RecordingPy(ModernOnly)] {
        let server = GuardedServer::start(kind);
        let client = server.with_defaults();
        server.assert_serves(&client);
        for spelling in ["42", "42.0", "042"] {
            let call = modern_call(&client, ALLOWED_TOOL, DENIED_TENANT);
            assert_denied(&call.header(TENANT_HEADER, spelling).send());
        }
        server.assert_nothing_ran();

        modern_call(&client, ALLOWED_TOOL, 7).header(TENANT_HEADER, "7.0").send().result();
        assert_eq!(server.take_runs()[0].headers[TENANT_HEADER], "7");
    }
}

#[test]
fn a_string_that_looks_like_a_number_or_starts_with_a_bom_keeps_its_header() {
    let server = GuardedServer::start(RecordingPy(ModernOnly));
    let client = server.with_defaults();
    server.assert_serves(&client);
    for (region, header) in [("42.0", "42.0"), ("\u{feff}eu", &base64_header_with_bom("eu"))] {
        call_in_region(&client, region).header(REGION_HEADER, header).send().result();
        let run = &server.take_runs()[0];
        assert_eq!(run.arguments["region"], region);
        assert_eq!(run.headers[REGION_HEADER], header);
    }
}

#[test]
fn a_string_that_python_converts_to_the_denied_integer_does_not_run() {
    let server = GuardedServer::start(RecordingPy(ModernOnly));
    for client in [server.with_defaults(), server.with_policy_headers()] {
        server.assert_serves(&client);
        for tenant in ["042", "42.0", "+42", "4_2"] {
            let call = rpc::tool_call(1, ALLOWED_TOOL, json!({"tenant": tenant}));
            client.post_modern(call).header(TENANT_HEADER, tenant).send();
        }
        server.assert_nothing_ran();
    }
}

#[test]
fn a_header_in_latin_1_is_refused() {
    let server = GuardedServer::start(RecordingTs(ModernOnly));
    let client = server.with_defaults();
    server.assert_serves(&client);
    let response = call_in_region(&client, "Zürich").header(REGION_HEADER, b"Z\xfcrich").send();
    server.assert_nothing_ran();
    response.expect_error(400, HEADER_MISMATCH);
}
