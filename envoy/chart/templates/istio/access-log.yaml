{{- if and (include "mcp-bridge.istio.api" .) .Values.monitoring.accessLog }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcp-bridge.metadata" (list . "-access-log") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  configPatches:
  {{- range .Values.istio.ports | default (list 0) }}
  - applyTo: NETWORK_FILTER
    {{- include "mcp-bridge.istio.matchManager" . | nindent 4 }}
    patch:
      # A merge appends to a list, so the mesh's own access logs stay.
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - name: envoy.access_loggers.file
            filter:
              extension_filter:
                name: envoy.access_loggers.extension_filters.cel
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                  expression: {{ include "mcp-bridge.logCondition" $ }}
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
              path: /dev/stdout
              log_format:
                {{- $.Files.Get "files/log-format.yaml" | trim | nindent 16 }}
  {{- end }}
{{- end }}
