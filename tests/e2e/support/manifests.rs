//! The Kubernetes manifests under `envoy/`.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::{read_yaml, repository_root};

/// The resources of every manifest, by its path below `envoy/`.
pub fn manifests() -> BTreeMap<String, Vec<Value>> {
    let mut manifests = BTreeMap::new();
    for folder in ["istio", "envoy-gateway"] {
        for file in
            fs::read_dir(repository_root().join("envoy").join(folder)).unwrap().map(Result::unwrap)
        {
            let resources = resources_in(&fs::read_to_string(file.path()).unwrap());
            manifests.insert(format!("{folder}/{}", file.file_name().display()), resources);
        }
    }
    manifests
}

/// The documents of a YAML stream that are not empty.
pub(crate) fn resources_in(text: &str) -> Vec<Value> {
    text.split("\n---\n").map(with_last_newline).filter(|document| !document.is_null()).collect()
}

/// Splitting took the newline that ends a block scalar.
fn with_last_newline(document: &str) -> Value {
    read_yaml(&format!("{document}\n"))
}
