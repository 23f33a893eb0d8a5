//! The routes: each server's endpoint, with the origins and the tools that it allows.

use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::mirror;
use serde_json::{Map, Value, json};

use super::paths::{OTHER_PATH, direct_response, other_path_text, paths};
use super::{authentication, cluster, extension, filters, lua};
use crate::gateway::{Gateway, Snapshot};

pub const NAME: &str = "mcp";

/// What is taken from the shipped config.
pub struct Shipped {
    /// The whole route of the second hop.
    pub hop: Value,
    /// The action of the server's route.
    pub action: Value,
}

pub fn configuration(gateway: &Gateway, snapshot: &Snapshot, shipped: &Shipped) -> Value {
    let mut not_found =
        direct_response(OTHER_PATH, json!({"prefix": "/"}), 404, &other_path_text(gateway));
    if gateway.issuer.is_some() {
        authentication::close(&mut not_found);
    }

    let (mut by_prefix, mut others) = (Map::new(), Vec::new());
    for (index, entry) in snapshot.entries.iter().enumerate() {
        let mut routes = of_entry(gateway, snapshot, index, shipped);
        if let Some(issuer) = &gateway.issuer {
            let paths = paths(snapshot, index, entry);
            others.extend(
                paths.iter().map(|path| authentication::metadata_route(gateway, issuer, path)),
            );
        }
        if gateway.has_servers_file() {
            routes.push(not_found.clone());
            by_prefix.insert(format!("{}/", entry.prefix), route_list(routes));
        } else {
            others.extend(routes);
        }
    }
    others.push(not_found);

    let mut host = json!({"name": NAME, "domains": ["*"]});
    if by_prefix.is_empty() {
        host["routes"] = others.into();
    } else {
        // Envoy tries a list of routes one by one, but finds a prefix in a tree.
        let input = json!({
            "@type": "type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput",
            "header_name": ":path",
        });
        host["matcher"] = json!({
            "matcher_tree": {
                "input": {"name": "path", "typed_config": input},
                "prefix_match_map": {"map": by_prefix},
            },
            "on_no_match": route_list(others),
        });
    }
    json!({"name": NAME, "virtual_hosts": [host]})
}

fn of_entry(gateway: &Gateway, snapshot: &Snapshot, index: usize, shipped: &Shipped) -> Vec<Value> {
    let entry = &snapshot.entries[index];
    let mut action = shipped.action.clone();
    action["cluster"] = json!(cluster::name(entry));
    action["host_rewrite_literal"] = json!(entry.upstream.authority);
    action["regex_rewrite"] =
        json!({"pattern": {"regex": "^/.*$"}, "substitution": entry.upstream.path});
    let mut stream_action = action.clone();
    // An HTTP+SSE server's stream carries the results of calls, so it is waited for as they are.
    if !entry.is_http_sse() {
        stream_action["priority"] = json!("HIGH");
    }
    let route = |matcher: Value, action: &Value| json!({"name": entry.label, "match": matcher, "route": action});

    // The credential must open the MCP endpoint only, so no other path goes to the server.
    let endpoint =
        json!({"regex": if entry.prefix.is_empty() { "/mcp/?" } else { "/[^/]+/mcp/?" }});
    let is_get = header_is(":method", "GET");
    let is_not_resumed = json!({"name": "last-event-id", "present_match": false});
    let is_listen = header_is(mirror::METHOD, Method::Listen.as_str());
    let origins = allowed_origins(snapshot.setting(index, "allowed_origins"));
    let mut routes = vec![
        refusal_of_foreign_origins(&origins),
        // Each entry has its own, with its own policy.
        shipped.hop.clone(),
        route(json!({"safe_regex": endpoint, "headers": [is_get, is_not_resumed]}), &stream_action),
        route(json!({"safe_regex": endpoint, "headers": [is_listen]}), &stream_action),
        route(json!({"safe_regex": endpoint}), &action),
    ];
    if let [_, stream] = &paths(snapshot, index, entry)[..] {
        // The bridge does not read a POST to this path, so it would escape the list of tools.
        let is_safe =
            json!({"name": ":method", "string_match": {"safe_regex": {"regex": "GET|OPTIONS"}}});
        routes.push(route(json!({"path": stream, "headers": [is_safe]}), &stream_action));
    }

    for route in &mut routes {
        if gateway.issuer.is_some() {
            let resource =
                route["match"]["path"].as_str().map_or_else(|| entry.path(), String::from);
            authentication::protect(route, gateway, entry, &resource);
        }
        if gateway.has_servers_file() {
            route["metadata"]["filter_metadata"][lua::COOKIES_FILTER]["path"] =
                json!(format!("{}/", entry.prefix));
        }
        if !origins.is_empty() {
            route["typed_per_filter_config"][filters::CORS] = cors_policy(&origins);
        }
        if let Some(tools) = &entry.allowed_tools {
            route["typed_per_filter_config"][filters::RBAC] = refusal_of_other_tools(tools);
        }
    }
    routes
}

fn route_list(routes: Vec<Value>) -> Value {
    let list =
        json!({"@type": "type.googleapis.com/envoy.config.route.v3.RouteList", "routes": routes});
    json!({"action": {"name": "routes", "typed_config": list}})
}

fn header_is(name: &str, value: &str) -> Value {
    json!({"name": name, "string_match": {"exact": value}})
}

/// A string matcher for each origin.
fn allowed_origins(setting: &Value) -> Vec<Value> {
    let origins = setting.as_array().into_iter().flatten();
    let matcher =
        |origin: &str| json!({"exact": origin.trim_end_matches('/'), "ignore_case": true});
    origins.filter_map(Value::as_str).map(matcher).collect()
}

/// The Host rewrite defeats the server's own guard against DNS rebinding, so this takes its place.
fn refusal_of_foreign_origins(origins: &[Value]) -> Value {
    let mut is_foreign = vec![json!({"name": "origin", "present_match": true})];
    for origin in origins {
        is_foreign.push(json!({"name": "origin", "string_match": origin, "invert_match": true}));
    }
    let matcher = json!({"prefix": "/", "headers": is_foreign});
    direct_response("foreign_origin", matcher, 403, "This Origin is not in ALLOWED_ORIGINS.\n")
}

fn cors_policy(origins: &[Value]) -> Value {
    json!({
        "@type": extension("filters.http.cors.v3.CorsPolicy"),
        "allow_origin_string_match": origins,
        "allow_methods": "GET, POST, DELETE",
        // Each tool has Mcp-Param-* headers of its own. Envoy answers with those that were asked for.
        "allow_headers": "*",
        "allow_credentials": true,
        "expose_headers": "Mcp-Session-Id, WWW-Authenticate",
    })
}

fn refusal_of_other_tools(tools: &[String]) -> Value {
    let mut rules = vec![json!({"header": header_is(mirror::METHOD, Method::CallTool.as_str())})];
    for tool in tools {
        rules.push(json!({"not_rule": {"header": header_is(mirror::NAME, &mirror::encode(tool))}}));
    }
    let policy =
        json!({"principals": [{"any": true}], "permissions": [{"and_rules": {"rules": rules}}]});
    json!({
        "@type": extension("filters.http.rbac.v3.RBACPerRoute"),
        "rbac": {"rules": {"action": "DENY", "policies": {"not_in_allowedTools": policy}}},
    })
}
