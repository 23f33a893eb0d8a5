{{- $options := .Values.monitoring }}
{{- if $options.podMonitor }}
{{- $podLabels := $options.podLabels | default .Values.selector }}
{{- $target := first .Values.targetRefs | default dict }}
{{- if and (not $podLabels) (eq .Values.proxy "envoy-gateway") }}
{{- $podLabels = dict
  "gateway.envoyproxy.io/owning-gateway-name" (include "mcp-bridge.gateway.name" .)
  "gateway.envoyproxy.io/owning-gateway-namespace" (include "mcp-bridge.gateway.namespace" .) }}
{{- else if and (not $podLabels) (eq (len .Values.targetRefs) 1) (eq $target.kind "Gateway") }}
{{- $podLabels = dict "gateway.networking.k8s.io/gateway-name" $target.name }}
{{- else if not $podLabels }}
{{- fail "Set monitoring.podLabels to the labels of the proxy's pods, such as gateway.networking.k8s.io/gateway-name: waypoint." }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "mcp-bridge.metadata" (list . "") }}
    {{- with $options.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- toYaml $podLabels | nindent 6 }}
  {{- if eq .Values.proxy "envoy-gateway" }}
  # Envoy Gateway runs its proxies in its own namespace.
  namespaceSelector: { any: true }
  {{- end }}
  podMetricsEndpoints:
  - port: {{ eq .Values.proxy "envoy-gateway" | ternary "metrics" "http-envoy-prom" }}
    path: /stats/prometheus
    metricRelabelings:
    # Another job may scrape these proxies too, and Envoy's own metrics must not be counted twice.
    - { action: keep, sourceLabels: [__name__], regex: mcp_bridge_.+ }
    {{- range (.Files.Get "files/prometheus.yaml" | fromYaml).scrape_configs | first | dig "metric_relabel_configs" list }}
    - sourceLabels: {{ toJson .source_labels }}
      regex: {{ toJson .regex }}
      targetLabel: {{ .target_label }}
      replacement: {{ toJson .replacement }}
    {{- end }}
{{- end }}
{{- if $options.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "mcp-bridge.metadata" (list . "") }}
    {{- with $options.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* The operator names a PodMonitor's job after its namespace and name. */}}
  {{- $job := printf "job=\"%s/%s\"" .Release.Namespace .Release.Name }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"envoy\"" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
