//! What `check` and `run` say about a server. It describes the default settings.

use serde_json::Value;

use crate::server::{Era, Server};
use crate::upstream::Upstream;

const PASSED: &str = "Passed through. They gain and lose nothing.";

const QUESTIONS: &str =
    "The server's elicitation, sampling and roots requests reach them as input_required.";

const ON_HTTP_SSE: &str = "\
Not served at this URL. For those that speak HTTP+SSE, use a file of SERVERS
and \"type\": \"sse\".";

const WHOSE_SESSION: &str = "\
One that returns cookies, as the Python SDK's does, keeps a session of its own.
Others keep one for each credential that they send; a token that the gateway adds
does not count. With neither, a client may list, read and call tools marked
readOnlyHint, and other tools are refused (see the setting anonymous_sessions).";

pub const PINNED_CLIENT_REMEDY: &str = "\
A pinned client that probes with server/discover, as the TypeScript SDK's does,
is shut out: it gets the server's refusal and cannot fall back. To bridge it,
put its clientInfo name in MODERN_ONLY_CLIENTS (the setting modern_only_clients).";

pub fn summary(upstream: &Upstream, server: &Server) -> String {
    format!("{upstream} is {}.", kind(server))
}

pub fn kind(server: &Server) -> &'static str {
    match (server.era, server.keeps_sessions) {
        _ if server.is_http_sse => "a legacy server on HTTP+SSE",
        (Era::ModernOnly, _) => "a modern-only server",
        (Era::Dual, true) => "a dual-era server that keeps sessions",
        (Era::Dual, false) => "a dual-era server with no sessions",
        (Era::Legacy, true) => "a legacy server that keeps sessions",
        (Era::Legacy, false) => "a legacy server with no sessions",
    }
}

pub fn full(upstream: &Upstream, server: &Server, settings: &Value) -> String {
    let identity = ["name", "version"].into_iter().filter_map(|key| server.info[key].as_str());
    let facts = [
        ("Name", identity.collect::<Vec<_>>().join(" ")),
        ("Revisions", Vec::from_iter(server.revisions.iter().cloned()).join(", ")),
        ("Capabilities", capabilities(&server.capabilities).join(", ")),
    ];
    let mut text = format!("{}\n", summary(upstream, server));
    for (label, value) in facts.into_iter().filter(|_| !server.is_http_sse) {
        let value =
            if value.is_empty() { "none stated".into() } else { upstream.printable(&value) };
        text += &format!("  {label:<14}{value}\n");
    }
    if !is_when_needed(&settings["translate"]) {
        text += "\nWhat follows holds for \"translate\": \"when_needed\", which your settings turn off.\n";
    }
    let sections = [
        ("Legacy clients, which send initialize", legacy_clients(server).to_owned()),
        ("Dual-era clients, which probe and can fall back", dual_era_clients(server)),
        ("Modern-only clients, and those pinned to a modern revision", modern_clients(server)),
        (
            "Settings, which `run` uses; leave out callout if no route rewrites",
            format!("{settings:#}"),
        ),
    ];
    for (heading, body) in sections {
        text += &format!("\n{heading}\n  {}\n", body.replace('\n', "\n  "));
    }
    text
}

pub fn is_when_needed(translate: &Value) -> bool {
    translate.as_str().is_some_and(|value| value.trim().eq_ignore_ascii_case("when_needed"))
}

/// Each capability, with its flags that are on and its parts.
fn capabilities(all: &Value) -> Vec<String> {
    let describe = |(name, settings): (&String, &Value)| {
        let parts = settings.as_object().into_iter().flatten();
        let parts: Vec<_> =
            parts.filter(|(_, value)| **value != false).map(|(key, _)| &**key).collect();
        if parts.is_empty() { name.clone() } else { format!("{name} ({})", parts.join(", ")) }
    };
    all.as_object().into_iter().flatten().map(describe).collect()
}

fn legacy_clients(server: &Server) -> &'static str {
    match (server.era, server.keeps_sessions) {
        _ if server.is_http_sse => ON_HTTP_SSE,
        (Era::ModernOnly, _) => {
            "Bridged. They gain the server, which refuses them directly, with its\n\
             elicitation, sampling, roots, tasks and change notifications."
        }
        (Era::Dual, false) => {
            "Bridged. They gain elicitation, sampling, roots, tasks and change notifications,\n\
             which need a session that the server does not give them."
        }
        (Era::Dual, true) | (Era::Legacy, _) => PASSED,
    }
}

fn dual_era_clients(server: &Server) -> String {
    match (server.era, server.keeps_sessions) {
        _ if server.is_http_sse => "Bridged, as modern-only clients are.".to_owned(),
        (Era::Legacy, true) => {
            format!("{PASSED}\nThey fall back to initialize, as they do directly.")
        }
        (Era::Legacy, false) => "Bridged, where directly they would fall back.".to_owned(),
        (Era::Dual | Era::ModernOnly, _) => PASSED.to_owned(),
    }
}

fn modern_clients(server: &Server) -> String {
    if server.era != Era::Legacy {
        return PASSED.to_owned();
    }
    let mut parts = vec!["Bridged. They gain the server, which refuses them directly."];
    if server.keeps_sessions {
        parts.extend([QUESTIONS, WHOSE_SESSION]);
    }
    parts.extend(server.refuses_probes().then_some(PINNED_CLIENT_REMEDY));
    parts.join("\n")
}
