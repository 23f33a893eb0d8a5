# mcp-bridge in paired mode on an MCP server's sidecar.
# A WasmPlugin cannot carry the Lua helper: add envoy-filter-get-body.yaml, or GET gets 405.
# Apply sidecar.yaml too and, with more than one replica, destination-rule.yaml.
# Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
# Phase AUTHZ runs after RequestAuthentication and before AuthorizationPolicy; a higher priority runs first.
# Give both instances the same pluginConfig apart from "role".
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-outer
  namespace: mcp
spec:
  selector:
    matchLabels:
      app: mcp-server
  match:
  - mode: SERVER
    ports:
    - number: 8080
  phase: AUTHZ
  priority: 1001
  url: oci://registry.example.com/mcp-bridge:0.1.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    role: outer
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-inner
  namespace: mcp
spec:
  selector:
    matchLabels:
      app: mcp-server
  match:
  - mode: SERVER
    ports:
    - number: 8080
  phase: AUTHZ
  priority: 1000
  url: oci://registry.example.com/mcp-bridge:0.1.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    role: inner
