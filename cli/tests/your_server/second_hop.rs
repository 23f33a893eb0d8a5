//! Modern clients of legacy servers, through the second hop of the generated config.

use rustix::process::Signal;
use serde_json::json;
use support::sdk::{Client, ConnectOptions, LegacyMode, Release, Server, ServerKind, text_of};

use crate::authorization_server::AuthorizationServer;
use crate::command::{Gateway, assert_has, mcp_bridge, output_of};
use crate::servers_file::ServersFile;
use crate::tls::Ca;

const KIND: ServerKind = ServerKind::LegacyTs(LegacyMode::SessionsSse);

fn count_and_ask(client: &mut Client, options: ConnectOptions) {
    client.connect_anew(&options.eliciting(json!({"name": "Ada"}))).unwrap();
    let mut text = |tool| text_of(&client.call_tool(tool, json!({}))).to_owned();
    assert_eq!(text("count"), "1");
    assert_has(&text("try_elicitation"), "Ada");
    assert_eq!(text("count"), "2");
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn run_and_check_find_an_http_sse_server_by_themselves() {
    let server = Server::start_with(KIND, &["--http-sse"]);
    let url = format!("http://127.0.0.1:{}/sse", server.port());
    assert_has(&output_of(&mut mcp_bridge("check", &url)), "is a legacy server on HTTP+SSE");

    let gateway = Gateway::start(&mut mcp_bridge("run", &url));
    for release in Release::MODERN {
        let options = ConnectOptions::new(&gateway.url()).header("authorization", "Bearer a");
        count_and_ask(&mut Client::unconnected(release), options);
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn an_sse_entry_serves_one_client_after_another_and_their_sessions_do_not_delay_a_stop() {
    let server = Server::start_with(KIND, &["--http-sse"]);
    let file = ServersFile::new(&json!({"old": {"type": "sse", "url": server.url()}}));
    let mut gateway = Gateway::start(&mut file.command("run"));
    let options = ConnectOptions::new(&format!("http://127.0.0.1:{}/old/mcp", gateway.port));

    let with_token = options.clone().header("authorization", "Bearer a");
    count_and_ask(&mut Client::unconnected(Release::Ts("2.6.0")), with_token);
    for _ in 0..2 {
        count_and_ask(&mut Client::unconnected(Release::Py("2.4.1")), options.clone());
    }
    gateway.signal(Signal::TERM);
    assert!(support::wait_for("the gateway to stop", || gateway.exit_status()).success());
    assert!(!gateway.log().contains("were cut"));
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn questions_pass_an_edge_with_tls_jwts_and_allowed_tools() {
    let servers = [Server::start(KIND), Server::start_with(KIND, &["--http-sse"])];
    let tools = ["count", "try_elicitation"];
    let file = ServersFile::new(&json!({
        "new": {"url": servers[0].url(), "allowedTools": tools},
        "old": {"type": "sse", "url": servers[1].url(), "allowedTools": tools},
    }));
    let (ca, issuer) = (Ca::new("CA"), AuthorizationServer::start());
    let [certificate, key] = ca.issue("127.0.0.1");
    let mut command = file.command("run");
    command.env("TLS_CERT", file.write("cert.pem", &certificate));
    command.env("TLS_KEY", file.write("key.pem", &key));
    command.env("JWT_ISSUER", issuer.issuer()).env("MODERN_ONLY_CLIENTS", "driver-ts");
    let gateway = Gateway::start(&mut command);

    for name in ["new", "old"] {
        let url = format!("https://127.0.0.1:{}/{name}/mcp", gateway.port);
        let mut client = Client::trusting(Release::Ts("2.6.0"), Some(ca.file()));
        count_and_ask(&mut client, ConnectOptions::new(&url).oauth());
        assert!(client.try_call_tool("echo", json!({"text": "a"})).is_err());
        client
            .request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    }
}
