# The Lua helper alone, for use with wasm-plugin-gateway.yaml.
# For a sidecar, change the namespace and the selector, and make the context SIDECAR_INBOUND.
# Rendered from envoy/chart by `make chart`.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-bridge-get-body
  namespace: istio-ingress
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  workloadSelector:
    labels:
      istio: ingressgateway
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: INSERT_FIRST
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
