//! Starts a peer program and talks to it in lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Generous, because only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn node(script: &str) -> Command {
    interpret(".tools/node/node_modules/node/bin/node", script)
}

pub fn python(mcp_version: &str, script: &str) -> Command {
    python_in(&format!("mcp-{mcp_version}"), script)
}

/// `environment` is the name of its requirements file.
pub fn python_in(environment: &str, script: &str) -> Command {
    interpret(&format!(".tools/python/{environment}/bin/python"), script)
}

pub fn peers_path(relative: &str) -> PathBuf {
    root().join("tests/peers").join(relative)
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .find(|folder| folder.join("tests/peers").is_dir())
        .expect("a checkout")
}

fn interpret(interpreter: &str, script: &str) -> Command {
    let mut command = Command::new(root().join(interpreter));
    command.arg(peers_path(script));
    command
}

pub struct Process {
    child: Child,
    stdin: ChildStdin,
    stdout: Receiver<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; run `make setup`"));
        let (sender, stdout) = mpsc::channel();
        for_each_line(child.stdout.take().expect("piped"), move |line| {
            sender.send(line).ok();
        });
        // Through `eprintln!`, so that the test harness shows it only for a failing test.
        for_each_line(child.stderr.take().expect("piped"), |line| eprintln!("peer: {line}"));
        let stdin = child.stdin.take().expect("piped");
        Self { child, stdin, stdout }
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.stdin, "{line}").expect("the peer has exited");
    }

    pub fn read_line(&self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        self.stdout.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn for_each_line(pipe: impl Read + Send + 'static, handle: impl FnMut(String) + Send + 'static) {
    thread::spawn(move || BufReader::new(pipe).lines().map_while(Result::ok).for_each(handle));
}
