//! The image's entry point and health check, run as the Dockerfile names them but with no container.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, getuid};
use serde_json::json;
use support::{ModernServer, Upstream, free_port, repository_root, wait_for};
use tempfile::TempDir;

use crate::command::{BINARY, Gateway, assert_has, envoy, failure_of, output_of};
use crate::servers::url_of;

const DOCKERFILE: &str = include_str!("../../../demo/Dockerfile");
/// The owner of the mounted files, where the tests run as root.
const NOBODY: u32 = 65534;

/// The files of the image, in a folder that any user can read.
struct Image(TempDir);

impl Image {
    fn unpack() -> io::Result<Self> {
        let folder = TempDir::new()?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        fs::copy(BINARY, folder.path().join("mcp-bridge"))?;
        fs::copy(envoy(), folder.path().join("envoy"))?;
        fs::copy(
            repository_root().join("demo/entrypoint.sh"),
            folder.path().join("entrypoint.sh"),
        )?;
        Ok(Self(folder))
    }

    /// The command that these instructions of the gateway's stage make up.
    fn command(&self, instructions: &[&str]) -> Command {
        let words_of = |instruction: &&str| -> Vec<String> {
            let line = DOCKERFILE.lines().find(|line| line.starts_with(instruction)).unwrap();
            serde_json::from_str(&line[line.find('[').unwrap()..]).unwrap()
        };
        let words: Vec<_> = instructions.iter().flat_map(words_of).collect();
        let mut command = Command::new(self.0.path().join(&words[0]));
        command.args(&words[1..]).env_clear().current_dir("/");
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        command
    }

    /// A file that only its owner, who is not root, can read. Gives its path.
    fn mount(&self, name: &str, text: &str) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner()), None).unwrap();
        path.display().to_string()
    }
}

fn owner() -> u32 {
    if getuid().is_root() { NOBODY } else { getuid().as_raw() }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn it_serves_as_the_owner_of_a_private_file_and_reports_its_health() {
    let (image, upstream) =
        (Image::unpack().unwrap(), Upstream::start(ModernServer::new().handler()));
    let servers =
        json!({"mcpServers": {"a": {"url": url_of(&upstream, "/"), "headers": {"x-key": "1"}}}});
    let file = image.mount("servers", &servers.to_string());

    // Docker starts the entry point as root, unless it is told a user.
    for user in [getuid().as_raw(), owner()] {
        let mut entry_point = image.command(&["ENTRYPOINT", "CMD"]);
        let mut gateway = Gateway::start(entry_point.env("SERVERS", &file).uid(user));
        let mut health_check = image.command(&["HEALTHCHECK"]);
        health_check.env("ADMIN", format!("0.0.0.0:{}", gateway.admin_port)).uid(owner());

        output_of(&mut health_check);
        gateway.client_of("a").session("2025-06-18").call_tool("echo", json!({})).result();
        let envoy = fs::metadata(format!("/proc/{}", gateway.envoy_pid().unwrap())).unwrap();
        assert_eq!(envoy.uid(), owner());
        assert_has(&gateway.log(), "host.docker.internal");

        gateway.signal(Signal::TERM);
        assert!(wait_for("the entry point to end", || gateway.exit_status()).success());
        assert_has(&failure_of(&mut health_check), "is not ready");
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn it_says_what_to_do_about_a_mistake() {
    let image = Image::unpack().unwrap();
    let servers =
        json!({"mcpServers": {"a": {"url": format!("http://127.0.0.1:{}/?key=1", free_port())}}});
    let (file, closed) = (image.mount("servers", &servers.to_string()), image.mount("token", "1"));
    fs::set_permissions(&closed, Permissions::from_mode(0o000)).unwrap();
    let cases: [(&[(&str, &str)], &str); 4] = [
        (&[("UPSTREAM", "http://localhost:3001/mcp")], "host.docker.internal"),
        (&[("UPSTREAM_TOKEN_FILE", &closed)], "Give all mounted files one owner"),
        (&[("SERVERS", &file), ("PUBLISHED_AT", "0.0.0.0:10000")], "with your credential"),
        // It gets as far as starting Envoy.
        (&[("SERVERS", &file), ("PUBLISHED_AT", "127.0.0.1:10000")], "Cannot run none"),
    ];
    for (variables, expected) in cases {
        let mut command = image.command(&["ENTRYPOINT", "CMD"]);
        command.envs(["LISTEN", "ADMIN"].map(|name| (name, format!("0.0.0.0:{}", free_port()))));
        command.env("ENVOY", "none").envs(variables.iter().copied()).uid(owner());
        assert_has(&failure_of(&mut command), expected);
    }
}
