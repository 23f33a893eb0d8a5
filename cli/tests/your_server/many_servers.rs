//! `run` with a file of servers: what reaches each server, and what does not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use support::sdk::{self, ConnectOptions, Era, LegacyMode, Release, Server, ServerKind, text_of};
use support::{Call, LegacyServer, ModernServer, Upstream, free_port, rpc, wait_until};

use crate::command::{Gateway, assert_has, envoy, isolated, output_of};
use crate::servers::url_of;
use crate::servers_file::ServersFile;
use crate::tls::{Ca, TlsPort};

/// With characters that mean something to Envoy's formatter, to JSON and to Lua.
const KEY: &str = "s3cret %PATH% \"x\\ ]]";
const ODD_NAME: &str = "a \"b\"\n%c% ]]";
const ODD_PATH: &str = "a%20%22b%22%0A%25c%25%20%5D%5D";

fn call(gateway: &Gateway, name: &str) {
    let client = gateway.client_of(name).with_header("authorization", "Bearer own");
    client.session("2025-11-25").call_tool("echo", json!({})).result();
    client.post_modern(rpc::tool_call(1, "echo", json!({}))).send().result();
}

/// Starting Envoy is what costs, so these share one.
#[test]
fn each_server_gets_its_own_credentials_cookies_and_metrics() {
    let with_cookies = |call: Call| {
        let call = call.with_header("set-cookie", "id=1; Domain=example.com; path=/; HttpOnly");
        ModernServer::new().serve(call)
    };
    let keyed = Upstream::start(with_cookies);
    let (open, by_url) = (
        Upstream::start(LegacyServer::new().handler()),
        Upstream::start(ModernServer::new().handler()),
    );
    let (mutual, ca) = (Upstream::start(ModernServer::new().handler()), Ca::new("Private CA"));
    let tls = TlsPort::start_mutual(&ca, mutual.port());
    let slow = Upstream::start(Call::hold);
    let file = ServersFile::new(&json!({
        ODD_NAME: {"url": url_of(&keyed, "/rpc"), "headers": {"X-Key": KEY}},
        "default": {"url": url_of(&open, "/")},
        "by-url": {"url": url_of(&by_url, "/${PART}/mcp?key=s3cret%2B&a=1")},
        "mutual": {
            "url": format!("https://localhost:{}/mcp", tls.port),
            "ca": ca.file(), "clientCertificate": "cert.pem", "clientKey": "key.pem",
            "forwardAuthorization": true,
        },
        "slow": {"url": url_of(&slow, "/mcp")},
        "down": {"url": format!("http://127.0.0.1:{}/mcp", free_port())},
    }));
    let [certificate, key] = ca.issue("gateway");
    file.write("cert.pem", &certificate);
    file.write("key.pem", &key);
    let gateway = Gateway::start(file.command("run").env("PART", "s3cret"));
    let initialize = rpc::initialize("2025-11-25", json!({}));
    let _waiting = gateway.client_of("slow").post(&initialize).start();
    assert_eq!(gateway.client_of("down").post(&initialize).send().status, 503);

    let expected = [
        (ODD_PATH, &keyed, "/rpc", Some(KEY), None),
        ("default", &open, "/", None, Some("Bearer own")),
        ("by-url", &by_url, "/s3cret/mcp?key=s3cret%2B&a=1", None, None),
        ("mutual", &mutual, "/mcp", None, Some("Bearer own")),
    ];
    for (name, upstream, path, key, authorization) in expected {
        call(&gateway, name);
        for request in upstream.take_requests() {
            let got = (&*request.path, request.header("x-key"), request.header("authorization"));
            assert_eq!(got, (path, key, authorization), "{}", request.kind());
        }
    }

    let list = rpc::request(1, "tools/list", json!({}));
    gateway.client().at("/by-url/mcp?%6Bey=own&b=2").post_modern(list.clone()).send().result();
    assert_eq!(by_url.last("tools/list").path, "/s3cret/mcp?key=s3cret%2B&a=1&b=2");

    let response = gateway.client_of(ODD_PATH).post_modern(list.clone()).send();
    assert_eq!(response.header("set-cookie"), Some(&*format!("id=1; HttpOnly; Path=/{ODD_PATH}/")));
    let session = gateway.client_of(ODD_PATH).session("2025-11-25");
    assert_eq!(session.at("/mutual/mcp").post(&list).send().status, 404);
    for path in ["/mcp", "/none/mcp", "/mutual/other", "/mutual/x/mcp", "/mutual/mcp/../x"] {
        assert_eq!(gateway.client().at(path).post(&initialize).send().status, 404, "{path}");
    }

    let metrics = gateway.admin("/stats/prometheus");
    assert_has(&metrics, "server=\"by-url\"");
    assert_has(&metrics, "server=\"default_\"");
    wait_until("the access log", || gateway.log().contains("/mutual/other"));
    let config = output_of(file.command("config").env("PART", "s3cret"));
    for text in [gateway.log(), gateway.arguments(), metrics, config] {
        assert_eq!(
            text.lines().find(|line| line.contains("s3cret") || line.contains("PRIVATE KEY")),
            None
        );
    }
    for folder in fs::read_dir(&gateway.temporary).unwrap() {
        assert_eq!(folder.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn the_printed_config_reads_credentials_from_the_variables_that_it_names() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let headers = json!({"Authorization": "Bearer ${TOKEN}", "X-Key": "s3cret"});
    let file = ServersFile::new(
        &json!({"a": {"url": url_of(&upstream, "/mcp?s3cret"), "headers": headers}}),
    );
    let (port, admin_port) = (free_port(), free_port());
    let mut config = file.command("config");
    config
        .env("LISTEN", format!("127.0.0.1:{port}"))
        .env("ADMIN", format!("127.0.0.1:{admin_port}"));
    let yaml = output_of(config.env("TOKEN", "s3cret"));
    let variables = [("TOKEN", "t"), ("MCP_A__HEADER_X_KEY", "k"), ("MCP_A__TARGET", "/mcp?q")];
    variables.iter().for_each(|(name, _)| assert_has(&yaml, &format!("in the variable {name}.\n")));

    let mut envoy = isolated(&envoy());
    envoy
        .args(["--disable-hot-restart", "--concurrency", "1", "-c"])
        .arg(file.write("envoy.yaml", &yaml));
    call(&Gateway::start_on(envoy.envs(variables), port, admin_port), "a");

    let request = upstream.last("tools/call");
    let got = (request.header("authorization"), request.header("x-key"), &*request.path);
    assert_eq!(got, (Some("Bearer t"), Some("k"), "/mcp?q"));
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn only_allowed_tools_run_whatever_the_revision() {
    let eras = [Era::ModernOnly, Era::Dual, Era::Legacy, Era::LegacyStateless];
    let servers = eras.map(|era| Server::start(ServerKind::RecordingTs(era)));
    let entry = |(index, server): (usize, &Server)| {
        let entry = json!({"url": server.url(), "allowedTools": ["read_records", "läs"], "settings": {"sse_path": "/sse"}});
        (index.to_string(), entry)
    };
    let file = ServersFile::new(&Value::from_iter(servers.iter().enumerate().map(entry)));
    let gateway = Gateway::start(&mut file.command("run"));

    for (index, server) in servers.iter().enumerate() {
        let client =
            gateway.client_of(&index.to_string()).with_header("authorization", "Bearer own");
        let [allowed, denied] =
            ["read_records", "delete_records"].map(|tool| rpc::tool_call(1, tool, json!({})));
        for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
            let opened = client.post(rpc::initialize(revision, json!({}))).send();
            let id = opened.header("mcp-session-id");
            let session = id.map_or(client.clone(), |id| client.with_header("mcp-session-id", id));
            assert_eq!(text_of(&session.post(&allowed).send().result()), "read_records");
            assert_eq!(session.post(&denied).send().status, 403, "{index} {revision}");
            // The runs below show whether any of these got through.
            for request in [
                session.post(json!([denied])),
                session.post(&denied).header("mcp-name", "read_records"),
                session.post(&denied).header("mcp-method", "tools/list"),
                session.post(&denied).header("mcp-session-id", "x"),
                session.at(&format!("/{index}/mcp/")).post(&denied),
                session.at(&format!("/{index}/sse")).post(&denied),
            ] {
                request.send();
            }
        }
        assert_eq!(text_of(&client.post_modern(allowed).send().result()), "read_records");
        assert_eq!(client.post_modern(denied).send().status, 403);

        let runs =
            support::Request::new(server.port(), "POST", "/take-runs").body("").send().json();
        let tools: Vec<_> = runs.as_array().unwrap().iter().map(|run| &run["tool"]).collect();
        assert_eq!(tools, ["read_records"; 5], "{index}");
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn http_sse_clients_reach_an_http_sse_server_and_no_other_path_of_it() {
    let real = Server::start(ServerKind::HttpSseTs);
    let scripted = Upstream::start(|call: Call| match call.kind() {
        "GET" => {
            let stream = call.sse();
            for byte in ": hi\r\nevent: endpoint\r\ndata: http://inner/v1/messages/?key=s3cret&id=7\r\n\r\ndata: /next\r\n\r\n".bytes() {
                stream.write([byte]);
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            stream.end();
        }
        _ => call.reply(202, ""),
    });
    let file = ServersFile::new(&json!({
        "real": {"url": format!("http://127.0.0.1:{}/sse", real.port()), "allowedTools": ["read_records"]},
        "scripted": {"type": "sse", "url": url_of(&scripted, "/v1/sse?key=s3cret")},
    }));
    let gateway = Gateway::start(&mut file.command("run"));

    for (release, path) in [
        (Release::Py("1.30.0"), "sse"),
        (Release::Ts("1.10.2"), "mcp"),
        (Release::Ts("2.6.0"), "sse"),
        (Release::Py("2.4.1"), "mcp"),
    ] {
        let url = format!("http://127.0.0.1:{}/real/{path}", gateway.port);
        let mut client =
            sdk::Client::connect(release, &ConnectOptions::new(&url).http_sse().dual_era());
        assert_eq!(text_of(&client.call_tool("read_records", json!({}))), "read_records");
        // The Python client logs a refused POST, and waits for a result all the same.
        if matches!(release, Release::Ts(_)) {
            assert_has(
                &client.try_call_tool("delete_records", json!({})).unwrap_err().message,
                "403",
            );
        }
    }

    let endpoint = "/scripted/mcp?mcp_bridge_messages=5&id=7";
    assert_eq!(
        gateway.client_of("scripted").get().send().text(),
        format!(": hi\r\nevent: endpoint\r\ndata: {endpoint}\r\n\r\ndata: /next\r\n\r\n")
    );
    for (path, expected) in [
        (endpoint, "/v1/messages/?key=s3cret&id=7"),
        ("/scripted/mcp?mcp_bridge_messages=/admin", "/v1/sse?key=s3cret"),
    ] {
        assert_eq!(
            gateway.client().at(path).post(rpc::request(1, "ping", json!({}))).send().status,
            202
        );
        assert_eq!(scripted.last("ping").path, expected);
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_modern_client_keeps_a_legacy_servers_state_as_check_says() {
    let server = Server::start(ServerKind::LegacyTs(LegacyMode::SessionsSse));
    let entry =
        json!({"url": format!("{}?key=s3cret", server.url()), "headers": {"x-api-key": "1"}});
    let file = ServersFile::new(&json!({"a b": entry}));
    let gateway = Gateway::start(file.command("run").env("MODERN_ONLY_CLIENTS", "driver-ts"));
    let anonymous = ConnectOptions::new(&format!("http://127.0.0.1:{}/a%20b/mcp", gateway.port));
    let with_token = anonymous.clone().header("authorization", "Bearer own");

    let [typescript, python] = Release::MODERN;
    for (release, options) in
        [(python, &anonymous), (python, &anonymous), (typescript, &with_token)]
    {
        let mut client = sdk::Client::connect(release, options);
        for expected in ["1", "2"] {
            assert_eq!(text_of(&client.call_tool("count", json!({}))), expected, "{release}");
        }
        let requests = Value::from(client.take_events("http")).to_string();
        assert!(!requests.contains("s3cret"), "{requests}");
    }
    let refusal = sdk::Client::connect(typescript, &anonymous).try_call_tool("count", json!({}));
    assert_has(&format!("{refusal:?}"), "anonymous_sessions");
}
