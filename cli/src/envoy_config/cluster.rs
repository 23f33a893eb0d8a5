//! A server's cluster: its address, TLS, and what is added to every request that goes to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use mcp_bridge::protocol::http;
use serde_json::{Value, json};

use super::{Form, extension, list, literal, lua, part, set_header, tls};
use crate::entry::Entry;
use crate::gateway::Gateway;
use crate::upstream::Upstream;

pub const ADDRESS: &str = "/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address";
const THRESHOLDS: &str = "/circuit_breakers/thresholds";

/// So many notification streams may be open to one server.
pub const MAX_STREAMS: u64 = 20_000;

/// An entry that gets another URL gets another cluster. So neither a request that was routed to the
/// old server nor a session that the bridge keeps with it can reach the new one.
pub fn name(entry: &Entry) -> String {
    if entry.prefix.is_empty() {
        return entry.label.clone();
    }
    let mut hasher = DefaultHasher::new();
    (entry.upstream.origin(), http::split_target(&entry.upstream.target()).0).hash(&mut hasher);
    format!("{}-{:08x}", entry.label, hasher.finish() as u32)
}

pub fn leading_to(shipped: &Value, name: &str, upstream: &Upstream, form: Form) -> Result<Value> {
    let mut cluster = shipped.clone();
    cluster["name"] = json!(name);
    cluster["load_assignment"]["cluster_name"] = json!(name);
    *part(&mut cluster, ADDRESS)? =
        json!({"socket_address": {"address": upstream.host, "port_value": upstream.port}});
    // Like an ordinary client: try each address of the name, and keep connections when they change.
    cluster["type"] = json!(if upstream.is_ip_address() { "STATIC" } else { "LOGICAL_DNS" });
    cluster["dns_lookup_family"] = json!("ALL");
    if let Some(trust) = &upstream.trust {
        cluster["transport_socket"] = tls::for_server(upstream, trust, form);
    }
    Ok(cluster)
}

pub fn of_server(shipped: &Value, entry: &Entry, gateway: &Gateway, form: Form) -> Result<Value> {
    let mut cluster = leading_to(shipped, &name(entry), &entry.upstream, form)?;
    if gateway.has_servers_file() {
        cluster["alt_stat_name"] = json!(format!("server_{}", entry.label));
    }
    // Notification streams are routed at this priority, whose gauge tells them from open calls.
    list(&mut cluster, THRESHOLDS)?.push(json!({
        "priority": "HIGH",
        "max_connections": MAX_STREAMS,
        "max_pending_requests": MAX_STREAMS,
        "max_requests": MAX_STREAMS,
        "track_remaining": true,
    }));

    // A filter of the cluster also sees the bridge's callouts, which skip the route. It runs after
    // the bridge, which therefore never takes the server's credential for a caller's own.
    let mut filters = vec![header_mutation(entry, gateway, form)];
    filters.extend(lua::target_filter(entry, form));
    filters.push(json!({
        "name": "envoy.filters.http.upstream_codec",
        "typed_config": {"@type": extension("filters.http.upstream_codec.v3.UpstreamCodec")},
    }));
    let options = &mut cluster["typed_extension_protocol_options"];
    options["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"] = json!({
        "@type": extension("upstreams.http.v3.HttpProtocolOptions"),
        "explicit_http_config": {"http_protocol_options": {}},
        "http_filters": filters,
    });
    Ok(cluster)
}

fn header_mutation(entry: &Entry, gateway: &Gateway, form: Form) -> Value {
    let set = |name: &str, format: &str| json!({"append": set_header(name, format)});
    let mut mutations = vec![
        // The listener has checked it, and the server does not know the gateway's origins.
        json!({"remove": "origin"}),
        // A server that is told "http" may redirect to https without end.
        set("x-forwarded-proto", entry.upstream.scheme()),
    ];
    if gateway.issuer.is_some() || !entry.forwards_authorization {
        mutations.push(json!({"remove": "authorization"}));
    }
    for (name, secret) in &entry.upstream.headers {
        let format = match form {
            Form::Private => literal(&secret.reveal()),
            Form::Printable => format!("{}%ENVIRONMENT({})%", secret.scheme, secret.variable),
        };
        mutations.push(set(name.as_str(), &format));
    }
    json!({
        "name": "envoy.filters.http.header_mutation",
        "typed_config": {
            "@type": extension("filters.http.header_mutation.v3.HeaderMutation"),
            "mutations": {"request_mutations": mutations},
        },
    })
}

/// Envoy starts only when each name has been looked up, so one slow name must not take long.
pub fn resolver() -> Value {
    json!({
        "name": "envoy.network.dns_resolver.cares",
        "typed_config": {
            "@type": extension("network.dns_resolver.cares.v3.CaresDnsResolverConfig"),
            "query_timeout_seconds": 1,
            "query_tries": 2,
        },
    })
}
