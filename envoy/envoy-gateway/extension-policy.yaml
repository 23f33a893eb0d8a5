# mcp-bridge in paired mode on one HTTPRoute of Envoy Gateway 1.9. For 1.8, remove mergeType.
# The lua list needs extensionApis.enableLua in Envoy Gateway's own configuration, or the route
# answers 500. You can remove the list, and GET then gets 405.
# If the Gateway's own policy has a wasm or lua list, repeat its entries here.
# This resource cannot reload a failed VM: patch-policy.yaml does.
# Give both instances the same settings apart from "role".
# Rendered from envoy/chart by `make chart`.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: mcp-bridge
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
    name: mcp
  # This keeps the Gateway's extensions on the route, except in the lists that this policy has too.
  mergeType: StrategicMerge
  lua:
  - type: Inline
    inline: |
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
  wasm:
  - name: mcp-bridge-outer
    failOpen: false
    code:
      type: Image
      image:
        url: registry.example.com/mcp-bridge:0.3.0
    config:
      policy_headers: false
      role: outer
      translate: when_needed
  - name: mcp-bridge-inner
    failOpen: false
    code:
      type: Image
      image:
        url: registry.example.com/mcp-bridge:0.3.0
    config:
      policy_headers: false
      role: inner
      translate: when_needed
