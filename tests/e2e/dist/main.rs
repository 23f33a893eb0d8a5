//! What `make dist` has written to `dist/`.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use support::chart::{CHART, example_path};
use support::tools::{Daemon, Scratch, output_of, program};
use support::{
    EnvoyConfig, Gateway, Mode, ModernServer, free_port, read_yaml, repository_root, rpc,
    wait_until,
};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository_root().join(path)).unwrap()
}

fn version() -> String {
    read_yaml(&read(format!("{CHART}/Chart.yaml")))["appVersion"].as_str().unwrap().to_owned()
}

#[test]
fn the_image_goes_through_a_registry_and_its_module_bridges() {
    let (folder, port) = (Scratch::create(), free_port());
    let crane = |arguments: &[&str]| {
        let mut command = program("CRANE");
        command.env_clear().env("HOME", &*folder).args(arguments);
        command
    };
    let address = format!("127.0.0.1:{port}");
    let mut serve = crane(&["registry", "serve", "--address", &address]);
    let _registry = Daemon::start(&mut serve, &folder.join("registry.log"));
    wait_until("the registry to start", || TcpStream::connect(&address).is_ok());

    let tagged = format!("{address}/mcp-bridge:{}", version());
    output_of(&mut crane(&["push", "dist/image", &tagged]));
    let digest = output_of(&mut crane(&["digest", &tagged]));
    assert_eq!(read_yaml(&read("dist/image/index.json"))["manifests"][0]["digest"], digest.trim());
    let pinned = format!("{address}/mcp-bridge@{}", digest.trim());
    let config: Value = read_yaml(&output_of(&mut crane(&["config", &pinned])));
    assert_eq!(config["config"]["Labels"]["org.opencontainers.image.title"], "mcp-bridge");
    assert_eq!(config["config"]["Labels"]["org.opencontainers.image.version"], version());

    output_of(crane(&["export", &pinned]).arg(folder.join("image.tar")));
    output_of(Command::new("tar").current_dir(&*folder).args(["-xf", "image.tar"]));
    let config = EnvoyConfig::in_mode(Mode::Paired).edit_plugins(|plugin| {
        plugin["vm_config"]["code"]["local"]["filename"] = json!(folder.join("plugin.wasm"))
    });
    let gateway = Gateway::dedicated(config, ModernServer::new().handler());
    let echoed = gateway.session("2025-06-18").call_tool("echo", json!({}));
    assert_eq!(echoed.result(), rpc::text_result("{}"));
}

#[test]
fn the_packed_chart_renders_as_its_folder_does() {
    let render = |chart: &str| {
        let values = example_path("istio-gateway");
        let monitoring = "--set=monitoring.podMonitor=true,monitoring.alerts=true";
        output_of(program("HELM").args(["template", chart, "--values", &values, monitoring]))
    };
    assert_eq!(render(&format!("dist/mcp-bridge-{}.tgz", version())), render(CHART));
}

#[test]
fn the_checksums_hold_for_the_module_the_chart_and_the_image() {
    let dist = repository_root().join("dist");
    let checked = output_of(Command::new("sha256sum").current_dir(dist).args(["-c", "SHA256SUMS"]));
    for file in ["mcp_bridge.wasm: OK", ".tgz: OK", "image/index.json: OK", "image/blobs/"] {
        assert!(checked.contains(file), "{checked}");
    }
}

#[test]
fn a_second_checkout_gives_the_same_bytes() {
    let (root, checkout) = (repository_root(), Scratch::create());
    let arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let files = output_of(Command::new("git").current_dir(root).args(arguments));
    for file in files.split('\0').filter(|file| root.join(file).is_file()) {
        fs::create_dir_all(checkout.join(file).parent().unwrap()).unwrap();
        fs::copy(root.join(file), checkout.join(file)).unwrap();
    }
    std::os::unix::fs::symlink(root.join(".tools"), checkout.join(".tools")).unwrap();
    let mut make = Command::new("make");
    output_of(make.arg("dist").current_dir(&*checkout).env_remove("CARGO_TARGET_DIR"));
    assert_eq!(read(checkout.join("dist/SHA256SUMS")), read("dist/SHA256SUMS"));
}
