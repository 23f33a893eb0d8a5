{{- /* The rules that span several values, each with a message that names the fix. It renders nothing. */}}
{{- $proxy := .Values.proxy }}
{{- $istio := .Values.istio }}
{{- $settings := .Values.settings }}
{{- $servers := $settings.servers | default list }}

{{- if not $proxy }}
{{- fail "Set proxy to istio-gateway, istio-sidecar, istio-waypoint or envoy-gateway. The chart's examples folder has values for each." }}
{{- end }}
{{- if not .Values.image.repository }}
{{- fail "Set image.repository to where you pushed the image." }}
{{- end }}
{{- if and (regexMatch `^\d+\.\d+\.\d+$` .Values.image.tag) (semverCompare (print "<" .Chart.AppVersion) .Values.image.tag) }}
{{- fail "image.tag is older than the chart, and that module would refuse the chart's settings." }}
{{- end }}
{{- if and .Values.monitoring.alerts (not .Values.monitoring.podMonitor) }}
{{- fail "monitoring.alerts needs monitoring.podMonitor." }}
{{- end }}

{{- if and .Values.secondHop.port (not (hasSuffix "gateway" $proxy)) }}
{{- fail "secondHop is only for istio-gateway and envoy-gateway." }}
{{- end }}
{{- if and .Values.secondHop.port (eq $proxy "envoy-gateway") (not .Values.envoyGateway.patchPolicy) }}
{{- fail "secondHop needs envoyGateway.patchPolicy." }}
{{- end }}

{{- if eq (empty .Values.selector) (empty .Values.targetRefs) }}
{{- fail "Set either selector or targetRefs." }}
{{- end }}
{{- if and .Values.selector (has $proxy (list "istio-waypoint" "envoy-gateway")) }}
{{- fail (printf "%s needs targetRefs, and ignores a selector." $proxy) }}
{{- end }}
{{- $kinds := get (dict
  "istio-gateway" (list "Gateway")
  "istio-sidecar" list
  "istio-waypoint" (list "Service" "ServiceEntry" "Gateway")
  "envoy-gateway" (list "HTTPRoute")) $proxy }}
{{- range .Values.targetRefs }}
{{- if not (has .kind $kinds) }}
{{- fail (printf "targetRefs: %s takes %s, not the kind %s." $proxy (join " or " $kinds | default "a selector") .kind) }}
{{- end }}
{{- if and .sectionName (ne $proxy "envoy-gateway") }}
{{- fail "targetRefs: only envoy-gateway takes a sectionName." }}
{{- end }}
{{- end }}

{{- $names := list "default" }}
{{- range $index, $server := $servers }}
{{- if has .name $names }}
{{- fail (printf "settings.servers[%d].name: %s is taken." $index .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- if not (or .host .path .route) }}
{{- fail (printf "settings.servers[%d] needs a host, a path or a route." $index) }}
{{- end }}
{{- if and (include "mcp-bridge.limitsHosts" $) (not (and .host .path)) }}
{{- fail (printf "settings.servers[%d] needs a host and a path on a gateway, unless istio.allHosts is true." $index) }}
{{- end }}
{{- end }}
{{- if and (include "mcp-bridge.limitsHosts" .) (or (not $servers) $settings.paths) }}
{{- fail "On a gateway, name each host and path in settings.servers, and set no settings.paths. Or set istio.allHosts." }}
{{- end }}
{{- $hasLua := eq $proxy "envoy-gateway" | ternary .Values.envoyGateway.lua $istio.lua }}
{{- range append $servers $settings }}
{{- if and (kindIs "map" .principal) (eq (empty .principal.header) (empty .principal.jwt_claim)) }}
{{- fail "settings: a principal needs either header or jwt_claim." }}
{{- end }}
{{- range $name, $_ := (.callout | default dict).headers }}
{{- $isReserved := regexMatch "^(mcp-.*|x-envoy-.*|host|content-length|transfer-encoding|connection|keep-alive|te|upgrade|expect)$" (lower $name) }}
{{- if or $isReserved (not (regexMatch "^[-!#$%&'*+.^_`|~0-9A-Za-z]+$" $name)) }}
{{- fail (printf "settings: callout.headers cannot set the header %q." $name) }}
{{- end }}
{{- end }}
{{- if and .sse_path (not (and $hasLua (regexMatch "/sse/?$" .sse_path))) }}
{{- fail "settings: sse_path needs the Lua helper, and must end in /sse." }}
{{- end }}
{{- if and .policy_headers (eq $istio.failStrategy "FAIL_OPEN") }}
{{- fail "With istio.failStrategy FAIL_OPEN a client's own Mcp-* headers can reach your policies, so policy_headers cannot hold." }}
{{- end }}
{{- if and (eq $istio.affinity.hashOn "sessionId") (ne (.upstream_era | default $settings.upstream_era | default "auto") "modern") }}
{{- fail "istio.affinity.hashOn sessionId loses a server's own sessions, because initialize has no session id. Use sourceIp, or state upstream_era: modern." }}
{{- end }}
{{- end }}

{{- if eq $proxy "istio-sidecar" }}
{{- if not $istio.ports }}
{{- fail "Set istio.ports to the container ports that serve MCP." }}
{{- end }}
{{- else if or $istio.ports $istio.affinity.host $istio.sidecarResource.enabled }}
{{- fail "istio.ports, istio.affinity and istio.sidecarResource are for istio-sidecar only." }}
{{- end }}
{{- if and $istio.sidecarResource.enabled (not $istio.sidecarResource.egressHosts) }}
{{- fail "A Sidecar resource replaces the namespace's egress limits: repeat them in istio.sidecarResource.egressHosts." }}
{{- end }}
{{- if and $istio.waypointNamespace (ne $proxy "istio-waypoint") }}
{{- fail "istio.waypointNamespace is for istio-waypoint only." }}
{{- end }}
{{- if and (eq $proxy "istio-waypoint") .Values.listenerTimeouts }}
{{- fail "listenerTimeouts needs an EnvoyFilter, which a waypoint does not take." }}
{{- end }}
{{- if and (eq $proxy "istio-waypoint") .Values.monitoring.accessLog }}
{{- fail "monitoring.accessLog needs an EnvoyFilter, which a waypoint does not take. Put the fields of the chart's files/log-format.yaml into an envoyFileAccessLog provider in meshConfig, and name that in a Telemetry." }}
{{- end }}
{{- if and (eq $istio.api "EnvoyFilter") (or (ne $proxy "istio-gateway") .Values.image.pullSecret) }}
{{- fail "istio.api EnvoyFilter is for istio-gateway only, and cannot use image.pullSecret." }}
{{- end }}
