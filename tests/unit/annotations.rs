//! The constraints on `x-mcp-header`.

use mcp_bridge::protocol::annotations::InvalidAnnotation::{self, *};
use mcp_bridge::protocol::annotations::{ArgumentType, may_hold_any, of_input_schema};

use crate::support::json;

/// Each annotation as `name=path.to.argument`. `MARKED` stands for a validly annotated property.
fn found(schema: &str) -> Result<String, InvalidAnnotation> {
    let schema = schema.replace("MARKED", r#"{"type":"string","x-mcp-header":"Region"}"#);
    let annotations = of_input_schema(json(&schema))?;
    let described = annotations.iter().map(|each| format!("{}={}", each.name, each.path.join(".")));
    Ok(described.collect::<Vec<_>>().join(" "))
}

fn on_property(types: &str, name: &str) -> Result<String, InvalidAnnotation> {
    found(&format!(r#"{{"properties":{{"p":{{"type":{types},"x-mcp-header":{name}}}}}}}"#))
}

#[test]
fn annotations_are_found_along_chains_of_properties() {
    for (schema, expected) in [
        (r#"{"type":"object","properties":{"a":true}}"#, ""),
        (r#"{"properties":{"a":{},"b":MARKED}}"#, "region=b"),
        (
            r#"{"properties":{"properties":{"properties":{"enum":MARKED}}}}"#,
            "region=properties.enum",
        ),
        (
            r#"{"properties":{"a":{"properties":{"b":MARKED}},"c":{"x-mcp-header":"N","type":"integer"}}}"#,
            "region=a.b n=c",
        ),
        (r#"{"properties":{"a":{"type":"string","x\u002dmcp-header":"\u0041"}}}"#, "a=a"),
    ] {
        assert_eq!(found(schema).as_deref(), Ok(expected), "{schema}");
    }
}

#[test]
fn an_argument_has_a_type_only_if_its_schema_allows_no_other_but_null() {
    for (types, expected) in [
        (r#""integer""#, ArgumentType::Integer),
        (r#"["null","integer"]"#, ArgumentType::Integer),
        (r#""boolean""#, ArgumentType::Boolean),
        (r#"["boolean","null"]"#, ArgumentType::Boolean),
        (r#""string""#, ArgumentType::Any),
        (r#"["integer","string"]"#, ArgumentType::Any),
    ] {
        let schema = format!(r#"{{"properties":{{"p":{{"type":{types},"x-mcp-header":"P"}}}}}}"#);
        assert_eq!(of_input_schema(json(&schema)).unwrap()[0].argument_type, expected, "{types}");
    }
}

#[test]
fn the_keyword_means_nothing_as_a_name_or_in_data() {
    for schema in [
        r#"{"properties":{"x-mcp-header":{"type":"string"}}}"#,
        r#"{"$defs":{"x-mcp-header":{}},"required":["x-mcp-header"]}"#,
        r#"{"dependentRequired":{"x-mcp-header":["a"]}}"#,
        r#"{"const":MARKED,"default":MARKED,"enum":[MARKED],"examples":[MARKED]}"#,
    ] {
        assert_eq!(found(schema).as_deref(), Ok(""), "{schema}");
    }
}

#[test]
fn an_annotation_anywhere_else_is_invalid() {
    for schema in [
        "MARKED",
        r#"{"properties":{"a":{"items":MARKED}}}"#,
        r#"{"properties":{"a":{"prefixItems":[true,MARKED]}}}"#,
        r#"{"oneOf":[{"properties":{"a":MARKED}}]}"#,
        r#"{"not":{"properties":{"a":MARKED}}}"#,
        r#"{"then":{"properties":{"a":MARKED}}}"#,
        r##"{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":MARKED}}"##,
        r#"{"patternProperties":{"a":MARKED}}"#,
        r#"{"additionalProperties":MARKED,"properties":{"a":MARKED}}"#,
    ] {
        assert_eq!(found(schema), Err(Unreachable), "{schema}");
    }
}

#[test]
fn the_name_is_a_token_that_is_unique_in_any_case() {
    for name in [r#""""#, r#""a b""#, r#""a:b""#, r#""a\r\n""#, r#""é""#, "1", "null"] {
        assert_eq!(on_property(r#""string""#, name), Err(NotAToken), "{name}");
    }
    let twice = r#"{"properties":{"a":MARKED,"b":{"type":"string","x-mcp-header":"REGION"}}}"#;
    assert_eq!(found(twice), Err(Repeated));
}

#[test]
fn the_property_is_a_string_an_integer_or_a_boolean() {
    for types in [r#""string""#, r#""integer""#, r#""boolean""#, r#"["null","string"]"#] {
        assert_eq!(on_property(types, r#""H""#).as_deref(), Ok("h=p"), "{types}");
    }
    for types in [r#""number""#, r#""object""#, r#"["string","array"]"#, r#"["null"]"#, "[]"] {
        assert_eq!(on_property(types, r#""H""#), Err(NotPrimitive), "{types}");
    }
    assert_eq!(found(r#"{"properties":{"a":{"x-mcp-header":"H"}}}"#), Err(NotPrimitive));
}

#[test]
fn a_tool_has_at_most_64_annotations() {
    for (count, expected) in [(64, Ok(64)), (65, Err(TooMany))] {
        let property = |n| format!(r#""p{n}":{{"type":"string","x-mcp-header":"h{n}"}}"#);
        let properties = (0..count).map(property).collect::<Vec<_>>().join(",");
        let schema = json(&format!(r#"{{"properties":{{{properties}}}}}"#));
        assert_eq!(of_input_schema(schema).map(|all| all.len()), expected);
    }
}

#[test]
fn the_quick_test_sees_through_escapes() {
    let keyword = "x-mcp-header";
    for (at, byte) in keyword.bytes().enumerate() {
        let escaped = format!(r#"{{"{}\u{byte:04x}{}":1}}"#, &keyword[..at], &keyword[at + 1..]);
        assert!(may_hold_any(json(&escaped)), "{escaped}");
    }
    assert!(!may_hold_any(json(r#"{"x-mcp":"caf\u00e9 \u003c"}"#)));
}

#[test]
fn the_path_to_an_annotation_is_bounded() {
    let nest = |names: &[String]| {
        let leaf = r#"{"type":"string","x-mcp-header":"H"}"#.to_owned();
        names.iter().fold(leaf, |inner, name| format!(r#"{{"properties":{{"{name}":{inner}}}}}"#))
    };
    for (depth, bytes, expected) in [(16, 16, Ok(1)), (17, 1, Err(TooLong)), (1, 257, Err(TooLong))]
    {
        let schema = nest(&vec!["p".repeat(bytes); depth]);
        assert_eq!(of_input_schema(json(&schema)).map(|all| all.len()), expected);
    }
}
