//! Each input request fits the client's revision, or is refused because that revision lacks it.

use mcp_bridge::protocol::revision::Revision::{self, *};
use mcp_bridge::translate::input::{Client, question};
use serde_json::{Value, json};

use crate::specification::{assert_legacy, examples, parts};
use crate::translated::{client, parse, view};

/// The oldest revision that has everything that the request uses.
fn oldest_revision(request: &Value) -> Revision {
    let text = request.to_string();
    let uses = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    if uses(&[r#""mode":"url""#, r#""tools":"#, r#""tool_use""#, r#""tool_result""#]) {
        V2025_11_25
    } else if uses(&["elicitation/create"]) {
        V2025_06_18
    } else if uses(&[r#""type":"audio""#]) {
        V2025_03_26
    } else {
        V2024_11_05
    }
}

/// All that the revision has. A client that declares more is also asked more.
fn capabilities_of(revision: Revision) -> Value {
    match revision {
        V2024_11_05 | V2025_03_26 => json!({ "roots": {}, "sampling": {} }),
        V2025_06_18 => json!({ "roots": {}, "sampling": {}, "elicitation": {} }),
        _ => {
            let elicitation = json!({ "form": {}, "url": {} });
            json!({ "roots": {}, "sampling": { "tools": {} }, "elicitation": elicitation })
        }
    }
}

fn assert_asked_since(oldest: Revision, request: &Value) {
    let name = match request["method"].as_str() {
        Some("elicitation/create") => "ElicitRequest",
        Some("sampling/createMessage") => "CreateMessageRequest",
        _ => "ListRootsRequest",
    };
    for revision in Revision::LEGACY {
        let client = Client { revision, inputs: client(&capabilities_of(revision)).inputs };
        let asked = question(view(request), r#""q1""#, client);
        assert_eq!(asked.is_ok(), revision >= oldest, "{revision:?}: {asked:?} for {request}");
        if let Ok(asked) = asked {
            assert_legacy(revision, "JSONRPCRequest", &parse(&asked));
            assert_legacy(revision, name, &parse(&asked));
        }
    }
}

#[test]
fn every_input_request_is_asked() {
    let mut requests = examples(&["ElicitRequest", "CreateMessageRequest", "ListRootsRequest"]);
    for map in
        [examples(&["InputRequests"]), parts("InputRequiredResult", "inputRequests")].concat()
    {
        requests.extend(map.as_object().into_iter().flat_map(|map| map.values().cloned()));
    }
    for (method, types) in [
        ("elicitation/create", &["ElicitRequestFormParams", "ElicitRequestURLParams"][..]),
        ("sampling/createMessage", &["CreateMessageRequestParams"]),
    ] {
        requests.extend(
            examples(types).iter().map(|params| json!({ "method": method, "params": params })),
        );
    }
    requests.iter().for_each(|request| assert_asked_since(oldest_revision(request), request));
}

#[test]
fn every_kind_of_sampling_message_is_asked() {
    let types =
        ["TextContent", "ImageContent", "AudioContent", "ToolUseContent", "ToolResultContent"];
    let contents = examples(&types).into_iter().flat_map(|block| [json!([block, block]), block]);
    let messages = contents.map(|content| json!({ "role": "user", "content": content }));
    for message in messages.chain(examples(&["SamplingMessage"])) {
        let params = json!({ "messages": [message], "maxTokens": 1 });
        let request = json!({ "method": "sampling/createMessage", "params": params });
        assert_asked_since(oldest_revision(&request), &request);
    }
}

#[test]
fn every_kind_of_form_field_is_asked() {
    let single = [
        "BooleanSchema",
        "NumberSchema",
        "StringSchema",
        "TitledSingleSelectEnumSchema",
        "UntitledSingleSelectEnumSchema",
    ];
    let multiple = ["TitledMultiSelectEnumSchema", "UntitledMultiSelectEnumSchema"];
    for (types, required, oldest) in [
        (&single[..], json!(["field"]), V2025_06_18),
        (&multiple, json!([]), V2025_06_18),
        (&multiple, json!(["field"]), V2025_11_25),
    ] {
        for field in examples(types) {
            let form =
                json!({ "type": "object", "properties": { "field": field }, "required": required });
            let params = json!({ "mode": "form", "message": "Fill in", "requestedSchema": form });
            assert_asked_since(
                oldest,
                &json!({ "method": "elicitation/create", "params": params }),
            );
        }
    }
}
