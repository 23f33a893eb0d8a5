//! A file of servers in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{BINARY, isolated};

pub struct ServersFile {
    pub folder: TempDir,
}

impl ServersFile {
    pub fn new(servers: &Value) -> Self {
        Self::with_text(&text_of(servers))
    }

    pub fn with_text(text: &str) -> Self {
        let this = Self { folder: TempDir::new().unwrap() };
        this.write("mcp.json", text);
        this
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("mcp.json")
    }

    /// Writes a file beside it, or the file itself.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    pub fn save_in_place(&self, servers: &Value) {
        self.write("mcp.json", &text_of(servers));
    }

    pub fn save_by_rename(&self, servers: &Value) {
        fs::rename(self.write("partial", &text_of(servers)), self.path()).unwrap();
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = isolated(BINARY);
        command.args([subcommand, "--servers"]).arg(self.path());
        command
    }
}

/// One line for each entry.
fn text_of(servers: &Value) -> String {
    let line = |(name, entry)| format!("  {}: {entry}", json!(name));
    let lines: Vec<_> = servers.as_object().unwrap().iter().map(line).collect();
    format!("{{\"mcpServers\": {{\n{}\n}}}}\n", lines.join(",\n"))
}
