//! The Envoy process, and its admin interface.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::process::{self, Pid, Signal};

const WHERE_TO_GET: &str = "\
Set ENVOY to an Envoy binary, release 1.36 or later, or put `envoy` in PATH. To get one, see
https://www.envoyproxy.io/docs/envoy/latest/start/install or https://github.com/envoyproxy/envoy/releases.";

const ADMIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it ends the process.
pub struct Envoy {
    process: Child,
    admin_socket: PathBuf,
}

/// How many xDS files Envoy has read since its start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Updates {
    pub accepted: u64,
    pub refused: u64,
}

impl Envoy {
    pub fn start(binary: &Path, bootstrap: &Path, admin_socket: PathBuf) -> Result<Self> {
        let mut command = Command::new(binary);
        command
            .args([
                "--disable-hot-restart",
                "--concurrency",
                "2",
                "--file-flush-interval-msec",
                "200",
            ])
            // At the level of warnings Envoy prints a config that it refuses, credentials included.
            .args(["--log-level", "error", "--component-log-level", "wasm:warn"])
            .arg("--config-path")
            .arg(bootstrap)
            .stdin(Stdio::null())
            // Ctrl-C goes to a whole process group, and would end Envoy at once.
            .process_group(0);
        let end_with_parent = || Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        #[expect(unsafe_code, reason = "only the child itself can ask to end with its parent")]
        unsafe {
            command.pre_exec(end_with_parent);
        }
        match command.spawn() {
            Ok(process) => Ok(Self { process, admin_socket }),
            Err(error) => bail!("Cannot run {}: {error}.\n{WHERE_TO_GET}", binary.display()),
        }
    }

    pub fn check_running(&mut self) -> Result<()> {
        match self.process.try_wait()? {
            Some(status) => bail!("Envoy has ended, with {status}."),
            None => Ok(()),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.request("GET", "/ready").is_ok_and(|state| state.trim() == "LIVE")
    }

    pub fn updates(&self) -> Result<Updates> {
        let stats = self.stats(
            r"^(cluster_manager\.cds|extension_config_discovery|http\.mcp\.rds|sds)\..*update_(success|rejected|failure)$",
        )?;
        let sum = |is_success: bool| {
            let matching = stats.iter().filter(|(name, _)| name.ends_with("success") == is_success);
            matching.map(|(_, value)| value).sum()
        };
        Ok(Updates { accepted: sum(true), refused: sum(false) })
    }

    /// The counters and gauges whose names match `regex`.
    pub fn stats(&self, regex: &str) -> Result<Vec<(String, u64)>> {
        let filter = utf8_percent_encode(regex, NON_ALPHANUMERIC);
        let text = self.request("GET", &format!("/stats?filter={filter}"))?;
        let parse = |line: &str| {
            let (name, value) = line.rsplit_once(": ")?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        Ok(text.lines().filter_map(parse).collect())
    }

    /// The body of the reply, which the admin interface always sends in chunks.
    pub fn request(&self, method: &str, path: &str) -> Result<String> {
        let exchange = || -> io::Result<String> {
            let mut socket = UnixStream::connect(&self.admin_socket)?;
            socket.set_read_timeout(Some(ADMIN_TIMEOUT))?;
            let head =
                format!("{method} {path} HTTP/1.1\r\nhost: envoy\r\nconnection: close\r\n\r\n");
            socket.write_all(head.as_bytes())?;
            let reply = io::read_to_string(socket)?;
            let chunks = reply.split_once("\r\n\r\n").unwrap_or_default().1;
            io::read_to_string(chunked_transfer::Decoder::new(chunks.as_bytes()))
        };
        exchange().context("Envoy's admin interface does not answer")
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        // Not a kill, so that Envoy writes the end of its access log.
        if let Ok(None) = self.process.try_wait() {
            let _ = process::kill_process(Pid::from_child(&self.process), Signal::TERM);
            let _ = self.process.wait();
        }
    }
}
