{{- if eq (include "mcp-bridge.istio.api" .) "EnvoyFilter" }}
{{- /* A proxy has one extension config of each name, whichever release it comes from. */}}
{{- $name := printf "mcp_bridge.%s.%s" .Release.Namespace .Release.Name }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcp-bridge.metadata" (list . "") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  configPatches:
  - applyTo: LISTENER
    match:
      context: GATEWAY
    patch:
      operation: MERGE
      value:
        # A request that waits for a callout stays in Envoy's buffer, so this exceeds limits.max_body_bytes.
        per_connection_buffer_limit_bytes: {{ add (dig "limits" "max_body_bytes" 16777216 .Values.settings) 4194304 }}
  {{- if .Values.istio.lua }}
  - applyTo: HTTP_FILTER
    {{- include "mcp-bridge.istio.matchManager" 0 | nindent 4 }}
            subFilter:
              name: envoy.filters.http.rbac
    patch:
      operation: INSERT_BEFORE
      value:
        {{- include "mcp-bridge.istio.luaFilter" . | nindent 8 }}
  {{- end }}
  - applyTo: HTTP_FILTER
    {{- include "mcp-bridge.istio.matchManager" 0 | nindent 4 }}
            subFilter:
              name: envoy.filters.http.rbac
    patch:
      operation: INSERT_BEFORE
      value:
        name: {{ $name }}
        config_discovery:
          config_source: { ads: {}, initial_fetch_timeout: 0s }
          type_urls:
          - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
          # Istio's agent puts an RBAC filter in the module's place if it cannot pull the image.
          - type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
  # Istio's agent pulls the image only for an extension config, not for an inline filter.
  - applyTo: EXTENSION_CONFIG
    patch:
      operation: ADD
      value:
        name: {{ $name }}
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
          config:
            name: mcp_bridge
            allow_on_headers_stop_iteration: true
            configuration:
              "@type": type.googleapis.com/google.protobuf.StringValue
              value: |
                {{ include "mcp-bridge.settings" (list . "single") | fromYaml | toJson }}
            failure_policy: {{ .Values.istio.failStrategy }}
            vm_config:
              vm_id: mcp_bridge
              runtime: envoy.wasm.runtime.v8
              code:
                remote:
                  http_uri: { uri: "oci://{{ include "mcp-bridge.image" . }}", timeout: 30s }
{{- end }}
