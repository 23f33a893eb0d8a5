# Bounds the sum of the replies that clients do not read, for a proxy with 1 GiB. Put it in the proxy's
# namespace. A sidecar, or a gateway from Istio's chart, takes it with the pod annotation
# "sidecar.istio.io/bootstrapOverride: mcp-bridge-overload". A waypoint, or a Gateway of the Gateway API,
# names the second ConfigMap in spec.infrastructure.parametersRef.
# Rendered from envoy/chart by `make chart`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-bridge-overload
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
  annotations:
    # The proxy would not start without it, so `helm uninstall` leaves it.
    helm.sh/resource-policy: keep
data:
  # Envoy merges this into Istio's bootstrap.
  custom_bootstrap.json: |
    {
      "overload_manager": {
        "actions": [
          {
            "name": "envoy.overload_actions.reset_high_memory_stream",
            "triggers": [
              {
                "name": "envoy.resource_monitors.fixed_heap",
                "scaled": {
                  "saturation_threshold": 0.8,
                  "scaling_threshold": 0.6
                }
              }
            ]
          },
          {
            "name": "envoy.overload_actions.reduce_timeouts",
            "triggers": [
              {
                "name": "envoy.resource_monitors.fixed_heap",
                "scaled": {
                  "saturation_threshold": 0.8,
                  "scaling_threshold": 0.6
                }
              }
            ],
            "typed_config": {
              "@type": "type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig",
              "timer_scale_factors": [
                {
                  "min_timeout": "1s",
                  "timer": "HTTP_DOWNSTREAM_CONNECTION_IDLE"
                }
              ]
            }
          },
          {
            "name": "envoy.overload_actions.stop_accepting_requests",
            "triggers": [
              {
                "name": "envoy.resource_monitors.fixed_heap",
                "threshold": {
                  "value": 1
                }
              }
            ]
          }
        ],
        "buffer_factory_config": {
          "minimum_account_to_track_power_of_two": 20
        },
        "refresh_interval": "0.05s",
        "resource_monitors": [
          {
            "name": "envoy.resource_monitors.fixed_heap",
            "typed_config": {
              "@type": "type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig",
              "max_heap_size_bytes": "671088640"
            }
          }
        ]
      }
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-bridge-deployment
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
  annotations:
    # The proxy would not start without it, so `helm uninstall` leaves it.
    helm.sh/resource-policy: keep
data:
  # The pods that Istio deploys for a Gateway ignore the annotation bootstrapOverride. This does its work.
  deployment: |
    spec:
      template:
        spec:
          containers:
          - name: istio-proxy
            env:
            - { name: ISTIO_BOOTSTRAP_OVERRIDE, value: /etc/istio/custom-bootstrap/custom_bootstrap.json }
            volumeMounts:
            - { name: custom-bootstrap, mountPath: /etc/istio/custom-bootstrap }
          volumes:
          - name: custom-bootstrap
            configMap: { name: mcp-bridge-overload }
