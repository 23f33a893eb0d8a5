//! The `mcp-bridge` command and its make targets, with real Envoy and servers on loopback.

mod authentication;
mod authorization_server;
mod check;
mod command;
mod container;
mod failures;
mod file_format;
mod installed;
mod make;
mod many_servers;
mod neighbours;
mod options;
mod reload;
mod run;
mod second_hop;
mod servers;
mod servers_file;
mod settings;
mod shutdown;
mod tls;
mod token;
