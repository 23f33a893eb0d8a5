//! `run`: says what is about to be served, and then becomes Envoy.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::options::GatewayOptions;
use crate::server::Server;
use crate::upstream::Upstream;
use crate::{envoy_config, report, settings, token};

pub fn run(options: &GatewayOptions, envoy: &Path) -> Result<Infallible> {
    let upstream = Upstream::new(&options.server)?;
    let settings = settings::for_gateway(&upstream, options)?;
    let config = envoy_config::build(&upstream, options, &settings)?;
    ensure!(
        options.module.is_file(),
        "There is no module at {}. Run `make build`, or name it in BRIDGE_MODULE.",
        options.module.display()
    );
    for (address, variable) in [(options.listen, "LISTEN"), (options.admin, "ADMIN")] {
        TcpListener::bind(address).with_context(|| {
            format!("Set {variable} to another address; cannot listen on {address}")
        })?;
    }

    // The server may come up later, or want each client's own token, so a failure only warns.
    match Server::inspect(&upstream) {
        Ok(server) => {
            eprintln!("{}", report::summary(&upstream, &server));
            let has_remedy = settings["translate"] != "when_needed"
                || settings.get("modern_only_clients").is_some();
            if server.refuses_probes() && !has_remedy {
                eprintln!("{}", report::PINNED_CLIENT_REMEDY);
            }
        }
        Err(failure) => eprintln!("Warning: {failure}"),
    }
    let mut listen = options.listen;
    if upstream.token.is_some() && !listen.ip().is_loopback() {
        eprintln!("Warning: anyone who can reach {listen} uses the server with your token.");
    }
    if listen.ip().is_unspecified() {
        listen.set_ip(if listen.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    eprintln!("Starting Envoy. Point clients at http://{listen}/mcp. Ctrl-C stops it.");

    let mut command = Command::new(envoy);
    command
        .args(["--disable-hot-restart", "--concurrency", "2", "--file-flush-interval-msec", "200"])
        .args(["--log-level", "error", "--component-log-level", "wasm:warn"])
        .args(["--config-yaml", &config.to_string()]);
    if let Some(token) = &upstream.token {
        command.env(token::VARIABLE, token.secret());
    }
    // With no process in between, signals reach Envoy and its exit status is ours.
    Err(command.exec())
        .with_context(|| format!("Set ENVOY to an Envoy binary; cannot run {}", envoy.display()))
}
