//! The Envoy config: the shipped one of paired mode, with the operator's servers and options.

mod authentication;
mod cluster;
mod filters;
mod lua;
mod paths;
mod routes;
mod tls;

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

pub use cluster::MAX_STREAMS;

use crate::gateway::{self, Gateway, Snapshot};
use crate::issuer::Keys;

const SHIPPED: &str = include_str!("../../../envoy/envoy-paired.yaml");
const LISTENER: &str = "/static_resources/listeners/0";
const METRICS_LISTENER: &str = "/static_resources/listeners/1";
const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";
const CLUSTERS: &str = "/static_resources/clusters";

/// Whether a config holds credentials, or names the variables and files that do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Private,
    Printable,
}

/// The config of `run`, split so that a reload leaves the listener, and so its connections, alone.
pub struct Dynamic {
    pub bootstrap: Value,
    /// Envoy's file-based xDS. In this order, no route is ever without its cluster or its policy.
    pub files: Vec<XdsFile>,
}

#[derive(PartialEq)]
pub struct XdsFile {
    pub name: String,
    pub resources: Vec<Value>,
}

/// The config as one YAML file, with no credential in it.
pub fn printed(gateway: &Gateway, snapshot: &Snapshot, module: &Path) -> Result<String> {
    let socket = format!("@mcp_bridge_admin_{}", gateway.options.admin.address.port());
    let config = build(gateway, snapshot, module, &socket, Form::Printable)?;
    let subject = match &snapshot.entries[..] {
        [entry] => entry.upstream.to_string(),
        entries => format!("{} servers", entries.len()),
    };
    let mut yaml = format!("# mcp-bridge in front of {subject}, written by `mcp-bridge config`.\n");
    for secret in snapshot.entries.iter().flat_map(|entry| entry.upstream.secrets()) {
        yaml += &format!(
            "# Start Envoy with {} in the variable {}.\n",
            secret.description, secret.variable
        );
    }
    Ok(yaml + &serde_norway::to_string(&config)?)
}

/// `folder` is where the files will be, and the admin interface's socket.
pub fn dynamic(
    gateway: &Gateway,
    snapshot: &Snapshot,
    module: &Path,
    folder: &Path,
    socket: &Path,
) -> Result<Dynamic> {
    let mut bootstrap = build(gateway, snapshot, module, &socket.to_string_lossy(), Form::Private)?;
    let mut files = Vec::new();
    let mut move_to_file = |name: &str, message: &str, mut resources: Vec<Value>| {
        for resource in &mut resources {
            resource["@type"] = json!(format!("type.googleapis.com/envoy.{message}"));
        }
        let name = format!("{name}.json");
        let source = json!({"path_config_source": {"path": folder.join(&name).to_string_lossy()}});
        files.push(XdsFile { name, resources });
        source
    };

    let clusters = list(&mut bootstrap, CLUSTERS)?;
    let of_servers = clusters.drain(..clusters.len() - 1).collect();
    bootstrap["dynamic_resources"]["cds_config"] =
        move_to_file("clusters", "config.cluster.v3.Cluster", of_servers);

    let manager = part(&mut bootstrap, MANAGER)?;
    for filter in list(manager, "/http_filters")? {
        let name = filter["name"].as_str().unwrap_or_default().to_owned();
        if filter["typed_config"]["config"].is_object() || name == authentication::FILTER {
            let type_urls = json!([filter["typed_config"]["@type"]]);
            let source =
                move_to_file(&name, "config.core.v3.TypedExtensionConfig", vec![filter.take()]);
            let discovery = json!({"config_source": source, "type_urls": type_urls});
            *filter = json!({"name": name, "config_discovery": discovery});
        }
    }
    let routes = remove(manager, "route_config")?;
    let source = move_to_file("routes", "config.route.v3.RouteConfiguration", vec![routes]);
    manager["rds"] = json!({"route_config_name": routes::NAME, "config_source": source});

    let context =
        format!("{LISTENER}/filter_chains/0/transport_socket/typed_config/common_tls_context");
    if let Some(context) = bootstrap.pointer_mut(&context) {
        let secret =
            json!({"name": "listener", "tls_certificate": remove(context, "tls_certificates")?[0]});
        let source =
            move_to_file("certificate", "extensions.transport_sockets.tls.v3.Secret", vec![secret]);
        context["tls_certificate_sds_secret_configs"] =
            json!([{"name": "listener", "sds_config": source}]);
    }
    bootstrap["node"] = json!({"id": "mcp-bridge", "cluster": "mcp-bridge"});
    Ok(Dynamic { bootstrap, files })
}

fn build(
    gateway: &Gateway,
    snapshot: &Snapshot,
    module: &Path,
    admin_socket: &str,
    form: Form,
) -> Result<Value> {
    let mut config: Value = serde_norway::from_str(SHIPPED)?;
    let options = &gateway.options;
    for (listener, socket) in
        [(LISTENER, options.listen), (METRICS_LISTENER, options.admin.address)]
    {
        let listener = part(&mut config, listener)?;
        listener["address"] = address(socket);
        // Otherwise a second Envoy could take half of this port's connections, with no error.
        listener["enable_reuse_port"] = json!(false);
    }
    if let Some(identity) = &snapshot.identity {
        part(&mut config, LISTENER)?["filter_chains"][0]["transport_socket"] =
            tls::for_listener(identity, form);
    }

    let manager = part(&mut config, MANAGER)?;
    // Clients connect directly, so their X-Forwarded-For is not to be believed.
    manager["use_remote_address"] = json!(true);
    let [hop, server] = &mut list(manager, "/route_config/virtual_hosts/0/routes")?[..] else {
        bail!("envoy-paired.yaml has other routes")
    };
    let shipped = routes::Shipped { hop: hop.take(), action: server["route"].take() };
    manager["route_config"] = routes::configuration(gateway, snapshot, &shipped);
    filters::adapt(list(manager, "/http_filters")?, gateway, snapshot, module, form)?;
    if gateway.issuer.is_some() {
        manager["local_reply_config"] = authentication::challenges(gateway);
    }

    let pipe = json!({"pipe": {"path": admin_socket}});
    *part(&mut config, "/admin/address")? = pipe.clone();
    let clusters = list(&mut config, CLUSTERS)?;
    let [shipped, hop, admin] = &mut clusters[..] else {
        bail!("envoy-paired.yaml has other clusters")
    };
    *part(hop, cluster::ADDRESS)? = address(gateway::reachable(options.listen));
    if snapshot.identity.is_some() {
        hop["transport_socket"] = tls::for_own_listener();
    }
    *part(admin, cluster::ADDRESS)? = pipe;
    let mut own = Vec::new();
    for entry in &snapshot.entries {
        own.push(cluster::of_server(shipped, entry, gateway, form)?);
    }
    if let Some(Keys::Remote(server)) = &snapshot.keys {
        own.push(cluster::leading_to(shipped, authentication::KEYS_CLUSTER, server, form)?);
    }
    clusters.splice(..1, own);
    config["typed_dns_resolver_config"] = cluster::resolver();
    Ok(config)
}

fn part<'a>(parent: &'a mut Value, pointer: &str) -> Result<&'a mut Value> {
    parent.pointer_mut(pointer).with_context(|| format!("envoy-paired.yaml has no {pointer}"))
}

fn list<'a>(parent: &'a mut Value, pointer: &str) -> Result<&'a mut Vec<Value>> {
    part(parent, pointer)?.as_array_mut().with_context(|| format!("{pointer} is no list"))
}

fn remove(parent: &mut Value, key: &str) -> Result<Value> {
    let value = parent.as_object_mut().and_then(|members| members.shift_remove(key));
    value.with_context(|| format!("The config has no {key}"))
}

fn address(socket: SocketAddr) -> Value {
    json!({"socket_address": {"address": socket.ip(), "port_value": socket.port()}})
}

/// The `@type` of a message under `envoy.extensions`.
fn extension(message: &str) -> String {
    format!("type.googleapis.com/envoy.extensions.{message}")
}

/// A `DataSource`. The private form has the text, so that a change of the file changes the config.
fn data_source(file: &Path, text: &str, form: Form) -> Value {
    match form {
        Form::Private => json!({"inline_string": text}),
        Form::Printable => json!({"filename": file.to_string_lossy()}),
    }
}

/// `text` in a format string, where `%` would start a command.
fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

fn set_header(name: &str, format: &str) -> Value {
    json!({"header": {"key": name, "value": format}, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"})
}
