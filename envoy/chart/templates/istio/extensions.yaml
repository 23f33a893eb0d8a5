{{- $api := include "mcp-bridge.istio.api" . }}
{{- if and (eq $api "TrafficExtension") .Values.istio.lua }}
---
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
{{ include "mcp-bridge.metadata" (list . "-get-body") }}
spec:
  {{- include "mcp-bridge.istio.scope" . | nindent 2 }}
  phase: AUTHZ
  priority: 1002
  lua:
    inlineCode: |
      {{- include "mcp-bridge.lua" . | nindent 6 }}
{{- end }}
{{- if has $api (list "TrafficExtension" "WasmPlugin") }}
{{- range $index, $role := list "outer" "inner" }}
---
apiVersion: extensions.istio.io/v1alpha1
kind: {{ $api }}
{{ include "mcp-bridge.metadata" (list $ (print "-" $role)) }}
spec:
  {{- include "mcp-bridge.istio.scope" $ | nindent 2 }}
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: {{ sub 1001 $index }}
  {{- if eq $api "TrafficExtension" }}
  wasm:
    {{- include "mcp-bridge.istio.module" (list $ $role) | nindent 4 }}
  {{- else }}
  {{- include "mcp-bridge.istio.module" (list $ $role) | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
