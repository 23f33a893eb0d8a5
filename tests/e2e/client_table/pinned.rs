//! Clients that are held to 2026-07-28 keep their state and answer questions on legacy servers.

use serde_json::json;
use support::sdk::{Client, ConnectOptions, LegacyMode, Release, Server, ServerKind, text_of};
use support::{Envoy, EnvoyConfig};

use crate::published;

const TS: ServerKind = ServerKind::LegacyTs(LegacyMode::SessionsSse);
const PY: ServerKind = ServerKind::LegacyPy(LegacyMode::SessionsSse);
const SERVERS: [(&str, ServerKind, &[&str]); 5] = [
    ("TS 1.32.3", TS, &[]),
    ("Py 1.30.0", PY, &[]),
    ("FastMCP 2.14.7", ServerKind::FastMcp2, &[]),
    ("TS 1.32.3, HTTP+SSE only", TS, &["--http-sse"]),
    ("Py 1.30.0, HTTP+SSE only", PY, &["--http-sse"]),
];

#[test]
fn each_counts_answers_a_question_and_counts_on() {
    let mut table = published::header(&["Server", "TS pinned", "Py pinned"]);
    let mut typescript = Client::unconnected(Release::Ts("2.6.0"));
    let mut python = Client::unconnected(Release::Py("2.4.1"));
    for (name, kind, flags) in SERVERS {
        let server = Server::start_with(kind, flags);
        let settings = json!({"modern_only_clients": ["driver-ts"]});
        let config = EnvoyConfig::new().with_second_hop().bridge(settings);
        let envoy = Envoy::start(config.upstream(server.port()));
        let options = ConnectOptions::new(&envoy.url("/mcp")).eliciting(json!({"name": "Ada"}));
        let with_token = options.clone().header("authorization", "Bearer ada");
        let cells = [measure(&mut typescript, &with_token), measure(&mut python, &options)];
        assert_eq!(cells, ["1, answered, 2"; 2], "{name}");
        table += &published::row(&[name, &cells[0], &cells[1]]);
    }
    published::print(&table);
    published::assert_in_docs(&table);
}

fn measure(client: &mut Client, options: &ConnectOptions) -> String {
    client.connect_anew(options).unwrap();
    let [first, question, second] = ["count", "try_elicitation", "count"]
        .map(|tool| text_of(&client.call_tool(tool, json!({}))).to_owned());
    let question = if question.contains("Ada") { "answered" } else { &question };
    client.request("terminate", json!({}));
    format!("{first}, {question}, {second}")
}
