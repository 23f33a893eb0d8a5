//! Arguments and results shaped like real ones.

use std::ops::Range;

use memchr::memmem;
use serde_json::{Value, json};
use support::rpc::{self, MODERN};

pub const MIB: usize = 1 << 20;
pub const REVISION: &str = "2025-11-25";
/// The tool that every call names.
pub const TOOL: &str = "search";
/// A tool whose digits the server changes with every list.
pub const CHANGING_TOOL: &str = "changing_0000000000";

pub fn server_info() -> Value {
    json!({"name": "canned", "version": "1.0.0"})
}

/// `result` with the members that a 2026-07-28 server adds to every result.
pub fn modern(mut result: Value) -> Value {
    result["resultType"] = json!("complete");
    result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": server_info()});
    result
}

/// `result` with the caching hints that the SDKs give by default.
pub fn cacheable(mut result: Value) -> Value {
    result["ttlMs"] = json!(0);
    result["cacheScope"] = json!("private");
    result
}

pub fn discovery() -> Value {
    modern(cacheable(json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}})))
}

pub fn small_arguments() -> Value {
    json!({"query": "open incidents", "limit": 5})
}

pub fn small_result() -> Value {
    rpc::text_result("No incident is open.")
}

/// Lines of prose that take `bytes` as a JSON string, with three escapes in each 100 bytes or so.
pub fn text(bytes: usize) -> String {
    let line = "The café's \"weekly report\" lists every order that was placed, changed or refunded since Monday.\n";
    line.repeat(bytes / (json!(line).to_string().len() - 2))
}

/// A list that starts with [`TOOL`]. Of the rest, a third have an output schema and a tenth a header.
pub fn tool_list(count: usize) -> Value {
    let properties = json!({"query": {"type": "string"}, "limit": {"type": "integer"}});
    let first = json!({"name": TOOL, "inputSchema": {"type": "object", "properties": properties}});
    json!({"tools": std::iter::once(first).chain((1..count).map(tool)).collect::<Vec<_>>()})
}

/// The same, but it ends with [`CHANGING_TOOL`].
pub fn changing_tool_list(count: usize) -> Value {
    let mut list = tool_list(count);
    list["tools"][count - 1]["name"] = json!(CHANGING_TOOL);
    list
}

/// Where the digits of [`CHANGING_TOOL`] are, in a text that holds that tool.
pub fn changing_digits(list: &[u8]) -> Option<Range<usize>> {
    let prefix = CHANGING_TOOL.trim_end_matches('0');
    let start = memmem::rfind(list, prefix.as_bytes())?;
    Some(start + prefix.len()..start + CHANGING_TOOL.len())
}

fn tool(number: usize) -> Value {
    let verb = ["list", "get", "create", "update", "delete"][number % 5];
    let noun = ["issue", "invoice", "deployment", "customer", "document", "alert"][number % 6];
    let mut tool = json!({
        "name": format!("{verb}_{noun}_{number}"),
        "title": format!("{verb} {noun}"),
        "description": format!(
            "Use this to {verb} {noun} records in a workspace. The caller needs the \"{noun}:{verb}\" scope.\n\
             Results are paged, newest first; pass the cursor of one page to get the next."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "workspace": {"type": "string", "description": "The workspace's short name"},
                "state": {"type": "string", "enum": ["open", "closed", "all"], "default": "open"},
                "labels": {"type": "array", "items": {"type": "string"}, "description": "All must match"},
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "The page size"},
                "period": {"type": "object", "properties": {
                    "from": {"type": "string", "format": "date-time"},
                    "until": {"type": "string", "format": "date-time"},
                }},
            },
            "required": ["workspace"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": number % 5 < 2, "destructiveHint": verb == "delete"},
    });
    if number.is_multiple_of(3) {
        tool["outputSchema"] = json!({
            "type": "object",
            "properties": {"ids": {"type": "array", "items": {"type": "string"}}, "cursor": {"type": "string"}},
            "required": ["ids"],
        });
    }
    if number.is_multiple_of(10) {
        tool["inputSchema"]["properties"]["workspace"]["x-mcp-header"] = json!("Workspace");
    }
    tool
}
