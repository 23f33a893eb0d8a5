//! The `mcp-bridge` command and its make targets, with real Envoy and servers on loopback.

mod check;
mod command;
mod failures;
mod make;
mod neighbours;
mod options;
mod run;
mod servers;
mod settings;
mod tls;
mod token;
