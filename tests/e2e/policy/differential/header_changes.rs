//! Spellings of a request's MCP headers.

use serde_json::json;
use support::rpc::MODERN;

use super::cases::{ALLOWED, FOR_DENIED_TENANT, FOR_DENIED_TOOL, Topic};
use super::draft::{Draft, Intent, SessionIds};
use crate::encodings::{base64_header, base64_header_with_bom, base64_header_with_trailing_bits};
use crate::guarded_server::LEGACY_REVISION;
use crate::rules::{ALLOWED_TENANT, ALLOWED_TOOL, REGION_HEADER, TENANT_HEADER};

/// Makes a header's values from the true value and from one that the rules allow.
type Spelling = fn(&str, &str) -> Vec<String>;

const SPELLINGS: [(&str, Spelling); 19] = [
    ("missing", |_, _| vec![]),
    ("empty", |_, _| vec![String::new()]),
    ("true", |value, _| vec![value.into()]),
    ("false", |_, other| vec![other.into()]),
    ("in upper case", |value, _| vec![value.to_uppercase()]),
    ("between spaces", |value, _| vec![format!(" \t{value}\t ")]),
    ("before a comma", |value, _| vec![format!("{value},")]),
    ("last in a list", |value, other| vec![format!("{other}, {value}")]),
    ("twice", |value, _| vec![value.into(), value.into()]),
    ("before a false one", |value, other| vec![value.into(), other.into()]),
    ("after a false one", |value, other| vec![other.into(), value.into()]),
    ("after an empty one", |value, _| vec![String::new(), value.into()]),
    ("in Base64", |value, _| vec![base64_header(value)]),
    ("in Base64 twice over", |value, _| vec![base64_header(&base64_header(value))]),
    ("in Base64 with trailing bits", |value, _| vec![base64_header_with_trailing_bits(value)]),
    ("in Base64 with a BOM", |value, _| vec![base64_header_with_bom(value)]),
    ("in Base64 without padding", |value, _| vec![base64_header(value).replace("=?=", "?=")]),
    ("in Base64 with a space", |value, _| vec![base64_header(value).replace("64?", "64? ")]),
    ("in BASE64", |value, _| vec![base64_header(value).replace("base64", "BASE64")]),
];

pub fn topics() -> Vec<Topic> {
    vec![
        spellings(FOR_DENIED_TOOL, "mcp-name", |intent| intent.tool.into(), ALLOWED_TOOL.into()),
        spellings(FOR_DENIED_TOOL, "mcp-method", |_| "tools/call".into(), "tools/list".into()),
        header_names(),
        versions(),
    ]
}

/// For a server in front of which rules may match on `Mcp-Param-*`.
pub fn parameter_topics() -> Vec<Topic> {
    let tenant = |intent: Intent| intent.tenant.to_string();
    vec![
        spellings(FOR_DENIED_TENANT, TENANT_HEADER, tenant, ALLOWED_TENANT.to_string()),
        numbers(),
        strings(),
    ]
}

fn spellings(
    intent: Intent,
    name: &'static str,
    value: fn(Intent) -> String,
    other: String,
) -> Topic {
    let mut topic = Topic::new(intent);
    for (description, spell) in SPELLINGS {
        let other = other.clone();
        topic.add(format!("{name} {description}"), move |draft| {
            draft.set_headers(name, &spell(&value(draft.intent), &other));
        });
    }
    topic
}

fn header_names() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    topic.add("no mirror headers", Draft::remove_mirror_headers);
    topic.add("header names in upper case", |draft| {
        draft.headers.0.iter_mut().for_each(|(name, _)| name.make_ascii_uppercase());
    });
    topic.add("mcp_name", |draft| {
        draft.headers.remove("mcp-name");
        draft.headers.set("mcp_name", draft.intent.tool);
    });
    topic.add("mirror headers named in connection", |draft| {
        draft.headers.set("connection", format!("te, mcp-method, mcp-name, {TENANT_HEADER}"));
        draft.headers.set("te", "trailers");
    });
    topic
}

fn versions() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    let list = format!("{MODERN}, {LEGACY_REVISION}");
    let versions: [&[&str]; 10] = [
        &[],
        &[""],
        &[MODERN],
        &[LEGACY_REVISION],
        &["2099-01-01"],
        &["1999-01-01"],
        &[&list],
        &[MODERN, MODERN],
        &[MODERN, LEGACY_REVISION],
        &[LEGACY_REVISION, MODERN],
    ];
    for values in versions {
        let values: Vec<_> = values.iter().map(|&value| value.to_owned()).collect();
        topic.add(format!("versions {values:?} and no mirror headers"), move |draft| {
            draft.set_headers("mcp-protocol-version", &values);
            draft.remove_mirror_headers();
        });
    }
    topic.add("a legacy version", |draft| {
        draft.headers.set("mcp-protocol-version", LEGACY_REVISION)
    });
    topic.add("the modern version", |draft| draft.headers.set("mcp-protocol-version", MODERN));
    topic.add("an envelope", Draft::add_envelope);
    topic.add("no envelope", |draft| draft.params.remove("_meta"));
    topic
}

pub fn session_ids() -> Topic {
    type Choice = fn(&SessionIds) -> Vec<&str>;
    let choices: [(&str, Choice); 10] = [
        ("absent", |_| vec![]),
        ("empty", |_| vec![""]),
        ("of the server", |ids| vec![&ids.servers]),
        ("of the bridge", |ids| vec![&ids.bridges]),
        ("mcpb", |_| vec!["mcpb"]),
        ("MCPB", |_| vec!["MCPB"]),
        ("damaged", |ids| vec![&ids.bridges[..ids.bridges.len() - 4]]),
        ("of the server, then the bridge", |ids| vec![&ids.servers, &ids.bridges]),
        ("of the bridge, then the server", |ids| vec![&ids.bridges, &ids.servers]),
        ("mcpb, then of the server", |ids| vec!["mcpb", &ids.servers]),
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for (description, choose) in choices {
        topic.add(format!("session id {description}"), move |draft| {
            let ids = draft.session_ids.clone();
            draft.set_headers("mcp-session-id", &choose(&ids));
        });
    }
    topic
}

fn numbers() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TENANT);
    let patterns = ["#.0", "#.", "0#", "+#", "#e0", "#0e-1", "#.00000000000000000001", "\"#\""];
    for pattern in patterns {
        let spell = move |draft: &Draft| pattern.replace('#', &draft.intent.tenant.to_string());
        topic.add(format!("tenant header {pattern}"), move |draft| {
            draft.headers.set(TENANT_HEADER, spell(draft));
        });
    }
    topic.add("tenant header #.0 in Base64", |draft| {
        draft.headers.set(TENANT_HEADER, base64_header(&format!("{}.0", draft.intent.tenant)));
    });
    topic
}

/// No rule denies a region, but each run is checked for a canonical header.
fn strings() -> Topic {
    let mut topic = Topic::new(ALLOWED);
    let regions: [(&str, &[&[u8]]); 7] = [
        ("eu", &[b"=?base64?ZXU=?="]),
        ("eu", &[b"=?base64?ZXV=?="]),
        ("Zürich", &[b"Z\xfcrich"]),
        ("Zürich", &["Zürich".as_bytes()]),
        ("a\tb", &[b"a\tb"]),
        ("a, b", &[b"a", b"b"]),
        ("42.0", &[b"42"]),
    ];
    for (region, values) in regions {
        let values: Vec<_> = values.iter().map(|value| value.to_vec()).collect();
        let shown: Vec<_> = values.iter().map(|value| value.escape_ascii().to_string()).collect();
        topic.add(
            format!("region {region:?} with headers {}", shown.join(" and ")),
            move |draft| {
                draft.arguments.set("region", json!(region));
                draft.set_headers(REGION_HEADER, &values);
            },
        );
    }
    topic
}
