# mcp-bridge in paired mode on an Istio ingress gateway (Istio 1.30+).
# With more than one replica, the load balancer in front needs affinity: see docs/operations.md.
# Apply envoy-filter-timeouts.yaml too, which frees replies that a client does not read.
# Phase AUTHZ runs after RequestAuthentication and before AuthorizationPolicy; a higher priority runs first.
# Give both instances the same pluginConfig apart from "role".
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-get-body
  namespace: istio-ingress
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  phase: AUTHZ
  priority: 1002
  lua:
    inlineCode: |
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
---
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-outer
  namespace: istio-ingress
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  phase: AUTHZ
  priority: 1001
  wasm:
    url: oci://registry.example.com/mcp-bridge:0.1.0
    failStrategy: FAIL_RELOAD
    pluginConfig:
      role: outer
---
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-inner
  namespace: istio-ingress
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  phase: AUTHZ
  priority: 1000
  wasm:
    url: oci://registry.example.com/mcp-bridge:0.1.0
    failStrategy: FAIL_RELOAD
    pluginConfig:
      role: inner
