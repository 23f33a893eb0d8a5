//! What `check` says about a file of servers: one row for each.

use std::thread;

use anyhow::{Result, anyhow, bail};
use mcp_bridge::protocol::http;
use serde_json::Value;

use crate::entry::Entry;
use crate::http_client::HttpClient;
use crate::server::{Era, Server};
use crate::{failure, report, settings};

const HEADINGS: [&str; 6] = ["Server", "Path", "Is", "Legacy", "Dual-era", "Modern-only"];
const PASSED: &str = "passed";
const BRIDGED: &str = "bridged";
/// So many servers are inspected at once.
const BATCH: usize = 200;

const LEGEND: &str = "\
The last three columns say what happens to each kind of client. `check URL` says what a server's
clients gain and lose.";

const NOTE_ON_SESSIONS: &str = "\
* If it probes with server/discover, as the TypeScript SDK's does, put its clientInfo name in
  MODERN_ONLY_CLIENTS, or it is shut out. If it has no credential and returns no cookie, it may
  call only tools marked readOnlyHint.";

const NOTE_ON_HTTP_SSE: &str = "\
A server that speaks only HTTP+SSE is not served to legacy clients on Streamable HTTP.";

pub struct Table {
    pub text: String,
    pub unusable: usize,
}

struct Row {
    kind: &'static str,
    /// For legacy, dual-era and modern-only clients.
    verdicts: [&'static str; 3],
}

pub fn inspect_all(entries: &[Entry], settings: &Value) -> Table {
    let mut rows = vec![HEADINGS.map(String::from)];
    let mut failures = Vec::new();
    let indexed: Vec<_> = entries.iter().enumerate().collect();
    for batch in indexed.chunks(BATCH) {
        thread::scope(|scope| {
            let start =
                |&(index, entry)| (entry, scope.spawn(move || inspect(entry, settings, index)));
            for (entry, inspection) in batch.iter().map(start).collect::<Vec<_>>() {
                let name = entry.name.escape_debug().to_string();
                let outcome =
                    inspection.join().unwrap_or_else(|_| Err(anyhow!("The check failed.")));
                let Row { kind, verdicts: [legacy, dual, modern] } =
                    outcome.unwrap_or_else(|error| {
                        failures.push(format!("{name}: {error}"));
                        Row { kind: "not usable", verdicts: ["-"; 3] }
                    });
                rows.push([&name, &entry.path(), kind, legacy, dual, modern].map(String::from));
            }
        });
    }

    let mut paragraphs = vec![lay_out(&rows), LEGEND.to_owned()];
    if rows.iter().any(|[.., modern]| modern.ends_with('*')) {
        paragraphs.push(NOTE_ON_SESSIONS.to_owned());
    }
    if entries.iter().any(Entry::is_http_sse) {
        paragraphs.push(NOTE_ON_HTTP_SSE.to_owned());
    }
    if !failures.is_empty() {
        paragraphs.push(failures.join("\n"));
    }
    Table { text: paragraphs.join("\n\n") + "\n", unusable: failures.len() }
}

fn inspect(entry: &Entry, settings: &Value, index: usize) -> Result<Row> {
    if entry.is_http_sse() {
        check_messages_path(entry)?;
        return Ok(Row {
            kind: "a legacy server on HTTP+SSE",
            verdicts: ["passed, on HTTP+SSE", BRIDGED, BRIDGED],
        });
    }
    let server = Server::inspect(&entry.upstream)?;
    if server.is_http_sse {
        bail!("{} has only HTTP+SSE. Set \"type\": \"sse\".", entry.upstream);
    }
    let setting = |key| settings::of_entry(settings, index, key);
    let when_needed = report::is_when_needed(setting("translate"));
    let leaves_sessions = server.keeps_sessions && when_needed;
    let verdicts = match server.era {
        Era::Dual if leaves_sessions => [PASSED; 3],
        Era::Dual | Era::ModernOnly => [BRIDGED, PASSED, PASSED],
        Era::Legacy if *setting("bridge_modern_clients") == false => [PASSED, PASSED, "not served"],
        Era::Legacy if leaves_sessions => [PASSED, PASSED, "bridged*"],
        Era::Legacy => [PASSED, BRIDGED, BRIDGED],
    };
    Ok(Row { kind: report::kind(&server), verdicts })
}

fn check_messages_path(entry: &Entry) -> Result<()> {
    let upstream = &entry.upstream;
    let url = match HttpClient::new(upstream).endpoint_event() {
        Ok(Ok(url)) => url,
        Ok(Err(reply)) if matches!(reply.status, 200 | 400 | 404..=406) => {
            bail!(
                "{upstream} answered {}: it has no HTTP+SSE stream. Check the URL and the type.",
                reply.status
            )
        }
        Ok(Err(reply)) => bail!(failure::of_reply(upstream, &reply)),
        Err(error) => bail!(failure::of_transport(upstream, &error)),
    };
    let path = resolve_path(&upstream.target(), &url);
    if !entry.messages_paths().contains(&path) {
        let path = upstream.printable(&path);
        bail!("{upstream} takes messages at an unusual path. Set \"messagesPath\": {path:?}.");
    }
    Ok(())
}

/// The path of `url`, which may be relative to `base`. `target.lua` has the same rule.
fn resolve_path(base: &str, url: &str) -> String {
    let (base, path) = (http::split_target(base).0, http::split_target(url).0);
    match path.split_once("://") {
        Some((_, rest)) => format!("/{}", rest.split_once('/').unwrap_or_default().1),
        None if path.is_empty() => base.to_owned(),
        None if path.starts_with('/') => path.to_owned(),
        None => format!("{}/{path}", base.rsplit_once('/').unwrap_or_default().0),
    }
}

fn lay_out(rows: &[[String; 6]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..HEADINGS.len()).filter_map(width).collect();
    let line = |row: &[String; 6]| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
