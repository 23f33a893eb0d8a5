{{- /*
Stops an install that the API server would accept and that would break traffic. It renders nothing.
`helm template` has no cluster, so there every lookup is empty.
*/}}
{{- if and .Values.checkCluster (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- $namespace := .Release.Namespace }}
{{- $options := .Values.envoyGateway }}

{{- with .Values.image.pullSecret }}
{{- if not (lookup "v1" "Secret" $namespace .) }}
{{- fail (printf "image.pullSecret: there is no Secret %s in the namespace %s, so the proxies could not pull the image." . $namespace) }}
{{- end }}
{{- end }}

{{- if eq .Values.proxy "istio-waypoint" }}
{{- $apiVersions := dict "Service" "v1" "ServiceEntry" "networking.istio.io/v1" }}
{{- range .Values.targetRefs }}
{{- if hasKey $apiVersions .kind }}
{{- $labels := lookup (get $apiVersions .kind) .kind $namespace .name | dig "metadata" "labels" dict }}
{{- if not (hasKey $labels "istio.io/use-waypoint") }}
{{- $labels = lookup "v1" "Namespace" "" $namespace | dig "metadata" "labels" dict }}
{{- end }}
{{- $found := get $labels "istio.io/use-waypoint-namespace" | default $namespace }}
{{- if not (has $found (list $namespace $.Values.istio.waypointNamespace)) }}
{{- fail (printf "The waypoint of %s is in the namespace %s, and before Istio 1.30.3 this release would make it crash in a loop. Install into that namespace with the waypoint's Gateway in targetRefs. Or, from 1.30.3, set istio.waypointNamespace to %s." .name $found $found) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if eq .Values.proxy "envoy-gateway" }}
{{- range $target := .Values.targetRefs }}
{{- $route := lookup "gateway.networking.k8s.io/v1" "HTTPRoute" $namespace .name }}
{{- if not $route }}
{{- fail (printf "targetRefs: there is no HTTPRoute %s in the namespace %s." .name $namespace) }}
{{- end }}

{{- range (include "mcp-bridge.policiesOn" (list $ "EnvoyExtensionPolicy" $namespace $target) | fromJsonArray) }}
{{- fail (printf "The HTTPRoute %s already has the EnvoyExtensionPolicy %s, and takes only one. Move its entries to envoyGateway.otherWasm and otherLua, and delete it." $target.name .metadata.name) }}
{{- end }}
{{- if $options.trafficPolicy }}
{{- range (include "mcp-bridge.policiesOn" (list $ "BackendTrafficPolicy" $namespace $target) | fromJsonArray) }}
{{- fail (printf "The HTTPRoute %s already has the BackendTrafficPolicy %s, and takes only one. Give it requestTimeout 0s and streamIdleTimeout 1h, and set envoyGateway.trafficPolicy to false." $target.name .metadata.name) }}
{{- end }}
{{- end }}

{{- range $route.spec.parentRefs }}
{{- range $policy := include "mcp-bridge.policiesOn" (list $ "EnvoyExtensionPolicy" (.namespace | default $namespace) (pick . "kind" "name")) | fromJsonArray }}
{{- $displaced := printf "The route would lose extensions of its Gateway's EnvoyExtensionPolicy %s" .metadata.name }}
{{- if lt (len $options.otherWasm) (len (.spec.wasm | default list)) }}
{{- fail (print $displaced ". Repeat its wasm list in envoyGateway.otherWasm.") }}
{{- end }}
{{- $replacesLua := or $options.lua $options.otherLua (not $options.mergeExtensions) }}
{{- if and $replacesLua (lt (len $options.otherLua) (len (.spec.lua | default list))) }}
{{- fail (print $displaced ". Repeat its lua list in envoyGateway.otherLua.") }}
{{- end }}
{{- if and (not $options.mergeExtensions) (or .spec.extProc .spec.dynamicModule) }}
{{- fail (print $displaced ". Set envoyGateway.mergeExtensions, which needs Envoy Gateway 1.9.") }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if and $options.patchPolicy (not $options.gateway.port) (not $options.gateway.mergedClass) }}
{{- $gateway := lookup "gateway.networking.k8s.io/v1" "Gateway" (include "mcp-bridge.gateway.namespace" .) (include "mcp-bridge.gateway.name" .) }}
{{- $firstByPort := dict }}
{{- range dig "spec" "listeners" list $gateway | reverse }}
{{- $_ := set $firstByPort (print .port) .name }}
{{- end }}
{{- if and $gateway (not (has $options.gateway.listener (values $firstByPort))) }}
{{- fail (printf "Envoy's listener is named after the Gateway's first on its port, so set envoyGateway.gateway.listener to the name for the route's port: %s" (toJson $firstByPort)) }}
{{- end }}
{{- end }}

{{- if .Values.listenerTimeouts }}
{{- $gateway := dict "kind" "Gateway" "name" (include "mcp-bridge.gateway.name" .) }}
{{- range (include "mcp-bridge.policiesOn" (list $ "ClientTrafficPolicy" (include "mcp-bridge.gateway.namespace" .) $gateway) | fromJsonArray) }}
{{- fail (printf "The Gateway %s already has the ClientTrafficPolicy %s, and takes only one. Give it an idleTimeout of 90s, and set listenerTimeouts to false." $gateway.name .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
