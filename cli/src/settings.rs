//! The bridge's settings: those that follow from the options, and the operator's own over them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use mcp_bridge::config::{Config, ConfigError};
use serde_json::{Value, json};

use crate::entry::Entry;
use crate::options::ServerOptions;
use crate::upstream::Upstream;

/// The keys of a server's settings that say where it is, which the gateway decides.
const MATCHING_KEYS: [&str; 4] = ["name", "host", "path", "route"];

/// The settings that all servers share.
pub fn shared(options: &ServerOptions, origins: &[String]) -> Result<Value> {
    let mut settings = json!({"translate": "when_needed"});
    set_list(&mut settings, "modern_only_clients", &options.modern_only_clients);
    set_list(&mut settings, "allowed_origins", origins);
    if let Some(file) = &options.settings {
        overlay(&mut settings, read(file)?);
    }
    Ok(settings)
}

/// The settings for any route that rewrites the host and the path to those of one server.
pub fn for_one(shared: &Value, upstream: &Upstream) -> Value {
    let mut settings = json!({"callout": callout(upstream)});
    overlay(&mut settings, shared.clone());
    settings
}

/// The same for the generated config, whose route and Lua helper are fixed.
pub fn for_gateway_of_one(shared: &Value, upstream: &Upstream) -> Result<Value> {
    let settings = for_one(shared, upstream);
    ensure!(
        parse(&settings).context("The options give invalid settings")?.may_be_endpoint("/mcp"),
        "The gateway serves /mcp, so the setting paths must match that"
    );
    check_sse_path(&settings)?;
    Ok(settings)
}

/// The settings with an entry of `servers` for each entry of the file, in the same order.
pub fn for_gateway_of_many(shared: &Value, entries: &[Entry]) -> Result<Value> {
    for key in ["servers", "paths", "callout"] {
        ensure!(shared[key].is_null(), "With SERVERS, the file of SETTINGS cannot have {key}.");
    }
    parse(shared).context("The options give invalid settings")?;
    let mut settings = shared.clone();
    let sse_path = settings.as_object_mut().and_then(|shared| shared.shift_remove("sse_path"));
    let server = |entry: &Entry| {
        for_entry(entry, sse_path.as_ref()).with_context(|| format!("the entry {:?}", entry.name))
    };
    settings["servers"] = entries.iter().map(server).collect::<Result<_>>()?;
    settings["paths"] = json!([]);
    Ok(settings)
}

/// The value of `key` for the server at `index`: its own, or else the shared one.
pub fn of_entry<'a>(settings: &'a Value, index: usize, key: &str) -> &'a Value {
    match &settings["servers"][index][key] {
        Value::Null => &settings[key],
        own => own,
    }
}

fn for_entry(entry: &Entry, shared_sse_path: Option<&Value>) -> Result<Value> {
    for key in MATCHING_KEYS {
        ensure!(!entry.settings.contains_key(key), "Its settings cannot have {key}.");
    }
    let mut settings =
        json!({"name": entry.label, "path": entry.path(), "callout": callout(&entry.upstream)});
    if entry.is_http_sse() {
        // The answer to a probe would land in a client's stream.
        settings["upstream_era"] = json!("legacy");
        // `target.lua` answers a request with this header.
        settings["callout"]["headers"] = json!({"x-gateway-callout": "true"});
    } else if let Some(path) = shared_sse_path {
        settings["sse_path"] = path.clone();
    }
    overlay(&mut settings, entry.settings.clone().into());
    if entry.allowed_tools.is_some() {
        ensure!(settings["policy_headers"] != false, "allowedTools needs policy_headers.");
        settings["policy_headers"] = json!(true);
    }
    parse(&json!({"servers": [settings]})).map_err(|error| {
        anyhow!("{}: {}", error.path.replace("servers[0]", "settings"), error.problem)
    })?;
    check_sse_path(&settings)?;
    if let Some(path) = settings["sse_path"].as_str() {
        settings["sse_path"] = json!([&entry.prefix, path].concat());
    }
    Ok(settings)
}

fn callout(upstream: &Upstream) -> Value {
    json!({"authority": upstream.authority, "path": upstream.path})
}

fn parse(settings: &Value) -> Result<Config, ConfigError> {
    Config::parse(settings.to_string().as_bytes())
}

fn check_sse_path(settings: &Value) -> Result<()> {
    let path = settings["sse_path"].as_str();
    ensure!(
        path.is_none_or(|path| path.trim_end_matches('/').ends_with("/sse")),
        "The setting sse_path must end in /sse, which is what the gateway's Lua helper looks for"
    );
    Ok(())
}

/// Reads settings that the module accepts, from a file or, for `-`, from standard input.
pub fn read(file: &Path) -> Result<Value> {
    let (name, text) = match file.to_str() {
        Some("-") => ("standard input".into(), io::read_to_string(io::stdin())),
        _ => (file.to_string_lossy(), fs::read_to_string(file)),
    };
    let text = text.with_context(|| format!("Cannot read the settings in {name}"))?;
    Config::parse(text.as_bytes())
        .with_context(|| format!("The settings in {name} are invalid"))?;
    // The module also takes an empty file, and a byte order mark.
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Value::Null),
        json => Ok(serde_json::from_str(json)?),
    }
}

fn set_list(settings: &mut Value, key: &str, items: &[String]) {
    let items: Vec<&str> =
        items.iter().map(|item| item.trim()).filter(|item| !item.is_empty()).collect();
    if !items.is_empty() {
        settings[key] = items.into();
    }
}

/// Objects merge key by key. Null stands for an absent setting, as it does in the module.
fn overlay(base: &mut Value, own: Value) {
    match (base, own) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(own)) => {
            for (key, value) in own {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, own) => *base = own,
    }
}
