//! The Wasm module, which Envoy reads from a file.

use std::fs::Permissions;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mcp_bridge.wasm"));

/// The operator's module, or else the embedded one, written to `folder`.
pub fn for_run(chosen: Option<&Path>, folder: &Path) -> Result<PathBuf> {
    let Some(file) = chosen else { return write_embedded(folder) };
    ensure!(file.is_file(), "There is no module at {}.", file.display());
    Ok(path::absolute(file)?)
}

/// The same for a printed config, whose module must outlast this command.
pub fn for_printed_config(chosen: Option<&Path>) -> Result<PathBuf> {
    if let Some(file) = chosen {
        return Ok(path::absolute(file)?);
    }
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    write_embedded(
        &data.context("Set HOME, or name a module in BRIDGE_MODULE.")?.join("mcp-bridge"),
    )
}

/// The name depends on the bytes, so that an upgrade does not change what an older config loads.
fn write_embedded(folder: &Path) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    EMBEDDED.hash(&mut hasher);
    let file =
        folder.join(format!("mcp_bridge-{}-{:016x}.wasm", mcp_bridge::VERSION, hasher.finish()));
    let write = || -> Result<()> {
        fs::create_dir_all(folder)?;
        let mut partial = NamedTempFile::new_in(folder)?;
        partial.write_all(EMBEDDED)?;
        partial.as_file().set_permissions(Permissions::from_mode(0o644))?;
        partial.persist(&file)?;
        Ok(())
    };
    write().with_context(|| format!("Cannot write the module to {}", folder.display()))?;
    Ok(file)
}
