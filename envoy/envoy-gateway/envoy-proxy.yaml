# Pins the order: authentication, the Lua helper, the bridge, authorization. It is also the default.
# It does nothing until the Gateway names it in spec.infrastructure.parametersRef.
# Rendered from envoy/chart by `make chart`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: mcp-bridge
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  # This keeps the other settings of the GatewayClass's EnvoyProxy.
  mergeType: StrategicMerge
  filterOrder:
  - name: envoy.filters.http.wasm
    after: envoy.filters.http.jwt_authn
  - name: envoy.filters.http.wasm
    before: envoy.filters.http.rbac
  - name: envoy.filters.http.lua
    before: envoy.filters.http.wasm
