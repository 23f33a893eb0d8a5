//! One Envoy with a listener for each stock filter, side of the bridge and buffer limit.

use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{EnvoyConfig, Upstream};

use crate::fixtures::{KIB, limited};

pub const MANAGER: &str = "/filter_chains/0/filters/0/typed_config";
const FIRST_PORT: u16 = 11_000;
/// A chain's second listener, if it has one, has a port this much higher.
const FRONT_PORT_OFFSET: u16 = 1000;

/// A filter that waited for the end of an event stream would stall it in plain Envoy too.
const BUFFERING_SCRIPT: &str = r#"
function envoy_on_request(handle)
  handle:body()
end
function envoy_on_response(handle)
  if not string.find(handle:headers():get("content-type") or "", "event%-stream") then
    handle:body()
  end
end
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    ExtAuthz(Side),
    Buffer(Side),
    Compressor(Side),
    Lua(Side),
    /// No filter: the listener's own limit.
    None,
    /// No filter: the stream's limit is its window.
    Http2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

#[derive(Clone, Copy, Debug)]
pub struct Chain {
    pub neighbour: Neighbour,
    /// The buffer limit of each stream.
    pub limit: usize,
    port: u16,
}

pub fn all() -> Vec<Chain> {
    use Neighbour::*;

    let mut cases = vec![(None, KIB), (None, 32 * KIB), (Http2, 64 * KIB)];
    for side in [Side::Before, Side::After] {
        cases.extend([KIB, 8 * KIB].map(|limit| (ExtAuthz(side), limit)));
        cases.extend([KIB, 10 * KIB].map(|limit| (Buffer(side), limit)));
        cases.extend([KIB, 32 * KIB].map(|limit| (Compressor(side), limit)));
        cases.extend([KIB, 32 * KIB].map(|limit| (Lua(side), limit)));
    }
    let chain = |((neighbour, limit), port)| Chain { neighbour, limit, port };
    cases.into_iter().zip(FIRST_PORT..).map(chain).collect()
}

pub fn config() -> EnvoyConfig {
    static AUTHORIZER: LazyLock<Upstream> =
        LazyLock::new(|| Upstream::start(|call| call.reply(200, "")));
    limited(json!({})).cluster("authorizer", AUTHORIZER.port()).edit(|bootstrap| {
        let resources = &mut bootstrap["static_resources"];
        let (listener, cluster) =
            (resources["listeners"][0].clone(), resources["clusters"][0].clone());
        for chain in all() {
            push(&mut resources["listeners"], chain.listener(listener.clone()));
            if chain.has_front() {
                push(&mut resources["listeners"], chain.front_listener(listener.clone()));
                push(&mut resources["clusters"], chain.cluster(cluster.clone()));
            }
        }
    })
}

impl Chain {
    /// The placeholder of the port that clients use.
    pub fn client_port(self) -> u16 {
        if self.has_front() { self.port + FRONT_PORT_OFFSET } else { self.port }
    }

    /// Whether the stock filter itself may refuse a request of this size. It does not if the
    /// bytes over its limit all come in the last chunk.
    pub fn may_refuse_request(self, bytes: usize) -> bool {
        use Neighbour::*;
        matches!(self.neighbour, ExtAuthz(_) | Buffer(_) | Lua(_)) && bytes > self.limit
    }

    /// The same for a JSON reply.
    pub fn may_refuse_reply(self, bytes: usize) -> bool {
        matches!(self.neighbour, Neighbour::Lua(_)) && bytes > self.limit
    }

    /// The raw client knows neither HTTP/2 nor gzip, so a plain listener in front converts.
    fn has_front(self) -> bool {
        matches!(self.neighbour, Neighbour::Http2 | Neighbour::Compressor(_))
    }

    fn listener(self, mut listener: Value) -> Value {
        move_to(&mut listener, self.port);
        if !matches!(
            self.neighbour,
            Neighbour::ExtAuthz(_) | Neighbour::Buffer(_) | Neighbour::Http2
        ) {
            listener["per_connection_buffer_limit_bytes"] = json!(self.limit);
        }
        let manager = listener.pointer_mut(MANAGER).unwrap();
        if self.neighbour == Neighbour::Http2 {
            manager["http2_protocol_options"] = json!({"initial_stream_window_size": self.limit});
        }
        if let Some((side, filter)) = self.stock_filter() {
            let filters = manager["http_filters"].as_array_mut().unwrap();
            filters.insert(if side == Side::Before { 0 } else { filters.len() - 1 }, filter);
        }
        listener
    }

    fn stock_filter(self) -> Option<(Side, Value)> {
        let limit = json!({"max_request_bytes": self.limit});
        Some(match self.neighbour {
            Neighbour::ExtAuthz(side) => {
                let server =
                    json!({"uri": "authorizer", "cluster": "authorizer", "timeout": "30s"});
                let config =
                    json!({"http_service": {"server_uri": server}, "with_request_body": limit});
                (side, filter("ext_authz.v3.ExtAuthz", config))
            }
            Neighbour::Buffer(side) => (side, filter("buffer.v3.Buffer", limit)),
            Neighbour::Compressor(side) => {
                let config = json!({"compressor_library": gzip("compressor")});
                (side, filter("compressor.v3.Compressor", config))
            }
            Neighbour::Lua(side) => {
                let config = json!({"default_source_code": {"inline_string": BUFFERING_SCRIPT}});
                (side, filter("lua.v3.Lua", config))
            }
            Neighbour::None | Neighbour::Http2 => return None,
        })
    }

    fn front_listener(self, mut listener: Value) -> Value {
        move_to(&mut listener, self.client_port());
        let manager = listener.pointer_mut(MANAGER).unwrap();
        manager["route_config"]["virtual_hosts"][0]["routes"][0]["route"]["cluster"] =
            self.cluster_name();
        manager["http_filters"] = json!([filter("router.v3.Router", json!({}))]);
        if self.neighbour != Neighbour::Http2 {
            let filters = manager["http_filters"].as_array_mut().unwrap();
            filters.insert(0, decompressor());
        }
        listener
    }

    fn cluster_name(self) -> Value {
        json!(format!("chain-{}", self.port))
    }

    fn cluster(self, mut cluster: Value) -> Value {
        cluster["name"] = self.cluster_name();
        let endpoint =
            &mut cluster["load_assignment"]["endpoints"][0]["lb_endpoints"][0]["endpoint"];
        endpoint["address"]["socket_address"]["port_value"] = json!(self.port);
        if self.neighbour == Neighbour::Http2 {
            speak_http2(&mut cluster, json!({"initial_stream_window_size": self.limit}));
        }
        cluster
    }
}

pub fn speak_http2(cluster: &mut Value, options: Value) {
    let name = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    cluster["typed_extension_protocol_options"][name] = json!({
        "@type": format!("type.googleapis.com/{name}"),
        "explicit_http_config": {"http2_protocol_options": options},
    });
}

pub fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

pub fn move_to(listener: &mut Value, port: u16) {
    listener["name"] = json!(format!("listener-{port}"));
    listener["address"]["socket_address"]["port_value"] = json!(port);
}

pub fn filter(kind: &str, mut config: Value) -> Value {
    config["@type"] = json!(format!("type.googleapis.com/envoy.extensions.filters.http.{kind}"));
    json!({"name": "stock", "typed_config": config})
}

pub fn decompressor() -> Value {
    // The repeated text of the tests shrinks more than the default allows.
    let mut library = gzip("decompressor");
    library["typed_config"]["max_inflate_ratio"] = json!(1032);
    filter("decompressor.v3.Decompressor", json!({"decompressor_library": library}))
}

fn gzip(direction: &str) -> Value {
    let kind = format!("type.googleapis.com/envoy.extensions.compression.gzip.{direction}.v3.Gzip");
    json!({"name": "gzip", "typed_config": {"@type": kind}})
}
