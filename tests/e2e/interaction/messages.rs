//! Messages that several topics use.

use serde_json::{Value, json};
use support::{Response, ResponseStream, Session, rpc};

pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const UPDATED: &str = "notifications/resources/updated";

/// The capabilities of a client that can answer anything.
/// All that a client of `revision` can declare.
pub fn inputs_of(revision: &str) -> Value {
    match revision {
        "2024-11-05" | "2025-03-26" => json!({"roots": {}, "sampling": {}}),
        "2025-06-18" => json!({"roots": {}, "sampling": {}, "elicitation": {}}),
        _ => every_input(),
    }
}

pub fn every_input() -> Value {
    json!({"roots": {}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}})
}

pub fn input_required(requests: Value) -> Value {
    json!({"resultType": "input_required", "inputRequests": requests})
}

pub fn form(message: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

pub fn sampling(prompt: &str) -> Value {
    let messages = json!([{"role": "user", "content": {"type": "text", "text": prompt}}]);
    json!({"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}})
}

pub fn roots() -> Value {
    json!({"method": "roots/list", "params": {}})
}

/// An answer to [`form`].
pub fn accepted(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

/// An answer to [`sampling`].
pub fn sampled(text: &str) -> Value {
    json!({"role": "assistant", "model": "test-model", "content": {"type": "text", "text": text}})
}

pub fn answer_message(question: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
}

/// The whole reply to the tool call `id`.
pub fn text_reply(id: impl Into<Value>, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": rpc::text_result(text)})
}

pub fn progress(step: u64) -> Value {
    rpc::notification("notifications/progress", json!({"progressToken": "token", "progress": step}))
}

/// Sends an answer that a retry may ride. Its 202 is checked when the session is dropped.
pub fn answer(session: &Session, question: &Value, result: Value) {
    session.start_answer(session.post(answer_message(question, result)));
}

/// Answers the `ping` by which the bridge gets a POST for a round that has no question.
#[track_caller]
pub fn answer_ping(session: &Session, get: &mut ResponseStream) {
    let ping = get.next_message();
    assert_eq!(ping["method"], "ping", "{ping}");
    answer(session, &ping, json!({}));
}

/// Sends an answer that no retry rides, and waits for its 202.
#[track_caller]
pub fn answer_without_retry(session: &Session, question: &Value, result: Value) {
    assert_accepted(&session.answer(&question["id"], result));
}

#[track_caller]
pub fn cancel(session: &Session, id: impl Into<Value>) {
    assert_accepted(&session.notify("notifications/cancelled", json!({"requestId": id.into()})));
}

#[track_caller]
pub fn assert_accepted(response: &Response) {
    assert!(response.status == 202 && response.body.is_empty(), "{response:?}");
}

/// Asserts that `reply` is an error for the request `id` whose message holds `reason`.
#[track_caller]
pub fn assert_failed(reply: &Value, id: impl Into<Value>, reason: &str) {
    assert_eq!(reply["id"], id.into(), "{reply}");
    assert!(reply["error"]["code"].is_i64(), "{reply}");
    assert!(
        reply["error"]["message"].as_str().unwrap().contains(reason),
        "no {reason:?} in {reply}"
    );
}
