# mcp-bridge in single mode on an Istio ingress gateway.
# The filters go just ahead of the first RBAC filter, so the gateway needs an ALLOW or DENY
# AuthorizationPolicy (with none, nothing is inserted) and no CUSTOM one (which runs before authentication).
# It serves every path that ends in /mcp, on all of the gateway's hosts. The chart can limit that.
# Check the selector: the pods of a Helm release named istio-ingress have the label "istio: ingress".
# Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
# Rendered from envoy/chart by `make chart`.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-bridge
  namespace: istio-ingress
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  workloadSelector:
    labels:
      istio: ingressgateway
  configPatches:
  - applyTo: LISTENER
    match:
      context: GATEWAY
    patch:
      operation: MERGE
      value:
        # A request that waits for a callout stays in Envoy's buffer, so this exceeds limits.max_body_bytes.
        per_connection_buffer_limit_bytes: 20971520
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.rbac
    patch:
      operation: INSERT_BEFORE
      value:
        name: mcp_bridge_get_body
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
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.rbac
    patch:
      operation: INSERT_BEFORE
      value:
        name: mcp_bridge.istio-ingress.mcp-bridge
        config_discovery:
          config_source: { ads: {}, initial_fetch_timeout: 0s }
          type_urls:
          - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
          # Istio's agent puts an RBAC filter in the module's place if it cannot pull the image.
          - type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
  # Istio's agent pulls the image only for an extension config, not for an inline filter.
  - applyTo: EXTENSION_CONFIG
    patch:
      operation: ADD
      value:
        name: mcp_bridge.istio-ingress.mcp-bridge
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
          config:
            name: mcp_bridge
            allow_on_headers_stop_iteration: true
            configuration:
              "@type": type.googleapis.com/google.protobuf.StringValue
              value: |
                {"policy_headers":false,"role":"single","translate":"when_needed"}
            failure_policy: FAIL_RELOAD
            vm_config:
              vm_id: mcp_bridge
              runtime: envoy.wasm.runtime.v8
              code:
                remote:
                  http_uri: { uri: "oci://registry.example.com/mcp-bridge:0.3.0", timeout: 30s }
