{{/* The cluster that leads back to the proxy's own listener. */}}
{{- define "mcp-bridge.hop.cluster" -}}
{{- $cluster := .Files.Get "files/hop-cluster.yaml" | required "Run make chart." | replace "port_value: 10000" (printf "port_value: %d" (int .Values.secondHop.port)) | fromYamlArray | first -}}
{{ toYaml $cluster }}
{{- if .Values.secondHop.tls }}
# The request never leaves the pod, so the certificate is not verified. Its host chooses the filter chain.
transport_socket:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    common_tls_context:
      tls_params: { tls_maximum_protocol_version: TLSv1_3 }
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    upstream_http_protocol_options: { auto_sni: true }
    explicit_http_config: { http_protocol_options: {} }
{{- end }}
{{- end }}

{{- define "mcp-bridge.hop.route" -}}
{{ .Files.Get "files/hop-route.yaml" | required "Run make chart." | fromYamlArray | first | toYaml }}
{{- end }}
