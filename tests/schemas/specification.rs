//! The schemas and examples in `MCP_SCHEMA_DIR`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use jsonschema::Validator;
use mcp_bridge::protocol::revision::Revision;
use serde_json::{Value, json};

fn folder(revision: Revision) -> PathBuf {
    let root = std::env::var_os("MCP_SCHEMA_DIR").expect("MCP_SCHEMA_DIR names the schema folder");
    Path::new(&root).join(revision.as_str())
}

fn read(path: &Path) -> Value {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_str(&text).unwrap()
}

/// Every 2026-07-28 example of the given types. Each type must have one.
pub fn examples(types: &[&str]) -> Vec<Value> {
    let of_type = |name: &&str| {
        let folder = folder(Revision::NEWEST_MODERN).join("examples").join(name);
        let files =
            fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        assert!(!paths.is_empty(), "{} is empty", folder.display());
        paths.sort();
        paths
    };
    types.iter().flat_map(of_type).map(|path| read(&path)).collect()
}

/// The member `key` of each example of a type.
pub fn parts(name: &str, key: &str) -> Vec<Value> {
    examples(&[name]).into_iter().map(|mut example| example[key].take()).collect()
}

fn validator(revision: Revision, name: &str) -> &'static Validator {
    type Compiled = HashMap<(Revision, String), &'static Validator>;
    static COMPILED: LazyLock<Mutex<Compiled>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    compiled.entry((revision, name.to_owned())).or_insert_with(|| {
        let mut schema = read(&folder(revision).join("schema.json"));
        let types = if schema.get("$defs").is_some() { "$defs" } else { "definitions" };
        schema["allOf"] = json!([{ "$ref": format!("#/{types}/{name}") }]);
        Box::leak(Box::new(jsonschema::validator_for(&schema).unwrap()))
    })
}

pub fn fits(revision: Revision, name: &str, value: &Value) -> bool {
    validator(revision, name).is_valid(value)
}

#[track_caller]
pub fn assert_fits(revision: Revision, name: &str, value: &Value) {
    if let Err(error) = validator(revision, name).validate(value) {
        let (revision, at) = (revision.as_str(), error.instance_path());
        panic!("not a {name} of {revision}, at \"{at}\": {error}\n{value:#}");
    }
}

/// Legacy schemas allow unknown members, so they alone would let a modern one through.
#[track_caller]
pub fn assert_legacy(revision: Revision, name: &str, value: &Value) {
    assert_fits(revision, name, value);
    let text = value.to_string();
    let fields = ["resultType", "ttlMs", "cacheScope", "supportedVersions"];
    let meta_keys = ["/serverInfo", "/subscriptionId", "/protocolVersion", "/clientCapabilities"];
    for key in fields.iter().chain(&meta_keys) {
        assert!(!text.contains(&format!("{key}\":")), "{key} is in {value:#}");
    }
}
