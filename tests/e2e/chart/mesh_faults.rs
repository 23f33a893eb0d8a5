//! What goes wrong in a mesh and not in plain Envoy, each in the chain that the control plane builds.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use support::chart::{render, render_release};
use support::tools::{Daemon, Scratch, output_of};
use support::{
    Envoy, EnvoyConfig, Gateway, ModernServer, UnreadReply, Upstream, free_port, repository_root,
    rpc, wait_until,
};

use crate::control_planes;
use crate::in_envoy::{alice_at, modern_gateway};

const HOST: &str = "mcp.example.com";
const REVISION: &str = "2025-06-18";
const MODULE: &str = "dist/mcp_bridge.wasm";

#[track_caller]
fn assert_bridges(gateway: &Gateway, host: &str) {
    let session = alice_at(gateway, host).session(REVISION);
    assert_eq!(session.call_tool("echo", json!({})).result(), rpc::text_result("{}"));
}

#[test]
fn the_overload_manager_joins_either_bootstrap_and_resets_unread_replies() {
    let values = json!({"overloadManager": {"heapMiB": 128}});
    for config in [
        control_planes::istio(&render("istio-waypoint", &values).unwrap()),
        control_planes::envoy_gateway(&render("envoy-gateway", &values).unwrap()),
    ] {
        let server = ModernServer::new()
            .on("prompts/get", |call| call.complete(json!({"text": "x".repeat(4_000_000)})));
        let gateway = Gateway::dedicated(config, server.handler());
        let large = rpc::request(1, "prompts/get", json!({"name": "large"}));
        let session = alice_at(&gateway, HOST).session(REVISION);
        let mut unread = UnreadReply::over_http2(&session, &large, 0);
        for _ in 0..30 {
            unread.post_another(&large);
        }
        let resets = "envoy.overload_actions.reset_high_memory_stream.count";
        wait_until("a stream to be reset", || gateway.envoy.stat(resets) > 0);
        assert_bridges(&gateway, HOST);
        assert!(gateway.envoy.admin("/config_dump").contains("max_active_downstream_connections"));
    }
}

/// Istio's agent sends these RBAC filters in the module's place.
#[test]
fn in_single_mode_a_failed_pull_gives_403_or_with_fail_open_lets_requests_pass() {
    let rbac = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";
    for (strategy, substitute, status) in [
        ("FAIL_RELOAD", json!({"@type": rbac, "rules": {}}), 403),
        ("FAIL_OPEN", json!({"@type": rbac}), 200),
    ] {
        let values =
            json!({"istio": {"api": "EnvoyFilter", "lua": false, "failStrategy": strategy}});
        let resources = render("istio-gateway", &values).unwrap();
        let mut filter =
            resources.last().unwrap()["spec"]["configPatches"][1]["patch"]["value"].clone();
        let folder = Scratch::create();
        let path = folder.join("extension.json");
        let extension = json!({
            "@type": "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            "name": filter["name"],
            "typed_config": substitute,
        });
        fs::write(&path, json!({"resources": [extension]}).to_string()).unwrap();
        filter["config_discovery"]["config_source"] = json!({"path_config_source": {"path": path}});
        let config = control_planes::istio(&[])
            .filter_after(&filter.to_string())
            .edit(|bootstrap| bootstrap["node"] = json!({"id": "test", "cluster": "test"}));
        let gateway = Gateway::dedicated(config, |call| call.reply(200, ""));
        assert_eq!(alice_at(&gateway, HOST).at("/docs").get().send().status, status, "{strategy}");
    }
}

#[test]
fn two_releases_in_single_mode_each_serve_their_own_host() {
    let hosts = ["billing", "wiki"];
    let release = |host: &str| {
        let servers = json!([{"name": host, "host": host, "path": "/mcp"}]);
        let values = json!({"istio": {"api": "EnvoyFilter"}, "settings": {"servers": servers}});
        render_release(host, "istio-gateway", &values).unwrap()
    };
    let gateway = modern_gateway(control_planes::istio(&hosts.map(release).concat()));
    for host in hosts {
        assert_bridges(&gateway, host);
        assert_eq!(alice_at(&gateway, host).session(REVISION).get().open().status, 200);
    }
}

/// Envoy Gateway serves the module over HTTP, and each instance fetches it.
#[test]
fn a_module_that_is_fetched_serves_the_first_request() {
    let store =
        Upstream::start(|call| call.reply(200, fs::read(repository_root().join(MODULE)).unwrap()));
    let checksum = output_of(Command::new("sha256sum").arg(repository_root().join(MODULE)));
    let source = json!({"remote": {
        "http_uri": {"uri": "http://store/module.wasm", "cluster": "store", "timeout": "10s"},
        "sha256": checksum.split(' ').next(),
        "retry_policy": {"num_retries": 10, "retry_back_off": {"base_interval": "1s"}},
    }});
    let config = control_planes::envoy_gateway(&render("envoy-gateway", &json!({})).unwrap())
        .cluster("store", store.port())
        .edit_plugins(|plugin| plugin["vm_config"]["code"] = source.clone());
    let gateway = modern_gateway(config);
    assert_bridges(&gateway, HOST);
    assert!(!store.requests().is_empty());
}

/// A redirect would lead to the wrong URL behind a gateway that rewrites the path.
#[test]
fn a_sidecar_that_always_translates_answers_the_first_initialize_with_no_redirect() {
    let server = Upstream::start(ModernServer::new().handler());
    // This header stands for the address that the client dialled, which a callout lacks.
    let destination = json!([{
        "header": {"key": "x-envoy-original-dst-host", "value": format!("127.0.0.1:{}", server.port())},
    }]);
    let values = json!({"settings": {"upstream_era": "modern", "translate": "when_possible"}});
    let config = control_planes::istio(&render("istio-sidecar", &values).unwrap())
        .edit_virtual_host(|host| host["request_headers_to_add"] = destination)
        .edit(|bootstrap| {
            bootstrap["static_resources"]["clusters"][0] = json!({
                "name": "mcp_server",
                "type": "ORIGINAL_DST",
                "lb_policy": "CLUSTER_PROVIDED",
                "original_dst_lb_config": {"use_http_header": true},
            });
        });
    let envoy = Envoy::start(config);
    let client = envoy.client().with_header("authorization", support::filters::bearer("alice"));
    let response = client.post(rpc::initialize(REVISION, json!({}))).send();
    assert_eq!(response.result()["protocolVersion"], REVISION);
}

/// The status of a request to the TLS server on `port`, with the `backendTLS` that the values give.
fn status_over_tls(port: u16, values: &Value) -> u16 {
    let resources = render("envoy-gateway", values).unwrap();
    let proxy = resources.iter().find(|each| each["kind"] == "EnvoyProxy").unwrap();
    let tls = &proxy["spec"]["backendTLS"];
    let parameters = json!({"ecdh_curves": tls["ecdhCurves"], "signature_algorithms": tls["signatureAlgorithms"]});
    let context = json!({
        "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        "common_tls_context": {"tls_params": parameters},
    });
    let config = EnvoyConfig::new()
        .edit_filters(|filters| drop(filters.drain(..filters.len() - 1)))
        .upstream(port)
        .edit(|bootstrap| {
            let cluster = &mut bootstrap["static_resources"]["clusters"][0];
            cluster["transport_socket"] = json!({"name": "tls", "typed_config": context});
        });
    Envoy::start(config).client().get().send().status
}

#[test]
fn more_tls_algorithms_reach_a_server_that_has_only_ed25519_and_p384() {
    let (folder, port) = (Scratch::create(), free_port());
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.current_dir(&*folder).args(arguments.split(' '));
        command
    };
    output_of(&mut openssl("req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key -out cert"));
    let serve = format!("s_server -www -key key -cert cert -groups P-384 -accept 127.0.0.1:{port}");
    let _server = Daemon::start(&mut openssl(&serve), &folder.join("log"));
    wait_until("the server to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    assert_eq!(status_over_tls(port, &json!({})), 503);
    assert_eq!(status_over_tls(port, &json!({"envoyGateway": {"moreTlsAlgorithms": true}})), 200);
}
