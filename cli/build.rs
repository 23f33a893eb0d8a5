//! Puts the Wasm module where the command includes it from.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";

fn main() {
    let root = Path::new("..").canonicalize().expect("the checkout");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    println!("cargo::rerun-if-env-changed=EMBEDDED_MODULE");
    let made_by_make = root.join("dist/mcp_bridge.wasm");
    let module = match env::var_os("EMBEDDED_MODULE") {
        Some(file) => watched(root.join(file)),
        // A release never trusts dist/, which may be older than the source.
        None if env::var("PROFILE").as_deref() == Ok("debug") && made_by_make.exists() => {
            watched(made_by_make)
        }
        None => build_module(&root, &out),
    };
    fs::copy(&module, out.join("mcp_bridge.wasm")).expect("a module to embed");
}

fn watched(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}

/// Does what `make build` does, as for `cargo install`.
fn build_module(root: &Path, out: &Path) -> PathBuf {
    for source in ["src", "Cargo.toml", "Cargo.lock", ".cargo/config.toml"] {
        watched(root.join(source));
    }
    let mut cargo = Command::new(root.join("scripts/with-wasm-target.sh"));
    cargo.args(["cargo", "build", "--release", "--locked", "--lib", "--target", TARGET]);
    cargo.arg("--target-dir").arg(out).current_dir(root);
    // These are the outer build's, and would override the module's own compiler and flags.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    assert!(cargo.status().expect("a shell").success(), "cannot build the Wasm module");
    out.join(TARGET).join("release/mcp_bridge.wasm")
}
