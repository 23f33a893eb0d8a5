overload_manager:
  refresh_interval: 0.05s
  resource_monitors:
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: 671088640 # 640 MiB
  buffer_factory_config: { minimum_account_to_track_power_of_two: 20 }
  actions:
  # HTTP/2 streams that hold 1 MiB or more are reset, the largest first.
  - name: envoy.overload_actions.reset_high_memory_stream
    triggers:
    - { name: envoy.resource_monitors.fixed_heap, scaled: { scaling_threshold: 0.6, saturation_threshold: 0.8 } }
  # An unread HTTP/1.1 reply goes only with its connection, which counts as idle.
  - name: envoy.overload_actions.reduce_timeouts
    triggers:
    - { name: envoy.resource_monitors.fixed_heap, scaled: { scaling_threshold: 0.6, saturation_threshold: 0.8 } }
    typed_config:
      "@type": type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - { timer: HTTP_DOWNSTREAM_CONNECTION_IDLE, min_timeout: 1s }
  # Closing those takes a few seconds, in which new requests get 503.
  - name: envoy.overload_actions.stop_accepting_requests
    triggers:
    - { name: envoy.resource_monitors.fixed_heap, threshold: { value: 1 } }
