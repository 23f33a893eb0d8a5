//! TLS towards clients and towards servers.

use serde_json::{Value, json};

use super::{Form, data_source, extension};
use crate::certificates::{Identity, Trust};
use crate::upstream::Upstream;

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

pub fn for_listener(identity: &Identity, form: Form) -> Value {
    transport_socket(json!({
        "@type": extension("transport_sockets.tls.v3.DownstreamTlsContext"),
        "common_tls_context": {
            "tls_params": {"ecdh_curves": CURVES},
            "alpn_protocols": ["h2", "http/1.1"],
            "tls_certificates": certificates(identity, form),
        },
    }))
}

/// The second hop never leaves this machine, and the certificate need not name its address.
pub fn for_own_listener() -> Value {
    transport_socket(json!({
        "@type": extension("transport_sockets.tls.v3.UpstreamTlsContext"),
        "common_tls_context": {"tls_params": client_parameters()},
    }))
}

/// As a client, Envoy by default stops at TLS 1.2, and offers neither P-384 nor Ed25519.
fn client_parameters() -> Value {
    json!({
        "tls_maximum_protocol_version": "TLSv1_3",
        "ecdh_curves": CURVES,
        "signature_algorithms": SIGNATURES,
    })
}

pub fn for_server(upstream: &Upstream, trust: &Trust, form: Form) -> Value {
    let san_type = if upstream.is_ip_address() { "IP_ADDRESS" } else { "DNS" };
    // The system's certificates are too many to repeat for each server.
    let ca_form = if trust.is_systems { Form::Printable } else { form };
    let mut context = json!({
        "@type": extension("transport_sockets.tls.v3.UpstreamTlsContext"),
        "common_tls_context": {
            "tls_params": client_parameters(),
            "validation_context": {
                "trusted_ca": data_source(&trust.pem.file, &trust.pem.text, ca_form),
                "match_typed_subject_alt_names": [
                    {"san_type": san_type, "matcher": {"exact": upstream.host}},
                ],
            },
        },
    });
    if let Some(identity) = &upstream.identity {
        context["common_tls_context"]["tls_certificates"] = certificates(identity, form);
    }
    if !upstream.is_ip_address() {
        context["sni"] = json!(upstream.host);
    }
    transport_socket(context)
}

fn certificates(Identity { chain, key }: &Identity, form: Form) -> Value {
    json!([{
        "certificate_chain": data_source(&chain.file, &chain.text, form),
        "private_key": data_source(&key.file, &key.text, form),
    }])
}

fn transport_socket(context: Value) -> Value {
    json!({"name": "envoy.transport_sockets.tls", "typed_config": context})
}
