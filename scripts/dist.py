"""Adds the packed chart and command to the module and the image in dist/, and writes the checksums of all four.

Usage: dist.py CHART COMMAND FOLDER. `helm package` would record the times of the chart's files.
"""

import gzip
import hashlib
import platform
import sys
from pathlib import Path

from image import PACKAGE, archive


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def pack_chart(chart: Path, folder: Path) -> Path:
    files = {f"{PACKAGE['name']}/{path.relative_to(chart)}": path.read_bytes() for path in files_under(chart)}
    packed = folder / f"{PACKAGE['name']}-{PACKAGE['version']}.tgz"
    packed.write_bytes(gzip.compress(archive(files), mtime=0))
    return packed


def pack_command(command: Path, folder: Path) -> Path:
    packed = folder / f"{PACKAGE['name']}-{PACKAGE['version']}-linux-{platform.machine()}.tar.gz"
    packed.write_bytes(gzip.compress(archive({command.name: command.read_bytes()}, mode=0o755), mtime=0))
    return packed


def write_checksums(folder: Path, files: list[Path]) -> None:
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS").write_text("".join(lines))


if __name__ == "__main__":
    chart_folder, command_file, dist = map(Path, sys.argv[1:])
    packed_chart, packed_command = pack_chart(chart_folder, dist), pack_command(command_file, dist)
    write_checksums(dist, [dist / "mcp_bridge.wasm", packed_chart, packed_command, *files_under(dist / "image")])
    print(f"Wrote {packed_command}, {packed_chart} and {dist / 'SHA256SUMS'}")
