"""The variants of envoy.yaml: how each one differs from it. The edits work on its text, to keep its comments."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import dedent, indent

Edit = Callable[[str], str]

# Places in envoy.yaml. A part reaches from its first marker to just ahead of its second.
HOSTS = ("            - name: mcp\n", "          http_filters:\n")
ROUTES = ("              - name: mcp_server\n", "          http_filters:\n")
LUA_SCRIPT = ("                      -- A Wasm filter", "          - name: mcp_bridge\n")
AUTHORIZATION = "          # Authorization goes here, where it sees the Mcp-* headers that the bridge derives.\n"
BRIDGE = ("          - name: mcp_bridge\n", AUTHORIZATION)
FLAG = ("                # The bridge derives headers", "                configuration:\n")
BUFFER_LIMIT = ("    # A request that waits", "    filter_chains:\n")
HOP_ROUTE = ("              # The bridge's second hop", ROUTES[0])
CLUSTER = ("  - name: mcp_server\n    type:", "  # With it, modern clients")
ENDPOINT = ("        - endpoint:\n", CLUSTER[1])
HOP_CLUSTER = ("  - name: mcp_bridge_hop\n    circuit", "  - name: admin\n")
LUA_MATCHER = ("              # Calls skip the script", "              extension_config:\n")
OVERLOAD_MANAGER = ("overload_manager:\n  refresh", "\n# A Wasm filter's stats")
LOG_FORMAT = ("                json_format:\n", "\n\n")
SETTINGS = "                    {}\n"


@dataclass(frozen=True)
class Variant:
    path: str
    comment: str
    edits: list[Edit]

    def render(self, reference: str) -> str:
        config = reference[reference.index("admin:\n") :]
        for edit in self.edits:
            config = edit(config)
        usage = f"From the repository's root: envoy -c envoy/{self.path}\n"
        lines = f"Generated from envoy.yaml by `make chart`.\n{self.comment}{usage}".splitlines()
        return "".join(f"# {line}\n" for line in lines) + config


def block(depth: int, text: str) -> str:
    return indent(dedent(text).strip("\n") + "\n", " " * depth)


def swap(text: str, old: str, new: str) -> str:
    if text.count(old) != 1:
        raise SystemExit(f"scripts/chart/configs.py expects this once in envoy.yaml:\n{old}")
    return text.replace(old, new)


def part(config: str, markers: tuple[str, str]) -> str:
    start = config.index(markers[0])
    return config[start : config.index(markers[1], start)]


def replace(old: str, new: str) -> Edit:
    return lambda config: swap(config, old, new)


def rewrite(markers: tuple[str, str], edit: Edit) -> Edit:
    return lambda config: swap(config, part(config, markers), edit(part(config, markers)))


def replace_part(markers: tuple[str, str], new: str) -> Edit:
    return rewrite(markers, lambda _: new)


def with_lua_helper(reference: str, script: str) -> str:
    return replace_part(LUA_SCRIPT, block(22, script))(reference)


def clusters(**ports: list[int]) -> Edit:
    """Copies of the cluster mcp_server in its place, each with these ports."""

    def copy(cluster: str, name: str) -> str:
        head, marker, endpoint = cluster.replace("mcp_server", name).partition(ENDPOINT[0])
        return head + "".join(marker + swap(endpoint, "3001", str(port)) for port in ports[name])

    return rewrite(CLUSTER, lambda cluster: "".join(copy(cluster, name) for name in ports))


def paired(more_settings: str = "") -> list[Edit]:
    def instance(bridge: str, role: str) -> str:
        bridge = replace_part(FLAG, "")(bridge).replace(": mcp_bridge\n", f": mcp_bridge_{role}\n")
        return swap(bridge, SETTINGS, block(20, f'{{"role": "{role}"{more_settings}}}'))

    advice = '# Keep the two instances adjacent, outer first, and give both the same settings apart from "role".'
    limit = "    per_connection_buffer_limit_bytes: 32768\n"
    reason = "    # Bodies wait in the module's memory, so Envoy Gateway's small default is enough.\n"
    return [
        rewrite(BRIDGE, lambda bridge: block(10, advice) + instance(bridge, "outer") + instance(bridge, "inner")),
        replace_part(BUFFER_LIMIT, reason + limit),
        replace("    connect_timeout: 5s\n", "    connect_timeout: 5s\n" + limit),
    ]


def with_hop_route(hosts: str) -> Edit:
    """Each of these virtual hosts gets the hop's route first."""
    routes = "              routes:\n"
    return lambda config: replace_part(HOSTS, hosts.replace(routes, routes + part(config, HOP_ROUTE)))(config)


POLICY_ROUTES = """
    # Only the exact path is routed: a server may answer on paths that the bridge does not read.
    # Every route has "timeout: 0s", because the default of 15 s cuts every stream.
    - name: exports
      match:
        path: /mcp
        headers:
        - { name: mcp-method, string_match: { exact: tools/call } }
        - { name: mcp-name, string_match: { exact: export_report } }
      route: { cluster: export_pool, timeout: 0s }
    - name: mcp_server
      match: { path: /mcp }
      route: { cluster: mcp_server, timeout: 0s }
    - name: discovery_documents
      match:
        prefix: /.well-known/
        headers:
        - { name: ":method", string_match: { exact: GET } }
      route: { cluster: mcp_server }
"""
RBAC = """
    # After the bridge, where it sees the Mcp-* headers that the bridge derives.
    - name: envoy.filters.http.rbac
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
        rules:
          action: DENY
          policies:
            no_deleting:
              principals: [{ any: true }]
              permissions:
              - and_rules:
                  rules:
                  - header: { name: mcp-method, string_match: { exact: tools/call } }
                  - header: { name: mcp-name, string_match: { exact: delete_records } }
"""
POLICY = Variant(
    "envoy-policy.yaml",
    "Policy on Mcp-Method and Mcp-Name that holds, through policy_headers, for clients and servers of every revision:\n"
    "nobody may call the tool delete_records, and calls of export_report go to a pool of their own.\n"
    "Legacy servers in the two pools must keep no sessions, or share them.\n",
    [
        replace_part(ROUTES, block(14, POLICY_ROUTES)),
        replace(SETTINGS, block(20, '{"policy_headers": true}')),
        replace(AUTHORIZATION, block(10, RBAC)),
        clusters(mcp_server=[3001], export_pool=[3002]),
    ],
)

REWRITING_ROUTE = """
    - name: mcp_server
      match: { path: /mcp }
      route:
        cluster: mcp_server
        prefix_rewrite: /internal/rpc
        host_rewrite_literal: localhost
        # The default timeout of 15 s cuts every stream.
        timeout: 0s
      request_headers_to_add:
      - header: { key: x-backend-key, value: example-key }
        append_action: OVERWRITE_IF_EXISTS_OR_ADD
"""
STICKINESS = """
    # This comes after the bridge, which keeps the cookie with the server's session and sends it back.
    - name: envoy.filters.http.stateful_session
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.stateful_session.v3.StatefulSession
        session_state:
          name: envoy.http.stateful_session.cookie
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.http.stateful_session.cookie.v3.CookieBasedSessionState
            cookie: { name: mcp-replica, path: / }
"""
CALLOUTS = Variant(
    "envoy-callouts.yaml",
    "mcp-bridge in paired mode, in front of three replicas of a legacy server. The route rewrites the path and the\n"
    "host, adds a key and keeps each session on its replica. The bridge's callouts come back through the listener,\n"
    "so they get all of that too. Authentication also sees them, so it must forward the credential.\n",
    [
        *paired(', "callout": {"cluster": "listener"}'),
        replace_part(ROUTES, block(14, REWRITING_ROUTE)),
        replace(AUTHORIZATION, AUTHORIZATION + block(10, STICKINESS)),
        clusters(mcp_server=[3001, 3002, 3003], listener=[10000]),
    ],
)

THREE_HOSTS = """
    # Every route has "timeout: 0s", because the default of 15 s cuts every stream.
    - name: wiki
      domains: [wiki.example.com, "wiki.example.com:*"]
      routes:
      - name: wiki
        match: { prefix: / }
        route: { cluster: wiki, timeout: 0s, host_rewrite_literal: "localhost:3003" }
    - name: by_path
      domains: ["*"]
      routes:
      - name: billing
        match: { path: /billing/mcp }
        route: { cluster: billing, timeout: 0s, prefix_rewrite: /mcp, host_rewrite_literal: "localhost:3001" }
      - name: search
        match: { path: /search/mcp }
        route: { cluster: search, timeout: 0s, prefix_rewrite: /mcp, host_rewrite_literal: "localhost:3002" }
"""
THREE_SERVERS = """
    {
      "servers": [
        {
          "name": "billing",
          "path": "/billing/mcp",
          "upstream_era": "modern",
          "callout": { "authority": "localhost:3001", "path": "/mcp" }
        },
        {
          "name": "search",
          "route": "search",
          "callout": { "authority": "localhost:3002", "path": "/mcp" }
        },
        {
          "name": "wiki",
          "host": "wiki.example.com",
          "path": "/mcp",
          "callout": { "authority": "localhost:3003" }
        }
      ]
    }
"""
MANY_SERVERS = Variant(
    "envoy-gateway.yaml",
    "Plain Envoy, not Envoy Gateway, in front of three MCP servers, for clients of every revision:\n"
    "  /billing/mcp           a modern server on port 3001\n"
    "  /search/mcp            a dual-era server on port 3002\n"
    "  wiki.example.com/mcp   a legacy server on port 3003\n"
    'A callout skips the route\'s rewrites, so each "callout" in the settings repeats them.\n',
    [
        with_hop_route(block(12, THREE_HOSTS)),
        replace(SETTINGS, block(20, THREE_SERVERS)),
        clusters(billing=[3001], search=[3002], wiki=[3003]),
    ],
)

PAIRED = Variant(
    "envoy-paired.yaml",
    "mcp-bridge in paired mode: the same module loaded twice, for control planes that cannot set\n"
    "allow_on_headers_stop_iteration.\n",
    paired(),
)

VARIANTS = [PAIRED, POLICY, CALLOUTS, MANY_SERVERS]
