# Bounds the sum of the replies that clients do not read, with a heap of 640 MiB for the whole proxy.
# Pins the order: authentication, the Lua helper, the bridge, authorization. It is also the default.
# It does nothing until the Gateway names it in spec.infrastructure.parametersRef.
# Rendered from envoy/chart by `make chart`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: mcp-bridge
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
  annotations:
    # The proxy would not start without it, so `helm uninstall` leaves it.
    helm.sh/resource-policy: keep
spec:
  # This keeps the other settings of the GatewayClass's EnvoyProxy.
  mergeType: StrategicMerge
  filterOrder:
  - name: envoy.filters.http.wasm
    after: envoy.filters.http.jwt_authn
  - name: envoy.filters.http.wasm
    before: envoy.filters.http.rbac
  - name: envoy.filters.http.lua
    before: envoy.filters.http.wasm
  bootstrap:
    # A merge would name the heap's monitor twice in a pod with a memory limit, and Envoy would not start.
    type: JSONPatch
    jsonPatches:
    - op: replace
      path: /overload_manager
      value:
        actions:
        - name: envoy.overload_actions.reset_high_memory_stream
          triggers:
          - name: envoy.resource_monitors.fixed_heap
            scaled:
              saturation_threshold: 0.8
              scaling_threshold: 0.6
        - name: envoy.overload_actions.reduce_timeouts
          triggers:
          - name: envoy.resource_monitors.fixed_heap
            scaled:
              saturation_threshold: 0.8
              scaling_threshold: 0.6
          typed_config:
            '@type': type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
            timer_scale_factors:
            - min_timeout: 1s
              timer: HTTP_DOWNSTREAM_CONNECTION_IDLE
        - name: envoy.overload_actions.stop_accepting_requests
          triggers:
          - name: envoy.resource_monitors.fixed_heap
            threshold:
              value: 1
        buffer_factory_config:
          minimum_account_to_track_power_of_two: 20
        refresh_interval: 0.05s
        resource_monitors:
        - name: envoy.resource_monitors.fixed_heap
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
            max_heap_size_bytes: "671088640"
    # Envoy Gateway's own limit, which the replacement has dropped.
    - op: add
      path: /overload_manager/resource_monitors/-
      value:
        name: envoy.resource_monitors.global_downstream_max_connections
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
          max_active_downstream_connections: 50000
