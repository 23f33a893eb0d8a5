{{- if and (include "mcp-bridge.istio.api" .) .Values.overloadManager.enabled }}
{{- $namespace := .Values.istio.waypointNamespace }}
---
apiVersion: v1
kind: ConfigMap
{{ include "mcp-bridge.metadata" (list . "-overload" $namespace) }}
  {{- include "mcp-bridge.keep" . | nindent 2 }}
data:
  # Envoy merges this into Istio's bootstrap.
  custom_bootstrap.json: |
    {{- dict "overload_manager" (include "mcp-bridge.overloadManager" . | fromJson) | toPrettyJson | nindent 4 }}
{{- if .Values.targetRefs }}
---
apiVersion: v1
kind: ConfigMap
{{ include "mcp-bridge.metadata" (list . "-deployment" $namespace) }}
  {{- include "mcp-bridge.keep" . | nindent 2 }}
data:
  # The pods that Istio deploys for a Gateway ignore the annotation bootstrapOverride. This does its work.
  deployment: |
    spec:
      template:
        spec:
          containers:
          - name: istio-proxy
            env:
            - { name: ISTIO_BOOTSTRAP_OVERRIDE, value: /etc/istio/custom-bootstrap/custom_bootstrap.json }
            volumeMounts:
            - { name: custom-bootstrap, mountPath: /etc/istio/custom-bootstrap }
          volumes:
          - name: custom-bootstrap
            configMap: { name: {{ .Release.Name }}-overload }
{{- end }}
{{- end }}
