//! Every custom resource in the manifests against its resource's schema in `CRD_DIR`. The `cluster` tests run the CEL rules.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use support::manifests;

/// Kinds that are checked only if the folder has their schema.
const OPTIONAL_KINDS: [&str; 1] = ["Sidecar"];

/// `<kind>_<version>.json`, in lower case.
fn schema_path(resource: &Value) -> PathBuf {
    let folder =
        PathBuf::from(std::env::var_os("CRD_DIR").expect("CRD_DIR names the folder of schemas"));
    assert!(folder.is_dir(), "CRD_DIR={} is not a folder", folder.display());
    let (_, version) = resource["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    folder.join(format!("{}_{version}.json", resource["kind"].as_str().unwrap().to_lowercase()))
}

/// Kubernetes refuses a field that the schema does not list, where JSON Schema allows it.
fn refuse_unknown_fields(schema: &mut Value) {
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true;
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.values_mut().for_each(refuse_unknown_fields);
        schema["additionalProperties"] = json!(is_open);
    }
    if let Some(items) = schema.get_mut("items") {
        refuse_unknown_fields(items);
    }
}

fn problems(resource: &Value) -> Vec<String> {
    let path = schema_path(resource);
    let text =
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut schema: Value = serde_json::from_str(&text).unwrap();
    for key in ["apiVersion", "kind", "metadata"] {
        schema["properties"][key] = json!({});
    }
    refuse_unknown_fields(&mut schema);
    let validator = jsonschema::draft4::new(&schema).unwrap();
    validator
        .iter_errors(resource)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect()
}

#[test]
fn every_manifest_fits_its_schema() {
    let manifests = manifests();
    assert!(!manifests.is_empty());
    for (file, resource) in manifests
        .iter()
        .flat_map(|(file, resources)| resources.iter().map(move |each| (file, each)))
        .filter(|(_, resource)| resource["kind"] != "ConfigMap")
    {
        if OPTIONAL_KINDS.contains(&resource["kind"].as_str().unwrap())
            && !schema_path(resource).exists()
        {
            println!("NOT CHECKED: {file}, for want of {}", schema_path(resource).display());
            continue;
        }
        assert_eq!(problems(resource), [""; 0], "{file}");

        let mut misspelt = resource.clone();
        misspelt["spec"]["selecter"] = json!({});
        assert_eq!(problems(&misspelt).len(), 1, "the schema for {file} accepts anything");
    }
}
