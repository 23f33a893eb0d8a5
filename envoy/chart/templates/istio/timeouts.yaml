{{- if and (include "mcp-bridge.istio.api" .) .Values.listenerTimeouts }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcp-bridge.metadata" (list . "-timeouts") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  configPatches:
  {{- range .Values.istio.ports | default (list 0) }}
  - applyTo: NETWORK_FILTER
    {{- include "mcp-bridge.istio.matchManager" . | nindent 4 }}
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stream_flush_timeout: 90s
          common_http_protocol_options: { idle_timeout: 90s }
  {{- end }}
{{- end }}
