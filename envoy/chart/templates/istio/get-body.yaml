{{- if and (eq (include "mcp-bridge.istio.api" .) "WasmPlugin") .Values.istio.lua (ne .Values.proxy "istio-waypoint") }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcp-bridge.metadata" (list . "-get-body") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  configPatches:
  {{- range .Values.istio.ports | default (list 0) }}
  - applyTo: HTTP_FILTER
    {{- include "mcp-bridge.istio.matchManager" . | nindent 4 }}
    patch:
      operation: INSERT_FIRST
      value:
        {{- include "mcp-bridge.istio.luaFilter" $ | nindent 8 }}
  {{- end }}
{{- end }}
