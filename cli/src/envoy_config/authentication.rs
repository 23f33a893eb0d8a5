//! The gateway as an OAuth protected resource: `jwt_authn`, the challenge, and the metadata.

use serde_json::{Map, Value, json};

use super::paths::{OTHER_PATH, direct_response, other_path_text, paths};
use super::{Form, data_source, extension, set_header};
use crate::entry::Entry;
use crate::gateway::{Gateway, Snapshot};
use crate::issuer::{Issuer, Keys};

pub const FILTER: &str = "envoy.filters.http.jwt_authn";
pub const KEYS_CLUSTER: &str = "jwt_keys";
/// RFC 9728 puts a resource's path after this.
pub const METADATA_PREFIX: &str = "/.well-known/oauth-protected-resource";
/// The route metadata that holds the URL of the resource's metadata.
const NAMESPACE: &str = "mcp_bridge_resource";
const PROVIDER: &str = "issuer";

pub fn filter(gateway: &Gateway, snapshot: &Snapshot, form: Form) -> Option<Value> {
    let from_header = |prefix| json!({"name": "authorization", "value_prefix": prefix});
    let mut provider = json!({
        "issuer": gateway.issuer.as_ref()?.name,
        // Not also the query, where the specification forbids a token.
        "from_headers": [from_header("Bearer "), from_header("bearer ")],
        // The second hop comes through this filter again. Each server's cluster removes the token.
        "forward": true,
        "payload_in_metadata": "payload",
        "require_expiration": true,
    });
    match snapshot.keys.as_ref()? {
        Keys::Local { file, text } => provider["local_jwks"] = data_source(file, text, form),
        Keys::Remote(server) => {
            let uri = server.origin() + &server.target();
            provider["remote_jwks"] = json!({
                "http_uri": {"uri": uri, "cluster": KEYS_CLUSTER, "timeout": "5s"},
                "cache_duration": "300s",
                "retry_policy": {"num_retries": 2},
            });
        }
    }

    let mut requirements = Map::new();
    for (index, entry) in snapshot.entries.iter().enumerate() {
        let paths = paths(snapshot, index, entry).into_iter();
        let mut audiences: Vec<_> = paths.map(|path| gateway.public_url.clone() + &path).collect();
        audiences.extend(gateway.options.jwt.jwt_audience.clone());
        let requirement = json!({"provider_name": PROVIDER, "audiences": audiences});
        requirements.insert(entry.label.clone(), json!({"provider_and_audiences": requirement}));
    }
    let for_nobody = json!({"provider_name": PROVIDER, "audiences": [OTHER_PATH]});
    requirements.insert(OTHER_PATH.into(), json!({"provider_and_audiences": for_nobody}));
    let config = json!({
        "@type": extension("filters.http.jwt_authn.v3.JwtAuthentication"),
        "providers": {PROVIDER: provider},
        "requirement_map": requirements,
    });
    Some(json!({"name": FILTER, "typed_config": config}))
}

/// Makes a route demand a token for `entry`. `path` is the resource that its challenge names.
pub fn protect(route: &mut Value, gateway: &Gateway, entry: &Entry, path: &str) {
    require(route, &entry.label);
    route["metadata"]["filter_metadata"][NAMESPACE]["url"] =
        json!(format!("{}{METADATA_PREFIX}{path}", gateway.public_url));
}

/// Stops a route's requests ahead of the bridge. That knows more spellings of a server's path than
/// the routes do, and may move a request to the server's own route, which is past authentication.
pub fn close(route: &mut Value) {
    require(route, OTHER_PATH);
}

fn require(route: &mut Value, requirement: &str) {
    route["typed_per_filter_config"][FILTER] = json!({
        "@type": extension("filters.http.jwt_authn.v3.PerRouteConfig"),
        "requirement_name": requirement,
    });
}

/// Turns each refusal of `jwt_authn` into the specification's 401. By itself that filter names no
/// metadata, and answers 403 to a token for another audience.
pub fn challenges(gateway: &Gateway) -> Value {
    let refusal_if = |condition: &str| {
        let expression =
            format!("response.code_details.startsWith('jwt_authn_access_denied') && {condition}");
        json!({"extension_filter": {
            "name": "envoy.access_loggers.extension_filters.cel",
            "typed_config": {
                "@type": extension("access_loggers.filters.cel.v3.ExpressionFilter"),
                "expression": expression,
            },
        }})
    };
    let challenge = |condition: &str, error: &str| {
        let value =
            format!("Bearer {error}resource_metadata=\"%METADATA(ROUTE:{NAMESPACE}:url)%\"");
        let headers = [set_header("www-authenticate", &value)];
        json!({"filter": refusal_if(condition), "status_code": 401, "headers_to_add": headers})
    };
    let not_found = json!({
        "filter": refusal_if(&format!("xds.route_name == '{}'", OTHER_PATH)),
        "status_code": 404,
        "body": {"inline_string": other_path_text(gateway)},
    });
    json!({"mappers": [
        not_found,
        // RFC 6750 gives no error code to a request that has no token.
        challenge("response.code_details.contains('missing')", ""),
        challenge("true", "error=\"invalid_token\", "),
    ]})
}

/// Serves the protected resource metadata of the resource at `path`, to anyone and any web page.
pub fn metadata_route(gateway: &Gateway, issuer: &Issuer, path: &str) -> Value {
    let document = json!({
        "resource": format!("{}{path}", gateway.public_url),
        "authorization_servers": [issuer.name],
        "bearer_methods_supported": ["header"],
    });
    let matcher = json!({"path": format!("{METADATA_PREFIX}{path}")});
    let mut route = direct_response("resource_metadata", matcher, 200, &document.to_string());
    route["response_headers_to_add"] = json!([
        set_header("content-type", "application/json"),
        set_header("access-control-allow-origin", "*"),
        set_header("access-control-allow-headers", "*"),
    ]);
    route
}
