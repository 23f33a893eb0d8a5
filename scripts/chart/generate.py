"""Writes the files under envoy/ that follow from others: the variants of envoy.yaml, the chart's values
schema, its copies of files outside it, and the plain manifests.

Usage: generate.py FOLDER, where FOLDER is envoy/ or a copy of it. HELM names the Helm binary.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from configs import (
    HOP_CLUSTER,
    HOP_ROUTE,
    LOG_FORMAT,
    LUA_MATCHER,
    OVERLOAD_MANAGER,
    VARIANTS,
    block,
    part,
    with_lua_helper,
)
from manifests import MANIFESTS, Manifest
from values_schema import values_schema

# Helm reads no file outside the chart.
COPIED = ["get-body.lua", "monitoring/alerts.yaml", "monitoring/prometheus.yaml"]
EXCERPTS = {
    "hop-cluster.yaml": HOP_CLUSTER,
    "hop-route.yaml": HOP_ROUTE,
    "log-format.yaml": LOG_FORMAT,
    "lua-matcher.yaml": LUA_MATCHER,
    "overload-manager.yaml": OVERLOAD_MANAGER,
}
IMAGE = {"image": {"repository": "registry.example.com/mcp-bridge"}}
ORIGIN = "Rendered from envoy/chart by `make chart`.\n"


def render(chart: Path, manifest: Manifest) -> str:
    command = [os.environ["HELM"], "template", manifest.release, chart, "--namespace", manifest.namespace]
    command += ["--show-only", f"templates/{manifest.template}", "--values", "-"]
    values = json.dumps(manifest.values | IMAGE)
    output = subprocess.run(command, input=values, stdout=subprocess.PIPE, text=True, check=True).stdout
    documents = re.split(r"^---\n# Source: .*\n", output, flags=re.MULTILINE)[1:]
    comment = "".join(f"# {line}\n" for line in (manifest.comment + ORIGIN).splitlines())
    body = "\n---\n".join(document.strip() for document in documents)
    return comment + "".join(f"{line.rstrip()}\n" for line in body.splitlines())


def generate(folder: Path) -> None:
    reference = with_lua_helper((folder / "envoy.yaml").read_text(), (folder / "get-body.lua").read_text())
    (folder / "envoy.yaml").write_text(reference)
    for variant in VARIANTS:
        (folder / variant.path).write_text(variant.render(reference))
    chart = folder / "chart"
    (chart / "values.schema.json").write_text(values_schema((folder / "config.schema.json").read_text()))
    for path in COPIED:
        shutil.copy(folder / path, chart / "files")
    for name, markers in EXCERPTS.items():
        (chart / "files" / name).write_text(block(0, part(reference, markers)))
    for manifest in MANIFESTS:
        (folder / manifest.path).write_text(render(chart, manifest))


if __name__ == "__main__":
    (envoy_folder,) = sys.argv[1:]
    generate(Path(envoy_folder))
