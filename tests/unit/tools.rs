//! Tool definitions, as a legacy client lists them and as a call needs them.

use mcp_bridge::protocol::annotations::{Annotation, ArgumentType, InvalidAnnotation};
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::translate::to_legacy::{self, Call};
use mcp_bridge::translate::tools::{self, ToolFacts};

use crate::support::{json, response};

const ANNOTATED: &str =
    r#"{"name":"good","inputSchema":{"properties":{"r":{"type":"string","x-mcp-header":"R"}}}}"#;
const INVALID: &str = r#"{"name":"bad","inputSchema":{"properties":{"a":true,"r":{"type":"number","x-mcp-header":"R"}}},"outputSchema":{}}"#;

const LIST: Call = Call {
    id: "1",
    method: Method::ListTools,
    revision: Revision::V2025_11_25,
    wraps_output: false,
};

fn listed(tools: &str) -> &'static str {
    let sent = response(&format!(r#""id":1,"result":{{"tools":[{tools}]}}"#));
    let list = json(&to_legacy::response(&sent, LIST)).at(&["result", "tools"]).unwrap().raw();
    &list[1..list.len() - 1]
}

fn output_schema(schema: &str) -> &'static str {
    json(listed(&format!(r#"{{"outputSchema":{schema}}}"#))).get("outputSchema").unwrap().raw()
}

fn wrapped(schema: &str) -> String {
    format!(r#"{{"type":"object","properties":{{"result":{schema}}},"required":["result"]}}"#)
}

#[test]
fn a_tool_with_an_invalid_annotation_is_left_out_alone() {
    assert_eq!(listed(INVALID), "");
    let mixed = [INVALID, ANNOTATED, INVALID, INVALID, r#"{"name":"plain"}"#, INVALID].join(",");
    assert_eq!(listed(&mixed), format!(r#"{ANNOTATED},{{"name":"plain"}}"#));
}

#[test]
fn boolean_schemas_of_top_level_properties_become_objects() {
    let schema = |yes, no| {
        format!(
            r#"{{"type":"object","properties":{{"a":{yes},"b":{no},"c":{{"properties":{{"d":true}}}}}},"additionalProperties":false}}"#
        )
    };
    let tool = |schema| format!(r#"{{"inputSchema":{schema},"outputSchema":{schema}}}"#);
    assert_eq!(listed(&tool(schema("true", "false"))), tool(schema("{}", r#"{"not":{}}"#)));
}

#[test]
fn an_output_schema_is_wrapped_unless_its_type_is_object() {
    for schema in [r#"{"type":"array"}"#, r#"{"type":["object","null"]}"#, r#"{"oneOf":[]}"#, "{}"]
    {
        assert_eq!(output_schema(schema), wrapped(schema));
    }
    assert_eq!(output_schema("true"), wrapped("{}"));
    for schema in [r##"{"type":"object","items":{"$ref":"#"}}"##, "null"] {
        assert_eq!(output_schema(schema), schema);
    }
}

#[test]
fn the_dialect_moves_to_the_wrapper() {
    assert_eq!(
        output_schema(r#"{"$schema":"d","type":"string"}"#),
        r#"{"$schema":"d","type":"object","properties":{"result":{"type":"string"}},"required":["result"]}"#
    );
}

/// `ROOT` marks each pointer that must follow the schema to its new place.
#[test]
fn pointers_follow_a_wrapped_schema() {
    for schema in [
        r#"{"items":{"$ref":"ROOT"}}"#,
        r#"{"$ref":"ROOT/$defs/a~1b","$defs":{"a/b":{"anyOf":[{"$dynamicRef":"ROOT/$defs/c"}]}}}"#,
        r#"{"properties":{"$ref":{"$ref":"ROOT"},"const":{"$ref":"ROOT"},"$id":{}}}"#,
        r##"{"$id":"#name","items":{"$id":"","$ref":"ROOT"}}"##,
        r##"{"anyOf":[{"$id":"urn:own","items":{"$ref":"#"}},{"$ref":"ROOT/anyOf/0"}]}"##,
        r##"{"$id":"urn:own","items":{"$ref":"#/$defs/a"}}"##,
        r##"{"anyOf":[{"$ref":"#anchor"},{"$ref":"urn:other#/a"}]}"##,
        r##"{"title":"#/a","const":{"$ref":"#"},"examples":[{"$ref":"#"}]}"##,
    ] {
        let expected = wrapped(&schema.replace("ROOT", "#/properties/result"));
        assert_eq!(output_schema(&schema.replace("ROOT", "#")), expected);
    }
}

#[test]
fn a_recursive_reference_becomes_a_pointer() {
    assert_eq!(
        output_schema(r##"{"items":{"$recursiveRef":"#","title":"t"}}"##),
        wrapped(r##"{"items":{"$ref":"#/properties/result","title":"t"}}"##)
    );
}

#[test]
fn a_list_teaches_each_named_tools_headers_and_wrapping() {
    let object = r#"{"name":"object","outputSchema":{"type":"object"}}"#;
    let others = r#"{"name":"null","outputSchema":null},{"inputSchema":{}},{"name":1}"#;
    let result = json(&format!(r#"{{"tools":[{ANNOTATED},{INVALID},{object},{others}]}}"#));
    let header =
        Annotation { name: "r".into(), path: vec!["r".into()], argument_type: ArgumentType::Any };
    let expected = [
        ("good", ToolFacts { annotations: Ok(vec![header]), ..ToolFacts::default() }),
        (
            "bad",
            ToolFacts {
                annotations: Err(InvalidAnnotation::NotPrimitive),
                wraps_output: true,
                is_read_only: false,
            },
        ),
        ("object", ToolFacts::default()),
        ("null", ToolFacts::default()),
    ];
    let expected = expected.map(|(name, facts)| (name.to_owned(), facts));
    assert_eq!(tools::facts(result), expected);
    let sent = response(&format!(r#""id":1,"result":{}"#, result.raw()));
    assert_eq!(to_legacy::response_and_tools(&sent, LIST).1.unwrap(), expected);
}

#[test]
fn a_tool_is_read_only_if_its_hint_is_true() {
    for (annotations, expected) in [
        (r#"{"title":"t","readOnlyHint" : true}"#, true),
        (r#"{"readOnlyHint":false}"#, false),
        (r#"{"readOnlyHint":"true"}"#, false),
        (r#"{"idempotentHint":true}"#, false),
        ("null", false),
    ] {
        let list = json(&format!(r#"{{"tools":[{{"annotations":{annotations},"name":"t"}}]}}"#));
        assert_eq!(tools::facts(list)[0].1.is_read_only, expected, "{annotations}");
    }
}
