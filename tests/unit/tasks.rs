//! The tasks extension, and what a modern client gets in place of the tasks and URL errors of 2025-11-25.

use mcp_bridge::protocol::json::Pieces;
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::tasks::{self, Status};
use mcp_bridge::translate::envelope::Envelope;
use mcp_bridge::translate::to_modern;

use crate::support::{call, declared, expand, json, message, response};

#[test]
fn a_status_comes_with_what_it_needs() {
    let read = |task: &str| match Status::of(json(task)) {
        Status::Working => "working".to_owned(),
        Status::InputRequired(requests) => format!("ask {}", requests.raw()),
        Status::Ended(Ok(result)) => format!("result {}", result.raw()),
        Status::Ended(Err(error)) => format!("error {}", error.raw()),
        Status::Cancelled => "cancelled".to_owned(),
        Status::Malformed => "malformed".to_owned(),
    };
    for (task, expected) in [
        (r#"{"status":"working"}"#, "working"),
        (r#"{"status":"paused"}"#, "working"),
        (r#"{"status":"input_required"}"#, "working"),
        (r#"{"status":"input_required","inputRequests":{"a":1}}"#, r#"ask {"a":1}"#),
        (r#"{"status":"completed","result":{}}"#, "result {}"),
        (r#"{"status":"failed","error":{"code":1}}"#, r#"error {"code":1}"#),
        (r#"{"status":"completed","result":null}"#, "malformed"),
        (r#"{"status":"cancelled"}"#, "cancelled"),
    ] {
        assert_eq!(read(task), expected, "{task}");
    }
}

#[test]
fn only_a_refusal_that_names_the_extension_asks_for_tasks() {
    let requires = |code: i32, capabilities: &str| {
        let error = format!(
            r#""id":1,"error":{{"code":{code},"data":{{"requiredCapabilities":{capabilities}}}}}"#
        );
        tasks::is_required_by(&response(&error))
    };
    assert!(requires(-32021, r#"{"extensions":{"@tasks":{}}}"#));
    assert!(!requires(-32021, r#"{"elicitation":{}}"#));
    assert!(!requires(-32602, r#"{"extensions":{"@tasks":{}}}"#));
}

#[test]
fn tasks_are_declared_once_beside_the_clients_own_extensions() {
    for (own, expected) in [
        (r#"{"extensions":{"@events":{}}}"#, r#"{"extensions":{"@tasks":{}}}"#),
        (r#"{"extensions":{"x/y":{}}}"#, r#"{"extensions":{"x/y":{},"@tasks":{}}}"#),
    ] {
        let mut envelope = Envelope::new(&declared(own), true, None);
        envelope.declare_tasks();
        envelope.declare_tasks();
        let params = json(&envelope.params(Pieces::default()));
        let capabilities = params.at(&["_meta", "io.modelcontextprotocol/clientCapabilities"]);
        assert_eq!(capabilities.unwrap().raw(), expand(expected));
    }
}

fn modern_call(method: Method) -> to_modern::Call<'static> {
    to_modern::Call { id: "1", method, server_info: "" }
}

#[test]
fn a_legacy_tool_that_needs_a_task_is_not_listed() {
    let tools = r#"[{"name":"a","execution":{"taskSupport":"required"}},{"name":"b","execution":{"taskSupport":"optional"}}]"#;
    let listed = response(&format!(r#""id":1,"result":{{"tools":{tools}}}"#));
    let listed = json(&to_modern::response(&listed, modern_call(Method::ListTools)));
    assert_eq!(listed.at(&["result", "tools"]).unwrap().raw(), r#"[{"name":"b"}]"#);
}

#[test]
fn a_url_error_becomes_input_requests() {
    let requests = |elicitations: &str| {
        let error =
            format!(r#""id":9,"error":{{"code":-32042,"data":{{"elicitations":{elicitations}}}}}"#);
        to_modern::url_requests(&response(&error), modern_call(Method::CallTool))
    };
    let expected = r#""id":1,"result":{"resultType":"input_required","inputRequests":{"url-0":{"method":"elicitation/create","params":{"mode":"url","url":"u","message":"m"}}}}"#;
    assert_eq!(
        requests(r#"[{"mode":"url","elicitationId":"e","url":"u","message":"m"}]"#),
        Some(message(expected))
    );
    assert_eq!(requests("[]"), None);
    assert_eq!(requests(r#"[{"message":"m"}]"#), None);
}

#[test]
fn any_answer_but_accept_declines() {
    let has_declined = |params: &str| to_modern::has_declined(&call("tools/call", params));
    assert!(!has_declined("{}"));
    assert!(!has_declined(r#"{"inputResponses":{"url-0":{"action":"accept"}}}"#));
    assert!(has_declined(
        r#"{"inputResponses":{"url-0":{"action":"accept"},"url-1":{"action":"cancel"}}}"#
    ));
}
