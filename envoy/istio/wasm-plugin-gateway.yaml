# mcp-bridge in paired mode on an Istio ingress gateway.
# A WasmPlugin cannot carry the Lua helper. Without it, GET gets 405.
# It serves every path that ends in /mcp, on all of the gateway's hosts. The chart can limit that.
# Check the selector: the pods of a Helm release named istio-ingress have the label "istio: ingress".
# Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
# Give both instances the same settings apart from "role".
# Rendered from envoy/chart by `make chart`.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-bridge-outer
  namespace: istio-ingress
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  selector:
    matchLabels:
      istio: ingressgateway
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
  namespace: istio-ingress
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1000
  url: oci://registry.example.com/mcp-bridge:0.3.0
  failStrategy: FAIL_RELOAD
  pluginConfig:
    policy_headers: false
    role: inner
    translate: when_needed
