# mcp-bridge in paired mode on the ambient waypoint of one Service.
# It needs Istio 1.30.
# Before Istio 1.30.3, a waypoint in another namespace than the Service's would crash in a loop. In that
# case apply this in the waypoint's namespace, and target its Gateway.
# Nothing can pin a session to one replica of a waypoint: see docs/istio.md.
# Give both instances the same settings apart from "role".
# Rendered from envoy/chart by `make chart`.
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-get-body
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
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
---
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-outer
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1001
  wasm:
    url: oci://registry.example.com/mcp-bridge:0.3.0
    failStrategy: FAIL_RELOAD
    pluginConfig:
      policy_headers: false
      role: outer
      translate: when_needed
---
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-bridge-inner
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  targetRefs:
  - group: ""
    kind: Service
    name: mcp-server
  # After RequestAuthentication and before AuthorizationPolicy. A higher priority runs first.
  phase: AUTHZ
  priority: 1000
  wasm:
    url: oci://registry.example.com/mcp-bridge:0.3.0
    failStrategy: FAIL_RELOAD
    pluginConfig:
      policy_headers: false
      role: inner
      translate: when_needed
