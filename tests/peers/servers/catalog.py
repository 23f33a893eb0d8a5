"""What the Python servers offer, read from ../fixtures."""

import json
import re
from pathlib import Path

COMMON = json.loads((Path(__file__).parent.parent / "fixtures/common.json").read_text())
TEMPLATE = COMMON["resourceTemplate"]
LISTED_KEYS = {"name", "description", "inputSchema", "outputSchema", "annotations", "arguments", "uri", "mimeType"}


def offered(kind, era):
    """The tools or prompts by name, or the resources by URI, of a server of this era."""
    defaults = {"inputSchema": {"type": "object"}} if kind == "tools" else {}
    entries = (defaults | entry for entry in COMMON[kind] if entry.get("era", era) == era)
    return {entry.get("uri", entry["name"]): entry for entry in entries}


def listed(entries):
    return [{key: value for key, value in entry.items() if key in LISTED_KEYS} for entry in entries.values()]


def fill(value, arguments):
    """Replaces each `{name}` in the value's strings with the argument of that name."""
    text = json.dumps(value)
    for name, argument in (arguments or {}).items():
        text = text.replace(f"{{{name}}}", json.dumps(argument)[1:-1])
    return json.loads(text)


def complete(prefix):
    values = [word for word in COMMON["completions"] if word.startswith(prefix)]
    return {"completion": {"values": values, "total": len(values), "hasMore": False}}


def contents(resource, body):
    return {"contents": [{"uri": resource["uri"], "mimeType": resource["mimeType"], **body}]}


def from_template(uri):
    """The resource that the template gives for this URI, if it matches."""
    match = re.fullmatch(TEMPLATE["uriTemplate"].replace("{id}", "([^/]+)"), uri)
    return match and {**TEMPLATE, "uri": uri, "body": {"text": json.dumps({"id": match[1]}, separators=(",", ":"))}}
