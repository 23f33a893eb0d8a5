//! Real pairs, directly and through the bridge with each value of `translate`.

use std::collections::BTreeSet;
use std::thread;

use serde_json::json;
use support::sdk::{Client, ConnectOptions, LegacyMode, Release, Server, ServerKind};
use support::{Envoy, EnvoyConfig};

use crate::features::{self, Outcome};
use crate::published;

const SERVERS: [(&str, ServerKind); 9] = [
    ("TS 1.32.3", ServerKind::LegacyTs(LegacyMode::SessionsSse)),
    ("Py 1.30.0", ServerKind::LegacyPy(LegacyMode::SessionsSse)),
    ("FastMCP 2.14.7", ServerKind::FastMcp2),
    ("`server-everything`", ServerKind::Everything),
    ("TS 2.6.0, dual-era", ServerKind::DualEraTs),
    ("Py 2.4.1, dual-era", ServerKind::DualEraPy),
    ("FastMCP 4.2.10", ServerKind::FastMcp4),
    ("TS 2.6.0, modern only", ServerKind::ModernTs),
    ("Py 2.4.1, modern only", ServerKind::ModernPy),
];
const SERVERS_AT_ONCE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Negotiation {
    Legacy,
    Auto,
    Pinned,
}

const CLIENTS: [(&str, Release, Negotiation); 6] = [
    ("TS legacy", Release::Ts("1.32.3"), Negotiation::Legacy),
    ("Py legacy", Release::Py("1.30.0"), Negotiation::Legacy),
    ("TS auto", Release::Ts("2.6.0"), Negotiation::Auto),
    ("Py auto", Release::Py("2.4.1"), Negotiation::Auto),
    ("TS pinned", Release::Ts("2.6.0"), Negotiation::Pinned),
    ("Py pinned", Release::Py("2.4.1"), Negotiation::Pinned),
];

struct Row {
    server: &'static str,
    client: &'static str,
    direct: Option<Outcome>,
    by_default: Option<Outcome>,
    when_possible: Option<Outcome>,
}

#[test]
fn the_defaults_make_no_pair_worse_and_the_docs_show_each_pair() {
    let rows: Vec<Row> = thread::scope(|scope| {
        let shares = SERVERS.chunks(SERVERS.len() / SERVERS_AT_ONCE);
        let surveys: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().flat_map(survey).collect::<Vec<_>>()))
            .collect();
        surveys.into_iter().flat_map(|survey| survey.join().unwrap()).collect()
    });
    let table = table(&rows);
    published::print(&table);

    for Row { server, client, direct, by_default, when_possible } in &rows {
        let pair = format!("{client} against {server}");
        assert!(when_possible.is_some(), "{pair} fails with when_possible");
        assert!(!is_worse(by_default, direct), "{pair}: {by_default:?}, but directly {direct:?}");
    }
    published::assert_in_docs(&table);
}

fn survey(&(name, kind): &(&'static str, ServerKind)) -> [Row; 6] {
    let server = Server::start(kind);
    let config = EnvoyConfig::new().with_second_hop().upstream(server.port());
    let by_default = Envoy::start(config.clone());
    let when_possible = Envoy::start(config.bridge(json!({"translate": "when_possible"})));
    CLIENTS.map(|(client_name, release, negotiation)| {
        let mut client = Client::unconnected(release);
        let mut measure = |url: String| {
            println!("{client_name} against {name} at {url}");
            let options = ConnectOptions::new(&url);
            let options =
                if negotiation == Negotiation::Auto { options.dual_era() } else { options };
            features::measure(&mut client, options, kind)
        };
        Row {
            server: name,
            client: client_name,
            direct: measure(server.url()),
            by_default: measure(by_default.url("/mcp")),
            when_possible: measure(when_possible.url("/mcp")),
        }
    })
}

fn is_worse(bridged: &Option<Outcome>, direct: &Option<Outcome>) -> bool {
    match (bridged, direct) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(bridged), Some(direct)) => {
            direct.features.iter().any(|feature| !bridged.features.contains(feature))
                || direct.tools.iter().any(|(name, schema)| bridged.tools.get(name) != Some(schema))
        }
    }
}

fn table(rows: &[Row]) -> String {
    let mut table =
        published::header(&["Server", "Client", "Direct", "Default", "`when_possible`"]);
    // Clients that fare alike with one server share a line.
    let mut lines: Vec<(&str, Vec<&str>, [String; 3])> = Vec::new();
    for row in rows {
        let listed: BTreeSet<_> = rows
            .iter()
            .filter(|other| other.server == row.server)
            .flat_map(|other| &other.direct)
            .flat_map(|outcome| outcome.tools.keys())
            .collect();
        let direct = describe(&row.direct, listed.len());
        let [by_default, when_possible] = [&row.by_default, &row.when_possible].map(|outcome| {
            match describe(outcome, listed.len()) {
                text if is_worse(outcome, &row.direct) => format!("**{text}**"),
                text if text == direct && outcome.is_some() => "same".to_owned(),
                text => text,
            }
        });
        let cells = [direct, by_default, when_possible];
        match lines.iter_mut().find(|line| line.0 == row.server && line.2 == cells) {
            Some((_, clients, _)) => clients.push(row.client),
            None => lines.push((row.server, vec![row.client], cells)),
        }
    }
    for (server, clients, [direct, by_default, when_possible]) in lines {
        let clients = clients.join(", ").replace("TS legacy, Py legacy", "legacy");
        let clients = clients.replace("TS auto, Py auto", "auto");
        let clients = clients.replace("TS pinned, Py pinned", "pinned");
        table += &published::row(&[server, &clients, &direct, &by_default, &when_possible]);
    }
    table
}

fn describe(outcome: &Option<Outcome>, most_tools: usize) -> String {
    let Some(outcome) = outcome else {
        return "fails".to_owned();
    };
    let tools = if outcome.tools.len() < most_tools { "fewer tools" } else { "tools" };
    [&[tools], outcome.features.as_slice()].concat().join(", ")
}
