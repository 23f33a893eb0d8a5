# One HTTPRoute of Envoy Gateway. Install into the route's namespace.
proxy: envoy-gateway
image:
  repository: registry.example.com/mcp-bridge
targetRefs:
- { kind: HTTPRoute, name: mcp }
