# mcp-bridge in paired mode on the ambient waypoint of one Service.
# A WasmPlugin cannot carry the Lua helper, so GET gets 405.
# Nothing can pin a session to one replica of a waypoint: see docs/istio.md.
# Phase AUTHZ runs after RequestAuthentication and before AuthorizationPolicy; a higher priority runs first.
# Give both instances the same pluginConfig apart from "role".
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-outer
  namespace: mcp
spec:
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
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
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
  phase: AUTHZ
  priority: 1000
  url: oci://registry.example.com/mcp-bridge:0.1.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    role: inner
