//! The file of servers, as Claude Code, Cursor and VS Code write it.

mod entry;
mod variables;

use std::collections::{HashMap, HashSet};
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value, json};

use crate::entry::Entry;
use crate::files::Files;

/// Claude Code and Cursor use the first, and VS Code the others, in mcp.json and in its settings.
const PLACES: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];

pub struct ServersFile {
    /// Which of [`PLACES`] has the servers.
    place: &'static str,
    pub entries: Vec<Entry>,
    /// A line for each entry or key that is left out.
    pub notes: Vec<String>,
}

impl ServersFile {
    pub fn read(file: &Path, files: &mut Files) -> Result<Self> {
        let text = files.read(file, "file of servers")?;
        Self::parse(&text, &path::absolute(file)?, files).context(file.display().to_string())
    }

    fn parse(text: &str, file: &Path, files: &mut Files) -> Result<Self> {
        let root = parse_json(text)?;
        let mut places = PLACES.into_iter().filter_map(|place| Some((place, root.pointer(place)?)));
        let (Some((place, Value::Object(servers))), None) = (places.next(), places.next()) else {
            bail!("The servers must be in one object, named \"mcpServers\" or \"servers\".");
        };
        let mut this = Self { place, entries: Vec::new(), notes: Vec::new() };
        let folder = file.parent().unwrap_or(file);
        let mut names_by_label = HashMap::new();
        for (name, fields) in servers {
            let entry = entry::read(name, fields, folder, files, &mut this.notes)
                .with_context(|| format!("the entry {name:?}"))?;
            let Some(entry) = entry else { continue };
            if let Some(other) = names_by_label.insert(entry::variable_stem(&entry.label), name) {
                bail!("The entries {other:?} and {name:?} must differ in a letter or a digit.");
            }
            this.entries.push(entry);
        }
        Ok(this)
    }

    /// The same file for clients of the gateway. It has nothing else of the original, whose other
    /// keys and comments may hold credentials.
    pub fn for_clients(&self, public_url: &str) -> Value {
        let describe = |entry: &Entry| {
            let kind = if entry.is_http_sse() { "sse" } else { "http" };
            (
                entry.name.clone(),
                json!({"type": kind, "url": format!("{public_url}{}", entry.path())}),
            )
        };
        let servers: Map<String, Value> = self.entries.iter().map(describe).collect();
        let keys = self.place.rsplit('/').filter(|key| !key.is_empty());
        keys.fold(servers.into(), |inner: Value, key| json!({key: inner}))
    }
}

fn parse_json(text: &str) -> Result<Value> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)?;
    let root = parsed.value.context("The file is empty.")?;
    refuse_repeated_keys(&root, "")?;
    Ok(root.into())
}

/// Otherwise the second of two entries, or of two lists of tools, would win in silence.
fn refuse_repeated_keys(value: &ast::Value<'_>, path: &str) -> Result<()> {
    let mut keys = HashSet::new();
    for property in value.as_object().iter().flat_map(|object| &object.properties) {
        let key = property.name.as_str();
        let path = format!("{path}{key:?}");
        ensure!(keys.insert(key), "{path} is there twice.");
        refuse_repeated_keys(&property.value, &(path + "."))?;
    }
    Ok(())
}
