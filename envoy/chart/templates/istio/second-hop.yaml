{{- if and (eq .Values.proxy "istio-gateway") .Values.secondHop.port }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "mcp-bridge.metadata" (list . "-second-hop") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  configPatches:
  - applyTo: CLUSTER
    match: { context: GATEWAY }
    patch:
      operation: ADD
      value:
        {{- include "mcp-bridge.hop.cluster" . | nindent 8 }}
  - applyTo: HTTP_ROUTE
    match: { context: GATEWAY }
    patch:
      operation: INSERT_FIRST
      value:
        {{- include "mcp-bridge.hop.route" . | nindent 8 }}
{{- end }}
