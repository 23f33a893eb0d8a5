use serde_json::{Value, json};

use super::file::{MAX_TABLE_ENTRIES, Settings};
use super::*;

const SCHEMA_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/envoy/config.schema.json");
const MANUAL: &str = include_str!("../../docs/configuration.md");

/// The schema of [`Settings`], split into the top level and an entry.
fn schema() -> Value {
    let mut schema = schemars::schema_for!(Settings).to_value();
    let properties_except = |keys: &[(&str, bool)]| {
        let mut properties = schema["properties"].as_object().unwrap().clone();
        properties.retain(|name, _| keys.iter().all(|(key, _)| key != name));
        properties
    };
    let top_level = properties_except(&Settings::default().entry_keys());
    let mut entry = properties_except(&Settings::default().top_level_keys());
    entry["name"]["type"] = "string".into();
    schema["title"] = "mcp-bridge configuration".into();
    schema["description"] = "The configuration of the mcp-bridge filter.".into();
    schema["properties"] = top_level.into();
    schema["properties"]["servers"]["items"] = json!({"$ref": "#/$defs/Entry"});
    schema["$defs"]["Entry"] = json!({
        "description": "One server. It needs at least one of `host`, `path` and `route`.",
        "type": "object",
        "properties": entry,
        "additionalProperties": false,
        "required": ["name"],
    });
    for table in ["max_sessions", "max_upstream_sessions"] {
        schema["$defs"]["Limits"]["properties"][table]["maximum"] = MAX_TABLE_ENTRIES.into();
    }
    schema
}

fn parse(text: &str) -> Config {
    Config::parse(text.as_bytes()).unwrap()
}

fn server_for(config: &Config, method: &str, host: &str, target: &str) -> Option<String> {
    let request = Headers::default()
        .with(http::METHOD, method)
        .with(http::AUTHORITY, host)
        .with(http::PATH, target);
    let endpoint = config.endpoint(&request, || host.strip_suffix(".route").map(String::from))?;
    assert!(config.may_be_endpoint(target));
    Some(format!(
        "{}{}",
        endpoint.server.name,
        if endpoint.sse_messages_path.is_some() { " stream" } else { "" }
    ))
}

#[test]
fn the_published_schema_is_current() {
    let current = serde_json::to_string_pretty(&schema()).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(SCHEMA_PATH, &current).unwrap();
    }
    let published = std::fs::read_to_string(SCHEMA_PATH).unwrap();
    assert!(published == current, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn the_manual_names_every_key_and_each_limits_default() {
    let schema = schema();
    let keys = ["/properties", "/$defs/Entry/properties"].map(|at| schema.pointer(at).unwrap());
    for key in keys.iter().flat_map(|keys| keys.as_object().unwrap().keys()) {
        assert!(MANUAL.contains(&format!("| `{key}")), "{key}");
    }
    for (key, default) in serde_json::to_value(Limits::default()).unwrap().as_object().unwrap() {
        assert!(MANUAL.contains(&format!("| `{key}` | {default} |")), "{key}");
    }
}

#[test]
fn the_manuals_example_loads() {
    let example = MANUAL.split("```").nth(1).unwrap().strip_prefix("json").unwrap();
    assert_eq!(parse(example).limits.max_body_bytes, 4_194_304);
}

#[test]
fn nothing_means_the_defaults() {
    for text in ["", " \r\n", "{}", "null", "\u{feff}{}\r\n"] {
        assert_eq!(format!("{:?}", parse(text)), format!("{:?}", parse("{}")), "{text:?}");
    }
}

#[test]
fn a_number_may_have_passed_through_a_double() {
    for number in ["16777216", "16777216.0", "1.6777216e+07"] {
        let config = parse(&format!(r#"{{"limits":{{"max_stream_bytes":{number}}}}}"#));
        assert_eq!(config.limits.max_stream_bytes, 16_777_216);
    }
}

#[test]
fn a_choice_may_have_any_letter_case_and_space_around_it() {
    let config =
        parse(r#"{"role":"Outer","upstream_era":" LEGACY ","anonymous_sessions":"Shared"}"#);
    assert_eq!(config.role, Role::Outer);
    assert_eq!(config.servers[0].upstream_era, UpstreamEra::Legacy);
    assert_eq!(config.servers[0].anonymous_sessions, Some(AnonymousSessions::Shared));
}

#[test]
fn a_limit_of_the_wrong_type_is_told_what_is_expected() {
    let error = Config::parse(br#"{"limits":{"max_streams":"9"}}"#).unwrap_err();
    assert!(error.problem.starts_with("expected a whole number"), "{error}");
}

#[test]
fn a_mistake_is_refused_with_its_path() {
    for (text, path) in [
        (r#"{"upstream":"modern"}"#, "upstream"),
        (r#"{"upstream_era":"new"}"#, "upstream_era"),
        (r#"{"limits":{"max_sessions":0}}"#, "limits.max_sessions"),
        (r#"{"limits":{"max_sessions":1.5}}"#, "limits.max_sessions"),
        (r#"{"limits":{"max_sessions":2000000}}"#, "limits.max_sessions"),
        (r#"{"limits":{"max_body_bytes":"1MiB"}}"#, "limits.max_body_bytes"),
        (r#"{"paths":["/mcp","mcp"]}"#, "paths[1]"),
        (r#"{"allowed_origins":["*"]}"#, "allowed_origins[0]"),
        (r#"{"credential_headers":["a b"]}"#, "credential_headers[0]"),
        (r#"{"principal":{}}"#, "principal"),
        (r#"{"sse_path":"sse"}"#, "sse_path"),
        (r#"{"host":"h"}"#, "host"),
        (r#"{"servers":[{"name":"a"}]}"#, "servers[0]"),
        (r#"{"servers":[{"host":"h"}]}"#, "servers[0]"),
        (r#"{"servers":[{"name":"a","host":"h","limits":{}}]}"#, "servers[0].limits"),
        (r#"{"servers":[{"name":"a.b","host":"h"}]}"#, "servers[0].name"),
        (r#"{"servers":[{"name":"a","host":"h"},{"name":"a","host":"i"}]}"#, "servers[1].name"),
        (r#"{"servers":[{"name":"a","host":"https://h"}]}"#, "servers[0].host"),
        (
            r#"{"servers":[{"name":"a","host":"h","callout":{"path":"x"}}]}"#,
            "servers[0].callout.path",
        ),
        (
            r#"{"servers":[{"name":"a","host":"h","callout":{"port":1}}]}"#,
            "servers[0].callout.port",
        ),
        ("{} {}", "the JSON text"),
        (r#"{"paths": [],}"#, "the JSON text"),
    ] {
        assert_eq!(Config::parse(text.as_bytes()).unwrap_err().path, path, "{text}");
    }
}

#[test]
fn the_first_matching_entry_serves_a_request() {
    let config = parse(
        r#"{"sse_path":"/sse","servers":[
            {"name":"both","host":"A.example","path":"/rpc"},
            {"name":"port","host":"a.example:8443"},
            {"name":"routed","route":"blue"}]}"#,
    );
    for (method, host, target, server) in [
        ("POST", "a.EXAMPLE:80", "/RPC/?x=1", Some("both")),
        ("POST", "b.example", "/rpc", None),
        ("POST", "a.example:8443", "/mcp", Some("port")),
        ("POST", "a.example", "/v1/mcp/", Some("default")),
        ("POST", "blue.route", "/mcp", Some("routed")),
        ("POST", "green.route", "/mcp", Some("default")),
        ("POST", "a.example", "/notmcp", None),
        ("POST", "a.example", "/x?next=/mcp", None),
        ("GET", "a.example", "/.well-known/oauth-protected-resource/mcp", None),
        ("GET", "a.example", "/sse", Some("default stream")),
        ("GET", "a.example:8443", "/sse", Some("port stream")),
        ("POST", "a.example", "/sse", None),
    ] {
        assert_eq!(server_for(&config, method, host, target).as_deref(), server, "{host}{target}");
    }
}

#[test]
fn an_entry_inherits_what_it_does_not_set() {
    let config = parse(
        r#"{"policy_headers":true,"callout":{"cluster":"self","path":"/a"},"principal":{"header":"X-User"},
            "servers":[{"name":"own","host":"h","callout":{"path":"/b"},"input_requests":false}]}"#,
    );
    let own = &config.servers[0];
    assert_eq!((own.policy_headers, own.input_requests), (true, false));
    assert_eq!(
        (own.callout.cluster.as_deref(), own.callout.path.as_deref()),
        (Some("self"), Some("/b"))
    );
    assert_eq!(own.principal.as_ref().unwrap().header.as_deref(), Some("x-user"));
    assert!(config.servers[1].input_requests);
}
