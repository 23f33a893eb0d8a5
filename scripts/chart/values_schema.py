"""The chart's values schema: its own values, and the module's configuration under `settings`."""

import json

# The module checks these after it has parsed its configuration, so its schema does not have them.
PATH = r'^/[!"$-)+->@-~]*$'
AUTHORITY = r"^[-A-Za-z0-9._:\[\]]+$"
HEADER_NAME = r"^[-!#$%&'*+.^_`|~0-9A-Za-z]+$"
SERVER_PATTERNS = {
    "sse_path": PATH,
    "allowed_origins/items": r"^.*://[-A-Za-z0-9._:\[\]]+/*$",
    "credential_headers/items": HEADER_NAME,
}
PATTERNS = {
    "properties/paths/items": rf"^\*|{PATH}",
    "$defs/Entry/properties/name": r"^[-A-Za-z0-9_]+$",
    "$defs/Entry/properties/host": AUTHORITY,
    "$defs/Entry/properties/path": PATH,
    "$defs/Callout/properties/cluster": ".",
    "$defs/Callout/properties/authority": AUTHORITY,
    "$defs/Callout/properties/path": PATH,
    "$defs/Callout/properties/headers/additionalProperties": r"^[^\x00-\x1f\x7f]*$",
    "$defs/Principal/properties/header": HEADER_NAME,
    "$defs/Principal/properties/jwt_claim": ".",
    **{f"properties/{key}": pattern for key, pattern in SERVER_PATTERNS.items()},
    **{f"$defs/Entry/properties/{key}": pattern for key, pattern in SERVER_PATTERNS.items()},
}

BOOLEAN = {"type": "boolean"}
LABELS = {"type": "object", "additionalProperties": {"type": "string"}}
PORT = {"type": "integer", "minimum": 1, "maximum": 65535}
NAME = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?"


def text(pattern: str) -> dict:
    return {"type": "string", "pattern": f"^({pattern})$"}


def optional_text(pattern: str) -> dict:
    return text(f"|{pattern}")


def choice(*words: str) -> dict:
    return {"type": "string", "enum": list(words)}


def array(items: dict) -> dict:
    return {"type": "array", "items": items}


def record(optional: tuple[str, ...] = (), **properties: dict) -> dict:
    required = [key for key in properties if key not in optional]
    return {"type": "object", "additionalProperties": False, "required": required, "properties": properties}


def chart_values(settings: dict) -> dict:
    target = record(
        optional=("group", "sectionName"),
        group=choice("", "gateway.networking.k8s.io", "networking.istio.io"),
        kind=choice("Gateway", "HTTPRoute", "Service", "ServiceEntry"),
        name=text(NAME),
        sectionName=text(NAME),
    )
    return record(
        # Helm adds `global` when this chart is a dependency of another.
        optional=("global",),
        **{"global": {"type": "object"}},
        proxy=choice("", "istio-gateway", "istio-sidecar", "istio-waypoint", "envoy-gateway"),
        image=record(
            repository=optional_text(r"[-A-Za-z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)+"),
            tag=optional_text(r"\w[-\w.]*"),
            digest=optional_text("sha256:[0-9a-f]{64}"),
            pullSecret=optional_text(NAME),
        ),
        selector=LABELS,
        targetRefs=array(target),
        settings=settings,
        listenerTimeouts=BOOLEAN,
        overloadManager=record(enabled=BOOLEAN, heapMiB={"type": "integer", "minimum": 128}),
        secondHop=record(port=PORT | {"minimum": 0}, tls=BOOLEAN),
        checkCluster=BOOLEAN,
        istio=record(
            api=choice("TrafficExtension", "WasmPlugin", "EnvoyFilter"),
            lua=BOOLEAN,
            allHosts=BOOLEAN,
            ports=array(PORT),
            waypointNamespace=optional_text(NAME),
            failStrategy=choice("FAIL_RELOAD", "FAIL_OPEN"),
            affinity=record(host=optional_text(NAME), hashOn=choice("sourceIp", "sessionId")),
            sidecarResource=record(
                enabled=BOOLEAN,
                egressHosts=array(text("[^/]+/[^/]+")),
                outboundTrafficPolicy=choice("", "ALLOW_ANY", "REGISTRY_ONLY"),
                otherPorts=array(record(number=PORT, protocol=text("[A-Z0-9]+"), name=text(NAME))),
            ),
        ),
        envoyGateway=record(
            lua=BOOLEAN,
            mergeExtensions=BOOLEAN,
            otherWasm=array({"type": "object"}),
            otherLua=array({"type": "object"}),
            trafficPolicy=BOOLEAN,
            patchPolicy=BOOLEAN,
            pinFilterOrder=BOOLEAN,
            moreTlsAlgorithms=BOOLEAN,
            gateway=record(
                name=optional_text(NAME),
                namespace=optional_text(NAME),
                listener=text(NAME),
                port=PORT | {"minimum": 0},
                mergedClass=optional_text(NAME),
            ),
        ),
        monitoring=record(accessLog=BOOLEAN, podMonitor=BOOLEAN, alerts=BOOLEAN, labels=LABELS, podLabels=LABELS),
    )


def values_schema(config_schema: str) -> str:
    settings = json.loads(config_schema)
    for pointer, pattern in PATTERNS.items():
        place = settings
        for key in pointer.split("/"):
            place = place[key]
        place["pattern"] = pattern
    # The chart gives each instance its role.
    del settings["properties"]["role"], settings["$defs"]["Role"], settings["$schema"]
    definitions = settings.pop("$defs")
    schema = {
        # Helm 3 knows no later draft.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `make chart` from config.schema.json.",
        **chart_values(settings),
        "definitions": definitions,
    }
    return json.dumps(schema, indent=2).replace("#/$defs/", "#/definitions/") + "\n"
