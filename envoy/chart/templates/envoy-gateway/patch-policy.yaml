{{- if and (eq .Values.proxy "envoy-gateway") .Values.envoyGateway.patchPolicy }}
{{- $namespace := include "mcp-bridge.gateway.namespace" . }}
{{- $gateway := include "mcp-bridge.gateway.name" . }}
{{- $options := .Values.envoyGateway.gateway }}
{{- $listener := list $namespace $gateway $options.listener | join "/" }}
{{- with $options.port }}
{{- $listener = printf "tcp-%d" (int .) }}
{{- end }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
{{ include "mcp-bridge.metadata" (list . "" $namespace) }}
spec:
  targetRef:
    group: gateway.networking.k8s.io
    kind: {{ if $options.mergedClass }}GatewayClass{{ else }}Gateway{{ end }}
    name: {{ $options.mergedClass | default $gateway | toYaml }}
  type: JSONPatch
  jsonPatches:
  # Without this, a worker whose VM has failed answers 503 until Envoy restarts.
  - type: type.googleapis.com/envoy.config.listener.v3.Listener
    name: {{ $listener }}
    operation:
      op: add
      jsonPath: "$..http_filters[?(@.typed_config.config.name == '{{ .Release.Name }}-outer' || @.typed_config.config.name == '{{ .Release.Name }}-inner')].typed_config.config"
      path: /failure_policy
      value: FAIL_RELOAD
  {{- if .Values.listenerTimeouts }}
  # Frees a finished HTTP/2 reply that its client does not read, which otherwise takes streamIdleTimeout.
  - type: type.googleapis.com/envoy.config.listener.v3.Listener
    name: {{ $listener }}
    operation:
      op: add
      jsonPath: "$..filters[?(@.name == 'envoy.filters.network.http_connection_manager')].typed_config"
      path: /stream_flush_timeout
      value: 90s
  {{- end }}
  {{- if .Values.secondHop.port }}
  {{- $routes := list $namespace $gateway $options.listener | join "/" }}
  {{- if and $options.port (not .Values.secondHop.tls) }}
  {{- $routes = printf "http-%d" (int $options.port) }}
  {{- end }}
  - type: type.googleapis.com/envoy.config.cluster.v3.Cluster
    name: mcp_bridge_hop
    operation:
      op: add
      path: ""
      value:
        {{- include "mcp-bridge.hop.cluster" . | nindent 8 }}
  - type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
    name: {{ $routes }}
    operation:
      op: add
      jsonPath: "$.virtual_hosts[*]"
      path: /routes/0
      value:
        {{- include "mcp-bridge.hop.route" . | nindent 8 }}
  {{- end }}
{{- end }}
