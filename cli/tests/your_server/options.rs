//! The origins, paths and addresses of `run`.

use std::net::TcpListener;

use serde_json::json;
use support::sdk::{Client, ConnectOptions, Release, Server, ServerKind, report_of};
use support::{ModernServer, Upstream, free_port, rpc};

use crate::command::{Gateway, assert_has, failure_of, file_with, mcp_bridge};
use crate::neighbours::assert_admin_port_only_reads;
use crate::servers::url_of;

const ORIGIN: &str = "https://app.example.com";

#[test]
fn by_default_no_web_page_and_no_other_path_reaches_the_server() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let gateway = Gateway::start(&mut mcp_bridge("run", &url_of(&upstream, "/api/v1")));
    assert_admin_port_only_reads(&gateway);
    upstream.take_requests();
    let (client, initialize) = (gateway.client(), rpc::initialize("2025-11-25", json!({})));

    let (page, call) = (client.with_header("origin", ORIGIN), rpc::tool_call(1, "any", json!({})));
    for request in [page.post(&initialize), page.post(&call), page.post_modern(call.clone())] {
        let response = request.send();
        assert_eq!(response.status, 403, "{response:?}");
        assert_has(&response.text(), "ALLOWED_ORIGINS");
    }
    for path in ["/", "/api/v1", "/other/mcp", "/mcp/../admin"] {
        let response = client.at(path).post(&initialize).send();
        assert_eq!((response.status, &*response.text()), (404, "The MCP endpoint is /mcp.\n"));
    }
    assert_eq!(upstream.kinds(), [""; 0]);

    let client = client.at("/mcp/?tenant=a").with_header("authorization", "Bearer own");
    client.post(&initialize).send().result();
    for request in upstream.requests() {
        assert_eq!(request.path, "/api/v1?tenant=a");
        assert_eq!(request.header("authorization"), Some("Bearer own"));
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn an_allowed_origin_works_with_a_server_that_would_refuse_it() {
    let server = Server::start(ServerKind::ModernTs);
    let initialize = rpc::initialize("2025-11-25", json!({}));
    let direct = support::Client::new(server.port()).with_header("origin", ORIGIN);
    assert_eq!(direct.post(&initialize).send().status, 403);
    let origins = format!("https://first.example.com,{ORIGIN}/");
    let gateway = Gateway::start(mcp_bridge("run", &server.url()).env("ALLOWED_ORIGINS", origins));
    let page = gateway.client().with_header("origin", ORIGIN);

    let preflight = page
        .request("OPTIONS")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization,mcp-param-region")
        .send();
    let allowed_headers = preflight.header("access-control-allow-headers");
    assert_eq!(allowed_headers, Some("authorization,mcp-param-region"), "{preflight:?}");

    let session = page.session("2025-11-25");
    assert_has(
        session.initialized.header("access-control-expose-headers").unwrap(),
        "Mcp-Session-Id",
    );
    for response in [session.call("ping", json!({})), session.call("tools/list", json!({}))] {
        response.result();
        assert_eq!(response.header("access-control-allow-origin"), Some(ORIGIN));
    }
    let stranger = gateway.client().with_header("origin", "https://other.example.com");
    assert_eq!(stranger.post(&initialize).send().status, 403);
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn elicitation_and_the_settings_file_work_behind_the_rewrites() {
    let server = Server::start(ServerKind::ModernTs);
    let settings = file_with(r#"{"sse_path": "/sse"}"#);
    let mut command = mcp_bridge("run", &format!("http://localhost:{}/api/v1", server.port()));
    let gateway = Gateway::start(command.env("SETTINGS", settings.path()));

    let stream_url = format!("http://127.0.0.1:{}/sse", gateway.port);
    for options in
        [ConnectOptions::new(&gateway.url()), ConnectOptions::new(&stream_url).http_sse()]
    {
        let options = options.eliciting(json!({"name": "Ada"}));
        let mut client = Client::connect(Release::Ts("1.22.0"), &options);
        let report = report_of(&client.call_tool("ask_form", json!({})));
        assert_has(&report["answers"].to_string(), "Ada");
    }
}

#[test]
fn what_stops_envoy_from_starting_is_named() {
    let url = format!("http://127.0.0.1:{}/mcp", free_port());
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let cases = [
        ("LISTEN", &*taken, "Set LISTEN to another address"),
        ("ADMIN", &taken, "Set ADMIN to another address"),
        ("BRIDGE_MODULE", "dist/none.wasm", "There is no module at dist/none.wasm."),
        ("ENVOY", "dist/none", "To get one, see\nhttps://www.envoyproxy.io/"),
        ("ALLOWED_ORIGINS", "app.example.com", "allowed_origins[0]: must be like https://"),
    ];
    for (variable, value, expected) in cases {
        let mut command = mcp_bridge("run", &url);
        command.envs(["LISTEN", "ADMIN"].map(|name| (name, format!("127.0.0.1:{}", free_port()))));
        assert_has(&failure_of(command.env(variable, value)), expected);
    }
}
