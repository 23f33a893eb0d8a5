//! `run`: starts Envoy, reloads it when a file changes, and stops it without cutting a call.

mod envoy;
mod shutdown;
mod xds;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::files::Files;
use crate::gateway::{self, Gateway, Snapshot};
use crate::server::Server;
use crate::{report, say};
use envoy::Envoy;
use shutdown::Signals;
use xds::Xds;

/// How often the files are read. A change counts once it has stood for this long.
const POLL: Duration = Duration::from_millis(250);

pub fn run(gateway: &Gateway, envoy_binary: &Path) -> Result<()> {
    let mut files = Files::default();
    let snapshot = gateway.read(&mut files)?;
    gateway.check_exposure(&snapshot)?;
    let options = &gateway.options;
    for (address, variable) in [(options.listen, "LISTEN"), (options.admin.address, "ADMIN")] {
        TcpListener::bind(address).with_context(|| {
            format!("Set {variable} to another address; cannot listen on {address}")
        })?;
    }
    announce(gateway, &snapshot);

    let signals = Signals::catch()?;
    let mut xds = Xds::write(gateway, &snapshot)?;
    let mut envoy = Envoy::start(envoy_binary, &xds.bootstrap(), xds.admin_socket())?;
    while !envoy.is_ready() {
        envoy.check_running()?;
        if signals.wants_stop() {
            return Ok(());
        }
        thread::sleep(POLL / 10);
    }
    ensure!(envoy.updates()?.refused == 0, "Envoy refused the config. {}", xds::HOW_TO_SEE_WHY);

    let mut was_changing = false;
    while !signals.wants_stop() {
        thread::sleep(POLL);
        envoy.check_running()?;
        // A file that is saved in place is empty or cut short for a moment.
        let is_changing = files.refresh();
        if was_changing && !is_changing {
            match reload(gateway, &mut files, &mut xds, &envoy) {
                Ok(summary) => say(&summary),
                Err(error) => {
                    say(&format!("Not reloaded; the old config stays in force. {error:#}"))
                }
            }
        }
        was_changing = is_changing;
    }
    shutdown::finish_open_calls(&envoy, &signals)
}

pub fn check_ready(admin: SocketAddr) -> Result<()> {
    let url = format!("http://{}/ready", gateway::reachable(admin));
    let request = ureq::get(&url).config().proxy(None).timeout_global(Some(Duration::from_secs(2)));
    request.build().call().with_context(|| format!("The gateway at {url} is not ready"))?;
    Ok(())
}

fn reload(gateway: &Gateway, files: &mut Files, xds: &mut Xds, envoy: &Envoy) -> Result<String> {
    let snapshot = gateway.read(files)?;
    gateway.check_exposure(&snapshot)?;
    xds.update(gateway, &snapshot, envoy)?;
    snapshot.notes.iter().for_each(|note| say(note));
    Ok(format!("Reloaded. Servers: {}.", snapshot.entries.len()))
}

fn announce(gateway: &Gateway, snapshot: &Snapshot) {
    snapshot.notes.iter().for_each(|note| say(note));
    let url = &gateway.public_url;
    if gateway.has_servers_file() {
        // None is inspected here, because one that is slow would hold up the others.
        for entry in &snapshot.entries {
            say(&format!("{url}{} leads to {}", entry.path(), entry.upstream));
        }
        say("Starting Envoy. It follows changes to the file. Ctrl-C stops it.");
        return;
    }
    for upstream in snapshot.entries.iter().map(|entry| &entry.upstream) {
        // The server may come up later, or want each client's own token, so a failure only warns.
        match Server::inspect(upstream) {
            Ok(server) => {
                say(&report::summary(upstream, &server));
                let has_remedy = !report::is_when_needed(&snapshot.settings["translate"])
                    || snapshot.settings.get("modern_only_clients").is_some();
                if server.refuses_probes() && !has_remedy {
                    say(report::PINNED_CLIENT_REMEDY);
                }
            }
            Err(failure) => say(&format!("Warning: {failure}")),
        }
    }
    say(&format!("Starting Envoy. Point clients at {url}/mcp. Ctrl-C stops it."));
}
