{{- if eq .Values.proxy "envoy-gateway" }}
{{- if .Values.envoyGateway.trafficPolicy }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "mcp-bridge.metadata" (list . "-streams") }}
spec:
  {{- include "mcp-bridge.targetRefs" . | nindent 2 }}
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
{{- end }}
{{- if .Values.listenerTimeouts }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
{{ include "mcp-bridge.metadata" (list . "-streams" (include "mcp-bridge.gateway.namespace" .)) }}
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: {{ include "mcp-bridge.gateway.name" . | toYaml }}
  timeout:
    http:
      # Frees a finished reply that its client does not read. It does not run during a call.
      idleTimeout: 90s
{{- end }}
{{- end }}
