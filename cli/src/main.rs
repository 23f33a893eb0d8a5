//! The `mcp-bridge` command: checks an MCP server, and puts Envoy and the bridge in front of it.

#![deny(unsafe_code, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod envoy_config;
mod failure;
mod http_client;
mod options;
mod report;
mod run;
mod server;
mod settings;
mod token;
mod upstream;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};

use options::Command;
use server::Server;
use upstream::Upstream;

fn main() -> ExitCode {
    match execute(Command::from_arguments()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    let output = match command {
        Command::Run { gateway, envoy } => match run::run(&gateway, &envoy)? {},
        Command::Check(options) => {
            let upstream = Upstream::new(&options)?;
            let settings = settings::for_server(&upstream, &options, &[])?;
            report::full(&upstream, &Server::inspect(&upstream)?, &settings)
        }
        Command::Config(gateway) => {
            let upstream = Upstream::new(&gateway.server)?;
            let settings = settings::for_gateway(&upstream, &gateway)?;
            envoy_config::to_yaml(&upstream, &envoy_config::build(&upstream, &gateway, &settings)?)?
        }
        Command::Validate { file } => {
            settings::read(&file)?;
            "The settings are valid.\n".to_owned()
        }
    };
    io::stdout().write_all(output.as_bytes()).context("Cannot write the output")
}
