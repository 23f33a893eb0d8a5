# For modern clients of a legacy server, and behind a gateway that rewrites the path.
# A sidecar's inbound cluster forwards to the address that
# the client dialled. The bridge's callouts have no client, so they need this fixed endpoint.
# This replaces the namespace's Sidecar resource for these pods, so repeat its egress limits here.
# It also replaces the ports that Istio derives from Services, so list every inbound port.
# Rendered from envoy/chart by `make chart`.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: mcp-server
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  workloadSelector:
    labels:
      app: mcp-server
  # 0.0.0.0 stands for the pod's address, where Istio delivers requests by default.
  ingress:
  - port: { number: 8080, protocol: HTTP, name: http-8080 }
    defaultEndpoint: 0.0.0.0:8080
  egress:
  - hosts: ["*/*"]
