//! The command line. Each option is also an environment variable, which is how `make` and Compose
//! pass it.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser};
use ureq::http::HeaderName;

/// Checks an MCP server, and puts Envoy and the bridge in front of it.
#[derive(Parser)]
#[command(name = "mcp-bridge")]
pub enum Command {
    /// Serve a server to clients of every revision, at /mcp
    Run {
        #[command(flatten)]
        gateway: GatewayOptions,
        /// The Envoy binary
        #[arg(long, env = "ENVOY", default_value = "envoy", value_name = "FILE")]
        envoy: PathBuf,
    },
    /// Say what a server is, and what each kind of client gains or loses through the bridge
    Check(ServerOptions),
    /// Print the Envoy config that `run` uses
    Config(GatewayOptions),
    /// Check the bridge's settings with the module's own parser
    Validate {
        /// A JSON file, or - for standard input
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct ServerOptions {
    /// The server's MCP endpoint, such as https://mcp.example.com/api/v1
    // Parsed later, because clap would repeat a refused URL, with any password in it.
    #[arg(env = "UPSTREAM", hide_env_values = true, value_name = "URL")]
    pub upstream: String,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, env = "UPSTREAM_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Send the server the token in this file, or else the one in the variable UPSTREAM_TOKEN
    #[arg(long, env = "UPSTREAM_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The token's header; in Authorization it follows "Bearer "
    #[arg(
        long,
        env = "UPSTREAM_TOKEN_HEADER",
        default_value = "authorization",
        value_name = "NAME"
    )]
    pub token_header: HeaderName,
    /// The clientInfo names of clients that probe but cannot fall back to `initialize`
    #[arg(long, env = "MODERN_ONLY_CLIENTS", value_delimiter = ',', value_name = "NAMES")]
    pub modern_only_clients: Vec<String>,
    /// A JSON file of the bridge's settings, which override the generated ones
    #[arg(long, env = "SETTINGS", value_name = "FILE")]
    pub settings: Option<PathBuf>,
}

#[derive(Args)]
pub struct GatewayOptions {
    #[command(flatten)]
    pub server: ServerOptions,
    /// Where clients connect
    #[arg(long, env = "LISTEN", default_value = "127.0.0.1:10000", value_name = "IP:PORT")]
    pub listen: SocketAddr,
    /// Where Envoy's admin interface listens
    #[arg(long, env = "ADMIN", default_value = "127.0.0.1:9901", value_name = "IP:PORT")]
    pub admin: SocketAddr,
    /// The origins of the web pages that may connect; all others are refused
    #[arg(long, env = "ALLOWED_ORIGINS", value_delimiter = ',', value_name = "ORIGINS")]
    pub allowed_origins: Vec<String>,
    /// The bridge's Wasm module
    #[arg(
        long,
        env = "BRIDGE_MODULE",
        default_value = "dist/mcp_bridge.wasm",
        value_name = "FILE"
    )]
    pub module: PathBuf,
}

impl Command {
    /// Exits with the usage if the arguments are wrong.
    pub fn from_arguments() -> Self {
        let parser =
            Self::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable));
        Self::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

/// Compose passes an option that is not set as an empty variable.
fn ignore_empty_variable(argument: Arg) -> Arg {
    match argument.get_env().and_then(env::var_os) {
        Some(value) if value.is_empty() => argument.env(None),
        _ => argument,
    }
}
