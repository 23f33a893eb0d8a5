"""The plain manifests: which template each one is, with which values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Manifest:
    path: str
    template: str
    values: dict
    comment: str
    namespace: str = "mcp"
    release: str = "mcp-bridge"


GATEWAY = {
    "proxy": "istio-gateway",
    "selector": {"istio": "ingressgateway"},
    "listenerTimeouts": True,
}
SIDECAR = {"proxy": "istio-sidecar", "selector": {"app": "mcp-server"}}
WAYPOINT = {"proxy": "istio-waypoint", "targetRefs": [{"kind": "Service", "name": "mcp-server"}]}
ENVOY_GATEWAY = {
    "proxy": "envoy-gateway",
    "targetRefs": [{"kind": "HTTPRoute", "name": "mcp"}],
    "listenerTimeouts": True,
    "envoyGateway": {"lua": True, "patchPolicy": True, "pinFilterOrder": True, "gateway": {"name": "mcp"}},
}

ON_GATEWAY = """\
It serves every path that ends in /mcp, on all of the gateway's hosts. The chart can limit that.
Check the selector: the pods of a Helm release named istio-ingress have the label "istio: ingress".
Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
"""
ON_SIDECAR = """\
With more than one replica, apply destination-rule.yaml too.
Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
"""
ON_WAYPOINT = """\
Before Istio 1.30.3, a waypoint in another namespace than the Service's would crash in a loop. In that
case apply this in the waypoint's namespace, and target its Gateway.
Nothing can pin a session to one replica of a waypoint: see docs/istio.md.
"""
SAME_SETTINGS = 'Give both instances the same settings apart from "role".\n'
NO_LUA = "A WasmPlugin cannot carry the Lua helper. Without it, GET gets 405.\n"
FOR_SIDECAR = "For a sidecar, change the namespace and the selector, and make the context SIDECAR_INBOUND.\n"


def on_gateway(name: str, template: str, api: str, comment: str) -> Manifest:
    values = GATEWAY | {"istio": {"api": api, "allHosts": True}}
    return Manifest(f"istio/{name}.yaml", f"istio/{template}.yaml", values, comment, namespace="istio-ingress")


def on_sidecar(name: str, template: str, istio: dict, comment: str, release: str = "mcp-bridge") -> Manifest:
    values = SIDECAR | {"istio": {"ports": [8080], **istio}}
    return Manifest(f"istio/{name}.yaml", f"istio/{template}.yaml", values, comment, release=release)


def on_envoy_gateway(name: str, comment: str, release: str = "mcp-bridge") -> Manifest:
    path = f"envoy-gateway/{name}.yaml"
    return Manifest(path, path, ENVOY_GATEWAY, comment, release=release)


def pairs(name: str, api: str, remark: str) -> list[Manifest]:
    def comment(place: str, advice: str) -> str:
        return f"mcp-bridge in paired mode on {place}.\n{remark}{advice}{SAME_SETTINGS}"

    return [
        on_gateway(f"{name}-gateway", "extensions", api, comment("an Istio ingress gateway", ON_GATEWAY)),
        on_sidecar(f"{name}-sidecar", "extensions", {"api": api}, comment("an MCP server's sidecar", ON_SIDECAR)),
        Manifest(
            f"istio/{name}-waypoint.yaml",
            "istio/extensions.yaml",
            WAYPOINT | {"istio": {"api": api}},
            comment("the ambient waypoint of one Service", ON_WAYPOINT),
        ),
    ]


MANIFESTS = [
    *pairs("traffic-extension", "TrafficExtension", "It needs Istio 1.30.\n"),
    *pairs("wasm-plugin", "WasmPlugin", NO_LUA),
    on_gateway(
        "envoy-filter",
        "single-mode",
        "EnvoyFilter",
        "mcp-bridge in single mode on an Istio ingress gateway.\n"
        "The filters go just ahead of the first RBAC filter, so the gateway needs an ALLOW or DENY\n"
        "AuthorizationPolicy (with none, nothing is inserted) and no CUSTOM one (which runs before authentication).\n"
        + ON_GATEWAY,
    ),
    on_gateway(
        "envoy-filter-get-body",
        "get-body",
        "WasmPlugin",
        "The Lua helper alone, for use with wasm-plugin-gateway.yaml.\n" + FOR_SIDECAR,
    ),
    on_gateway(
        "envoy-filter-timeouts",
        "timeouts",
        "WasmPlugin",
        "Frees a finished reply that its client does not read. Neither timeout runs during a call.\n"
        "They apply to all of the gateway's HTTP traffic.\n" + FOR_SIDECAR,
    ),
    Manifest(
        "istio/overload-manager.yaml",
        "istio/overload-manager.yaml",
        WAYPOINT,
        "Bounds the sum of the replies that clients do not read, for a proxy with 1 GiB. Put it in the proxy's\n"
        "namespace. A sidecar, or a gateway from Istio's chart, takes it with the pod annotation\n"
        '"sidecar.istio.io/bootstrapOverride: mcp-bridge-overload". A waypoint, or a Gateway of the Gateway API,\n'
        "names the second ConfigMap in spec.infrastructure.parametersRef.\n",
    ),
    on_sidecar(
        "destination-rule",
        "destination-rule",
        {"affinity": {"host": "mcp-server.mcp.svc.cluster.local"}},
        "With the bridge in the server's sidecars, this sends all requests of a client to one pod, which\n"
        "holds its stream and its waiting calls. The caller's proxy applies it: a sidecar or a gateway.\n"
        "Hashing on Mcp-Session-Id would break a legacy server, because initialize has no such header.\n",
        release="mcp-server",
    ),
    on_sidecar(
        "sidecar",
        "sidecar",
        {"sidecarResource": {"enabled": True, "egressHosts": ["*/*"]}},
        "For modern clients of a legacy server, and behind a gateway that rewrites the path.\n"
        "A sidecar's inbound cluster forwards to the address that\n"
        "the client dialled. The bridge's callouts have no client, so they need this fixed endpoint.\n"
        "This replaces the namespace's Sidecar resource for these pods, so repeat its egress limits here.\n"
        "It also replaces the ports that Istio derives from Services, so list every inbound port.\n",
        release="mcp-server",
    ),
    on_envoy_gateway(
        "extension-policy",
        "mcp-bridge in paired mode on one HTTPRoute of Envoy Gateway 1.9. For 1.8, remove mergeType.\n"
        "The lua list needs extensionApis.enableLua in Envoy Gateway's own configuration, or the route\n"
        "answers 500. You can remove the list, and GET then gets 405.\n"
        "If the Gateway's own policy has a wasm or lua list, repeat its entries here.\n"
        "This resource cannot reload a failed VM: patch-policy.yaml does.\n" + SAME_SETTINGS,
    ),
    on_envoy_gateway(
        "traffic-policies",
        "The timeouts and limits that MCP streams need. The second policy applies to the whole Gateway.\n",
        release="mcp",
    ),
    on_envoy_gateway(
        "patch-policy",
        "Two Envoy settings for which Envoy Gateway has no field.\n"
        "Needs extensionApis.enableEnvoyPatchPolicy in Envoy Gateway's own configuration.\n"
        "The listener's name is <namespace>/<Gateway>/<the first listener on the port>. With XDSNameSchemeV2, the\n"
        "default from 1.10, it is tcp-<port>. With mergeGateways, the target is the GatewayClass.\n",
    ),
    on_envoy_gateway(
        "envoy-proxy",
        "Bounds the sum of the replies that clients do not read, with a heap of 640 MiB for the whole proxy.\n"
        "Pins the order: authentication, the Lua helper, the bridge, authorization. It is also the default.\n"
        "It does nothing until the Gateway names it in spec.infrastructure.parametersRef.\n",
    ),
]
