//! The official clients keep their own state on real servers that have sessions.

use serde_json::json;
use support::sdk::{self, ConnectOptions, LegacyMode, Release, Server, ServerKind, text_of};
use support::{Envoy, EnvoyConfig};

use crate::fixtures::assert_reports_loss;

const TYPESCRIPT: Release = Release::Ts("2.6.0");
const PYTHON: Release = Release::Py("2.4.1");
const KIND: ServerKind = ServerKind::LegacyTs(LegacyMode::SessionsSse);

#[track_caller]
fn count(client: &mut sdk::Client) -> String {
    text_of(&client.call_tool("count", json!({}))).to_owned()
}

#[test]
fn legacy_clients_keep_the_session_of_a_dual_era_server_and_answer_its_questions() {
    let server = Server::start(ServerKind::DualEraPy);
    let envoy = Envoy::start(EnvoyConfig::new().with_second_hop().upstream(server.port()));
    let options = ConnectOptions::new(&envoy.url("/mcp")).eliciting(json!({"name": "Ada"}));
    let mut client = sdk::Client::connect(Release::Ts("1.32.3"), &options);
    assert_eq!([count(&mut client), count(&mut client)], ["1", "2"]);
    assert_eq!(text_of(&client.call_tool("try_elicitation", json!({}))), "Ada");
}

#[test]
fn four_python_clients_each_have_a_session_of_their_own() {
    let server = Server::start(KIND);
    let balanced = "{match: {prefix: /balanced/}, route: {cluster: mcp_server, timeout: 0s},
        response_headers_to_add: [{header: {key: set-cookie, value: SERVERID=s1; Path=/}}]}";
    let config = EnvoyConfig::new().upstream(server.port()).route(balanced);
    let envoy = Envoy::start(config.with_second_hop());
    let mut clients = [(); 4].map(|()| sdk::Client::unconnected(PYTHON));

    for options in [
        ConnectOptions::new(&envoy.url("/mcp")),
        ConnectOptions::new(&envoy.url("/balanced/mcp")),
        ConnectOptions::new(&envoy.url("/team/mcp")).header("authorization", "Bearer team"),
    ] {
        for (index, client) in clients.iter_mut().enumerate() {
            client.connect_anew(&options).unwrap();
            if index % 2 == 0 {
                client.request("tools/list", json!({}));
            }
        }
        for expected in ["1", "2", "3"] {
            assert_eq!(clients.each_mut().map(count), [expected; 4], "{options:?}");
        }
    }

    envoy.restart();
    assert_eq!(clients.each_mut().map(count), ["4"; 4], "after Envoy's restart");
}

#[test]
fn an_anonymous_client_with_no_cookie_jar_may_only_read_and_a_lost_session_is_told_once() {
    let server = Server::start(KIND);
    let port = server.port();
    let pinned = json!({"modern_only_clients": ["driver-ts"]});
    let envoy = Envoy::start(EnvoyConfig::new().with_second_hop().bridge(pinned).upstream(port));
    let options = ConnectOptions::new(&envoy.url("/mcp"));

    let mut typescript = sdk::Client::connect(TYPESCRIPT, &options);
    let refusal = typescript.try_call_tool("count", json!({})).unwrap_err();
    assert!(refusal.message.contains("Send a credential"), "{refusal:?}");
    assert_eq!(text_of(&typescript.call_tool("echo", json!({"text": "read"}))), "read");

    typescript.connect_anew(&options.clone().header("authorization", "Bearer ada")).unwrap();
    let mut clients = [typescript, sdk::Client::connect(PYTHON, &options)];
    for expected in ["1", "2"] {
        assert_eq!(clients.each_mut().map(count), [expected; 2]);
    }
    drop(server);
    let _server = Server::start_on(KIND, port);
    for client in &mut clients {
        assert_reports_loss(&client.call_tool("count", json!({})));
        assert_eq!([count(client), count(client)], ["1", "2"]);
    }
}
