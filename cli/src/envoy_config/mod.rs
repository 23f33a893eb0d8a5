//! The Envoy config for one server: the shipped one of paired mode, with the operator's options.

mod cluster;
mod listener;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::options::GatewayOptions;
use crate::token;
use crate::upstream::Upstream;

const SHIPPED: &str = include_str!("../../../envoy/envoy-paired.yaml");

pub fn build(upstream: &Upstream, options: &GatewayOptions, settings: &Value) -> Result<Value> {
    let mut config: Value = serde_norway::from_str(SHIPPED)?;
    let metrics = part(&mut config, "/static_resources/listeners/1")?;
    metrics["address"] = address(options.admin);
    metrics["enable_reuse_port"] = json!(false);
    let socket = json!(format!("@mcp_bridge_admin_{}", options.admin.port()));
    let endpoint =
        "/static_resources/clusters/1/load_assignment/endpoints/0/lb_endpoints/0/endpoint";
    for owner in ["/admin", endpoint] {
        *part(&mut config, &format!("{owner}/address/pipe/path"))? = socket.clone();
    }
    listener::adapt(
        part(&mut config, "/static_resources/listeners/0")?,
        upstream,
        options,
        settings,
    )?;
    cluster::adapt(part(&mut config, "/static_resources/clusters/0")?, upstream)?;
    Ok(config)
}

pub fn to_yaml(upstream: &Upstream, config: &Value) -> Result<String> {
    let mut yaml =
        format!("# mcp-bridge in front of {upstream}, written by `mcp-bridge config`.\n");
    if upstream.token.is_some() {
        yaml += &format!("# Start Envoy with the token in the variable {}.\n", token::VARIABLE);
    }
    Ok(yaml + &serde_norway::to_string(config)?)
}

fn part<'a>(parent: &'a mut Value, pointer: &str) -> Result<&'a mut Value> {
    parent.pointer_mut(pointer).with_context(|| format!("envoy-paired.yaml has no {pointer}"))
}

fn address(socket: SocketAddr) -> Value {
    json!({"socket_address": {"address": socket.ip(), "port_value": socket.port()}})
}

/// The `@type` of a message under `envoy.extensions`.
fn extension(message: &str) -> String {
    format!("type.googleapis.com/envoy.extensions.{message}")
}
