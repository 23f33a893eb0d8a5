//! Envoy's own authentication, authorization and CORS filters, for `filter_before` and `filter_after`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, Mac};
use serde_json::json;
use sha2::Sha256;

const ISSUER: &str = "https://issuer.test";
const SIGNING_KEY: &[u8] = b"a key that only these tests trust";

/// It does nothing until a route or virtual host has a `CorsPolicy` under `cors`.
pub const CORS: &str = "{name: cors, typed_config: {'@type': type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}}";

/// Demands a [`bearer`] token of all but preflights, and puts its claims in the metadata `payload`.
pub fn jwt_authn() -> String {
    let keys = json!({"keys": [{"kty": "oct", "alg": "HS256", "k": BASE64.encode(SIGNING_KEY)}]});
    let provider = json!({
        "issuer": ISSUER,
        "local_jwks": {"inline_string": keys.to_string()},
        "forward": true,
        "payload_in_metadata": "payload",
    });
    let config = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        "providers": {"test": provider},
        "rules": [{"match": {"prefix": "/"}, "requires": {"provider_name": "test"}}],
        "bypass_cors_preflight": true,
    });
    json!({"name": "envoy.filters.http.jwt_authn", "typed_config": config}).to_string()
}

/// An `Authorization` value that [`jwt_authn`] accepts.
pub fn bearer(subject: &str) -> String {
    bearer_issued_at(subject, 0)
}

/// Another one for each `time`, as after a refresh.
pub fn bearer_issued_at(subject: &str, time: u64) -> String {
    let claims = json!({"iss": ISSUER, "sub": subject, "iat": time});
    let parts = [json!({"alg": "HS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    let signature =
        Hmac::<Sha256>::new_from_slice(SIGNING_KEY).unwrap().chain_update(&signed).finalize();
    format!("Bearer {signed}.{}", BASE64.encode(signature.into_bytes()))
}

/// Refuses a request whose `Mcp-Name` is `name`, unless the token is for `subject`.
pub fn rbac_reserving(name: &str, subject: &str) -> String {
    let claim = json!({
        "filter": "envoy.filters.http.jwt_authn",
        "path": [{"key": "payload"}, {"key": "sub"}],
        "value": {"string_match": {"exact": subject}},
    });
    let policy = json!({
        "permissions": [{"header": {"name": "mcp-name", "string_match": {"exact": name}}}],
        "principals": [{"not_id": {"sourced_metadata": {"metadata_matcher": claim}}}],
    });
    let config = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC",
        "rules": {"action": "DENY", "policies": {"reserved": policy}},
    });
    json!({"name": "envoy.filters.http.rbac", "typed_config": config}).to_string()
}

/// An RBAC filter that allows only bearer tokens that start with `prefix`.
pub fn rbac_allowing(prefix: &str) -> String {
    let token = json!({"prefix": format!("Bearer {prefix}")});
    let principal = json!({"header": {"name": "authorization", "string_match": token}});
    let policy = json!({"permissions": [{"any": true}], "principals": [principal]});
    let config = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC",
        "rules": {"action": "ALLOW", "policies": {"known": policy}},
    });
    json!({"name": "envoy.filters.http.rbac", "typed_config": config}).to_string()
}
