//! The folder from which Envoy reads its config. It holds credentials, so only its owner can open it.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::envoy::Envoy;
use crate::envoy_config::{self, Dynamic, XdsFile};
use crate::gateway::{Gateway, Snapshot};
use crate::module;

pub const HOW_TO_SEE_WHY: &str =
    "To see why, give the output of `mcp-bridge config` to `envoy --mode validate`.";

const BOOTSTRAP: &str = "bootstrap.json";
const UPDATE_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait for the names of new servers to resolve, past which the others go ahead.
const WARMING_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Xds {
    folder: TempDir,
    /// systemd-tmpfiles removes old files, but not from a folder that is locked.
    _lock: File,
    module: PathBuf,
    in_force: Vec<XdsFile>,
}

impl Xds {
    pub fn write(gateway: &Gateway, snapshot: &Snapshot) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("mcp-bridge-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("Set TMPDIR to a folder that this user can write to")?;
        let module = module::for_run(gateway.options.module.as_deref(), folder.path())?;
        let lock = File::open(&folder)?;
        lock.lock_shared()?;
        let mut this = Self { folder, _lock: lock, module, in_force: Vec::new() };
        let Dynamic { bootstrap, files } = this.config(gateway, snapshot)?;
        this.replace(BOOTSTRAP, &bootstrap)?;
        for file in &files {
            this.replace(&file.name, &json!({"resources": file.resources}))?;
        }
        this.in_force = files;
        Ok(this)
    }

    pub fn bootstrap(&self) -> PathBuf {
        self.folder.path().join(BOOTSTRAP)
    }

    pub fn admin_socket(&self) -> PathBuf {
        self.folder.path().join("admin")
    }

    /// Gives Envoy each file that has changed, one after the other. If it refuses one, it gets the
    /// old ones back.
    pub fn update(&mut self, gateway: &Gateway, snapshot: &Snapshot, envoy: &Envoy) -> Result<()> {
        let files = self.config(gateway, snapshot)?.files;
        let mut replaced = Vec::new();
        for (old, new) in self.in_force.iter().zip(&files).filter(|(old, new)| old != new) {
            replaced.push(old);
            if let Err(error) = self.publish(new, envoy) {
                replaced.into_iter().rev().try_for_each(|old| self.publish(old, envoy))?;
                return Err(error);
            }
        }
        self.in_force = files;
        Ok(())
    }

    fn config(&self, gateway: &Gateway, snapshot: &Snapshot) -> Result<Dynamic> {
        envoy_config::dynamic(
            gateway,
            snapshot,
            &self.module,
            self.folder.path(),
            &self.admin_socket(),
        )
    }

    fn publish(&self, file: &XdsFile, envoy: &Envoy) -> Result<()> {
        let before = envoy.updates()?;
        self.replace(&file.name, &json!({"resources": file.resources}))?;
        if !wait_until(UPDATE_TIMEOUT, || Ok(envoy.updates()? != before))? {
            bail!("Envoy did not read its new {}.", file.name);
        }
        let is_accepted = envoy.updates()?.refused == before.refused;
        ensure!(is_accepted, "Envoy refused its new {}. {HOW_TO_SEE_WHY}", file.name);
        wait_until(WARMING_TIMEOUT, || {
            Ok(envoy
                .stats(r"^cluster_manager\.warming_clusters$")?
                .iter()
                .all(|(_, count)| *count == 0))
        })?;
        Ok(())
    }

    /// Envoy notices only a file that is renamed into place.
    fn replace(&self, name: &str, content: &Value) -> Result<()> {
        let write = || -> Result<()> {
            let mut partial = NamedTempFile::new_in(&self.folder)?;
            partial.write_all(content.to_string().as_bytes())?;
            partial.persist(self.folder.path().join(name))?;
            Ok(())
        };
        write().with_context(|| format!("Cannot write to {}", self.folder.path().display()))
    }
}

/// Says whether the condition came true in time.
fn wait_until(timeout: Duration, condition: impl Fn() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !condition()? {
        if start.elapsed() > timeout {
            return Ok(false);
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(true)
}
