//! The OCI image of `make image`, read as a control plane reads it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use support::{EnvoyConfig, Gateway, Mode, ModernServer, repository_root, rpc};

fn digest(content: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(content))
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The file that a descriptor names, once its size and digest have been checked.
fn blob(image: &Path, descriptor: &Value, media_type: &str) -> PathBuf {
    let path = image.join("blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"));
    let content = fs::read(&path).unwrap();
    assert_eq!(descriptor["mediaType"], format!("application/vnd.oci.image.{media_type}"));
    assert_eq!(
        (&descriptor["size"], &descriptor["digest"]),
        (&json!(content.len()), &json!(digest(&content)))
    );
    path
}

fn output(command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(repository_root()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn the_module_in_the_image_loads_and_bridges() {
    let image = Path::new(env!("CARGO_TARGET_TMPDIR")).join("image");
    output(
        Command::new("python3")
            .args(["scripts/image.py", "dist/mcp_bridge.wasm"])
            .arg(&image)
            .arg("v1"),
    );

    assert_eq!(read_json(&image.join("oci-layout"))["imageLayoutVersion"], "1.0.0");
    let entry = &read_json(&image.join("index.json"))["manifests"][0];
    assert_eq!(entry["annotations"]["org.opencontainers.image.ref.name"], "v1");
    let manifest = read_json(&blob(&image, entry, "manifest.v1+json"));
    let layer =
        blob(&image, manifest["layers"].as_array().unwrap().last().unwrap(), "layer.v1.tar+gzip");
    let config = read_json(&blob(&image, &manifest["config"], "config.v1+json"));
    assert_eq!(
        config["rootfs"]["diff_ids"],
        json!([digest(&output(Command::new("gzip").arg("-dc").arg(&layer)))])
    );
    assert_eq!(output(Command::new("tar").arg("-tzf").arg(&layer)), b"plugin.wasm\n");
    output(Command::new("tar").arg("-xzf").arg(&layer).arg("-C").arg(&image));

    let config = EnvoyConfig::in_mode(Mode::Single).edit_plugins(|plugin| {
        plugin["vm_config"]["code"]["local"]["filename"] = json!(image.join("plugin.wasm"))
    });
    let gateway = Gateway::dedicated(config, ModernServer::new().handler());
    assert_eq!(
        gateway.session("2025-06-18").call_tool("echo", json!({})).result(),
        rpc::text_result("{}")
    );
    fs::remove_dir_all(image).unwrap();
}

#[test]
fn the_module_is_under_1536_kib() {
    let size = fs::metadata(repository_root().join("dist/mcp_bridge.wasm")).unwrap().len();
    assert!(size < 1536 * 1024, "{size} bytes");
}
