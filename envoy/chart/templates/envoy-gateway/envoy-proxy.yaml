{{- if and (eq .Values.proxy "envoy-gateway") .Values.envoyGateway.pinFilterOrder }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
{{ include "mcp-bridge.metadata" (list . "" (include "mcp-bridge.gateway.namespace" .)) }}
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
{{- end }}
