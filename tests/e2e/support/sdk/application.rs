//! The programs in `tests/peers/applications/`, which `make test-clients` installs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Instant;

use serde_json::Value;

use super::process::{PATIENCE, Process, node, peers_path};
use crate::repository_root;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Application {
    McpRemote,
    Inspector,
    LangChain,
    PydanticAi,
    VercelAi,
    Rmcp,
    /// This release of the TypeScript client, on a page in Chromium.
    Browser(&'static str),
}

impl Application {
    /// Runs the program against an MCP endpoint, and returns its report; `None` if it exits without one.
    #[track_caller]
    pub fn run(self, url: &str) -> Option<Value> {
        let home = TemporaryHome::new();
        let process = Process::spawn(self.command(url).env("HOME", &home.0));
        match process.read_line(Instant::now() + PATIENCE) {
            Ok(line) => Some(serde_json::from_str(&line).expect("a report in JSON")),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("{self:?} hung at {url}"),
        }
    }

    fn command(self, url: &str) -> Command {
        let mut command = match self {
            Self::McpRemote => node("applications/mcp-remote.mjs"),
            Self::Inspector => node("applications/inspector.mjs"),
            Self::LangChain => {
                python_in("langchain-mcp-adapters", "applications/langchain_client.py")
            }
            Self::PydanticAi => python_in("pydantic-ai", "applications/pydantic_ai_client.py"),
            Self::VercelAi => node("applications/vercel-ai.mjs"),
            Self::Rmcp => Command::new(repository_root().join(".tools/rmcp/debug/rmcp-client")),
            Self::Browser(_) => node("applications/browser.mjs"),
        };
        command.arg(url);
        if let Self::Browser(release) = self {
            command.arg(release);
        }
        command
    }
}

fn python_in(environment: &str, script: &str) -> Command {
    let mut command =
        Command::new(repository_root().join(format!(".tools/python/{environment}/bin/python")));
    command.arg(peers_path(script));
    command
}

/// Keeps a program from reading or writing the user's own settings and tokens.
struct TemporaryHome(PathBuf);

impl TemporaryHome {
    fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!(
            "mcp-bridge-home-{}-{}",
            std::process::id(),
            MADE.fetch_add(1, Ordering::Relaxed)
        );
        let path = std::env::temp_dir().join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Drop for TemporaryHome {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}
