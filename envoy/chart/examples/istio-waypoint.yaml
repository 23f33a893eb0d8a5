# The ambient waypoint of one Service. Install into the Service's namespace.
proxy: istio-waypoint
image:
  repository: registry.example.com/mcp-bridge
targetRefs:
- { kind: Service, name: mcp-server }
