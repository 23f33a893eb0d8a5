//! What a client sends. The examples are modern, so each is made legacy and checked, which then
//! makes it a valid input for the other direction.

use mcp_bridge::protocol::error::RpcError;
use mcp_bridge::protocol::json::Pieces;
use mcp_bridge::protocol::jsonrpc;
use mcp_bridge::protocol::listen::Filter;
use mcp_bridge::protocol::meta::LogLevel;
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::translate::envelope::{self, Envelope, Received};
use mcp_bridge::translate::handshake;
use serde_json::{Value, json};

use crate::specification::{assert_fits, assert_legacy, examples, fits, parts};
use crate::translated::{client, parse, request};

fn envelope() -> Envelope {
    let client = client(&json!({ "roots": { "listChanged": true } }));
    Envelope::new(&client, true, Some(LogLevel::MOST_VERBOSE))
}

fn requests(name: &str, params_types: &[&str]) -> Vec<Value> {
    let whole = examples(&[name]);
    let with_params = |params| json!({ "jsonrpc": "2.0", "id": 1, "method": whole[0]["method"], "params": params });
    examples(params_types).into_iter().map(with_params).chain(whole.clone()).collect()
}

#[test]
fn every_request_crosses_both_ways() {
    for (name, params_types) in [
        ("CallToolRequest", &["CallToolRequestParams"][..]),
        ("CompleteRequest", &["CompleteRequestParams"]),
        ("GetPromptRequest", &["GetPromptRequestParams"]),
        ("ListPromptsRequest", &["PaginatedRequestParams"]),
        ("ListResourcesRequest", &["PaginatedRequestParams"]),
        ("ListResourceTemplatesRequest", &["PaginatedRequestParams"]),
        ("ListToolsRequest", &["PaginatedRequestParams"]),
        ("ReadResourceRequest", &[]),
    ] {
        for example in requests(name, params_types) {
            assert_eq!(Received::of(&request(&example)).err(), None);
            let legacy = parse(&envelope::unwrap(&request(&example), r#""alias""#));
            Revision::LEGACY.iter().for_each(|&revision| assert_legacy(revision, name, &legacy));
            assert!(!fits(Revision::NEWEST_MODERN, name, &legacy), "already modern: {legacy}");
            assert_fits(
                Revision::NEWEST_MODERN,
                name,
                &parse(&envelope().wrap(&request(&legacy)).unwrap()),
            );
        }
    }
}

#[test]
fn a_request_with_no_parameters_gains_them() {
    let legacy = request(&json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/list" }));
    assert_fits(
        Revision::NEWEST_MODERN,
        "ListToolsRequest",
        &parse(&envelope().wrap(&legacy).unwrap()),
    );
}

#[test]
fn every_clients_capabilities_cross_in_the_handshake() {
    for capabilities in examples(&["ClientCapabilities"]) {
        let modern_client = client(&capabilities);
        for revision in Revision::LEGACY {
            let initialize =
                parse(&handshake::initialize_request("1", &modern_client, true, revision));
            assert_legacy(revision, "InitializeRequest", &initialize);
            let envelope = Envelope::new(&client(&capabilities), true, None);
            let discover = parse(&envelope.wrap_as(
                &request(&initialize),
                Method::Discover,
                Pieces::default(),
            ));
            assert_fits(Revision::NEWEST_MODERN, "DiscoverRequest", &discover);
            if revision == Revision::NEWEST_LEGACY {
                let meta = &discover["params"]["_meta"];
                assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], capabilities);
            }
        }
    }
}

#[test]
fn a_listen_request_carries_its_filter() {
    for example in examples(&["SubscriptionsListenRequest"]) {
        let filter = Filter::of(&request(&example), 10).unwrap();
        let own = parse(&envelope().request("1", Method::Listen, filter.to_member()));
        assert_fits(Revision::NEWEST_MODERN, "SubscriptionsListenRequest", &own);
        assert_eq!(own["params"]["notifications"], example["params"]["notifications"]);
    }
}

#[test]
fn a_retry_carries_the_answers() {
    let params = json!({ "name": "tool" });
    let first =
        request(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    for answers in examples(&["InputResponses"]) {
        let mut members = Pieces::default();
        members.member("inputResponses", &answers.to_string()).member("requestState", r#""s""#);
        let retry = parse(&envelope().wrap_retry(&first, "2", &members).unwrap());
        assert_fits(Revision::NEWEST_MODERN, "CallToolRequest", &retry);
        assert_eq!(retry["params"]["inputResponses"], answers);
    }
}

#[test]
fn the_bridges_own_refusal_and_cancellation_are_valid() {
    for error in parts("UnsupportedProtocolVersionError", "error") {
        let own = RpcError::unsupported_version(error["data"]["requested"].as_str().unwrap());
        let own = parse(&jsonrpc::error(Some("1"), &own));
        assert_fits(Revision::NEWEST_MODERN, "UnsupportedProtocolVersionError", &own);
    }
    for revision in Revision::LEGACY {
        assert_legacy(revision, "CancelledNotification", &parse(&jsonrpc::cancellation("1")));
    }
}
