//! Envoy configurations, derived from the reference files in `envoy/`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{free_port, repository_root};

/// The listener's port in a configuration. A cluster with this port points back at the listener.
pub const LISTENER_PORT: u16 = 10000;
/// The port of the cluster `mcp_server` in a configuration.
pub const UPSTREAM_PORT: u16 = 3001;
pub(super) const ADMIN_PORT: u16 = 9901;

const LISTENER: &str = "/static_resources/listeners/0";
const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";
const HOP: &str = "mcp_bridge_hop";
const PLUGIN: &str = "/typed_config/config";

/// How the bridge is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `envoy/envoy.yaml`.
    Single,
    /// `envoy/envoy-paired.yaml`: a 32 KiB buffer limit and separate `vm_id`s.
    Paired,
    /// The same with one empty `vm_id`, as in Istio.
    PairedSharedVm,
}

impl Mode {
    /// The mode that `BRIDGE_MODE` names: `single` (the default), `paired` or `paired-shared-vm`.
    pub fn current() -> Self {
        match std::env::var("BRIDGE_MODE").as_deref() {
            Ok("single") | Err(_) => Self::Single,
            Ok("paired") => Self::Paired,
            Ok("paired-shared-vm") => Self::PairedSharedVm,
            Ok(other) => panic!("BRIDGE_MODE={other} is not single, paired or paired-shared-vm"),
        }
    }
}

/// Parses YAML, or JSON, which is a subset of it.
#[track_caller]
pub fn read_yaml(text: &str) -> Value {
    serde_norway::from_str(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

/// A bootstrap configuration under construction. Fragments are YAML or JSON text.
///
/// Ports in it are placeholders: at start, each `port_value` becomes the one given to
/// [`EnvoyConfig::port`], or else a free one.
#[derive(Clone, Debug)]
pub struct EnvoyConfig {
    bootstrap: Value,
    ports: BTreeMap<u16, u16>,
    arguments: Vec<String>,
    pub(super) workers: usize,
    pub(super) log_level: &'static str,
    pub(super) may_trap: bool,
}

impl Default for EnvoyConfig {
    fn default() -> Self {
        Self::in_mode(Mode::current())
    }
}

impl EnvoyConfig {
    /// The reference configuration of [`Mode::current`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The reference configuration of one mode, whatever `BRIDGE_MODE` says.
    pub fn in_mode(mode: Mode) -> Self {
        match mode {
            Mode::Single => Self::from_file("envoy/envoy.yaml"),
            Mode::Paired => Self::from_file("envoy/envoy-paired.yaml"),
            Mode::PairedSharedVm => Self::in_mode(Mode::Paired)
                .edit_plugins(|plugin| plugin["vm_config"]["vm_id"] = json!("")),
        }
    }

    /// A file of the repository, but with the whole admin interface on the port of its metrics.
    /// Tests then need no worker to read stats, and can change the log level. It has no second hop,
    /// as in a waypoint: see [`Self::with_second_hop`].
    pub fn from_file(path: &str) -> Self {
        Self::with_open_admin(path).edit(|bootstrap| {
            let clusters = bootstrap["static_resources"]["clusters"].as_array_mut().unwrap();
            clusters.retain(|cluster| cluster["name"] != HOP);
            let hosts = bootstrap.pointer_mut(&format!("{MANAGER}/route_config/virtual_hosts"));
            for host in hosts.unwrap().as_array_mut().unwrap() {
                host["routes"].as_array_mut().unwrap().retain(|route| route["name"] != HOP);
            }
        })
    }

    /// Adds the cluster and the route of the second hop, as `envoy/envoy.yaml` has them. Call it
    /// after [`Self::route`], because that route must be the first.
    pub fn with_second_hop(mut self) -> Self {
        let mut shipped = Self::as_shipped("envoy/envoy.yaml");
        let own = |list: &Value| {
            list.as_array().unwrap().iter().find(|each| each["name"] == HOP).unwrap().clone()
        };
        let cluster = own(shipped.at("/static_resources/clusters"));
        self.at("/static_resources/clusters").as_array_mut().unwrap().push(cluster);
        let route = own(&shipped.at(MANAGER)["route_config"]["virtual_hosts"][0]["routes"]);
        self.route(&route.to_string())
    }

    fn with_open_admin(path: &str) -> Self {
        Self::as_shipped(path).edit(|bootstrap| {
            let address = json!({"address": "127.0.0.1", "port_value": ADMIN_PORT});
            bootstrap["admin"]["address"] = json!({"socket_address": address});
            for (kind, name) in [("listeners", "metrics"), ("clusters", "admin")] {
                let resources = bootstrap["static_resources"][kind].as_array_mut().unwrap();
                resources.retain(|resource| resource["name"] != name);
            }
        })
    }

    /// A file of the repository, as it is.
    pub fn as_shipped(path: &str) -> Self {
        let text = std::fs::read_to_string(repository_root().join(path)).unwrap();
        let bootstrap = read_yaml(&text);
        Self {
            bootstrap,
            ports: BTreeMap::new(),
            arguments: Vec::new(),
            workers: 2,
            log_level: "info",
            may_trap: false,
        }
    }

    /// Swaps in the bridge filters and buffer limit of [`Mode::current`], keeping the settings.
    pub fn in_current_mode(mut self) -> Self {
        let mut reference = Self::new();
        let instances =
            reference.filters().iter().filter(|f| is_bridge(f)).cloned().collect::<Vec<_>>();
        let limit = reference.at(LISTENER)["per_connection_buffer_limit_bytes"].take();
        self.at(LISTENER)["per_connection_buffer_limit_bytes"] = limit;
        let range = self.bridge_range();
        let mut settings = settings_of(self.filters()[range.start].pointer(PLUGIN).unwrap());
        settings.as_object_mut().unwrap().remove("role");
        self.filters().splice(range, instances);
        self.bridge(settings)
    }

    /// Sets the bridge's configuration. Each instance keeps its `role`, unless `settings` has one.
    pub fn bridge(self, settings: Value) -> Self {
        self.edit_plugins(|plugin| {
            let mut settings = settings.clone();
            if let Some(role) = settings_of(plugin).get("role") {
                settings.as_object_mut().unwrap().entry("role").or_insert(role.clone());
            }
            plugin["configuration"]["value"] = json!(settings.to_string());
        })
    }

    /// Points the cluster `mcp_server` at a loopback port.
    pub fn upstream(self, port: u16) -> Self {
        self.port(UPSTREAM_PORT, port)
    }

    /// Makes the placeholder `configured` stand for the loopback port `real`.
    pub fn port(mut self, configured: u16, real: u16) -> Self {
        self.ports.insert(configured, real);
        self
    }

    /// Adds an HTTP filter where authentication goes: first in the chain.
    pub fn filter_before(self, filter: &str) -> Self {
        self.edit_filters(|filters| filters.insert(0, read_yaml(filter)))
    }

    /// Adds an HTTP filter where authorization goes: just ahead of the router.
    pub fn filter_after(self, filter: &str) -> Self {
        self.edit_filters(|filters| filters.insert(filters.len() - 1, read_yaml(filter)))
    }

    /// Drops the Lua helper that gives a GET a body.
    pub fn without_lua(self) -> Self {
        self.edit_filters(|filters| filters.retain(|f| f["name"] != "mcp_bridge_get_body"))
    }

    /// Adds a route ahead of those already there.
    pub fn route(self, route: &str) -> Self {
        self.edit_virtual_host(|host| {
            host["routes"].as_array_mut().unwrap().insert(0, read_yaml(route))
        })
    }

    /// Adds a cluster like `mcp_server` for a real loopback port, or for [`LISTENER_PORT`].
    pub fn cluster(mut self, name: &str, port: u16) -> Self {
        let clusters = self.at("/static_resources/clusters").as_array_mut().unwrap();
        let mut cluster = clusters[0].clone();
        cluster["name"] = json!(name);
        cluster["load_assignment"]["cluster_name"] = json!(name);
        visit_ports(&mut cluster, &mut |value| *value = json!(port));
        clusters.push(cluster);
        if port == LISTENER_PORT { self } else { self.port(port, port) }
    }

    /// Sets the listener's `per_connection_buffer_limit_bytes`.
    pub fn buffer_limit(mut self, bytes: usize) -> Self {
        self.at(LISTENER)["per_connection_buffer_limit_bytes"] = json!(bytes);
        self
    }

    /// Sets the number of worker threads, which is otherwise two.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets the level of the module's log, which is otherwise `info`.
    pub fn log_level(self, log_level: &'static str) -> Self {
        Self { log_level, ..self }
    }

    /// Loads the module at `path`, whose traps do not fail the test. A crash of Envoy still does.
    pub fn trapping_module(self, path: &std::path::Path) -> Self {
        Self { may_trap: true, ..self }
            .edit_plugins(|plugin| plugin["vm_config"]["code"]["local"]["filename"] = json!(path))
    }

    /// Adds arguments to Envoy's command line.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    /// Edits the whole bootstrap.
    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.bootstrap);
        self
    }

    /// Edits the HTTP connection manager.
    pub fn edit_manager(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(self.at(MANAGER));
        self
    }

    /// Edits the first virtual host.
    pub fn edit_virtual_host(self, edit: impl FnOnce(&mut Value)) -> Self {
        self.edit_manager(|manager| edit(&mut manager["route_config"]["virtual_hosts"][0]))
    }

    /// Edits the list of HTTP filters.
    pub fn edit_filters(mut self, edit: impl FnOnce(&mut Vec<Value>)) -> Self {
        edit(self.filters());
        self
    }

    /// Edits the `PluginConfig` of each instance of the bridge.
    pub fn edit_plugins(mut self, edit: impl FnMut(&mut Value)) -> Self {
        let instances = self.filters().iter_mut().filter(|filter| is_bridge(filter));
        instances.filter_map(|filter| filter.pointer_mut(PLUGIN)).for_each(edit);
        self
    }

    /// The bootstrap so far, with its placeholder ports.
    pub fn bootstrap(&self) -> &Value {
        &self.bootstrap
    }

    pub(super) fn arguments(&self) -> &[String] {
        &self.arguments
    }

    /// A real port for every placeholder.
    pub(super) fn assign_ports(&self) -> BTreeMap<u16, u16> {
        let mut ports = self.ports.clone();
        ports.entry(LISTENER_PORT).or_insert_with(free_port);
        visit_ports(&mut self.bootstrap.clone(), &mut |value| {
            ports.entry(as_port(value)).or_insert_with(free_port);
        });
        ports
    }

    /// The bootstrap as Envoy gets it.
    pub(super) fn render(&self, ports: &BTreeMap<u16, u16>) -> String {
        let mut bootstrap = self.bootstrap.clone();
        visit_ports(&mut bootstrap, &mut |value| *value = json!(ports[&as_port(value)]));
        if let Some(listener) = bootstrap.pointer_mut(LISTENER) {
            // Connections that are open together then land on different workers.
            listener["connection_balance_config"] = json!({"exact_balance": {}});
        }
        let own_socket = format!("@mcp_bridge_admin_{}", ports[&ADMIN_PORT]);
        bootstrap.to_string().replace(&format!("@mcp_bridge_admin_{ADMIN_PORT}"), &own_socket)
    }

    fn at(&mut self, pointer: &str) -> &mut Value {
        self.bootstrap.pointer_mut(pointer).unwrap_or_else(|| panic!("no {pointer} in the config"))
    }

    fn filters(&mut self) -> &mut Vec<Value> {
        self.at(MANAGER)["http_filters"].as_array_mut().unwrap()
    }

    fn bridge_range(&mut self) -> std::ops::Range<usize> {
        let filters = self.filters();
        filters.iter().position(is_bridge).unwrap()
            ..filters.iter().rposition(is_bridge).unwrap() + 1
    }
}

fn is_bridge(filter: &Value) -> bool {
    filter["typed_config"]["@type"].as_str().is_some_and(|kind| kind.ends_with(".Wasm"))
}

fn settings_of(plugin: &Value) -> Value {
    serde_json::from_str(plugin["configuration"]["value"].as_str().unwrap_or("{}")).unwrap()
}

fn as_port(value: &Value) -> u16 {
    serde_json::from_value(value.clone()).unwrap()
}

fn visit_ports(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_ports(item, visit)),
        Value::Object(members) => {
            for (key, member) in members {
                if key == "port_value" { visit(member) } else { visit_ports(member, visit) }
            }
        }
        _ => {}
    }
}
