//! The files that a gateway is made from, kept so that `run` can tell when one has changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, Content>);

/// The text, or why it cannot be read.
type Content = Result<String, String>;

impl Files {
    /// The text as of the last [`Files::refresh`], without a byte order mark. `kind` is for errors.
    pub fn read(&mut self, path: &Path, kind: &str) -> Result<String> {
        match self.0.entry(path.to_owned()).or_insert_with(|| content_of(path)) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            Err(error) => Err(anyhow!("Cannot read the {kind} {}: {error}", path.display())),
        }
    }

    /// Reads each file again, and says whether any has changed.
    pub fn refresh(&mut self) -> bool {
        let mut has_changed = false;
        for (path, content) in &mut self.0 {
            // A pipe, such as a shell's <(...), gives its text only once.
            if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
                continue;
            }
            let current = content_of(path);
            has_changed |= current != *content;
            *content = current;
        }
        has_changed
    }
}

fn content_of(path: &Path) -> Content {
    fs::read_to_string(path).map_err(|error| error.to_string())
}
