//! The listener: its address, its routes, the origins that it allows, and the bridge's settings.

use std::path::{self, Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{address, extension, part};
use crate::options::GatewayOptions;
use crate::upstream::Upstream;

const CORS_FILTER: &str = "envoy.filters.http.cors";

pub fn adapt(
    listener: &mut Value,
    upstream: &Upstream,
    options: &GatewayOptions,
    settings: &Value,
) -> Result<()> {
    listener["address"] = address(options.listen);
    // Otherwise a second Envoy could take half of this port's connections, with no error.
    listener["enable_reuse_port"] = json!(false);
    let manager = part(listener, "/filter_chains/0/filters/0/typed_config")?;
    // Clients connect directly, so their X-Forwarded-For is not to be believed.
    manager["use_remote_address"] = json!(true);

    let origins = allowed_origins(settings);
    let host = part(manager, "/route_config/virtual_hosts/0")?;
    host["routes"] = routes(part(host, "/routes/0")?, upstream, settings, &origins);
    if !origins.is_empty() {
        host["typed_per_filter_config"][CORS_FILTER] = cors_policy(&origins);
    }

    let filters = part(manager, "/http_filters")?.as_array_mut().context("no HTTP filters")?;
    let module = path::absolute(&options.module)?;
    for filter in filters.iter_mut() {
        if let Some(plugin) = filter.pointer_mut("/typed_config/config") {
            configure(plugin, settings, &module)?;
        }
    }
    if !origins.is_empty() {
        // First, so that the replies which the bridge makes itself get the headers too.
        let cors = json!({"@type": extension("filters.http.cors.v3.Cors")});
        filters.insert(0, json!({"name": CORS_FILTER, "typed_config": cors}));
    }
    Ok(())
}

/// Gives one instance of the module the settings, with the role that it has in the shipped config.
fn configure(plugin: &mut Value, settings: &Value, module: &Path) -> Result<()> {
    *part(plugin, "/vm_config/code/local/filename")? = json!(module.to_string_lossy());
    let text = part(plugin, "/configuration/value")?;
    let shipped: Value = serde_json::from_str(text.as_str().unwrap_or_default())?;
    let mut settings = settings.clone();
    settings["role"] = shipped["role"].clone();
    *text = json!(format!("{settings:#}\n"));
    Ok(())
}

/// A string matcher for each origin.
fn allowed_origins(settings: &Value) -> Vec<Value> {
    let origins = settings["allowed_origins"].as_array().into_iter().flatten();
    let matcher =
        |origin: &str| json!({"exact": origin.trim_end_matches('/'), "ignore_case": true});
    origins.filter_map(Value::as_str).map(matcher).collect()
}

fn routes(shipped: &Value, upstream: &Upstream, settings: &Value, origins: &[Value]) -> Value {
    // The Host rewrite defeats the server's own guard against DNS rebinding, so this takes its place.
    let mut is_foreign = vec![json!({"name": "origin", "present_match": true})];
    for origin in origins {
        is_foreign.push(json!({"name": "origin", "string_match": origin, "invert_match": true}));
    }
    let mut routes = vec![refusal(
        "foreign_origin",
        json!({"prefix": "/", "headers": is_foreign}),
        403,
        "This Origin is not in ALLOWED_ORIGINS.\n",
    )];

    // The token must open the MCP endpoint only, so no other path goes to the server.
    let mut matchers = vec![json!({"safe_regex": {"regex": "/mcp/?"}})];
    matchers.extend(settings["sse_path"].as_str().map(|path| json!({"path": path})));
    for matcher in matchers {
        let mut route = shipped.clone();
        route["match"] = matcher;
        route["route"]["host_rewrite_literal"] = json!(upstream.authority);
        route["route"]["regex_rewrite"] =
            json!({"pattern": {"regex": "^/.*$"}, "substitution": upstream.path});
        routes.push(route);
    }

    routes.push(refusal("other_path", json!({"prefix": "/"}), 404, "The MCP endpoint is /mcp.\n"));
    routes.into()
}

fn refusal(name: &str, matcher: Value, status: u16, text: &str) -> Value {
    let response = json!({"status": status, "body": {"inline_string": text}});
    json!({"name": name, "match": matcher, "direct_response": response})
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
