//! The `_meta` envelope: put on, checked, and taken off.

use mcp_bridge::protocol::error::RpcError;
use mcp_bridge::protocol::json::{Json, Pieces};
use mcp_bridge::protocol::method::Method;
use mcp_bridge::translate::declaration::Declaration;
use mcp_bridge::translate::envelope::{self, Envelope, Received};

use crate::support::{call, expand, json, level, message, request};

/// What `ENVELOPE` stands for in the tables.
const LEAST: &str = r#""@protocolVersion":"2026-07-28","@clientCapabilities":{}"#;

fn least() -> Envelope {
    Envelope::new(&Declaration::default(), true, None)
}

fn enveloped(members: &str) -> String {
    message(&members.replace("ENVELOPE", LEAST))
}

fn pieces(raw: &str) -> Pieces {
    Pieces::default().push(raw).clone()
}

#[test]
fn the_envelope_joins_what_the_client_sent() {
    for (sent, expected) in [
        ("", r#","params":{"_meta":{ENVELOPE}}"#),
        (r#","params":null,"x":1"#, r#","x":1,"params":{"_meta":{ENVELOPE}}"#),
        (r#","params":{}"#, r#","params":{"_meta":{ENVELOPE}}"#),
        (r#","params":{"_meta":null,"a":null}"#, r#","params":{"a":null,"_meta":{ENVELOPE}}"#),
        (
            r#","params":{ "n":9007199254740993, "a":{"_meta":1E2} }"#,
            r#","params":{ "n":9007199254740993, "a":{"_meta":1E2} ,"_meta":{ENVELOPE}}"#,
        ),
        (
            r#","params":{"_meta":{"progressToken":0,"protocolVersion":1},"a":1}"#,
            r#","params":{"_meta":{"progressToken":0,"protocolVersion":1,ENVELOPE},"a":1}"#,
        ),
        (
            r#","params":{"_meta":{"@clientCapabilities":{"roots":{}},"@logLevel":"info"}}"#,
            r#","params":{"_meta":{"@logLevel":"info",ENVELOPE}}"#,
        ),
        (
            r#","params":{"_meta":{"@protocolVersion":"2025-11-25","@clientInfo":{}}}"#,
            r#","params":{"_meta":{"@clientInfo":{},ENVELOPE}}"#,
        ),
    ] {
        let wrapped = least().wrap(&request(&format!(r#""id":"1","method":"a"{sent}"#)));
        assert_eq!(wrapped, Ok(enveloped(&format!(r#""id":"1","method":"a"{expected}"#))));
    }
}

#[test]
fn the_session_supplies_identity_capabilities_and_log_level() {
    let (info, capabilities) = (json(r#"{"name":"c"}"#), json(r#"{"roots":{}}"#));
    let client = Declaration::new(Some(info), Some(capabilities), 700);
    for (with_inputs, capabilities) in [(true, r#"{"roots":{}}"#), (false, "{}")] {
        let envelope = Envelope::new(&client, with_inputs, level("error"));
        let expected = message(&format!(
            r#""id":1,"method":"a","params":{{"_meta":{{"@protocolVersion":"2026-07-28","@clientInfo":{{"name":"c"}},"@clientCapabilities":{capabilities},"@logLevel":"error"}}}}"#
        ));
        assert_eq!(
            envelope.wrap(&call("a", r#"{"_meta":{"@logLevel":"debug","@clientInfo":{}}}"#)),
            Ok(expected)
        );
    }
}

#[test]
fn meta_must_be_one_object() {
    for (params, code) in [(r#"{"_meta":[]}"#, -32602), (r#"{"_meta":{},"_meta":{}}"#, -32600)] {
        assert_eq!(least().wrap(&call("a", params)).map_err(|error| error.code), Err(code));
    }
}

#[test]
fn a_retry_has_a_new_id_and_only_the_new_answers() {
    let first = call("tools/call", r#"{"requestState":"old","name":"t","inputResponses":{}}"#);
    assert_eq!(
        least().wrap_retry(&first, r#""r2""#, &pieces(r#""requestState":"new""#)),
        Ok(enveloped(
            r#""id":"r2","method":"tools/call","params":{"name":"t","requestState":"new","_meta":{ENVELOPE}}"#
        ))
    );
}

#[test]
fn a_rewritten_request_keeps_only_its_id_and_its_own_meta() {
    let initialize = call("initialize", r#"{"a":1,"_meta":{"traceparent":"t","@clientInfo":{}}}"#);
    assert_eq!(
        least().wrap_as(&initialize, Method::Discover, pieces(r#""b":2"#)),
        enveloped(
            r#""id":1,"method":"server/discover","params":{"b":2,"_meta":{"traceparent":"t",ENVELOPE}}"#
        )
    );
}

#[test]
fn the_bridges_own_request_carries_the_envelope() {
    assert_eq!(
        least().request("5", Method::ListTools, pieces(r#""cursor":"c""#)),
        enveloped(r#""id":5,"method":"tools/list","params":{"cursor":"c","_meta":{ENVELOPE}}"#)
    );
}

fn received(meta: &str) -> Result<Received<'static>, RpcError> {
    Received::of(&call("a", &format!(r#"{{"_meta":{{{}}}}}"#, meta.replace("ENVELOPE", LEAST))))
}

#[test]
fn identity_and_log_level_are_optional_in_a_received_envelope() {
    for (meta, info, log_level) in [
        ("ENVELOPE", None, None),
        (r#"ENVELOPE,"progressToken":0"#, None, None),
        (r#"ENVELOPE,"progressToken":null"#, None, None),
        (r#""@logLevel":"alert","@clientInfo":{ },ENVELOPE"#, Some("{ }"), level("alert")),
    ] {
        let read = received(meta).unwrap();
        assert_eq!((read.version.raw(), read.capabilities.raw()), (r#""2026-07-28""#, "{}"));
        assert_eq!((read.client_info.map(Json::raw), read.log_level), (info, log_level));
    }
}

#[test]
fn a_faulty_envelope_is_refused_with_the_key_at_fault() {
    for (meta, key, kind) in [
        ("", "protocolVersion", "a string"),
        (r#""@protocolVersion":1,"@clientCapabilities":{}"#, "protocolVersion", "a string"),
        (r#""@protocolVersion":"v""#, "clientCapabilities", "an object"),
        (r#""@protocolVersion":"v","@clientCapabilities":[]"#, "clientCapabilities", "an object"),
        (r#"ENVELOPE,"@clientInfo":"c""#, "clientInfo", "an object"),
        (r#"ENVELOPE,"@logLevel":"loud""#, "logLevel", "a log level"),
    ] {
        let why = expand(&format!(r#"params._meta["@{key}"] must be {kind}"#));
        assert_eq!(received(meta).err(), Some(RpcError::new(-32602, why)));
    }
    let token = received(r#"ENVELOPE,"progressToken":{}"#);
    assert_eq!(token.err().map(|error| error.code), Some(-32602));
    for repeats in ["ENVELOPE,ENVELOPE", r#"ENVELOPE,"progressToken":1,"progressToken":2"#] {
        assert_eq!(received(repeats).err().map(|error| error.code), Some(-32600));
    }
    assert_eq!(Received::of(&call("a", "null")).err().map(|error| error.code), Some(-32602));
}

#[test]
fn a_legacy_server_sees_no_envelope_and_an_alias_for_id_and_token() {
    for (params, expected) in [
        (r#"{"_meta":{ENVELOPE,"@clientInfo":{},"@logLevel":"info"}}"#, "{}"),
        (r#"{"_meta":{}}"#, r#"{"_meta":{}}"#),
        (r#"{"_meta":{"@related-task":1}}"#, r#"{"_meta":{"@related-task":1}}"#),
        (
            r#"{"_meta":{ENVELOPE,"progressToken":7,"k":1.0},"a":{"requestState":1}}"#,
            r#"{"_meta":{"progressToken":"alias","k":1.0},"a":{"requestState":1}}"#,
        ),
        (r#"{"inputResponses":{},"name":"t","requestState":"s"}"#, r#"{"name":"t"}"#),
    ] {
        let unwrapped =
            envelope::unwrap(&call("a", &params.replace("ENVELOPE", LEAST)), r#""alias""#);
        assert_eq!(
            unwrapped,
            message(&format!(r#""id":"alias","method":"a","params":{expected}"#))
        );
    }
}
