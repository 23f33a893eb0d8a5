{{/* The API that loads the bridge, or nothing if the proxy is not Istio's. */}}
{{- define "mcp-bridge.istio.api" -}}
{{ if hasPrefix "istio-" .Values.proxy }}{{ .Values.istio.api }}{{ end }}
{{- end }}

{{/* The proxies and ports of a TrafficExtension or a WasmPlugin. */}}
{{- define "mcp-bridge.istio.scope" -}}
{{- if .Values.selector -}}
selector:
  matchLabels:
    {{- toYaml .Values.selector | nindent 4 }}
{{- else -}}
{{ include "mcp-bridge.targetRefs" . }}
{{- end }}
{{- with .Values.istio.ports }}
match:
- mode: SERVER
  ports:
  {{- range . }}
  - number: {{ . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The proxies of an EnvoyFilter or a Sidecar. */}}
{{- define "mcp-bridge.istio.workloads" -}}
{{- if .Values.selector -}}
workloadSelector:
  labels:
    {{- toYaml .Values.selector | nindent 4 }}
{{- else -}}
{{ include "mcp-bridge.targetRefs" . }}
{{- end }}
{{- end }}

{{/* Takes a sidecar's port, or 0 for a gateway. */}}
{{- define "mcp-bridge.istio.matchManager" -}}
match:
  context: {{ if . }}SIDECAR_INBOUND{{ else }}GATEWAY{{ end }}
  listener:
    filterChain:
      {{- if . }}
      destinationPort: {{ . }}
      {{- end }}
      filter:
        name: envoy.filters.network.http_connection_manager
{{- end }}

{{/* Takes (list $ role). */}}
{{- define "mcp-bridge.istio.module" -}}
{{- $root := first . -}}
url: oci://{{ include "mcp-bridge.image" $root }}
{{- with $root.Values.image.pullSecret }}
imagePullSecret: {{ quote . }}
{{- end }}
failStrategy: {{ $root.Values.istio.failStrategy }}
pluginConfig:
  {{- include "mcp-bridge.settings" . | nindent 2 }}
{{- end }}

{{- define "mcp-bridge.istio.luaFilter" -}}
name: mcp_bridge_get_body
typed_config:
  "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
  {{- .Files.Get "files/lua-matcher.yaml" | trim | nindent 2 }}
  extension_config:
    name: lua
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
      default_source_code:
        inline_string: |
          {{- include "mcp-bridge.lua" . | nindent 10 }}
{{- end }}
