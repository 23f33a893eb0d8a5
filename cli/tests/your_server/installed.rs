//! The command outside the checkout: from the archive of `make dist`, and from `cargo install`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use support::sdk::{Era, Server, ServerKind, text_of};
use support::{free_port, repository_root};
use tempfile::TempDir;

use crate::authentication::assert_serves_an_edge;
use crate::command::{Gateway, assert_has, envoy, failure_of, isolated, output_of};

fn assert_works_from_any_folder(binary: &Path) {
    let folder = TempDir::new().unwrap();
    let command = || {
        let mut command = Command::new(binary);
        command.env_clear().env("PATH", folder.path()).current_dir(&folder);
        command
    };
    assert_eq!(
        output_of(command().arg("--version")),
        format!("mcp-bridge {}\n", mcp_bridge::VERSION)
    );

    let (server, ports) =
        (Server::start(ServerKind::RecordingTs(Era::ModernOnly)), [free_port(), free_port()]);
    let [listen, admin] = ports.map(|port| format!("127.0.0.1:{port}"));
    let mut run = command();
    run.args(["run", &server.url(), "--listen", &listen, "--admin", &admin]);
    assert_has(&failure_of(&mut run), "To get one, see");

    let gateway = Gateway::start_on(run.args(["--envoy", &envoy()]), ports[0], ports[1]);
    let response = gateway.client().session("2025-06-18").call_tool("read_records", json!({}));
    assert_eq!(text_of(&response.result()), "read_records");
}

#[test]
#[ignore = "needs dist/; `make test-dist` runs it"]
fn the_archives_command_serves_an_edge() {
    let name =
        format!("dist/mcp-bridge-{}-linux-{}.tar.gz", mcp_bridge::VERSION, env::consts::ARCH);
    let folder = TempDir::new().unwrap();
    output_of(
        Command::new("tar").arg("-xzf").arg(repository_root().join(name)).current_dir(&folder),
    );
    let binary = folder.path().join("mcp-bridge");
    assert_works_from_any_folder(&binary);
    assert_serves_an_edge(isolated(binary.to_str().unwrap()));
}

#[test]
#[ignore = "builds everything again; `make test-dist` runs it"]
fn cargo_installs_it_from_git() {
    let (repository, root) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(repository_root()).arg("--git-dir").arg(repository.path());
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        output_of(git.args(arguments))
    };
    // The files as they are now, committed or not.
    git(&["init", "--quiet", "--bare"]);
    git(&["--work-tree=.", "add", "--all"]);
    git(&["--work-tree=.", "commit", "--quiet", "--message=test"]);

    let url = format!("file://{}", repository.path().display());
    let mut cargo = Command::new("cargo");
    // Unoptimised, which changes nothing about how the module is built.
    cargo.args(["install", "--debug", "--locked", "--git", &url, "mcp-bridge-cli", "--root"]);
    output_of(cargo.arg(root.path()).current_dir(&root).env_remove("CARGO_TARGET_DIR"));
    fs::remove_dir_all(&repository).unwrap();

    assert_works_from_any_folder(&root.path().join("bin/mcp-bridge"));
}
