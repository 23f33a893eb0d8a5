//! The requests of an `input_required` result, as a legacy client is asked them.

use mcp_bridge::protocol::revision::Revision::{self, *};
use mcp_bridge::translate::input::{Client, question};

use crate::support::{declared, json, message};

const EVERYTHING: &str =
    r#"{"roots":{},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}"#;
const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";

/// The parameters that a client with `capabilities` is sent.
fn asked(
    method: &str,
    params: &str,
    revision: Revision,
    capabilities: &str,
) -> Result<String, String> {
    let request = json(&format!(r#"{{"method":"{method}","params":{params}}}"#));
    let client = Client { revision, inputs: declared(capabilities).inputs };
    let sent = question(request, r#""q1""#, client)?;
    let params = json(&sent).get("params").unwrap().raw();
    assert_eq!(sent, message(&format!(r#""id":"q1","method":"{method}","params":{params}"#)));
    Ok(params.into())
}

fn form(fields: &str) -> String {
    format!(r#"{{"message":"m","requestedSchema":{{"properties":{{{fields}}},"required":["r"]}}}}"#)
}

#[test]
fn a_client_is_asked_only_what_it_declared() {
    let (url, tools) = (r#"{"mode":"url"}"#, r#"{"tools":[{}]}"#);
    let undeclared = |method| format!("the client did not declare support for {method}");
    for (method, params, revision, capabilities, why) in [
        ("roots/list", "{}", V2025_11_25, r#"{"sampling":{}}"#, &*undeclared("roots/list")),
        (SAMPLE, "{}", V2025_11_25, r#"{"roots":{}}"#, &undeclared(SAMPLE)),
        (ELICIT, "{}", V2025_11_25, r#"{"roots":{}}"#, &undeclared(ELICIT)),
        ("ping", "{}", V2025_11_25, EVERYTHING, &undeclared("ping")),
        (ELICIT, "[]", V2025_11_25, EVERYTHING, "its elicitation/create has no params"),
        (
            ELICIT,
            url,
            V2025_06_18,
            r#"{"elicitation":{}}"#,
            "this 2025-06-18 client does not support URL elicitation",
        ),
        (
            ELICIT,
            "{}",
            V2025_11_25,
            r#"{"elicitation":{"url":{}}}"#,
            "the client does not support form elicitation",
        ),
        (
            SAMPLE,
            tools,
            V2025_11_25,
            r#"{"sampling":{}}"#,
            "this 2025-11-25 client does not support sampling with tools",
        ),
    ] {
        assert_eq!(asked(method, params, revision, capabilities), Err(why.into()));
    }
}

#[test]
fn roots_need_no_parameters() {
    for (params, expected) in [("null", "{}"), (r#"{"_meta":{"k":1}}"#, r#"{"_meta":{"k":1}}"#)] {
        assert_eq!(asked("roots/list", params, V2024_11_05, EVERYTHING).as_deref(), Ok(expected));
    }
}

#[test]
fn a_url_elicitation_gains_the_id_that_2025_11_25_requires() {
    for params in [r#"{"mode":"url","url":"u"}"#, r#"{"mode":"url","elicitationId":1,"url":"u"}"#] {
        let expected = r#"{"mode":"url","url":"u","elicitationId":"q1"}"#;
        assert_eq!(asked(ELICIT, params, V2025_11_25, EVERYTHING).as_deref(), Ok(expected));
    }
}

#[test]
fn a_form_is_reduced_only_for_2025_06_18() {
    for (fields, reduced) in [
        (r#""r":{"type":"number","default":1.0}"#, r#""r":{"type":"number","default":1.0}"#),
        (r#""many":{"type":"array"},"r":{"enum":["a"]}"#, r#""r":{"enum":["a"]}"#),
        (
            r#""r":{"oneOf":[{"const":"a","title":"A"},{"const":"b"}],"type":"string"}"#,
            r#""r":{"type":"string","enum":["a","b"],"enumNames":["A","b"]}"#,
        ),
        (
            r#""r":{"enum":["a"],"enumNames":["old"],"oneOf":[{"const":"a","title":"A"}]}"#,
            r#""r":{"enum":["a"],"enumNames":["A"]}"#,
        ),
    ] {
        let params = form(fields).replacen('{', r#"{"mode":"form","#, 1);
        assert_eq!(asked(ELICIT, &params, V2025_06_18, EVERYTHING), Ok(form(reduced)));
        assert_eq!(asked(ELICIT, &params, V2025_11_25, EVERYTHING), Ok(params));
    }
    assert_eq!(
        asked(ELICIT, &form(r#""r":{"type":"array"}"#), V2025_06_18, EVERYTHING).unwrap_err(),
        r#"the required form field "r" is multiple choice, which 2025-06-18 lacks"#
    );
}

#[test]
fn an_older_client_gets_one_block_in_each_message() {
    const PLAIN: &str = r#"{"sampling":{}}"#;
    let messages = r#"{"messages":[{"content":{"type":"image"}, "role":"user","x":1},{"role":"assistant","content":[{"type":"text"},{"type":"audio"}]},{"role":"user","content":[{"type":"text"}]}]}"#;
    let split = r#"{"messages":[{"content":{"type":"image"}, "role":"user","x":1},{"role":"assistant","content":{"type":"text"}},{"role":"assistant","content":{"type":"audio"}},{"role":"user","content":{"type":"text"}}]}"#;
    for (revision, expected) in [
        (V2024_11_05, Err(r#"sampling in 2024-11-05 cannot carry "audio" content"#.into())),
        (V2025_03_26, Ok(split.into())),
        (V2025_06_18, Ok(split.into())),
        (V2025_11_25, Ok(messages.into())),
    ] {
        assert_eq!(asked(SAMPLE, messages, revision, PLAIN), expected);
    }
    assert_eq!(asked(SAMPLE, messages, V2025_03_26, EVERYTHING), Ok(messages.into()));
    let tool_use = r#"{"messages":[{"content":{"type":"tool_use"}}]}"#;
    assert_eq!(
        asked(SAMPLE, tool_use, V2025_06_18, PLAIN).unwrap_err(),
        r#"sampling in 2025-06-18 cannot carry "tool_use" content"#
    );
}

#[test]
fn an_empty_list_of_tools_needs_no_capability() {
    let params = r#"{"tools":[],"maxTokens":1,"toolChoice":{"mode":"none"}}"#;
    assert_eq!(asked(SAMPLE, params, V2025_03_26, EVERYTHING).as_deref(), Ok(r#"{"maxTokens":1}"#));
}

#[test]
fn tools_and_their_results_are_converted_inside_sampling() {
    let params = r#"{"tools":[{"inputSchema":{"properties":{"a":true}}}],"toolChoice":{},"messages":[{"content":[{"type":"tool_result","structuredContent":[1]},{"type":"text"}]}]}"#;
    let expected = r#"{"tools":[{"inputSchema":{"properties":{"a":{}}}}],"toolChoice":{},"messages":[{"content":[{"type":"tool_result","structuredContent":{"result":[1]},"content":[]},{"type":"text"}]}]}"#;
    assert_eq!(asked(SAMPLE, params, V2025_11_25, EVERYTHING).as_deref(), Ok(expected));
}
