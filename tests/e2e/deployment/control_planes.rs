//! The filter chain that Istio or Envoy Gateway builds from a manifest, as far as their sources tell.

use serde_json::{Value, json};
use serde_json_path::JsonPath;
use support::filters::{self, CORS};
use support::{EnvoyConfig, Mode, read_yaml};

/// The tool that the chain's RBAC filter refuses.
pub const RESERVED_TOOL: &str = "wipe";

const ISTIO_BUFFER_LIMIT: usize = 1024 * 1024;
const ENVOY_GATEWAY_BUFFER_LIMIT: usize = 32 * 1024;

fn authentication() -> Value {
    read_yaml(&filters::jwt_authn())
}

fn authorization() -> Value {
    read_yaml(&filters::rbac_reserving(RESERVED_TOOL, "admin"))
}

fn lua(name: &str, code: &Value) -> Value {
    let kind = "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua";
    json!({"name": name, "typed_config": {"@type": kind, "default_source_code": {"inline_string": code}}})
}

fn wasm(name: &str, vm_id: &str, settings: &Value) -> Value {
    let plugin = json!({
        "name": name,
        "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": settings.to_string()},
        "vm_config": {"vm_id": vm_id, "runtime": "envoy.wasm.runtime.v8"},
    });
    let kind = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
    json!({"name": name, "typed_config": {"@type": kind, "config": plugin}})
}

fn istio_wasm(name: &str, spec: &Value) -> Value {
    let mut filter = wasm(name, "", &spec["pluginConfig"]);
    filter["typed_config"]["config"]["failure_policy"] = match spec["failStrategy"].as_str() {
        None | Some("FAIL_CLOSE") => json!("FAIL_CLOSED"),
        Some(same_name) => json!(same_name),
    };
    filter
}

/// All that the overload manager of either control plane has by default.
fn connection_limit() -> Value {
    let kind = "type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig";
    json!({"resource_monitors": [{
        "name": "envoy.resource_monitors.global_downstream_max_connections",
        "typed_config": {"@type": kind, "max_active_downstream_connections": 50_000},
    }]})
}

/// `chain` and the router, with the built module in place of the image and none of our own safeguards.
fn listener(chain: Vec<Value>, buffer_limit: usize) -> EnvoyConfig {
    let config =
        EnvoyConfig::in_mode(Mode::Single).buffer_limit(buffer_limit).edit_manager(|manager| {
            for setting in ["stream_flush_timeout", "common_http_protocol_options"] {
                manager.as_object_mut().unwrap().remove(setting);
            }
        });
    let config = config.edit_filters(|filters| drop(filters.splice(..filters.len() - 1, chain)));
    let config = config.edit(|bootstrap| bootstrap["overload_manager"] = connection_limit());
    config.edit_plugins(|plugin| {
        plugin["vm_config"]["code"] = json!({"local": {"filename": "dist/mcp_bridge.wasm"}})
    })
}

fn of_kinds<'a>(resources: &'a [Value], kinds: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    resources.iter().filter(|resource| kinds.iter().any(|kind| resource["kind"] == *kind))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Istio orders extensions by phase and then by falling priority, and sets no `vm_id`.
pub fn istio(resources: &[Value]) -> EnvoyConfig {
    let mut extensions: Vec<_> = of_kinds(resources, &["TrafficExtension", "WasmPlugin"]).collect();
    // Reversed first, so that the order in the file decides nothing.
    extensions.reverse();
    extensions.sort_by_key(|extension| -extension["spec"]["priority"].as_i64().unwrap_or_default());
    let phase = |phase: Value| {
        extensions.iter().filter(move |extension| extension["spec"]["phase"] == phase).map(
            |extension| {
                let (name, spec) =
                    (extension["metadata"]["name"].as_str().unwrap(), &extension["spec"]);
                match spec.get("lua") {
                    Some(script) => lua(name, &script["inlineCode"]),
                    None => istio_wasm(name, spec.get("wasm").unwrap_or(spec)),
                }
            },
        )
    };
    let chain = phase(json!("AUTHN"))
        .chain([authentication()])
        .chain(phase(json!("AUTHZ")))
        .chain([authorization()]);
    let mut chain: Vec<_> = chain
        .chain(phase(json!("STATS")))
        .chain(phase(Value::Null))
        .chain([read_yaml(CORS)])
        .collect();
    let mut buffer_limit = ISTIO_BUFFER_LIMIT;
    let (for_manager, others): (Vec<_>, Vec<_>) = of_kinds(resources, &["EnvoyFilter"])
        .flat_map(|filter| items(&filter["spec"]["configPatches"]))
        .partition(|patch| patch["applyTo"] == "NETWORK_FILTER");
    for patch in others {
        apply_patch(patch, &mut chain, &mut buffer_limit);
    }
    // Istio's agent gives Envoy a bootstrap override in this way.
    let overrides =
        resources.iter().filter_map(|each| each["data"]["custom_bootstrap.json"].as_str());
    let arguments: Vec<_> = overrides.take(1).flat_map(|text| ["--config-yaml", text]).collect();
    listener(chain, buffer_limit).args(&arguments).edit_manager(|manager| {
        for patch in for_manager {
            assert_eq!(patch["patch"]["operation"], "MERGE");
            let settings = &patch["patch"]["value"]["typed_config"];
            assert_eq!(settings["@type"], manager["@type"]);
            manager.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        }
    })
}

fn apply_patch(patch: &Value, chain: &mut Vec<Value>, buffer_limit: &mut usize) {
    let value = patch["patch"]["value"].clone();
    let position = |name: &Value| chain.iter().position(|filter| filter["name"] == *name).unwrap();
    match (patch["applyTo"].as_str().unwrap(), patch["patch"]["operation"].as_str().unwrap()) {
        ("HTTP_FILTER", "INSERT_FIRST") => chain.insert(0, value),
        ("HTTP_FILTER", "INSERT_BEFORE") => {
            let index =
                position(&patch["match"]["listener"]["filterChain"]["filter"]["subFilter"]["name"]);
            chain.insert(index, value);
        }
        ("EXTENSION_CONFIG", "ADD") => {
            let index = position(&value["name"]);
            assert_eq!(
                chain[index]["config_discovery"]["type_urls"][0],
                value["typed_config"]["@type"]
            );
            chain[index] = value;
        }
        ("LISTENER", "MERGE") => {
            *buffer_limit = value["per_connection_buffer_limit_bytes"].as_u64().unwrap() as usize
        }
        other => panic!("no model of the patch {other:?}"),
    }
}

/// Envoy Gateway orders filters by type and then as listed, and gives each module a `vm_id` of its own.
/// It adds them disabled, and enables them on the policy's routes.
pub fn envoy_gateway(resources: &[Value]) -> EnvoyConfig {
    let policy = &of_kinds(resources, &["EnvoyExtensionPolicy"]).next().unwrap()["spec"];
    let scripts =
        items(&policy["lua"]).map(|script| lua("envoy.filters.http.lua/0", &script["inline"]));
    let modules = items(&policy["wasm"]).map(|module| {
        let name = format!("envoy.filters.http.wasm/{}", module["name"].as_str().unwrap());
        let mut filter = wasm(&name, &name, &module["config"]);
        filter["typed_config"]["config"]["name"] = module["name"].clone();
        filter
    });
    let mut extensions: Vec<_> = scripts.chain(modules).collect();
    let mut enabled = json!({});
    for extension in &mut extensions {
        extension["disabled"] = json!(true);
        enabled[extension["name"].as_str().unwrap()] = json!({"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {}});
    }
    let mut chain =
        [vec![read_yaml(CORS), authentication()], extensions, vec![authorization()]].concat();
    for rule in
        of_kinds(resources, &["EnvoyProxy"]).flat_map(|proxy| items(&proxy["spec"]["filterOrder"]))
    {
        apply_order(rule, &mut chain);
    }
    listener(chain, ENVOY_GATEWAY_BUFFER_LIMIT)
        .edit_virtual_host(|host| host["routes"][0]["typed_per_filter_config"] = enabled)
        .edit_manager(|manager| {
            for policy in of_kinds(resources, &["ClientTrafficPolicy"]) {
                let timeout = &policy["spec"]["timeout"]["http"]["idleTimeout"];
                manager["common_http_protocol_options"] = json!({"idle_timeout": timeout});
            }
        })
        .edit(|bootstrap| {
            for proxy in of_kinds(resources, &["EnvoyProxy"]) {
                let patches = items(&proxy["spec"]["bootstrap"]["jsonPatches"]);
                patches.for_each(|patch| apply_bootstrap_patch(patch, bootstrap));
            }
            for patch in of_kinds(resources, &["EnvoyPatchPolicy"])
                .flat_map(|policy| items(&policy["spec"]["jsonPatches"]))
            {
                apply_json_patch(
                    &patch["operation"],
                    &mut bootstrap["static_resources"]["listeners"][0],
                );
            }
        })
}

fn apply_bootstrap_patch(patch: &Value, bootstrap: &mut Value) {
    let (path, value) = (patch["path"].as_str().unwrap(), patch["value"].clone());
    match (patch["op"].as_str().unwrap(), path.strip_suffix("/-")) {
        ("replace", None) => *bootstrap.pointer_mut(path).unwrap() = value,
        ("add", Some(list)) => {
            bootstrap.pointer_mut(list).unwrap().as_array_mut().unwrap().push(value)
        }
        other => panic!("no model of the patch {other:?}"),
    }
}

/// Adds a member to each object that the operation's `jsonPath` selects.
fn apply_json_patch(operation: &Value, listener: &mut Value) {
    assert_eq!(operation["op"], "add");
    let selector = JsonPath::parse(operation["jsonPath"].as_str().unwrap()).unwrap();
    let found = selector.query_located(listener);
    let pointers: Vec<_> = found.locations().map(|place| place.to_json_pointer()).collect();
    assert!(!pointers.is_empty(), "{operation} selects nothing");
    let member = operation["path"].as_str().unwrap().strip_prefix('/').unwrap();
    for pointer in pointers {
        listener.pointer_mut(&pointer).unwrap()[member] = operation["value"].clone();
    }
}

fn apply_order(rule: &Value, chain: &mut Vec<Value>) {
    let is_of = |filter: &Value, kind: &Value| {
        filter["name"].as_str().unwrap().starts_with(kind.as_str().unwrap())
    };
    let moved: Vec<_> = chain.extract_if(.., |filter| is_of(filter, &rule["name"])).collect();
    let index = match rule.get("before") {
        Some(kind) => chain.iter().position(|filter| is_of(filter, kind)).unwrap(),
        None => chain.iter().rposition(|filter| is_of(filter, &rule["after"])).unwrap() + 1,
    };
    chain.splice(index..index, moved);
}
