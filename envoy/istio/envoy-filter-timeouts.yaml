# Frees a finished reply that its client does not read. Neither timeout runs during a call.
# They apply to all of the gateway's HTTP traffic.
# For a sidecar, change the namespace and the selector, and make the context SIDECAR_INBOUND.
# Rendered from envoy/chart by `make chart`.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-bridge-timeouts
  namespace: istio-ingress
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  workloadSelector:
    labels:
      istio: ingressgateway
  configPatches:
  - applyTo: NETWORK_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stream_flush_timeout: 90s
          common_http_protocol_options: { idle_timeout: 90s }
