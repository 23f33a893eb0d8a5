//! A legacy client and a modern server need no settings, even where no callout can reach the server.

use serde_json::{Value, json};
use support::sdk::{self, ConnectOptions, Release, Server, ServerKind, backend, report_of};
use support::{Envoy, EnvoyConfig, ModernServer, rpc};

use crate::fixtures::*;

/// Each of these calls needs a trip to the server that the client did not ask for.
fn assert_everything_works(release: Release, envoy: &Envoy) {
    let form = json!({"name": "Ada", "color": "green"});
    let options = ConnectOptions::new(&envoy.url("/mcp")).eliciting(form.clone());
    let mut client = sdk::Client::connect(release, &options);
    let mut report = |tool, arguments: Value| report_of(&client.call_tool(tool, arguments));

    // It comes first, because the bridge would learn the tool's annotations from any passing list.
    let mirrored = report("header_params", json!({"region": "eu"}));
    assert_eq!(mirrored["headers"]["mcp-param-region"], "eu", "{release}");
    assert_eq!(report("ask_rounds", json!({}))["answers"]["color"]["content"], form, "{release}");
    assert_eq!(report("ask_state_only", json!({}))["answers"], json!({}), "{release}");
}

#[test]
fn sdk_clients_work_behind_a_path_rewrite_a_host_rewrite_and_an_added_key() {
    let server = backend::start(ServerKind::ModernTs);
    for release in [Release::Ts("1.32.3"), Release::Py("1.21.2")] {
        let envoy = Envoy::start(backend::routed(EnvoyConfig::new()).upstream(server.port()));
        assert_everything_works(release, &envoy);
    }
}

/// An Istio sidecar's inbound cluster takes its address from the request, which a callout lacks.
#[test]
fn an_sdk_client_works_with_an_original_destination_cluster() {
    let server = Server::start(ServerKind::ModernTs);
    let destination = format!(
        "function envoy_on_request(handle)
           handle:headers():replace('x-envoy-original-dst-host', '127.0.0.1:{}')
         end",
        server.port()
    );
    let filter = json!({"name": "destination", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
        "default_source_code": {"inline_string": destination},
    }});
    let config = EnvoyConfig::new().filter_after(&filter.to_string()).edit(|bootstrap| {
        bootstrap["static_resources"]["clusters"][0] = json!({
            "name": "mcp_server",
            "type": "ORIGINAL_DST",
            "lb_policy": "CLUSTER_PROVIDED",
            "original_dst_lb_config": {"use_http_header": true},
        });
    });
    assert_everything_works(Release::Ts("1.22.0"), &Envoy::start(config));
}

#[test]
fn a_modern_refusal_of_initialize_brings_the_client_back_to_be_bridged() {
    let gateway = named("keyed", demanding_key(ModernServer::new().handler()));
    let client = gateway.at("/keyed/mcp?tenant=a");

    let first = client.post(rpc::initialize(LATEST, json!({}))).send();
    assert_eq!((first.status, first.header("location")), (307, Some("/keyed/mcp?tenant=a")));
    let session = client.session(LATEST);
    assert!(session.id.starts_with("mcpb"));
    assert_echoed(&session.post(echo_call()).send());
}

#[test]
fn a_401_that_the_route_cannot_cure_reaches_the_client() {
    let gateway = named("plain", demanding_key(ModernServer::new().handler()));
    assert_eq!(gateway.post(rpc::initialize(LATEST, json!({}))).send().status, 401);
}
