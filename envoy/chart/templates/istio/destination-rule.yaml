{{- if .Values.istio.affinity.host }}
apiVersion: networking.istio.io/v1
kind: DestinationRule
{{ include "mcp-bridge.metadata" (list . "") }}
spec:
  host: {{ toYaml .Values.istio.affinity.host }}
  trafficPolicy:
    loadBalancer:
      consistentHash:
        {{- if eq .Values.istio.affinity.hashOn "sessionId" }}
        httpHeaderName: mcp-session-id
        {{- else }}
        useSourceIp: true
        {{- end }}
{{- end }}
