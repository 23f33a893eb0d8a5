//! The listener's HTTP filters: CORS, authentication, the bridge, and authorization, in that order.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Form, authentication, extension, lua, part};
use crate::gateway::{Gateway, Snapshot};

pub const CORS: &str = "envoy.filters.http.cors";
pub const RBAC: &str = "envoy.filters.http.rbac";

pub fn adapt(
    filters: &mut Vec<Value>,
    gateway: &Gateway,
    snapshot: &Snapshot,
    module: &Path,
    form: Form,
) -> Result<()> {
    for filter in filters.iter_mut() {
        if let Some(plugin) = filter.pointer_mut("/typed_config/config") {
            configure(plugin, &snapshot.settings, module)?;
        }
    }
    let plain = |name: &str, message: &str| json!({"name": name, "typed_config": {"@type": extension(message)}});

    // A reload cannot add a filter, so a file of servers gets all that an entry may come to need.
    let mut ahead = Vec::new();
    if gateway.has_servers_file() || !snapshot.setting(0, "allowed_origins").is_null() {
        // First, so that the replies which other filters make get the headers too.
        ahead.push(plain(CORS, "filters.http.cors.v3.Cors"));
    }
    ahead.extend(authentication::filter(gateway, snapshot, form));
    if gateway.has_servers_file() {
        ahead.push(lua::cookies_filter());
        filters.insert(filters.len() - 1, plain(RBAC, "filters.http.rbac.v3.RBAC"));
    }
    filters.splice(..0, ahead);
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
