//! The bridge's settings: those that follow from the options, and the operator's own over them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use mcp_bridge::config::Config;
use serde_json::{Value, json};

use crate::options::{GatewayOptions, ServerOptions};
use crate::upstream::Upstream;

/// The settings for any route that rewrites the host and the path to the server's.
pub fn for_server(
    upstream: &Upstream,
    options: &ServerOptions,
    origins: &[String],
) -> Result<Value> {
    let mut settings = json!({
        "translate": "when_needed",
        "callout": {"authority": upstream.authority, "path": upstream.path},
    });
    set_list(&mut settings, "modern_only_clients", &options.modern_only_clients);
    set_list(&mut settings, "allowed_origins", origins);
    if let Some(file) = &options.settings {
        overlay(&mut settings, read(file)?);
    }
    Ok(settings)
}

/// The same for the generated config, whose route and Lua helper are fixed.
pub fn for_gateway(upstream: &Upstream, options: &GatewayOptions) -> Result<Value> {
    let settings = for_server(upstream, &options.server, &options.allowed_origins)?;
    let config = Config::parse(settings.to_string().as_bytes())
        .context("The options give invalid settings")?;
    ensure!(
        config.may_be_endpoint("/mcp"),
        "The gateway serves /mcp, so the setting paths must match that"
    );
    ensure!(
        settings["sse_path"]
            .as_str()
            .is_none_or(|path| path.trim_end_matches('/').ends_with("/sse")),
        "The setting sse_path must end in /sse, which is what the gateway's Lua helper looks for"
    );
    Ok(settings)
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
