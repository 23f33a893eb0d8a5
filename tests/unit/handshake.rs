//! `initialize` and `server/discover`, each answered from the other.

use mcp_bridge::protocol::listen::{Lists, Offers};
use mcp_bridge::protocol::revision::Revision::{self, *};
use mcp_bridge::translate::declaration::Declaration;
use mcp_bridge::translate::handshake::{self, Discovery};

use crate::support::{call, declared, expand, json, lists, message, response};

const ALL_OFFERS: Offers = Offers { lists: Lists::ALL, updates: true };

fn initialized(discovered: &str, revision: Revision) -> String {
    handshake::initialize_result(json(discovered), revision, &Declaration::default(), ALL_OFFERS)
}

fn carried(server: &str, revision: Revision, client: &str, offers: Offers) -> &'static str {
    let discovered = json(&format!(r#"{{"capabilities":{server}}}"#));
    let result = handshake::initialize_result(discovered, revision, &declared(client), offers);
    json(&result).get("capabilities").unwrap().raw()
}

#[test]
fn a_known_revision_is_echoed_and_any_other_gets_the_newest() {
    for (params, expected) in [
        (r#"{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{}}"#, Ok(V2024_11_05)),
        (r#"{"protocolVersion":"2025-06-18","capabilities":null}"#, Ok(V2025_06_18)),
        (r#"{"protocolVersion":"2024-10-07"}"#, Ok(V2025_11_25)),
        (r#"{"protocolVersion":"2026-07-28"}"#, Ok(V2025_11_25)),
        ("null", Ok(V2025_11_25)),
        (r#"{"protocolVersion":1}"#, Err(-32602)),
        (r#"{"capabilities":[]}"#, Err(-32602)),
        (r#"{"clientInfo":"c"}"#, Err(-32602)),
    ] {
        let negotiated = handshake::negotiate(&call("initialize", params));
        assert_eq!(negotiated.map_err(|error| error.code), expected, "{params}");
    }
}

#[test]
fn the_answer_to_discover_tells_the_servers_era() {
    for (answer, expected) in [
        (r#""result":{"supportedVersions":["2025-11-25","2026-07-28"]}"#, "modern"),
        (r#""result":{"supportedVersions":["2025-11-25","2027-01-01"]}"#, "not modern"),
        (r#""result":{"supportedVersions":["2027-01-01"]}"#, r#"["2027-01-01"]"#),
        (r#""result":{"supportedVersions":"2026-07-28"}"#, "not modern"),
        (r#""result":{}"#, "not modern"),
        (r#""error":{"code":-32022,"data":{"supported":["2027-01-01"]}}"#, r#"["2027-01-01"]"#),
        (r#""error":{"code":-32022,"data":{"supported":["2025-06-18"]}}"#, "not modern"),
        (r#""error":{"code":-32601,"data":{"supported":["2027-01-01"]}}"#, "not modern"),
    ] {
        let found = match Discovery::of(&response(answer)) {
            Discovery::Modern(_) => "modern",
            Discovery::NotModern => "not modern",
            Discovery::Incompatible(versions) => versions.raw(),
        };
        assert_eq!(found, expected, "{answer}");
    }
}

#[test]
fn with_no_version_in_common_the_error_names_both_lists() {
    assert_eq!(
        handshake::no_common_version(json(r#"["2027-01-01"]"#), V2025_06_18).to_json(),
        concat!(
            r#"{"code":-32602,"message":"No protocol version in common: the server supports "#,
            r#"[\"2027-01-01\"], and the bridge speaks [\"2026-07-28\"] to servers","#,
            r#""data":{"supported":["2027-01-01"],"bridge":["2026-07-28"],"requested":"2025-06-18"}}"#
        )
    );
}

#[test]
fn a_result_tells_its_capabilities() {
    let result =
        json(r#"{"capabilities":{"logging":{},"tools":null,"resources":{"subscribe":true}}}"#);
    let has = |name| handshake::has_capability(result, name);
    assert_eq!(["logging", "tools", "prompts"].map(has), [true, false, false]);
    assert_eq!(handshake::offers(result), Offers { lists: lists(""), updates: true });
}

#[test]
fn initialize_is_answered_with_no_modern_field() {
    let discovered = r#"{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"_meta":{"@serverInfo":{"name":"s","version":"1"},"k":1},"instructions":"Hi","ttlMs":0,"cacheScope":"public"}"#;
    assert_eq!(
        initialized(discovered, V2025_03_26),
        r#"{"_meta":{"k":1},"instructions":"Hi","protocolVersion":"2025-03-26","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}"#
    );
    assert_eq!(
        initialized(r#"{"capabilities":null,"_meta":{"@serverInfo":null}}"#, V2025_11_25),
        r#"{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"unknown","version":"unknown"}}"#
    );
}

#[test]
fn the_servers_identity_has_the_fields_of_the_clients_revision() {
    let full = r#"{"name":"s","title":"S","icons":[],"description":"d","websiteUrl":"u","x":1}"#;
    for (revision, expected) in [
        (V2025_03_26, r#"{"name":"s","x":1}"#),
        (V2025_06_18, r#"{"name":"s","title":"S","x":1}"#),
        (V2025_11_25, full),
    ] {
        let result = initialized(&format!(r#"{{"_meta":{{"@serverInfo":{full}}}}}"#), revision);
        assert_eq!(json(&result).get("serverInfo").unwrap().raw(), expected);
    }
}

#[test]
fn a_client_is_told_only_of_capabilities_that_it_can_parse() {
    let server = r#"{"completions":{},"tasks":{},"extensions":{"@tasks":{},"@ui":{}},"experimental":{"@tasks":{}}}"#;
    for (revision, client, expected) in [
        (V2024_11_05, "{}", r#"{"experimental":{"@tasks":{}}}"#),
        (V2025_03_26, "{}", r#"{"completions":{},"experimental":{"@tasks":{}}}"#),
        (
            V2025_11_25,
            r#"{"extensions":{"@ui":{}}}"#,
            r#"{"completions":{},"extensions":{"@ui":{}},"experimental":{"@tasks":{}}}"#,
        ),
    ] {
        assert_eq!(carried(server, revision, client, ALL_OFFERS), expand(expected));
    }
}

#[test]
fn no_notification_is_promised_that_cannot_come() {
    let server = r#"{"tools":{"listChanged":true,"x":true},"prompts":{"listChanged":false},"resources":{"subscribe":true,"listChanged":true}}"#;
    for (lists, updates, tools, resources) in [
        (lists(""), false, r#""x":true"#, ""),
        (lists("tools"), true, r#""listChanged":true,"x":true"#, r#""subscribe":true"#),
        (lists("prompts resources"), false, r#""x":true"#, r#""listChanged":true"#),
    ] {
        assert_eq!(
            carried(server, V2025_11_25, "{}", Offers { lists, updates }),
            format!(
                r#"{{"tools":{{{tools}}},"prompts":{{"listChanged":false}},"resources":{{{resources}}}}}"#
            )
        );
    }
}

#[test]
fn a_legacy_server_is_offered_no_input_capability() {
    let mut client = declared(r#"{"sampling":{},"roots":{},"custom":{}}"#);
    for (own, sent) in
        [("", r#"{"name":"unknown","version":"unknown"}"#), (r#"{"name":"c"}"#, r#"{"name":"c"}"#)]
    {
        client.client_info = own.into();
        let expected = message(&format!(
            r#""id":3,"method":"initialize","params":{{"protocolVersion":"2025-11-25","capabilities":{{"custom":{{}}}},"clientInfo":{sent}}}"#
        ));
        assert_eq!(handshake::initialize_request("3", &client, false, V2025_11_25), expected);
    }
}

#[test]
fn discover_is_answered_with_no_legacy_field() {
    let initialized = r#"{"protocolVersion":"2025-11-25","capabilities":{"tasks":{},"tools":{"listChanged":true}},"serverInfo":{},"instructions":"Hi"}"#;
    assert_eq!(
        handshake::discover_result(json(initialized), Offers::default()),
        r#"{"instructions":"Hi","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}"#
    );
}
