# Start from a file in examples/. Install into the namespace of the pods or routes that you name.

# Where the bridge runs: istio-gateway, istio-sidecar, istio-waypoint or envoy-gateway.
proxy: ""

image:
  # Where you pushed the image, such as registry.example.com/mcp-bridge.
  repository: ""
  # The default is the chart's version. An older module refuses settings that it does not know.
  tag: ""
  # Such as sha256:0123..., as `crane digest` prints it. It is used in place of the tag.
  digest: ""
  # The name of a kubernetes.io/dockerconfigjson Secret in the release's namespace.
  pullSecret: ""

# Give one of these two. The labels of the pods, for a sidecar or a gateway from Istio's own chart:
selector: {}
# Or {kind, name}: a Gateway of the Gateway API, a waypoint's Service, or Envoy Gateway's HTTPRoute.
targetRefs: []

# The module's configuration, without "role". Both instances get it.
settings:
  translate: when_needed
  # Turn it on if a policy matches Mcp-Method or Mcp-Name in front of a legacy server.
  policy_headers: false

# Free a finished reply that its client does not read, after 90 s. Envoy has these timeouts only for a
# whole listener, so on a gateway they apply to every host. A waypoint cannot have them.
listenerTimeouts: false

# Bound the sum of such replies, with Envoy's overload manager. It is part of the proxy's bootstrap, so
# the chart's resource for it does nothing until the proxy names it. Helm's notes say how.
overloadManager:
  enabled: true
  # For all of the proxy's traffic. From 60% of it streams are reset, and at 100% new requests get 503.
  # The modules' memory comes on top, so this suits a proxy with 1 GiB and two workers.
  heapMiB: 640

# A cluster and a route that lead back to the gateway's own listener. With them, modern clients get a
# legacy server's questions, a prompt listen, and HTTP+SSE servers. Give them to one release of a gateway.
secondHop:
  # The port on which the gateway's pod listens for the server's host, which may not be the Service's.
  port: 0
  # That listener speaks TLS.
  tls: false

# Before installing, look in the cluster for the pull secret and for policies that would be displaced.
checkCluster: true

istio:
  # TrafficExtension (Istio 1.30+), WasmPlugin (1.28+), or EnvoyFilter for single mode on a gateway.
  api: TrafficExtension
  # The Lua helper. Without it a legacy client's GET gets 405.
  lua: true
  # On a gateway the bridge serves only the hosts in settings.servers, unless this is true.
  allHosts: false
  # For a sidecar: the container ports that serve MCP.
  ports: []
  # The namespace of the Service's waypoint, if it is not the release's. That needs Istio 1.30.3: an
  # earlier one makes the waypoint crash in a loop.
  waypointNamespace: ""
  # If the image cannot be pulled, FAIL_RELOAD refuses all of the proxy's requests. FAIL_OPEN lets them
  # pass untranslated, but does not replace a failed VM.
  failStrategy: FAIL_RELOAD
  # For sidecars with several replicas: a DestinationRule that keeps each client on one pod.
  affinity:
    # The server's Service, such as mcp-server.mcp.svc.cluster.local. It must have no DestinationRule yet.
    host: ""
    # sourceIp, or sessionId if the server speaks only 2026-07-28.
    hashOn: sourceIp
  # A Sidecar resource, so that callouts reach the server. A sidecar needs it in front of a legacy server,
  # or behind a gateway that rewrites the path. It replaces the namespace's own for these pods.
  sidecarResource:
    enabled: false
    # The egress hosts of the namespace's Sidecar resource, or ["*/*"] if there is none.
    egressHosts: []
    # The outboundTrafficPolicy.mode of that resource, if it has one.
    outboundTrafficPolicy: ""
    # The pods' other inbound ports, as {number, protocol, name}.
    otherPorts: []

envoyGateway:
  # The Lua helper. It needs extensionApis.enableLua in Envoy Gateway's own configuration, or the route
  # answers 500. Without it a legacy client's GET gets 405.
  lua: false
  # Keep the extensions of the Gateway's EnvoyExtensionPolicy. Envoy Gateway 1.8 needs false.
  mergeExtensions: true
  # Even a merge replaces the Gateway's wasm and lua lists on the route, so repeat their entries here.
  otherWasm: []
  otherLua: []
  # A BackendTrafficPolicy with the timeouts and limits that streams need. A route takes only one.
  trafficPolicy: true
  # An EnvoyPatchPolicy that replaces a failed VM. It needs extensionApis.enableEnvoyPatchPolicy.
  patchPolicy: false
  # In the EnvoyProxy: pin the filter order, for a GatewayClass that has changed the default one.
  pinFilterOrder: false
  # In the EnvoyProxy: also offer P-384, P-521 and Ed25519, to all of the Gateway's TLS backends.
  moreTlsAlgorithms: false
  # The route's Gateway, for listenerTimeouts, patchPolicy, the EnvoyProxy and the PodMonitor.
  gateway:
    name: ""
    # The default is the release's namespace.
    namespace: ""
    # For patchPolicy: the first of the Gateway's listeners on the route's port.
    listener: http
    # That port. Set it only with the runtime flag XDSNameSchemeV2, which is the default from 1.10.
    port: 0
    # The GatewayClass. Set it only if its EnvoyProxy has mergeGateways.
    mergedClass: ""

monitoring:
  # Write the access log of envoy.yaml to the proxy's standard output, for MCP requests only. Set it in one
  # release for each proxy. On Envoy Gateway it is in the EnvoyProxy, and replaces the class's access logs.
  accessLog: false
  # The others need the Prometheus Operator.
  podMonitor: false
  # A PrometheusRule for the PodMonitor's metrics.
  alerts: false
  # The labels by which your Prometheus selects both.
  labels: {}
  # The labels of the proxy's pods, if they do not follow from selector, targetRefs or envoyGateway.gateway.
  podLabels: {}
