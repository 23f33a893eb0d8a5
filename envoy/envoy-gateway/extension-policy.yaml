# mcp-bridge in paired mode on one HTTPRoute.
# With more than one Envoy replica, the load balancer in front needs affinity: see docs/operations.md.
# This resource cannot reload a failed VM: patch-policy.yaml does.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: mcp-bridge
  namespace: mcp
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
    name: mcp
  # Needs extensionApis.enableLua in Envoy Gateway's own configuration. Without this list, GET gets 405.
  lua:
  - type: Inline
    inline: |
      -- A Wasm filter cannot give a GET a body, and mcp-bridge needs one to turn a
      -- GET into subscriptions/listen. Load this filter ahead of the bridge.
      local sse_path = "/sse/?$" -- must match every sse_path in the bridge's config

      function envoy_on_request(handle)
        local headers = handle:headers()
        local method = headers:get(":method")
        if headers:get("upgrade") then
          return -- its body never ends, so it must not be awaited
        elseif method == "GET" then
          local session = headers:get("mcp-session-id") or ""
          local path = string.match(headers:get(":path"), "^[^?]*")
          if not (string.find(session, "^mcpb") or string.find(path, sse_path)) then
            return
          end
          local body = handle:body(true)
          headers:replace("content-length", tostring(body:length()))
        elseif method ~= "POST" then
          return
        end
        handle:streamInfo():dynamicMetadata():set("mcp_bridge", "get_body", "on")
      end
  # Keep the two instances adjacent, outer first, and give both the same config apart from "role".
  wasm:
  - name: mcp-bridge-outer
    failOpen: false
    code:
      type: Image
      image:
        url: registry.example.com/mcp-bridge:0.1.0
    config:
      role: outer
  - name: mcp-bridge-inner
    failOpen: false
    code:
      type: Image
      image:
        url: registry.example.com/mcp-bridge:0.1.0
    config:
      role: inner
