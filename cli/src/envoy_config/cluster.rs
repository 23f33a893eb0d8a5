//! The server's cluster: its address, TLS, and the headers of every request that goes to it.

use anyhow::Result;
use serde_json::{Value, json};

use super::{extension, part};
use crate::token;
use crate::upstream::{Trust, Upstream};

const CURVES: [&str; 4] = ["X25519", "P-256", "P-384", "P-521"];
const SIGNATURES: [&str; 10] = [
    "ecdsa_secp256r1_sha256",
    "ecdsa_secp384r1_sha384",
    "ecdsa_secp521r1_sha512",
    "ed25519",
    "rsa_pss_rsae_sha256",
    "rsa_pss_rsae_sha384",
    "rsa_pss_rsae_sha512",
    "rsa_pkcs1_sha256",
    "rsa_pkcs1_sha384",
    "rsa_pkcs1_sha512",
];

pub fn adapt(cluster: &mut Value, upstream: &Upstream) -> Result<()> {
    *part(cluster, "/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address")? =
        json!({"socket_address": {"address": upstream.host, "port_value": upstream.port}});
    // Like an ordinary client: try each address of the name, and keep connections when they change.
    cluster["type"] = json!(if upstream.is_ip_address() { "STATIC" } else { "LOGICAL_DNS" });
    cluster["dns_lookup_family"] = json!("ALL");
    if let Some(trust) = &upstream.trust {
        cluster["transport_socket"] = tls(upstream, trust);
    }
    let options = &mut cluster["typed_extension_protocol_options"];
    options["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"] = json!({
        "@type": extension("upstreams.http.v3.HttpProtocolOptions"),
        "explicit_http_config": {"http_protocol_options": {}},
        "http_filters": [header_mutation(upstream), {
            "name": "envoy.filters.http.upstream_codec",
            "typed_config": {"@type": extension("filters.http.upstream_codec.v3.UpstreamCodec")},
        }],
    });
    Ok(())
}

fn tls(upstream: &Upstream, trust: &Trust) -> Value {
    let san_type = if upstream.is_ip_address() { "IP_ADDRESS" } else { "DNS" };
    let mut context = json!({
        "@type": extension("transport_sockets.tls.v3.UpstreamTlsContext"),
        "common_tls_context": {
            // As a client, Envoy by default stops at TLS 1.2, and offers neither P-384 nor Ed25519.
            "tls_params": {
                "tls_maximum_protocol_version": "TLSv1_3",
                "ecdh_curves": CURVES,
                "signature_algorithms": SIGNATURES,
            },
            "validation_context": {
                "trusted_ca": {"filename": trust.file.to_string_lossy()},
                "match_typed_subject_alt_names": [
                    {"san_type": san_type, "matcher": {"exact": upstream.host}},
                ],
            },
        },
    });
    if !upstream.is_ip_address() {
        context["sni"] = json!(upstream.host);
    }
    json!({"name": "envoy.transport_sockets.tls", "typed_config": context})
}

/// A filter of the cluster also sees the bridge's callouts, which skip the route. It runs after the
/// bridge, which therefore never takes the token for a caller's own.
fn header_mutation(upstream: &Upstream) -> Value {
    let set = |name: &str, value: &str| {
        let header = json!({"key": name, "value": value});
        json!({"append": {"header": header, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}})
    };
    let mut mutations = vec![
        // The listener has checked it, and the server does not know the gateway's origins.
        json!({"remove": "origin"}),
        // A server that is told "http" may redirect to https without end.
        set("x-forwarded-proto", upstream.scheme()),
    ];
    if let Some(token) = &upstream.token {
        let value = format!("{}%ENVIRONMENT({})%", token.prefix(), token::VARIABLE);
        mutations.push(set(token.header.as_str(), &value));
    }
    json!({
        "name": "envoy.filters.http.header_mutation",
        "typed_config": {
            "@type": extension("filters.http.header_mutation.v3.HeaderMutation"),
            "mutations": {"request_mutations": mutations},
        },
    })
}
