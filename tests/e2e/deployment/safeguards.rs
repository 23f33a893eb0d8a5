//! Every shipped configuration reloads a failed VM, and frees a reply that its client does not read.
//! The `resilience` tests show that these settings have that effect.

use std::fs;

use serde_json::Value;
use support::{Envoy, EnvoyConfig, manifests, repository_root};

use crate::control_planes;

const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";
const LONGEST_WAIT_SECONDS: u64 = 120;

/// A waypoint takes no `EnvoyFilter`, so it has only Envoy's default idle timeout.
const WITHOUT_TIMEOUTS: [&str; 2] =
    ["istio/traffic-extension-waypoint.yaml", "istio/wasm-plugin-waypoint.yaml"];

fn envoy_gateway() -> EnvoyConfig {
    let files = manifests().into_iter().filter(|(file, _)| file.starts_with("envoy-gateway/"));
    control_planes::envoy_gateway(&files.flat_map(|(_, resources)| resources).collect::<Vec<_>>())
}

/// Each file that loads the module, with the files that go with it.
fn shipped_configs() -> Vec<(String, EnvoyConfig)> {
    let mut configs = vec![("envoy-gateway/".to_owned(), envoy_gateway())];
    for entry in fs::read_dir(repository_root().join("envoy")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if file.ends_with(".yaml") {
            configs.push((file.clone(), EnvoyConfig::from_file(&format!("envoy/{file}"))));
        }
    }
    let manifests = manifests();
    for (file, resources) in manifests.iter().filter(|(file, _)| file.starts_with("istio/")) {
        let mut resources = resources.clone();
        if !WITHOUT_TIMEOUTS.contains(&file.as_str()) {
            resources.extend(manifests["istio/envoy-filter-timeouts.yaml"].clone());
        }
        if Value::from(resources.clone()).to_string().contains("oci://") {
            configs.push((file.clone(), control_planes::istio(&resources)));
        }
    }
    configs
}

#[test]
fn every_instance_of_the_module_is_reloaded_when_it_fails() {
    for (file, config) in shipped_configs() {
        let mut policies = Vec::new();
        config.edit_plugins(|plugin| policies.push(plugin["failure_policy"].clone()));
        let reloads = !policies.is_empty() && policies.iter().all(|policy| policy == "FAIL_RELOAD");
        assert!(reloads, "{file}: {policies:?}");
    }
}

#[test]
fn an_unread_reply_is_bounded_in_time() {
    let mut configs = shipped_configs();
    configs.retain(|(file, _)| !WITHOUT_TIMEOUTS.contains(&file.as_str()));
    for (file, config) in configs {
        for setting in ["stream_flush_timeout", "common_http_protocol_options/idle_timeout"] {
            let timeout = config.bootstrap().pointer(&format!("{MANAGER}/{setting}"));
            let seconds = timeout.and_then(|value| value.as_str()?.strip_suffix('s')?.parse().ok());
            let is_bounded =
                seconds.is_some_and(|seconds| (1..=LONGEST_WAIT_SECONDS).contains(&seconds));
            assert!(is_bounded, "{file}: {setting} is {timeout:?}");
        }
    }
}

#[test]
fn envoy_accepts_the_patches_for_both_control_planes() {
    let patched = ["envoy-gateway/", "istio/envoy-filter.yaml"];
    let mut configs = shipped_configs();
    configs.retain(|(file, _)| patched.contains(&file.as_str()));
    assert_eq!(configs.len(), patched.len());
    configs.into_iter().for_each(|(_, config)| drop(Envoy::start(config)));
}
