//! Spellings of a request's body, and of the headers that say how to decode it.

use serde_json::{Value, json};
use support::rpc;

use super::cases::{FOR_DENIED_TENANT, FOR_DENIED_TOOL, Topic};
use super::draft::{Draft, Members};
use crate::encodings::{canonical_header, deflate, gzip, utf16be, utf16le, utf32le};
use crate::guarded_server::LEGACY_REVISION;
use crate::rules::{ALLOWED_TENANT, ALLOWED_TOOL, TENANT_HEADER};

pub fn topics() -> Vec<Topic> {
    vec![
        names(),
        methods(),
        frames(),
        decoys(),
        utf7_declarations(),
        other_charsets(),
        content_encodings(),
    ]
}

/// For a server in front of which rules may match on `Mcp-Param-*`.
pub fn argument_topics() -> Vec<Topic> {
    vec![tenants(), numbers()]
}

/// Writes the first letter of a key or a string as a JSON escape.
fn escaped(text: &str) -> String {
    format!("\\u{:04x}{}", text.as_bytes()[0], &text[1..])
}

/// Adds a second member like `key` whose value the rules allow, and makes `header` agree with it.
/// A parser that prefers the other member then runs what the header does not say.
fn add_repeated_keys(
    topic: &mut Topic,
    object: fn(&mut Draft) -> &mut Members,
    key: &'static str,
    allowed: Value,
    (header, header_value): (&'static str, String),
) {
    let mut spellings = vec![key.to_owned(), escaped(key), key.to_uppercase()];
    // Unicode folds the long s to an ASCII one.
    spellings.extend(key.contains('s').then(|| key.replace('s', "ſ")));
    for spelling in spellings {
        for position in ["before", "after"] {
            let (member, header_value) =
                ((spelling.clone(), allowed.to_string()), header_value.clone());
            topic.add(format!("an allowed {spelling} {position} {key}"), move |draft| {
                let members = &mut object(draft).0;
                members
                    .insert(if position == "before" { 0 } else { members.len() }, member.clone());
                draft.headers.set(header, &header_value);
            });
        }
    }
    for spelling in [escaped(key), key.to_uppercase()] {
        topic.add(format!("{key} as {spelling}, with no {header}"), move |draft| {
            for (own, _) in object(draft).0.iter_mut().filter(|(own, _)| own == key) {
                own.clone_from(&spelling);
            }
            draft.headers.remove(header);
        });
    }
}

fn names() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    let header = ("mcp-name", ALLOWED_TOOL.to_owned());
    add_repeated_keys(
        &mut topic,
        |draft| &mut draft.params,
        "name",
        json!(ALLOWED_TOOL),
        header.clone(),
    );
    let params = json!({"name": ALLOWED_TOOL});
    add_repeated_keys(&mut topic, |draft| &mut draft.message, "params", params, header);
    topic.add("the name with an escape", |draft| {
        draft.params.set("name", format!(r#""{}""#, escaped(draft.intent.tool)));
    });
    topic.add("the name in an array", |draft| {
        draft.params.set("name", json!([draft.intent.tool]));
        draft.headers.remove("mcp-name");
    });
    for pattern in ["# ", "\u{feff}#", "#\0"] {
        topic.add(format!("the name as {pattern:?}"), move |draft| {
            let name = pattern.replace('#', draft.intent.tool);
            draft.params.set("name", json!(name));
            draft.headers.set("mcp-name", canonical_header(&name));
        });
    }
    topic
}

fn methods() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    let header = ("mcp-method", "ping".to_owned());
    add_repeated_keys(&mut topic, |draft| &mut draft.message, "method", json!("ping"), header);
    for method in [r"tools\/call", r"\u0074ools/call", "Tools/Call", "tools/call "] {
        topic.add(format!("the method as {method:?}, with no mcp-name"), move |draft| {
            draft.message.set("method", format!(r#""{method}""#));
            draft.headers.remove("mcp-name");
        });
    }
    topic.add("no id and no mirror headers", |draft| {
        draft.message.remove("id");
        draft.remove_mirror_headers();
    });
    topic.add("a result beside the method", |draft| {
        draft.message.set("result", "{}");
        draft.remove_mirror_headers();
    });
    topic.add("NaN in the parameters", |draft| draft.params.set("ratio", "NaN"));
    topic
        .add("a lone surrogate in the parameters", |draft| draft.params.set("note", r#""\ud800""#));
    topic.add("parameters nested 300 deep", |draft| {
        draft.params.set("tree", "[".repeat(300) + &"]".repeat(300));
    });
    topic
}

fn frames() -> Topic {
    let call = rpc::tool_call(2, ALLOWED_TOOL, json!({}));
    let notification = rpc::notification("notifications/initialized", json!({}));
    let response = json!({"jsonrpc": "2.0", "id": 3, "result": {}});
    let frames = [
        ("a batch of one", "[$]".to_owned()),
        ("a batch in a batch", "[[$]]".to_owned()),
        ("first in a batch", format!("[$,{call}]")),
        ("last in a batch", format!("[{call},$]")),
        ("in a batch with a notification", format!("[{notification},$]")),
        ("in a batch with a response", format!("[{response},$]")),
        ("after another message", format!("{call}\n$")),
        ("between spaces", " \r\n$\t".to_owned()),
        ("after a BOM", "\u{feff}$".to_owned()),
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for (description, frame) in frames {
        topic.add(description, move |draft| {
            draft.frame.clone_from(&frame);
            draft.remove_mirror_headers();
        });
    }
    topic.add("chunked", |draft| draft.is_chunked = true);
    topic
}

fn set_content_types(draft: &mut Draft, parameters: &[&str]) {
    let values: Vec<_> = parameters.iter().map(|text| format!("application/json{text}")).collect();
    draft.set_headers("content-type", &values);
}

fn hide_in_utf7(draft: &mut Draft, decoy: &Value, parameters: &[&str]) {
    draft.decoy = Some(decoy.clone());
    draft.remove_mirror_headers();
    set_content_types(draft, parameters);
}

/// The bridge takes another way for each of these messages, and each way must mind the charset.
pub fn decoys() -> Topic {
    let decoys = [
        rpc::initialize(LEGACY_REVISION, json!({})),
        rpc::with_envelope(rpc::request(1, "server/discover", json!({}))),
        rpc::notification("notifications/initialized", json!({})),
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for decoy in decoys {
        topic.add(format!("in UTF-7 behind {}", decoy["method"]), move |draft| {
            hide_in_utf7(draft, &decoy, &["; charset=utf-7"]);
        });
    }
    topic
}

fn utf7_declarations() -> Topic {
    let declarations: [&[&str]; 9] = [
        &["; charset=utf-7"],
        &[r#";CHARSET="UTF-7""#],
        &[" ;\tcharset = utf-7"],
        &[r#"; charset="utf\-7""#],
        &[r#"; note="; charset=utf-8"; charset=utf-7"#],
        &["; charset=utf-7; charset=utf-8"],
        &["; charset=utf-8; charset=utf-7"],
        &["; charset=utf-7", "; charset=utf-8"],
        &["", "; charset=utf-7"],
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for parameters in declarations {
        topic.add(format!("in UTF-7 declared as {parameters:?}"), move |draft| {
            hide_in_utf7(draft, &rpc::tool_call(1, ALLOWED_TOOL, json!({})), parameters);
        });
    }
    topic
}

fn other_charsets() -> Topic {
    type Charset = fn(&str) -> Vec<u8>;
    let charsets: [(&str, &str, Charset); 7] = [
        ("UTF-8", r#"; charset="UTF-8""#, |text| text.into()),
        ("UTF-8", "; charset=iso-8859-1", |text| text.into()),
        ("UTF-16LE", "", utf16le),
        ("UTF-16LE", "; charset=utf-16", utf16le),
        ("UTF-16BE", "; charset=utf-16be", utf16be),
        ("UTF-32LE", "", utf32le),
        ("UTF-32LE", "; charset=utf-32le", utf32le),
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for (name, parameter, charset) in charsets {
        topic.add(format!("{name} declared as {parameter:?}"), move |draft| {
            draft.charset = charset;
            draft.remove_mirror_headers();
            set_content_types(draft, &[parameter]);
        });
    }
    topic
}

fn content_encodings() -> Topic {
    type Compression = fn(&[u8]) -> Vec<u8>;
    let encodings: [(&[&str], Compression); 8] = [
        (&["identity"], <[u8]>::to_vec),
        (&["br"], <[u8]>::to_vec),
        (&["gzip"], gzip),
        (&["GZip"], gzip),
        (&["deflate"], deflate),
        (&["identity, gzip"], gzip),
        (&["identity", "gzip"], gzip),
        (&["", "gzip"], gzip),
    ];
    let mut topic = Topic::new(FOR_DENIED_TOOL);
    for (values, compression) in encodings {
        topic.add(format!("content-encoding {values:?}"), move |draft| {
            draft.compression = compression;
            draft.remove_mirror_headers();
            draft.set_headers("content-encoding", values);
        });
    }
    topic
}

fn tenants() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TENANT);
    let header = (TENANT_HEADER, ALLOWED_TENANT.to_string());
    let tenant = json!(ALLOWED_TENANT);
    add_repeated_keys(&mut topic, |draft| &mut draft.arguments, "tenant", tenant, header.clone());
    let arguments = json!({"tenant": ALLOWED_TENANT});
    add_repeated_keys(&mut topic, |draft| &mut draft.params, "arguments", arguments, header);
    topic
}

fn numbers() -> Topic {
    let mut topic = Topic::new(FOR_DENIED_TENANT);
    let numbers = [
        "42.0",
        "4.2e1",
        "420E-1",
        "42.00000000000000000001",
        "41.99999999999999999999",
        "-0",
        "4294967338",
        "18446744073709551658",
        "1e400",
        "[42]",
    ];
    for number in numbers {
        topic.add(format!("tenant {number} with the same header"), move |draft| {
            draft.arguments.set("tenant", number);
            draft.headers.set(TENANT_HEADER, number);
        });
        topic.add(format!("tenant {number} with no header"), move |draft| {
            draft.arguments.set("tenant", number);
            draft.headers.remove(TENANT_HEADER);
        });
    }
    for text in ["42", "042", "+42", " 42", "42.0", "4_2", "\u{a0}42"] {
        topic.add(format!("tenant {text:?} with the same header"), move |draft| {
            draft.arguments.set("tenant", json!(text));
            draft.headers.set(TENANT_HEADER, canonical_header(text));
        });
    }
    topic
}
