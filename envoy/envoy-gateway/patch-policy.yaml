# Two Envoy settings for which Envoy Gateway has no field.
# Needs extensionApis.enableEnvoyPatchPolicy in Envoy Gateway's own configuration.
# The listener's name is <namespace>/<Gateway>/<the first listener on the port>. With XDSNameSchemeV2, the
# default from 1.10, it is tcp-<port>. With mergeGateways, the target is the GatewayClass.
# Rendered from envoy/chart by `make chart`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: mcp-bridge
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRef:
    group: gateway.networking.k8s.io
    kind: Gateway
    name: mcp
  type: JSONPatch
  jsonPatches:
  # Without this, a worker whose VM has failed answers 503 until Envoy restarts.
  - type: type.googleapis.com/envoy.config.listener.v3.Listener
    name: mcp/mcp/http
    operation:
      op: add
      jsonPath: "$..http_filters[?(@.typed_config.config.name == 'mcp-bridge-outer' || @.typed_config.config.name == 'mcp-bridge-inner')].typed_config.config"
      path: /failure_policy
      value: FAIL_RELOAD
  # Frees a finished HTTP/2 reply that its client does not read, which otherwise takes streamIdleTimeout.
  - type: type.googleapis.com/envoy.config.listener.v3.Listener
    name: mcp/mcp/http
    operation:
      op: add
      jsonPath: "$..filters[?(@.name == 'envoy.filters.network.http_connection_manager')].typed_config"
      path: /stream_flush_timeout
      value: 90s
