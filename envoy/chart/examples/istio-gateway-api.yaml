# A Gateway of the Gateway API with the class istio. Install into the Gateway's namespace.
proxy: istio-gateway
image:
  repository: registry.example.com/mcp-bridge
targetRefs:
- { kind: Gateway, name: ingress }
settings:
  servers:
  - { name: billing, host: mcp.example.com, path: /mcp }
