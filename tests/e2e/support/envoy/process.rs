//! Launching and stopping the Envoy binary.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::config::{ADMIN_PORT, EnvoyConfig};
use crate::{Request, repository_root, wait_for};

/// Runs until the test process closes its pipe, so that not even a killed run leaves an Envoy behind.
const WATCHDOG: &str = r#"trap '' INT TERM; read -r _; kill -9 "$0"; rm -rf "$1""#;

pub struct Process {
    envoy: Child,
    watchdog: Child,
    folder: PathBuf,
}

impl Process {
    /// Returns once Envoy serves, or with its log once it has exited.
    pub fn start(config: &EnvoyConfig, ports: &BTreeMap<u16, u16>) -> Result<Self, String> {
        let folder = scratch_folder();
        fs::write(folder.join("envoy.json"), config.render(ports)).unwrap();
        let binary = binary();
        let envoy = Command::new(&binary)
            .current_dir(repository_root())
            .arg("--config-path")
            .arg(folder.join("envoy.json"))
            .args(["--concurrency", &config.workers.to_string(), "--disable-hot-restart"])
            .args(["--log-level", "warn", "--component-log-level"])
            .arg(format!("wasm:{}", config.log_level))
            .args(["--file-flush-interval-msec", "100"])
            .args(config.arguments())
            .stdin(Stdio::null())
            .stdout(File::create(folder.join("stdout")).unwrap())
            .stderr(File::create(folder.join("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| {
                panic!("cannot run {}: {error}. Run `make setup`, or set ENVOY.", binary.display())
            });
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, &envoy.id().to_string()])
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut process = Self { envoy, watchdog, folder };
        let serving = wait_for("Envoy to start", || match process.exit_status() {
            Some(_) => Some(false),
            None => is_ready(ports[&ADMIN_PORT]).then_some(true),
        });
        if serving { Ok(process) } else { Err(process.read("stderr")) }
    }

    pub fn pid(&self) -> u32 {
        self.envoy.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.envoy.try_wait().unwrap();
        if status.is_some() {
            // The id is free for another process now.
            let _ = self.watchdog.kill();
        }
        status
    }

    pub fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(stream)).unwrap()).into_owned()
    }

    pub fn kill(&mut self) {
        for child in [&mut self.watchdog, &mut self.envoy] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn binary() -> PathBuf {
    match std::env::var_os("ENVOY").map(PathBuf::from) {
        // A bare name is looked up in PATH.
        Some(name) if name.components().count() == 1 => name,
        Some(path) => repository_root().join(path),
        None => repository_root().join(".tools/envoy/1.40.2/envoy"),
    }
}

fn scratch_folder() -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    let folder = std::env::temp_dir().join(format!("mcp-bridge-{}-{number}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn is_ready(admin_port: u16) -> bool {
    // The port opens before the configuration is accepted, so a connection may end unanswered.
    TcpStream::connect(("127.0.0.1", admin_port)).is_ok_and(|socket| {
        let mut connection = crate::Connection::over(socket);
        connection.write(Request::new(admin_port, "GET", "/ready").to_bytes());
        connection.try_response().is_some_and(|response| response.status == 200)
    })
}
