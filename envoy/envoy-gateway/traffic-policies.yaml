# The timeouts and limits that MCP streams need. The second policy applies to the whole Gateway.
# Rendered from envoy/chart by `make chart`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: mcp-streams
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
    name: mcp
  # This keeps the Gateway's rate limits and other settings on the route.
  mergeType: StrategicMerge
  timeout:
    http:
      # The default of 15 s cuts every stream.
      requestTimeout: 0s
      # The default of 5 minutes cuts a slow tool call.
      streamIdleTimeout: 1h
  # Each open stream holds a connection, and the default allows 1024.
  circuitBreaker:
    maxConnections: 20000
    maxPendingRequests: 20000
    maxParallelRequests: 20000
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: mcp-streams
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: mcp
  timeout:
    http:
      # Frees a finished reply that its client does not read. It does not run during a call.
      idleTimeout: 90s
