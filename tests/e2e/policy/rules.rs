//! The deny rules, and the Envoy configuration that enforces them.

use serde_json::{Value, json};
use support::{EnvoyConfig, Response};

pub const DENIED_TOOL: &str = "delete_records";
pub const ALLOWED_TOOL: &str = "read_records";
pub const DENIED_TENANT: i64 = 42;
pub const ALLOWED_TENANT: i64 = 7;
pub const TENANT_HEADER: &str = "mcp-param-tenant";
pub const REGION_HEADER: &str = "mcp-param-region";

/// No rule applies to a request with this header.
pub const EXEMPT_HEADER: &str = "x-exempt";
/// Every request with this header is denied.
pub const BANNED_HEADER: &str = "x-banned";

/// The endpoint with `policy_headers: true`. The endpoint `/mcp` has the default settings.
pub const POLICY_HEADERS_PATH: &str = "/policy-headers/mcp";

pub const HEADER_MISMATCH: i64 = -32020;

pub fn settings() -> Value {
    json!({"servers": [{"name": "policy", "path": POLICY_HEADERS_PATH, "policy_headers": true}]})
}

pub fn config() -> EnvoyConfig {
    let equals = |name, value| json!({"header": {"name": name, "string_match": {"exact": value}}});
    let present = |name| json!({"header": {"name": name, "present_match": true}});
    let policy = json!({
        "permissions": [
            equals("mcp-name", DENIED_TOOL.to_owned()),
            equals(TENANT_HEADER, DENIED_TENANT.to_string()),
            present(BANNED_HEADER),
        ],
        "principals": [{"not_id": present(EXEMPT_HEADER)}],
    });
    let rbac = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC",
        "rules": {"action": "DENY", "policies": {"denied": policy}},
    });
    let filter = json!({"name": "envoy.filters.http.rbac", "typed_config": rbac});
    EnvoyConfig::new().bridge(settings()).filter_after(&filter.to_string())
}

pub fn is_denied(response: &Response) -> bool {
    response.status == 403 && response.body == b"RBAC: access denied"
}

#[track_caller]
pub fn assert_denied(response: &Response) {
    assert!(is_denied(response), "the rule did not deny it: {response:?}");
}
