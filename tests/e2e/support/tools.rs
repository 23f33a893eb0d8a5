//! Running the programs that `scripts/tools.mk` installs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use crate::repository_root;

/// The program that an environment variable names, to be run from the repository's root.
#[track_caller]
pub fn program(variable: &str) -> Command {
    let path = env::var_os(variable).unwrap_or_else(|| panic!("{variable} must name a program"));
    let mut command = Command::new(path);
    command.current_dir(repository_root());
    command
}

/// Runs a command on `input`. Gives its output if it succeeds, and its error output if not.
#[track_caller]
pub fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    // A command that fails early reads no input, and its error output says why.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// The output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    run(command, "").unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// A child process that is killed when this is dropped.
pub struct Daemon(Child);

impl Daemon {
    /// Starts the command, with its log in the file `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::create(log).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A new folder outside the checkout, which is removed when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create() -> Self {
        static FOLDERS: AtomicUsize = AtomicUsize::new(0);
        let number = FOLDERS.fetch_add(1, Ordering::Relaxed);
        let path = env::temp_dir().join(format!("mcp-bridge-test-{}-{number}", std::process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl std::ops::Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
