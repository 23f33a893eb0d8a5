# With the bridge in the server's sidecars, this sends all requests of a client to one pod, which
# holds its stream and its waiting calls. The caller's proxy applies it: a sidecar or a gateway.
# Hashing on Mcp-Session-Id would break a legacy server, because initialize has no such header.
# Rendered from envoy/chart by `make chart`.
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: mcp-server
  namespace: mcp
  labels:
    app.kubernetes.io/name: mcp-bridge
spec:
  host: mcp-server.mcp.svc.cluster.local
  trafficPolicy:
    loadBalancer:
      consistentHash:
        useSourceIp: true
