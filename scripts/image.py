"""Packs a Wasm module as an OCI image layout, in the form that Istio and Envoy Gateway pull.

Usage: image.py MODULE FOLDER TAG. The same module always gives the same digests.
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
import tomllib
from pathlib import Path

PACKAGE = tomllib.loads((Path(__file__).parent.parent / "Cargo.toml").read_text())["package"]
# No time and no commit, so that the digest depends only on the module and its version.
LABELS = {
    "org.opencontainers.image.title": PACKAGE["name"],
    "org.opencontainers.image.description": PACKAGE["description"],
    "org.opencontainers.image.version": PACKAGE["version"],
}


def archive(files: dict[str, bytes], mode: int = 0o644) -> bytes:
    """A tar archive with no times, owners or modes of the machine that made it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), mode
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def add_blob(folder: Path, media_type: str, content: bytes) -> dict:
    """Stores the content and returns its descriptor."""
    path = folder / "blobs" / digest(content).replace(":", "/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return {"mediaType": media_type, "digest": digest(content), "size": len(content)}


def write_image(module: bytes, folder: Path, tag: str) -> str:
    """Returns the digest of the image's manifest."""
    layer = archive({"plugin.wasm": module})
    # The module runs anywhere, but registries and their clients expect a platform that they know.
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Labels": LABELS},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": add_blob(folder, "application/vnd.oci.image.config.v1+json", json.dumps(config).encode()),
        "layers": [add_blob(folder, "application/vnd.oci.image.layer.v1.tar+gzip", gzip.compress(layer, mtime=0))],
        "annotations": LABELS,
    }
    image = add_blob(folder, manifest["mediaType"], json.dumps(manifest).encode())
    image["annotations"] = {"org.opencontainers.image.ref.name": tag}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [image]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    return image["digest"]


if __name__ == "__main__":
    module_path, folder_path, image_tag = sys.argv[1:]
    image_digest = write_image(Path(module_path).read_bytes(), Path(folder_path), image_tag)
    print(f"Wrote {folder_path}:{image_tag} ({image_digest})")
