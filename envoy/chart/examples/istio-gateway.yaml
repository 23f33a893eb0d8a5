# A gateway from Istio's own chart. Install into the gateway's namespace.
proxy: istio-gateway
image:
  repository: registry.example.com/mcp-bridge
# A Helm release named istio-ingress has this label. `kubectl get pods --show-labels` shows yours.
selector:
  istio: ingress
settings:
  servers:
  - { name: billing, host: mcp.example.com, path: /mcp }
