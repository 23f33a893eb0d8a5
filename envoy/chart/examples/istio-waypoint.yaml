# The ambient waypoint of one Service, if both are in one namespace. Install into that namespace.
# For a waypoint elsewhere, install there and target it: { kind: Gateway, name: waypoint }.
proxy: istio-waypoint
image:
  repository: registry.example.com/mcp-bridge
targetRefs:
- { kind: Service, name: mcp-server }
