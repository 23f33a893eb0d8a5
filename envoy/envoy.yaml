# mcp-bridge in single mode (Envoy 1.36+), in front of one MCP server.
# From the repository's root: envoy -c envoy/envoy.yaml
admin:
  # It obeys any request, and a web page can send one to a loopback port. The listener "metrics" serves its safe part.
  address:
    pipe: { path: "@mcp_bridge_admin_9901" }

static_resources:
  listeners:
  - name: mcp
    address:
      socket_address: { address: 127.0.0.1, port_value: 10000 }
    # A request that waits for a callout stays in Envoy's buffer, so this exceeds limits.max_body_bytes (16 MiB).
    per_connection_buffer_limit_bytes: 20971520
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: mcp
          # The default of 5 minutes cuts a slow tool call.
          stream_idle_timeout: 3600s
          # These two free a finished reply that its client does not read. Neither runs during a call.
          stream_flush_timeout: 90s
          common_http_protocol_options: { idle_timeout: 90s }
          route_config:
            virtual_hosts:
            - name: mcp
              domains: ["*"]
              routes:
              # The bridge's second hop. Only the bridge can set this filter state. Keep the route first.
              - name: mcp_bridge_hop
                match:
                  prefix: /
                  filter_state:
                  - { key: wasm.mcp_bridge.hop, string_match: { prefix: mcpb } }
                route: { cluster: mcp_bridge_hop, timeout: 0s, idle_timeout: 0s }
                request_headers_to_add:
                - header: { key: x-mcp-bridge-hop, value: "%FILTER_STATE(wasm.mcp_bridge.hop:PLAIN)%" }
              - name: mcp_server
                match: { prefix: / }
                # The default timeout of 15 s cuts every stream.
                route: { cluster: mcp_server, timeout: 0s }
          http_filters:
          # Authentication goes here, ahead of the bridge.
          - name: mcp_bridge_get_body
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
              # Calls skip the script. It does nothing for them, and starting it adds a tenth to their cost.
              xds_matcher:
                matcher_list:
                  matchers:
                  - predicate:
                      and_matcher:
                        predicate:
                        - single_predicate:
                            input:
                              name: header
                              typed_config:
                                "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                header_name: ":method"
                            value_match: { exact: POST }
                        - or_matcher:
                            predicate:
                            - single_predicate:
                                input:
                                  name: header
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                    header_name: mcp-session-id
                                value_match: { prefix: mcpb }
                            - single_predicate:
                                input:
                                  name: header
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                    header_name: mcp-method
                                value_match: { contains: / }
                    on_match:
                      action:
                        name: skip
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
              extension_config:
                name: lua
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                  default_source_code:
                    inline_string: |
                      -- A Wasm filter cannot give a GET a body, and mcp-bridge needs one to turn a
                      -- GET into subscriptions/listen. Load this filter ahead of the bridge.
                      local sse_path = "/sse/?$" -- must match every sse_path in the bridge's config

                      function envoy_on_request(handle)
                        local headers = handle:headers()
                        local method = headers:get(":method")
                        local in_session = string.sub(headers:get("mcp-session-id") or "", 1, 4) == "mcpb"
                        if method == "GET" then
                          local path = string.match(headers:get(":path"), "^[^?]*")
                          if not (in_session or string.find(path, sse_path)) then
                            return
                          end
                          -- A GET with a body of its own, as an upgrade has, is left alone: body() would keep all of it.
                          for _ in handle:bodyChunks() do
                            return
                          end
                          local body = handle:body(true)
                          headers:replace("content-length", tostring(body:length()))
                        elseif method ~= "POST" or in_session or (headers:get("mcp-method") or "initialize") ~= "initialize" then
                          return
                        end
                        -- An initialize must also know whether this filter is here.
                        handle:streamInfo():dynamicMetadata():set("mcp_bridge", "get_body", "on")
                      end
          - name: mcp_bridge
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
              config:
                name: mcp_bridge
                # The bridge derives headers from the body, so it must read the body while the headers wait.
                allow_on_headers_stop_iteration: true
                configuration:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: |
                    {}
                # Without this, a worker whose VM has failed answers 503 until Envoy restarts.
                failure_policy: FAIL_RELOAD
                vm_config:
                  vm_id: mcp_bridge
                  runtime: envoy.wasm.runtime.v8
                  code:
                    local: { filename: dist/mcp_bridge.wasm }
          # Authorization goes here, where it sees the Mcp-* headers that the bridge derives.
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
          access_log:
          - name: envoy.access_loggers.stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  time: "%START_TIME%"
                  host: "%REQ(:AUTHORITY)%"
                  # The query can hold a credential or a stream's id.
                  path: "%PATH(NQ:ORIG_OR_PATH)%"
                  status: "%RESPONSE_CODE%"
                  details: "%RESPONSE_CODE_DETAILS%"
                  duration_ms: "%DURATION%"
                  # A modern call has its client's name only in its body, which is not read if the call passes.
                  user_agent: "%REQ(USER-AGENT):128%"
                  client_name: "%FILTER_STATE(wasm.mcp_bridge.client_name:PLAIN)%"
                  client_version: "%FILTER_STATE(wasm.mcp_bridge.client_version:PLAIN)%"
                  revision: "%FILTER_STATE(wasm.mcp_bridge.revision:PLAIN)%"
                  method: "%FILTER_STATE(wasm.mcp_bridge.method:PLAIN)%"
                  tool: "%FILTER_STATE(wasm.mcp_bridge.tool:PLAIN)%"
                  outcome: "%FILTER_STATE(wasm.mcp_bridge.outcome:PLAIN)%"
                  fault: "%FILTER_STATE(wasm.mcp_bridge.fault:PLAIN)%"
                  reason: "%FILTER_STATE(wasm.mcp_bridge.reason:PLAIN)%"
                  error_code: "%FILTER_STATE(wasm.mcp_bridge.error_code:PLAIN)%"

  - name: metrics
    address:
      socket_address: { address: 127.0.0.1, port_value: 9901 }
    bypass_overload_manager: true
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: metrics
          http_protocol_options: { accept_http_10: true, default_host_for_http_10: localhost }
          route_config:
            virtual_hosts:
            - name: metrics
              domains: ["*"]
              routes:
              - { match: { path: /ready }, route: { cluster: admin } }
              - { match: { path: /stats }, route: { cluster: admin } }
              - { match: { path: /stats/prometheus }, route: { cluster: admin } }
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
  - name: mcp_server
    type: STRICT_DNS
    dns_lookup_family: V4_ONLY
    connect_timeout: 5s
    # Each open stream holds a connection, and the default allows 1024.
    circuit_breakers:
      thresholds:
      - { max_connections: 20000, max_pending_requests: 20000, max_requests: 20000 }
    load_assignment:
      cluster_name: mcp_server
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: { address: 127.0.0.1, port_value: 3001 }
  # With it, modern clients get a legacy server's questions, a prompt listen, and HTTP+SSE servers.
  # It must lead to the listener "mcp" of this process, over HTTP/1.1.
  - name: mcp_bridge_hop
    circuit_breakers:
      thresholds:
      - { max_connections: 40000, max_pending_requests: 40000, max_requests: 40000 }
    load_assignment:
      cluster_name: mcp_bridge_hop
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: { address: 127.0.0.1, port_value: 10000 }
  - name: admin
    load_assignment:
      cluster_name: admin
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              pipe: { path: "@mcp_bridge_admin_9901" }

# Replies that clients do not read wait in Envoy's heap. This bounds their sum, for a proxy with 1 GiB.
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

# A Wasm filter's stats have names only. These rules turn each ".label.value" in them into a Prometheus label.
stats_config:
  stats_tags:
  - tag_name: server
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.server\.([^.]+))'
  - tag_name: revision
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.revision\.([^.]+))'
  - tag_name: method
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.method\.([^.]+))'
  - tag_name: outcome
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.outcome\.([^.]+))'
  - tag_name: fault
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.fault\.([^.]+))'
  - tag_name: reason
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.reason\.([^.]+))'
  - tag_name: table
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.table\.([^.]+))'
  - tag_name: era
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.era\.([^.]+))'
  - tag_name: version
    regex: '^wasmcustom\.mcp_bridge\.\w+(?:\.\w+\.[^.]+)*?(\.version\.([^.]+))'
