{{- if eq .Values.proxy "envoy-gateway" }}
{{- $options := .Values.envoyGateway }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "mcp-bridge.metadata" (list . "") }}
spec:
  {{- include "mcp-bridge.targetRefs" . | nindent 2 }}
  {{- if $options.mergeExtensions }}
  # This keeps the Gateway's extensions on the route, except in the lists that this policy has too.
  mergeType: StrategicMerge
  {{- end }}
  {{- if or $options.lua $options.otherLua }}
  lua:
  {{- with $options.otherLua }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if $options.lua }}
  - type: Inline
    inline: |
      {{- include "mcp-bridge.lua" . | nindent 6 }}
  {{- end }}
  wasm:
  {{- with $options.otherWasm }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- range list "outer" "inner" }}
  - name: {{ $.Release.Name }}-{{ . }}
    failOpen: false
    code:
      type: Image
      image:
        url: {{ include "mcp-bridge.image" $ }}
        {{- with $.Values.image.pullSecret }}
        pullSecretRef:
          name: {{ quote . }}
        {{- end }}
    config:
      {{- include "mcp-bridge.settings" (list $ .) | nindent 6 }}
  {{- end }}
{{- end }}
