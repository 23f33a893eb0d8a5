//! Each server request, in a form that the client's revision can parse, or an error that says why not.

use serde_json::{Value, json};

use crate::messages::{
    TOOLS_CHANGED, assert_failed, every_input, form, inputs_of, roots, sampling,
};
use crate::rig::{LATEST, OLDER, Rig, open_get};
use crate::streams::reply_on;

fn form_of(properties: Value, required: &[&str]) -> Value {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"method": "elicitation/create", "params": {"mode": "form", "message": "Choose.", "requestedSchema": schema}})
}

fn choices() -> Value {
    json!({
        "color": {"type": "string", "oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]},
        "toppings": {"type": "array", "items": {"type": "string", "enum": ["ham", "egg"]}},
    })
}

fn url() -> Value {
    json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Sign in.", "url": "https://example.com/"}})
}

fn sampling_of(content: Value) -> Value {
    let mut request = sampling("");
    request["params"]["messages"][0]["content"] = content;
    request
}

fn sampling_with_tools() -> Value {
    let mut request = sampling("Use a tool.");
    request["params"]["tools"] = json!([{"name": "clock", "inputSchema": {"type": "object"}}]);
    request["params"]["toolChoice"] = json!({"mode": "required"});
    request
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn audio() -> Value {
    json!({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"})
}

/// The params with which a client of `revision` is asked `request`.
#[track_caller]
fn as_asked(rig: &Rig, revision: &str, request: &Value) -> Value {
    let (session, mut get) = rig.listening(revision);
    let _post = rig.ask(&session, 1, json!({"key": request}));
    let mut question = get.next_message();
    assert_eq!(question["method"], request["method"]);
    question["params"].take()
}

#[test]
fn what_the_revision_knows_passes_unchanged() {
    let rig = Rig::new();
    for (revision, request) in [
        (LATEST, form_of(choices(), &["toppings"])),
        (LATEST, sampling_with_tools()),
        (LATEST, sampling_of(json!([text("one"), audio()]))),
        (OLDER, form("Your name?")),
        ("2025-03-26", sampling_of(audio())),
        ("2024-11-05", roots()),
    ] {
        assert_eq!(as_asked(&rig, revision, &request), request["params"], "{revision}");
    }
}

#[test]
fn a_url_elicitation_gains_the_id_that_2025_11_25_requires() {
    let rig = Rig::new();
    let ids = [(); 2].map(|()| {
        let mut params = as_asked(&rig, LATEST, &url());
        let id = params.as_object_mut().unwrap().remove("elicitationId").unwrap();
        assert_eq!(params, url()["params"]);
        id
    });
    assert!(ids[0].is_string() && ids[0] != ids[1], "{ids:?}");
}

#[test]
fn a_form_is_reduced_to_the_fields_of_2025_06_18() {
    let params = as_asked(&Rig::new(), OLDER, &form_of(choices(), &["color"]));
    let color = json!({"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]});
    let schema = json!({"type": "object", "properties": {"color": color}, "required": ["color"]});
    assert_eq!(params, json!({"message": "Choose.", "requestedSchema": schema}));
}

#[test]
fn a_message_of_several_blocks_becomes_several_messages() {
    let params = as_asked(&Rig::new(), OLDER, &sampling_of(json!([text("one"), text("two")])));
    let messages = ["one", "two"].map(|word| json!({"role": "user", "content": text(word)}));
    assert_eq!(params["messages"], json!(messages));
}

#[test]
fn a_request_that_cannot_be_carried_fails_the_call_and_asks_nothing() {
    let rig = Rig::new();
    let tool_use = json!({"type": "tool_use", "id": "1", "name": "clock", "input": {}});
    for (revision, capabilities, request, reason) in [
        (OLDER, inputs_of(OLDER), url(), "URL elicitation"),
        (LATEST, json!({"roots": {}, "elicitation": {}}), url(), "URL elicitation"),
        (LATEST, json!({"roots": {}, "elicitation": {"url": {}}}), form("?"), "form elicitation"),
        ("2025-03-26", inputs_of("2025-03-26"), form("?"), "elicitation"),
        (OLDER, inputs_of(OLDER), form_of(choices(), &["toppings"]), "toppings"),
        (OLDER, inputs_of(OLDER), sampling_with_tools(), "tools"),
        (LATEST, json!({"roots": {}, "sampling": {}}), sampling_with_tools(), "tools"),
        (OLDER, inputs_of(OLDER), sampling_of(tool_use), "tool_use"),
        ("2024-11-05", inputs_of("2024-11-05"), sampling_of(audio()), "audio"),
        (LATEST, json!({"roots": {}}), sampling("Hi"), "sampling"),
        (LATEST, every_input(), json!({"method": "tools/call", "params": {}}), "tools/call"),
        (LATEST, every_input(), json!({"method": "elicitation/create"}), "params"),
    ] {
        let session = rig.session_with(revision, capabilities);
        let mut get = open_get(&session);
        let post = rig.ask(&session, 1, json!({"fine": roots(), "key": request}));
        assert_failed(&reply_on(post), 1, reason);
        rig.listeners.list_changed("tools");
        assert_eq!(get.next_message()["method"], TOOLS_CHANGED, "{revision} {request}");
    }
}

#[test]
fn the_server_is_told_of_what_the_client_declares_whatever_its_revision() {
    let rig = Rig::new();
    for revision in ["2024-11-05", "2025-03-26", OLDER, LATEST] {
        for declared in [inputs_of(revision), every_input()] {
            let session = rig.session_with(revision, declared.clone());
            let _get = open_get(&session);
            assert_eq!(rig.declared_upstream(&session), declared, "{revision}");
        }
    }
}

#[test]
fn a_malformed_input_required_fails_the_call() {
    let rig = Rig::new();
    let (session, _get) = rig.listening(LATEST);
    for mut result in
        [json!({}), json!({"inputRequests": []}), json!({"inputRequests": {"key": 7}})]
    {
        result["resultType"] = json!("input_required");
        let (post, call) = rig.start_call(&session, 1);
        call.result(result);
        assert_failed(&reply_on(post), 1, "");
    }
    assert_eq!(rig.upstream.received("tools/call").len(), 3, "nothing may be retried");
}
