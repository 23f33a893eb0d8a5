//! One gateway in front of many servers, which share nothing.

use serde_json::{Value, json};
use support::sdk::{self, ConnectOptions, LegacyMode, Release, Server, ServerKind};
use support::{Call, Client, Envoy, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc};

use crate::fixtures::*;

/// The headers that reached an SDK server with a call of `tool`.
fn headers_at_server(response: &support::Response) -> Value {
    sdk::report_of(&response.result())["headers"].take()
}

#[test]
fn the_reference_gateway_serves_every_client_from_every_server() {
    let kinds = [
        ServerKind::ModernTs,
        ServerKind::DualEraTs,
        ServerKind::LegacyTs(LegacyMode::SessionsSse),
    ];
    let servers = kinds.map(Server::start);
    let config = EnvoyConfig::from_file("envoy/envoy-gateway.yaml").in_current_mode();
    let config = (3001..)
        .zip(&servers)
        .fold(config, |config, (port, server)| config.port(port, server.port()));
    let envoy = Envoy::start(config);
    // The SDK servers refuse this host, so only a rewritten request gets through.
    let signed_in = envoy.client().with_header("authorization", "Bearer ada");
    let public = signed_in.with_header("host", "gateway.example.com");
    let wiki = signed_in.with_header("host", "wiki.example.com:443");
    let clients = [public.at("/billing/mcp"), public.at("/search/mcp"), wiki];
    let sessions = clients.each_ref().map(|client| client.session("2025-06-18"));
    assert_eq!(
        sessions.each_ref().map(|session| session.id.starts_with("mcpb")),
        [true, true, false]
    );

    let cold = envoy.replica();
    for ((client, session), port) in clients.iter().zip(&sessions).zip(3001..) {
        let call = rpc::tool_call(1, "inspect", json!({}));
        for request in
            [client.via(cold.port()).post_modern(call.clone()), session.via(cold.port()).post(call)]
        {
            assert_eq!(headers_at_server(&request.send())["host"], format!("localhost:{port}"));
        }
    }
    for session in &sessions[..2] {
        let call = rpc::tool_call(2, "header_params", json!({"region": "eu"}));
        assert_eq!(
            headers_at_server(&session.via(cold.port()).post(call).send())["mcp-param-region"],
            "eu"
        );
    }
    for name in ["billing", "search", "wiki"] {
        assert!(cold.stat(&format!("mcp_bridge.requests.server.{name}")) > 0, "{name}");
    }

    let options = ConnectOptions::new(&envoy.url("/billing/mcp"));
    let result = sdk::Client::connect(Release::Ts("1.22.0"), &options)
        .call_tool("echo", json!({"text": "hi"}));
    assert_eq!(sdk::text_of(&result), "hi");
}

/// A modern server whose tool `echo` mirrors its argument into `Mcp-Param-<header>`.
fn mirroring(header: &str) -> ModernServer {
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": header}}});
    ModernServer::new().tools(json!([{"name": "echo", "inputSchema": schema}]))
}

#[test]
fn two_hundred_servers_keep_their_own_settings_eras_sessions_and_tool_schemas() {
    const COUNT: usize = 200;
    let is_legacy = |number: usize| number.is_multiple_of(3);
    // Even servers differ by host and odd ones by path.
    let place = |number: usize| match number % 2 {
        0 => (format!("s{number}.test"), "/mcp".to_owned()),
        _ => ("shared.test".to_owned(), format!("/s{number}/rpc")),
    };
    let entry = |number| {
        let (host, path) = place(number);
        let mut entry = json!({"name": format!("s{number}"), "host": host, "path": path});
        if number % 5 == 0 {
            entry["policy_headers"] = json!(false);
        }
        entry
    };
    let settings =
        json!({"policy_headers": true, "servers": (0..COUNT).map(entry).collect::<Vec<_>>()});
    let servers: Vec<_> =
        (0..COUNT).map(|n| (place(n), LegacyServer::new(), mirroring(&format!("S{n}")))).collect();
    let gateway = Gateway::dedicated(EnvoyConfig::new().bridge(settings), move |call: Call| {
        let target = (call.header("host").unwrap().to_owned(), call.path.clone());
        let number = servers.iter().position(|(place, ..)| *place == target).unwrap();
        if is_legacy(number) {
            servers[number].1.serve(call)
        } else {
            servers[number].2.serve(call)
        }
    });
    let aimed_at =
        |client: &Client, number| client.with_header("host", place(number).0).at(&place(number).1);
    let sessions: Vec<_> =
        (0..COUNT).map(|number| aimed_at(&gateway, number).session(LATEST)).collect();

    for (number, session) in sessions.iter().enumerate() {
        assert_echoed(&session.post(echo_call()).send());
        let call = gateway.upstream.take_requests().pop().unwrap();
        if is_legacy(number) {
            assert_eq!(call.header("mcp-session-id"), Some(session.id.as_str()));
            assert_eq!(call.headers.has("mcp-method"), number % 5 != 0, "{call:?}");
        } else {
            assert_eq!(call.headers.names_from("mcp-param-"), [format!("mcp-param-s{number}")]);
            assert_eq!(
                aimed_at(session, (number + 2) % COUNT).post(echo_call()).send().status,
                404
            );
            assert!(gateway.upstream.received("tools/call").is_empty());
        }
    }
    let stats = gateway.envoy.stats();
    for number in 0..COUNT {
        let outcome = if is_legacy(number) { "not_modern" } else { "discovered" };
        assert_eq!(
            stats.get(&format!("mcp_bridge.probes.server.s{number}.outcome.{outcome}")),
            Some(&1),
            "s{number}"
        );
    }
}

#[test]
fn endpoints_with_no_entry_share_nothing_either() {
    let (first, second, legacy) = (mirroring("First"), mirroring("Second"), LegacyServer::new());
    let gateway = named("plain", move |call| match call.path.as_str() {
        "/first/mcp" => first.serve(call),
        "/second/mcp" => second.serve(call),
        _ => legacy.serve(call),
    });
    let sessions = ["first", "second"].map(|name| {
        let session = bridged_session(&gateway.at(&format!("/{name}/mcp")));
        assert_eq!(
            gateway.upstream.last("tools/call").headers.names_from("mcp-param-"),
            [format!("mcp-param-{name}")]
        );
        session
    });
    servers_own_session(&gateway.at("/third/mcp"));

    assert_eq!(sessions[0].at("/second/mcp").request("DELETE").send().status, 404);
    assert_echoed(&sessions[0].post(echo_call()).send());
}
