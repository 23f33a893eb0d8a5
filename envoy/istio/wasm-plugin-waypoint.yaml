# mcp-bridge in paired mode on the ambient waypoint of one Service.
# A WasmPlugin cannot carry the Lua helper. Without it, GET gets 405.
# Before Istio 1.30.3, a waypoint in another namespace than the Service's would crash in a loop. In that
# case apply this in the waypoint's namespace, and target its Gateway.
# Nothing can pin a session to one replica of a waypoint: see docs/istio.md.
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
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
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
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1000
  url: oci://registry.example.com/mcp-bridge:0.3.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    policy_headers: false
    role: inner
    translate: when_needed
