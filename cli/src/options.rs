//! The command line. Each option is also an environment variable, which is how `make` and Compose
//! pass it.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser};
use ureq::http::HeaderName;

/// Checks MCP servers, and puts Envoy and the bridge in front of them.
#[derive(Parser)]
#[command(name = "mcp-bridge", version = mcp_bridge::VERSION)]
pub enum Command {
    /// Serve a server at /mcp, or each server of a file at /<name>/mcp, to clients of every revision
    Run {
        #[command(flatten)]
        gateway: GatewayOptions,
        /// The Envoy binary
        #[arg(long, env = "ENVOY", default_value = "envoy", value_name = "FILE")]
        envoy: PathBuf,
    },
    /// Say what each server is, and what each kind of client gains or loses through the bridge
    Check(ServerOptions),
    /// Print the Envoy config of `run` as one file, with no credential in it
    Config(GatewayOptions),
    /// Print the file of servers with the gateway's URLs, for clients to use
    ClientConfig(GatewayOptions),
    /// Check the bridge's settings with the module's own parser
    Validate {
        /// A JSON file, or - for standard input
        file: PathBuf,
    },
    /// Succeed if a running gateway is ready for clients
    Ready(AdminOptions),
}

#[derive(Args)]
pub struct ServerOptions {
    /// The MCP endpoint of one server, such as https://mcp.example.com/api/v1
    // Parsed later, because clap would repeat a refused URL, with any password in it.
    #[arg(env = "UPSTREAM", hide_env_values = true, value_name = "URL")]
    pub upstream: Option<String>,
    /// A file of servers, as Claude Code, Cursor or VS Code writes it
    #[arg(long, env = "SERVERS", value_name = "FILE")]
    pub servers: Option<PathBuf>,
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
    /// The gateway as clients name it, such as https://mcp.example.com
    #[arg(long, env = "PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<String>,
    #[command(flatten)]
    pub admin: AdminOptions,
    /// The origins of the web pages that may connect; all others are refused
    #[arg(long, env = "ALLOWED_ORIGINS", value_delimiter = ',', value_name = "ORIGINS")]
    pub allowed_origins: Vec<String>,
    /// Speak TLS to clients, with the certificate chain in this PEM file
    #[arg(long, env = "TLS_CERT", requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long, env = "TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    #[command(flatten)]
    pub jwt: JwtOptions,
    /// Let anyone who reaches LISTEN use the servers with your credentials
    #[arg(long, env = "ALLOW_UNAUTHENTICATED", value_parser = BoolishValueParser::new())]
    pub allow_unauthenticated: bool,
    /// A Wasm module to use in place of the one inside this command
    #[arg(long, env = "BRIDGE_MODULE", value_name = "FILE")]
    pub module: Option<PathBuf>,
}

#[derive(Args)]
pub struct AdminOptions {
    /// Where /ready, /stats and /stats/prometheus are served
    #[arg(long = "admin", env = "ADMIN", default_value = "127.0.0.1:9901", value_name = "IP:PORT")]
    pub address: SocketAddr,
}

#[derive(Args)]
pub struct JwtOptions {
    /// Demand of each client a JWT from this OAuth authorization server
    #[arg(long, env = "JWT_ISSUER", value_name = "URL")]
    pub jwt_issuer: Option<String>,
    /// The issuer's keys (JWKS), in place of those that its metadata names
    #[arg(long, env = "JWT_KEYS", requires = "jwt_issuer", value_name = "URL|FILE")]
    pub jwt_keys: Option<String>,
    /// An audience to accept for every server, besides each server's own URL
    #[arg(long, env = "JWT_AUDIENCE", requires = "jwt_issuer", value_name = "TEXT")]
    pub jwt_audience: Option<String>,
    /// Trust the certificates in this PEM file for the issuer, in place of the system's
    #[arg(long, env = "JWT_CA", requires = "jwt_issuer", value_name = "FILE")]
    pub jwt_ca: Option<PathBuf>,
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
