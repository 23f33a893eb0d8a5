//! The `mcp-bridge` command: checks MCP servers, and puts Envoy and the bridge in front of them.

#![deny(unsafe_code, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod certificates;
mod entry;
mod envoy_config;
mod failure;
mod files;
mod gateway;
mod http_client;
mod issuer;
mod module;
mod options;
mod report;
mod run;
mod secret;
mod server;
mod servers_file;
mod settings;
mod table;
mod token;
mod upstream;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use entry::Entry;
use files::Files;
use gateway::Gateway;
use options::{Command, GatewayOptions, ServerOptions};
use server::Server;

fn main() -> ExitCode {
    match execute(Command::from_arguments()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Run { gateway, envoy } => run::run(&Gateway::new(gateway)?, &envoy),
        Command::Check(options) => check(&options),
        Command::Config(options) => {
            let gateway = Gateway::new(options)?;
            let snapshot = gateway.read(&mut Files::default())?;
            snapshot.notes.iter().for_each(|note| say(note));
            let module = module::for_printed_config(gateway.options.module.as_deref())?;
            print(&envoy_config::printed(&gateway, &snapshot, &module)?)
        }
        Command::ClientConfig(options) => client_config(&options),
        Command::Validate { file } => {
            settings::read(&file)?;
            print("The settings are valid.\n")
        }
        Command::Ready(admin) => run::check_ready(admin.address),
    }
}

fn check(options: &ServerOptions) -> Result<()> {
    let (mut files, shared) = (Files::default(), settings::shared(options, &[])?);
    let Some(file) = gateway::servers_file(options, &mut files)? else {
        let Entry { upstream, .. } = Entry::from_options(options, &mut files)?;
        let settings = settings::for_one(&shared, &upstream);
        return print(&report::full(&upstream, &Server::inspect(&upstream)?, &settings));
    };
    let settings = settings::for_gateway_of_many(&shared, &file.entries)?;
    file.notes.iter().for_each(|note| say(note));
    let table = table::inspect_all(&file.entries, &settings);
    print(&table.text)?;
    ensure!(table.unusable == 0, "{} of {} cannot be used.", table.unusable, file.entries.len());
    Ok(())
}

fn client_config(options: &GatewayOptions) -> Result<()> {
    let file = gateway::servers_file(&options.server, &mut Files::default())?;
    let file = file.context("Set SERVERS to a file of servers.")?;
    file.notes.iter().for_each(|note| say(note));
    print(&format!("{:#}\n", file.for_clients(&gateway::public_url(options)?)))
}

fn print(output: &str) -> Result<()> {
    io::stdout().write_all(output.as_bytes()).context("Cannot write the output")
}

/// Unlike `eprintln!`, it survives a closed terminal, after which `run` must still stop Envoy.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
