//! Real clients list the tools of real servers through the bridge, and see what they would see
//! from a server of their own era. `TOOL_LIST_DIR` names a folder of JSON files, each with `tools`.

use std::collections::BTreeMap;
use std::{env, fs};

use serde_json::{Value, json};
use support::sdk::{Client, ConnectOptions, Release};
use support::{Call, EnvoyConfig, Gateway, LegacyServer, ModernServer, Upstream};

/// Tools, by the path at which they are served.
type Lists = BTreeMap<String, Vec<Value>>;

#[test]
fn legacy_clients_see_the_tools_of_a_modern_server() {
    let lists = recorded_lists();
    let direct = Upstream::start(legacy_server(&edited(&lists, wrap_output_schema)));
    let gateway = Gateway::dedicated(EnvoyConfig::new(), modern_server(&lists));
    for release in Release::LEGACY {
        assert_sees_the_same(release, &lists, &direct, &gateway);
    }
}

#[test]
fn modern_clients_see_the_tools_of_a_legacy_server() {
    let lists = recorded_lists();
    let direct = Upstream::start(modern_server(&edited(&lists, remove_execution)));
    let config = EnvoyConfig::new().bridge(json!({"modern_only_clients": ["driver-ts"]}));
    let gateway = Gateway::dedicated(config, legacy_server(&lists));
    for release in Release::MODERN {
        assert_sees_the_same(release, &lists, &direct, &gateway);
    }
}

fn assert_sees_the_same(release: Release, lists: &Lists, direct: &Upstream, gateway: &Gateway) {
    let mut client = Client::unconnected(release);
    let mut list_at = |url: String| {
        client.connect_anew(&ConnectOptions::new(&url)).expect("a connection");
        client.request("tools/list", json!({}))["tools"].as_array().expect("tools").clone()
    };
    for (path, recorded) in lists {
        let expected = list_at(format!("http://127.0.0.1:{}{path}", direct.port()));
        assert_eq!(names(&expected), names(recorded), "{release} at {path}, directly");
        // The bridge may answer a repeated list from its cache.
        for _ in 0..3 {
            let seen = list_at(gateway.envoy.url(path));
            assert_eq!(names(&seen), names(recorded), "{release} at {path}");
            for (seen, expected) in seen.iter().zip(&expected) {
                assert_eq!(seen, expected, "{release} at {path}");
            }
        }
    }
    println!("{release} sees all {} tools", lists.values().map(Vec::len).sum::<usize>());
}

fn names(tools: &[Value]) -> Vec<&Value> {
    tools.iter().map(|tool| &tool["name"]).collect()
}

fn recorded_lists() -> Lists {
    let folder = env::var_os("TOOL_LIST_DIR").expect("TOOL_LIST_DIR names the folder of lists");
    let mut lists = Lists::new();
    for entry in fs::read_dir(&folder).expect("TOOL_LIST_DIR is a folder") {
        let file = entry.unwrap().path();
        if file.extension().is_some_and(|extension| extension == "json") {
            let list: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            let tools = list["tools"].as_array().filter(|tools| !tools.is_empty());
            let path = format!("/{}/mcp", file.file_stem().unwrap().display());
            lists.insert(path, tools.unwrap_or_else(|| panic!("{file:?} has no tools")).clone());
        }
    }
    assert!(!lists.is_empty(), "{folder:?} has no lists");
    lists
}

fn edited(lists: &Lists, edit: fn(&mut Value)) -> Lists {
    let mut lists = lists.clone();
    lists.values_mut().flatten().for_each(edit);
    lists
}

/// A legacy revision allows only an object as structured output.
fn wrap_output_schema(tool: &mut Value) {
    if let Some(schema) = tool.get_mut("outputSchema").filter(|schema| schema["type"] != "object") {
        *schema =
            json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
    }
}

/// Only 2025-11-25 has this field.
fn remove_execution(tool: &mut Value) {
    tool.as_object_mut().unwrap().remove("execution");
}

fn legacy_server(lists: &Lists) -> impl Fn(Call) + Send + Sync + use<> {
    let lists = lists.clone();
    let list = move |call: Call| {
        let result = json!({"tools": lists[&call.path]});
        call.result(result);
    };
    LegacyServer::new().on("tools/list", list).handler()
}

fn modern_server(lists: &Lists) -> impl Fn(Call) + Send + Sync + use<> {
    let lists = lists.clone();
    let list = move |call: Call| {
        let result = json!({"tools": lists[&call.path], "ttlMs": 0, "cacheScope": "public"});
        call.complete(result);
    };
    ModernServer::new().on("tools/list", list).handler()
}
