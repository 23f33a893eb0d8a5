//! A real Envoy process that runs the built module.

mod config;
mod process;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub use config::{EnvoyConfig, LISTENER_PORT, Mode, UPSTREAM_PORT, read_yaml};
use process::Process;
use serde_json::Value;

use crate::{Client, wait_for, wait_until};

/// What a trap, a panic or a crash leaves in the log.
const FAULT_MARKS: [&str; 7] = [
    "panicked at",
    "Uncaught RuntimeError",
    "Uncaught RangeError",
    "in-VM backtrace",
    "Wasm VM failed",
    "Caught Segmentation fault",
    "assert failure",
];

/// Envoy with two workers, which take new connections in balance.
///
/// Dropping it kills the process, and fails the test if Envoy died or logged a trap.
pub struct Envoy {
    config: EnvoyConfig,
    ports: BTreeMap<u16, u16>,
    process: Mutex<Process>,
}

impl Envoy {
    /// Starts Envoy and waits until it serves.
    #[track_caller]
    pub fn start(config: EnvoyConfig) -> Self {
        match Self::try_start(config) {
            Ok(envoy) => envoy,
            Err(log) => panic!("Envoy did not start:\n{log}"),
        }
    }

    /// Like [`Envoy::start`], but returns the log if Envoy refuses the configuration.
    pub fn try_start(config: EnvoyConfig) -> Result<Self, String> {
        let ports = config.assign_ports();
        let process = Mutex::new(Process::start(&config, &ports)?);
        Ok(Self { config, ports, process })
    }

    /// Kills Envoy and starts a new one on the same ports. The log starts afresh.
    pub fn restart(&self) {
        self.assert_healthy();
        let mut process = self.process.lock().unwrap();
        process.kill();
        *process = Process::start(&self.config, &self.ports)
            .unwrap_or_else(|log| panic!("Envoy did not restart:\n{log}"));
    }

    /// A second process with the same configuration and upstreams, on ports of its own.
    pub fn replica(&self) -> Self {
        Self::start(self.config.clone())
    }

    /// The port of the listener.
    pub fn port(&self) -> u16 {
        self.port_for(LISTENER_PORT)
    }

    /// The real port that stands for `configured`, a port in the configuration.
    pub fn port_for(&self, configured: u16) -> u16 {
        self.ports[&configured]
    }

    /// The URL of `path` on the listener, for SDK clients.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port())
    }

    /// A raw client for `/mcp` on the listener.
    pub fn client(&self) -> Client {
        Client::new(self.port())
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().unwrap().pid()
    }

    /// The most memory that the process has had resident, in MiB.
    pub fn peak_mib(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim().trim_end_matches(" kB").parse::<usize>().unwrap() / 1024
    }

    /// Envoy's own log: warnings, and the module's lines from `info` up.
    pub fn log(&self) -> String {
        self.process.lock().unwrap().read("stderr")
    }

    /// Waits for a line of the log that holds `text`, and returns the line.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in Envoy's log"), || {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned)
        })
    }

    /// The access log's entries so far. Envoy writes them a moment after each response.
    pub fn access_log(&self) -> Vec<Value> {
        let text = self.process.lock().unwrap().read("stdout");
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn admin_client(&self) -> Client {
        Client::new(self.port_for(config::ADMIN_PORT))
    }

    /// The body of a GET on the admin interface, such as `/stats/prometheus`.
    pub fn admin(&self, path: &str) -> String {
        let response = self.admin_client().at(path).request("GET").send();
        assert_eq!(response.status, 200, "{response:?}");
        response.text()
    }

    /// Every counter and gauge in use, without the `wasmcustom.` prefix of the bridge's own.
    pub fn stats(&self) -> BTreeMap<String, u64> {
        let entry = |line: &str| {
            let (name, value) = line.rsplit_once(": ")?;
            Some((name.trim_start_matches("wasmcustom.").to_owned(), value.parse().ok()?))
        };
        self.admin("/stats?usedonly").lines().filter_map(entry).collect()
    }

    /// The sum of the stat `name` and of those under `name.`; zero if there is none yet.
    pub fn stat(&self, name: &str) -> u64 {
        let parent = format!("{name}.");
        let matches = |key: &str| key == name || key.starts_with(&parent);
        self.stats().iter().filter(|(key, _)| matches(key)).map(|(_, value)| value).sum()
    }

    /// Waits until [`Envoy::stat`] equals `value`.
    #[track_caller]
    pub fn wait_for_stat(&self, name: &str, value: u64) {
        wait_until(&format!("{name} to be {value}"), || self.stat(name) == value);
    }

    /// Fails the test if Envoy died or logged a trap. In a failing test, prints the log instead.
    pub fn assert_healthy(&self) {
        let log = self.log();
        let exit = self.process.lock().unwrap().exit_status();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- Envoy ({:?}, exit {exit:?}) logged:\n{tail}", Mode::current());
            return;
        }
        assert!(exit.is_none(), "Envoy died with {exit:?}:\n{log}");
        let has_trapped = FAULT_MARKS.iter().any(|mark| log.contains(mark));
        assert!(self.config.may_trap || !has_trapped, "Envoy logged a trap:\n{log}");
    }

    /// Whether the process still runs and has logged no trap.
    pub(crate) fn is_healthy(&self) -> bool {
        let log = self.log();
        self.process.lock().unwrap().exit_status().is_none()
            && !FAULT_MARKS.iter().any(|mark| log.contains(mark))
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        if !self.process.is_poisoned() {
            self.assert_healthy();
        }
    }
}
