//! SDK servers on loopback.

use std::process::Command;
use std::time::Instant;

use super::process::{PATIENCE, Process, node, python, python_in};
use crate::repository_root;

const HIGH_LEVEL: &str = "servers/high_level.py";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    ModernTs,
    ModernPy,
    /// `ModernTs` with the SDK's stateless legacy fallback.
    DualEraTs,
    /// The Python SDK's high-level server, which keeps sessions for legacy clients.
    DualEraPy,
    /// A legacy server with the tools of `DualEraPy`. Only `make test-clients` installs it.
    FastMcp2,
    /// The same, but dual-era.
    FastMcp4,
    /// A modern server whose tools run as tasks.
    TasksTs,
    /// A legacy server whose tool closes its stream, to be polled.
    PolledTs,
    /// A legacy server that has only HTTP+SSE, at `/sse`.
    HttpSseTs,
    LegacyTs(LegacyMode),
    LegacyPy(LegacyMode),
    /// `@modelcontextprotocol/server-everything`, a legacy server with tools of its own.
    Everything,
    /// A legacy server on the Rust SDK, with `echo` alone. Only `make test-clients` builds it.
    Rmcp,
    /// A server that records each run of a tool.
    RecordingTs(Era),
    RecordingPy(Era),
}

/// The clients that a recording server serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    ModernOnly,
    Dual,
    Legacy,
    LegacyStateless,
}

impl Era {
    pub fn is_modern(self) -> bool {
        matches!(self, Self::ModernOnly | Self::Dual)
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::ModernOnly => &["--era", "modern-only"],
            Self::Dual => &["--era", "dual-era"],
            Self::Legacy => &["--era", "legacy"],
            Self::LegacyStateless => &["--era", "legacy-stateless"],
        }
    }
}

/// Whether a legacy server keeps sessions, and how it replies to a POST.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LegacyMode {
    SessionsSse,
    SessionsJson,
    StatelessSse,
    StatelessJson,
}

impl LegacyMode {
    pub const ALL: [Self; 4] =
        [Self::SessionsSse, Self::SessionsJson, Self::StatelessSse, Self::StatelessJson];

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::SessionsSse => &[],
            Self::SessionsJson => &["--json"],
            Self::StatelessSse => &["--stateless"],
            Self::StatelessJson => &["--stateless", "--json"],
        }
    }
}

impl ServerKind {
    pub const MODERN: [Self; 2] = [Self::ModernTs, Self::ModernPy];

    fn command(self, port: u16) -> Command {
        let (mut command, flags): (_, &[&str]) = match self {
            Self::ModernTs => (node("servers/modern.mjs"), &[]),
            Self::DualEraTs => (node("servers/modern.mjs"), &["--dual-era"]),
            Self::TasksTs => (node("servers/tasks.mjs"), &[]),
            Self::PolledTs => (node("servers/polled.mjs"), &[]),
            Self::HttpSseTs => (node("servers/http-sse.mjs"), &[]),
            Self::ModernPy => (python("2.4.1", "servers/modern.py"), &[]),
            Self::DualEraPy => (python("2.4.1", HIGH_LEVEL), &["--framework", "mcp-2"]),
            Self::FastMcp2 => {
                (python_in("fastmcp-2.14.7", HIGH_LEVEL), &["--framework", "fastmcp-2"])
            }
            Self::FastMcp4 => {
                (python_in("fastmcp-4.2.10", HIGH_LEVEL), &["--framework", "fastmcp-4"])
            }
            Self::LegacyTs(mode) => (node("servers/legacy.mjs"), mode.flags()),
            Self::LegacyPy(mode) => (python("1.30.0", "servers/legacy.py"), mode.flags()),
            Self::Everything => (node("servers/everything.mjs"), &[]),
            Self::Rmcp => {
                (Command::new(repository_root().join(".tools/rmcp/debug/rmcp-server")), &[])
            }
            Self::RecordingTs(era) => (node("servers/recording.mjs"), era.flags()),
            Self::RecordingPy(era) => {
                let release = if era.is_modern() { "2.4.1" } else { "1.30.0" };
                (python(release, "servers/recording.py"), era.flags())
            }
        };
        command.arg(port.to_string()).args(flags);
        command
    }
}

pub struct Server {
    port: u16,
    _process: Process,
}

impl Server {
    /// Starts a server on a free port, and returns once it accepts connections.
    pub fn start(kind: ServerKind) -> Self {
        Self::start_on(kind, 0)
    }

    /// For taking the place of a dropped server, as in a restart, an upgrade or a rollback.
    pub fn start_on(kind: ServerKind, port: u16) -> Self {
        Self::spawn(kind, &mut kind.command(port))
    }

    /// Like `start`, with more of the flags that the peers' README lists.
    pub fn start_with(kind: ServerKind, flags: &[&str]) -> Self {
        Self::spawn(kind, kind.command(0).args(flags))
    }

    /// Stops the server, and starts another on its port.
    pub fn restarted_with(self, kind: ServerKind, flags: &[&str]) -> Self {
        let port = self.port;
        drop(self);
        Self::spawn(kind, kind.command(port).args(flags))
    }

    fn spawn(kind: ServerKind, command: &mut Command) -> Self {
        let process = Process::spawn(command);
        let line = process
            .read_line(Instant::now() + PATIENCE)
            .unwrap_or_else(|error| panic!("{kind:?} did not start: {error}"));
        let port = line.parse().unwrap_or_else(|_| panic!("{kind:?} printed {line:?}, not a port"));
        Self { port, _process: process }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port)
    }
}
