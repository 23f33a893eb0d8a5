{{- define "mcp-bridge.gateway.name" -}}
{{ required "Set envoyGateway.gateway.name to the name of the route's Gateway." .Values.envoyGateway.gateway.name }}
{{- end }}

{{- define "mcp-bridge.gateway.namespace" -}}
{{ .Values.envoyGateway.gateway.namespace | default .Release.Namespace }}
{{- end }}

{{/*
Takes (list $ kind namespace target), and gives a JSON array of the target's policies that are not this
release's. A policy with targetSelectors counts if the target has the labels of one.
*/}}
{{- define "mcp-bridge.policiesOn" -}}
{{- $release := (first .).Release -}}
{{- $namespace := index . 2 -}}
{{- $target := last . -}}
{{- $labels := lookup "gateway.networking.k8s.io/v1" $target.kind $namespace $target.name | dig "metadata" "labels" dict -}}
{{- $policies := list -}}
{{- range $policy := (lookup "gateway.envoyproxy.io/v1alpha1" (index . 1) $namespace "").items -}}
  {{- $isAttached := false -}}
  {{- range append (.spec.targetRefs | default list) (.spec.targetRef | default dict) -}}
    {{- $isOtherSection := and .sectionName $target.sectionName (ne (print .sectionName) (print $target.sectionName)) -}}
    {{- if and (eq (print .kind) $target.kind) (eq (print .name) $target.name) (not $isOtherSection) -}}
      {{- $isAttached = true -}}
    {{- end -}}
  {{- end -}}
  {{- range .spec.targetSelectors -}}
    {{- $isSelected := eq .kind $target.kind -}}
    {{- range $key, $value := .matchLabels -}}
      {{- $isSelected = and $isSelected (eq (get $labels $key) $value) -}}
    {{- end -}}
    {{- $isAttached = or $isAttached $isSelected -}}
  {{- end -}}
  {{- $isOwn := has .metadata.name (list $release.Name (print $release.Name "-streams")) -}}
  {{- if and $isAttached (not $isOwn) -}}
    {{- $policies = append $policies $policy -}}
  {{- end -}}
{{- end -}}
{{ toJson $policies }}
{{- end }}
