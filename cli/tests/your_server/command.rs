//! Runs the command: to its end, or as a gateway that lives as long as its handle.

use std::fs::Permissions;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process_group};
use support::{Client, Request, free_port, repository_root, wait_for, wait_until};
use tempfile::{NamedTempFile, TempDir};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-bridge");

pub fn envoy() -> String {
    let installed = || repository_root().join(".tools/envoy/1.40.2/envoy").display().to_string();
    env::var("ENVOY").unwrap_or_else(|_| installed())
}

/// A program in the repository's root, which none of the caller's own options reach.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository_root()).env_clear().env("ENVOY", envoy());
    command.env("PATH", env::var_os("PATH").unwrap());
    command.env("XDG_DATA_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn mcp_bridge(subcommand: &str, argument: &str) -> Command {
    let mut command = isolated(BINARY);
    command.args([subcommand, argument]);
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a command that must fail says.
#[track_caller]
pub fn failure_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap().trim_end().to_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

pub fn file_with(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

/// Ends the process group once its pipe closes, so that not even a killed run leaves an Envoy behind.
const WATCHDOG: &str = "trap '' INT TERM; read -r _; kill -9 -$0 2>/dev/null";

pub struct Gateway {
    pub port: u16,
    pub admin_port: u16,
    process: Child,
    watchdog: Child,
    log: NamedTempFile,
    /// The command's TMPDIR.
    pub temporary: TempDir,
}

impl Gateway {
    /// Gives the command free ports, and waits until it serves.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let (port, admin_port) = (free_port(), free_port());
        command.env("LISTEN", format!("127.0.0.1:{port}"));
        Self::start_on(command.env("ADMIN", format!("127.0.0.1:{admin_port}")), port, admin_port)
    }

    #[track_caller]
    pub fn start_on(command: &mut Command, port: u16, admin_port: u16) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || fs::File::options().append(true).open(&log).unwrap();
        command.process_group(0).stdin(Stdio::null()).stdout(sink()).stderr(sink());
        let temporary = TempDir::new().unwrap();
        fs::set_permissions(&temporary, Permissions::from_mode(0o777)).unwrap();
        let process = command.env("TMPDIR", temporary.path()).spawn().unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, &process.id().to_string()])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut gateway = Self { port, admin_port, process, watchdog, log, temporary };
        wait_until("the gateway to start", || {
            assert_eq!(gateway.process.try_wait().unwrap(), None, "the gateway ended");
            gateway.is_ready()
        });
        gateway
    }

    fn is_ready(&self) -> bool {
        let url = format!("http://127.0.0.1:{}/ready", self.admin_port);
        // The admin port is asked second, because the command binds it for a moment before Envoy does.
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
            && ureq::get(url).config().proxy(None).build().call().is_ok()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port)
    }

    pub fn client(&self) -> Client {
        Client::new(self.port)
    }

    /// All that the command and Envoy have written, the access log included.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The client of one entry of the file of servers.
    pub fn client_of(&self, name: &str) -> Client {
        self.client().at(&format!("/{name}/mcp"))
    }

    /// Does something to a file, and gives what the command says of it.
    #[track_caller]
    pub fn reload_after(&self, change: impl FnOnce()) -> String {
        let outcomes = || -> Vec<String> {
            let is_outcome =
                |line: &&str| line.starts_with("Reloaded") || line.starts_with("Not reloaded");
            self.log().lines().filter(is_outcome).map(String::from).collect()
        };
        let before = outcomes().len();
        change();
        wait_for("a reload", || outcomes().get(before).cloned())
    }

    /// What a process list shows of the command and of Envoy.
    pub fn arguments(&self) -> String {
        [self.process.id(), self.envoy_pid().unwrap()].map(command_line).concat()
    }

    /// Envoy's arguments name its config, which is in this gateway's own folder.
    pub fn envoy_pid(&self) -> Option<u32> {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.find(|pid| command_line(*pid).contains(self.temporary.path().to_str().unwrap()))
    }

    /// To the whole process group, as a terminal sends Ctrl-C.
    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().unwrap()
    }

    pub fn admin(&self, path: &str) -> String {
        let response = Request::new(self.admin_port, "GET", path).send();
        assert_eq!(response.status, 200, "{response:?}");
        response.text()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- The gateway wrote:\n{}", self.log());
        }
        // Waiting closes the watchdog's pipe.
        let _ = self.watchdog.wait();
        let _ = self.process.wait();
    }
}

fn command_line(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}
