{{- $options := .Values.envoyGateway }}
{{- $isNeeded := or .Values.overloadManager.enabled $options.pinFilterOrder $options.moreTlsAlgorithms .Values.monitoring.accessLog }}
{{- if and (eq .Values.proxy "envoy-gateway") $isNeeded }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
{{ include "mcp-bridge.metadata" (list . "" (include "mcp-bridge.gateway.namespace" .)) }}
  {{- include "mcp-bridge.keep" . | nindent 2 }}
spec:
  # This keeps the other settings of the GatewayClass's EnvoyProxy.
  mergeType: StrategicMerge
  {{- if $options.pinFilterOrder }}
  filterOrder:
  - name: envoy.filters.http.wasm
    after: envoy.filters.http.jwt_authn
  - name: envoy.filters.http.wasm
    before: envoy.filters.http.rbac
  - name: envoy.filters.http.lua
    before: envoy.filters.http.wasm
  {{- end }}
  {{- if $options.moreTlsAlgorithms }}
  backendTLS:
    ecdhCurves: [X25519, P-256, P-384, P-521]
    signatureAlgorithms:
    - ecdsa_secp256r1_sha256
    - ecdsa_secp384r1_sha384
    - ecdsa_secp521r1_sha512
    - ed25519
    - rsa_pss_rsae_sha256
    - rsa_pss_rsae_sha384
    - rsa_pss_rsae_sha512
    - rsa_pkcs1_sha256
    - rsa_pkcs1_sha384
    - rsa_pkcs1_sha512
  {{- end }}
  {{- if .Values.monitoring.accessLog }}
  telemetry:
    accessLog:
      settings:
      # Envoy Gateway's default log, which any other setting would turn off.
      - sinks: [{ type: File, file: { path: /dev/stdout } }]
      - sinks: [{ type: File, file: { path: /dev/stdout } }]
        type: Route
        matches: [{{ include "mcp-bridge.logCondition" . }}]
        format:
          type: JSON
          json:
            {{- (.Files.Get "files/log-format.yaml" | fromYaml).json_format | toYaml | nindent 12 }}
  {{- end }}
  {{- if .Values.overloadManager.enabled }}
  bootstrap:
    # A merge would name the heap's monitor twice in a pod with a memory limit, and Envoy would not start.
    type: JSONPatch
    jsonPatches:
    - op: replace
      path: /overload_manager
      value:
        {{- include "mcp-bridge.overloadManager" . | fromJson | toYaml | nindent 8 }}
    # Envoy Gateway's own limit, which the replacement has dropped.
    - op: add
      path: /overload_manager/resource_monitors/-
      value:
        name: envoy.resource_monitors.global_downstream_max_connections
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
          max_active_downstream_connections: 50000
  {{- end }}
{{- end }}
