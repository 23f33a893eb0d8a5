//! Servers of the official TypeScript SDKs, each on one path, over http and https.

use std::process::Command;

use serde_json::Value;
use support::Request;
use support::sdk::{Era, Server, ServerKind};

use crate::command::mcp_bridge;
use crate::tls::{Ca, TlsPort, certificate_for};

pub const PATHS: [&str; 3] = ["/", "/mcp", "/api/v1"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

pub struct SdkServer {
    pub tls: TlsPort,
    server: Server,
    ca: Ca,
    path: &'static str,
}

impl SdkServer {
    /// Every other path answers 404.
    pub fn start(era: Era, path: &'static str) -> Self {
        let server = Server::start_with(ServerKind::RecordingTs(era), &["--path", path]);
        let ca = Ca::new("Private CA");
        Self {
            tls: TlsPort::start(&ca, certificate_for("localhost"), server.port()),
            server,
            ca,
            path,
        }
    }

    pub fn authority(&self, scheme: Scheme) -> String {
        match scheme {
            Scheme::Http => format!("127.0.0.1:{}", self.server.port()),
            Scheme::Https => format!("localhost:{}", self.tls.port),
        }
    }

    pub fn url(&self, scheme: Scheme) -> String {
        let name = if scheme == Scheme::Https { "https" } else { "http" };
        format!("{name}://{}{}", self.authority(scheme), self.path)
    }

    /// The command, pointed at this server.
    pub fn command(&self, subcommand: &str, scheme: Scheme) -> Command {
        let mut command = mcp_bridge(subcommand, &self.url(scheme));
        if scheme == Scheme::Https {
            command.arg("--ca").arg(self.ca.file());
        }
        command
    }

    /// The tool, arguments and headers of each run since the last call.
    pub fn take_runs(&self) -> Vec<Value> {
        let runs = Request::new(self.server.port(), "POST", "/take-runs").body("").send().json();
        runs.as_array().unwrap().clone()
    }
}

pub fn url_of(upstream: &support::Upstream, path: &str) -> String {
    format!("http://127.0.0.1:{}{path}", upstream.port())
}
