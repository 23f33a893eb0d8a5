# mcp-bridge in paired mode on an MCP server's sidecar.
# A WasmPlugin cannot carry the Lua helper. Without it, GET gets 405.
# With more than one replica, apply destination-rule.yaml too.
# Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
# Give both instances the same settings apart from "role".
# Rendered from envoy/chart by `make chart`.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-outer
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  selector:
    matchLabels:
      app: mcp-server
  match:
  - mode: SERVER
    ports:
    - number: 8080
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1001
  url: oci://registry.example.com/mcp-bridge:0.3.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    policy_headers: false
    role: outer
    translate: when_needed
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-inner
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  selector:
    matchLabels:
      app: mcp-server
  match:
  - mode: SERVER
    ports:
    - number: 8080
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1000
  url: oci://registry.example.com/mcp-bridge:0.3.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    policy_headers: false
    role: inner
    translate: when_needed
