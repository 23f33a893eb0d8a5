{{/* Takes (list $ suffix), and a namespace as a third item if it is not the release's. */}}
{{- define "mcp-bridge.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ print $root.Release.Name (index . 1) | toYaml }}
  namespace: {{ slice . 2 | first | default $root.Release.Namespace | toYaml }}
  labels:
    app.kubernetes.io/name: mcp-bridge
{{- end }}

{{- define "mcp-bridge.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the bridge shares its proxy with hosts that it must leave alone. */}}
{{- define "mcp-bridge.limitsHosts" -}}
{{ if and (eq .Values.proxy "istio-gateway") (not .Values.istio.allHosts) }}true{{ end }}
{{- end }}

{{/* Takes (list $ role). */}}
{{- define "mcp-bridge.settings" -}}
{{- $root := first . -}}
{{- $settings := set (deepCopy $root.Values.settings) "role" (last .) -}}
{{- if include "mcp-bridge.limitsHosts" $root -}}
{{- $_ := set $settings "paths" list -}}
{{- end -}}
{{ toYaml $settings }}
{{- end }}

{{- define "mcp-bridge.lua" -}}
{{ .Files.Get "files/get-body.lua" | trim }}
{{- if include "mcp-bridge.limitsHosts" . }}

-- The gateway's other hosts are left alone.
local hosts = {}
{{- range .Values.settings.servers }}
hosts[{{ print .host | lower | quote }}] = true
{{- end }}
local on_request = envoy_on_request

function envoy_on_request(handle)
  local authority = string.lower(handle:headers():get(":authority") or "")
  local host = string.gsub(authority, ":%d+$", "")
  if hosts[authority] or hosts[host] then
    on_request(handle)
  end
end
{{- end }}
{{- end }}

{{- define "mcp-bridge.targetRefs" -}}
{{- $groups := dict "Service" "" "ServiceEntry" "networking.istio.io" -}}
targetRefs:
{{- range .Values.targetRefs }}
- {{ merge (dict "group" (dig .kind "gateway.networking.k8s.io" $groups)) . | toYaml | nindent 2 | trim }}
{{- end }}
{{- end }}
