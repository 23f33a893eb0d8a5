{{- $resource := .Values.istio.sidecarResource }}
{{- if $resource.enabled }}
apiVersion: networking.istio.io/v1
kind: Sidecar
{{ include "mcp-bridge.metadata" (list . "") }}
spec:
  {{- include "mcp-bridge.istio.workloads" . | nindent 2 }}
  # 0.0.0.0 stands for the pod's address, where Istio delivers requests by default.
  ingress:
  {{- range .Values.istio.ports }}
  - port: { number: {{ . }}, protocol: HTTP, name: http-{{ . }} }
    defaultEndpoint: 0.0.0.0:{{ . }}
  {{- end }}
  {{- range $resource.otherPorts }}
  - port: {{ toJson . }}
    defaultEndpoint: 0.0.0.0:{{ .number }}
  {{- end }}
  egress:
  - hosts: {{ toJson $resource.egressHosts }}
  {{- with $resource.outboundTrafficPolicy }}
  outboundTrafficPolicy: { mode: {{ . }} }
  {{- end }}
{{- end }}
