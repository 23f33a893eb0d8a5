//! Every legacy SDK release against both modern SDK servers.

use std::thread;

use serde_json::json;
use support::sdk::{Client, Release, Server, ServerKind, backend};
use support::{Envoy, EnvoyConfig};

use crate::{probes, published};

/// Each feature, and whether it worked; `None` if the client's revision lacks it.
type Findings = Vec<(&'static str, Option<bool>)>;

struct Envoys {
    /// It has empty settings.
    plain: Envoy,
    without_get: Envoy,
    with_sse_path: Envoy,
}

#[test]
fn the_docs_show_what_each_release_can_do() {
    check_table(Server::start, &EnvoyConfig::new());
}

#[test]
fn each_release_does_the_same_behind_rewrites_and_an_added_key() {
    check_table(backend::start, &backend::routed(EnvoyConfig::new()));
}

fn check_table(start: fn(ServerKind) -> Server, config: &EnvoyConfig) {
    let [on_typescript, on_python] = thread::scope(|scope| {
        ServerKind::MODERN
            .map(|kind| scope.spawn(move || survey_all(kind, &start(kind), config)))
            .map(|survey| survey.join().unwrap())
    });
    let table = table(&on_typescript, &on_python);
    published::print(&table);
    published::assert_in_docs(&table);
}

fn survey_all(kind: ServerKind, server: &Server, config: &EnvoyConfig) -> [Findings; 10] {
    let config = config.clone().upstream(server.port());
    let envoys = Envoys {
        plain: Envoy::start(config.clone()),
        without_get: Envoy::start(config.clone().without_lua()),
        with_sse_path: Envoy::start(config.bridge(json!({"sse_path": "/sse"}))),
    };
    Release::LEGACY.map(|release| {
        println!("{release} against {kind:?}");
        survey(release, &envoys)
    })
}

fn survey(release: Release, envoys: &Envoys) -> Findings {
    let Envoys { plain: envoy, without_get, with_sse_path } = envoys;
    let options = |envoy: &Envoy, path| probes::answering(release, &envoy.url(path));
    let client = &mut Client::connect(release, &options(envoy, "/mcp"));
    assert_eq!(client.handshake()["protocolVersion"], release.revision());
    let sse_client = &mut Client::connect(release, &options(with_sse_path, "/sse").http_sse());
    vec![
        ("Tools", Some(probes::calls_tools(client))),
        ("Sampling", Some(probes::samples(client))),
        ("Roots", Some(probes::lists_roots(client))),
        ("Forms", release.knows_elicitation().then(|| probes::fills_forms(client))),
        ("URLs", (release.revision() == "2025-11-25").then(|| probes::visits_urls(client))),
        ("2 MiB", Some(probes::carries_large_messages(client))),
        ("Updates", Some(probes::hears_resource_updates(client, envoy))),
        ("Lists", Some(probes::hears_list_changes(client))),
        ("Cancel", Some(probes::cancels(client))),
        (
            "No GET",
            Some(probes::samples(&mut Client::connect(release, &options(without_get, "/mcp")))),
        ),
        ("HTTP+SSE", Some(probes::calls_tools(sse_client) && probes::samples(sse_client))),
    ]
}

fn table(on_typescript: &[Findings; 10], on_python: &[Findings; 10]) -> String {
    let features = on_typescript[0].iter().map(|(feature, _)| *feature);
    let header: Vec<_> = ["Client", "Revision"].into_iter().chain(features).collect();
    let mut table = published::header(&header);
    for ((release, typescript), python) in Release::LEGACY.iter().zip(on_typescript).zip(on_python)
    {
        let cells = typescript.iter().zip(python).map(|((_, typescript), (_, python))| {
            match (typescript, python) {
                (Some(true), Some(true)) => "yes",
                (Some(true), _) => "TS server only",
                (_, Some(true)) => "Py server only",
                (None, None) => "n/a",
                _ => "**no**",
            }
        });
        let name = release.to_string();
        let row: Vec<_> = [name.as_str(), release.revision()].into_iter().chain(cells).collect();
        table += &published::row(&row);
    }
    table
}
