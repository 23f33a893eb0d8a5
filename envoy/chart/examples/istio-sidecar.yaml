# The sidecar of an MCP server. Install into the server's namespace.
proxy: istio-sidecar
image:
  repository: registry.example.com/mcp-bridge
selector:
  app: mcp-server
istio:
  ports: [8080]
listenerTimeouts: true
