{{/* Takes (list $ suffix), and a namespace as a third item if it is not the release's. */}}
{{- define "mcp-bridge.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ print $root.Release.Name (index . 1) | toYaml }}
  namespace: {{ slice . 2 | first | default $root.Release.Namespace | toYaml }}
  labels:
    app.kubernetes.io/name: mcp-bridge
{{- end }}

{{/* Follows mcp-bridge.metadata, for a resource that the proxy's own configuration names. */}}
{{- define "mcp-bridge.keep" -}}
annotations:
  # The proxy would not start without it, so `helm uninstall` leaves it.
  helm.sh/resource-policy: keep
{{- end }}

{{/* The overload manager of envoy.yaml with the heap size of the values, as JSON. */}}
{{- define "mcp-bridge.overloadManager" -}}
{{- $manager := (.Files.Get "files/overload-manager.yaml" | fromYaml).overload_manager -}}
{{- $monitor := (first $manager.resource_monitors).typed_config -}}
{{- $_ := set $monitor "max_heap_size_bytes" (mul .Values.overloadManager.heapMiB 1048576 | toString) -}}
{{ toJson $manager }}
{{- end }}

{{/* A CEL expression for the requests that the bridge has seen. One whose client has left may have no outcome. */}}
{{- define "mcp-bridge.logCondition" -}}
"'wasm.mcp_bridge.outcome' in filter_state || 'wasm.mcp_bridge.method' in filter_state"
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
