# Alert rules for the job in prometheus.yaml. The chart puts the name of its own job in.
# A counter first appears with a value above zero, which increase() misses, so each rule that must
# see a single event also asks whether the series is new.
groups:
- name: mcp-bridge
  rules:
  - alert: McpBridgeNotLoaded
    expr: up{job="envoy"} == 1 unless on (instance) count by (instance) ({__name__=~"mcp_bridge_.+", job="envoy"})
    for: 10m
    labels: { severity: critical }
    annotations:
      summary: "The proxy {{ $labels.instance }} has no metrics of mcp-bridge"
      description: Check the selector or targetRefs, and the proxy's log for a failed pull or a bad setting.
  - alert: McpBridgeMisconfigured
    expr: |
      sum by (server) (
        (mcp_bridge_refusals{job="envoy", reason="misconfigured"}
          unless mcp_bridge_refusals{job="envoy"} offset 10m)
        or increase(mcp_bridge_refusals{job="envoy", reason="misconfigured"}[10m])
      ) > 0
    labels: { severity: critical }
    annotations:
      summary: "mcp-bridge is wired wrongly, and answers 500 for {{ $labels.server }}"
      description: The proxy's log names the fix.
  - alert: McpBridgeRequestsFailing
    expr: |
      sum by (server) (rate(mcp_bridge_requests{job="envoy", outcome="failed"}[10m]))
      / sum by (server) (rate(mcp_bridge_requests{job="envoy", outcome=~"bridged|failed"}[10m])) > 0.25
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: "{{ $value | humanizePercentage }} of the translated requests to {{ $labels.server }} fail"
      description: mcp_bridge_failures and the access log say whose fault it is, and docs/troubleshooting.md explains each reason.
  - alert: McpBridgeProbesFailing
    expr: |
      sum by (server) (
        (mcp_bridge_probes{job="envoy", outcome=~"silent|transport_failed"}
          unless mcp_bridge_probes{job="envoy"} offset 10m)
        or increase(mcp_bridge_probes{job="envoy", outcome=~"silent|transport_failed"}[10m])
      ) > 0
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: "Era probes keep failing for {{ $labels.server }}"
      description: If the server is up, state its upstream_era.
  - alert: McpBridgeLimitReached
    expr: |
      sum by (server, reason) (
        (mcp_bridge_refusals{job="envoy", reason=~"max_.+|buffer_limit"}
          unless mcp_bridge_refusals{job="envoy"} offset 10m)
        or increase(mcp_bridge_refusals{job="envoy", reason=~"max_.+|buffer_limit"}[10m])
      ) > 0
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: "Requests to {{ $labels.server }} keep meeting {{ $labels.reason }}"
      description: Raise that key of limits or add proxies. For buffer_limit, raise Envoy's own buffer limit.
  - alert: McpBridgeAffinityMissing
    expr: |
      sum by (server) (
        (mcp_bridge_refusals{job="envoy", reason="affinity"}
          unless mcp_bridge_refusals{job="envoy"} offset 10m)
        or increase(mcp_bridge_refusals{job="envoy", reason="affinity"}[10m])
      ) > 0
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: "Answers for {{ $labels.server }} keep reaching the wrong proxy"
      description: Send all requests of a session to one replica.
  - alert: McpBridgeLosingFeatures
    expr: |
      sum by (server, reason) (
        (mcp_bridge_losses{job="envoy"} unless mcp_bridge_losses{job="envoy"} offset 10m)
        or increase(mcp_bridge_losses{job="envoy"}[10m])
      ) > 0
    labels: { severity: info }
    annotations:
      summary: "Clients of {{ $labels.server }} lose something by being translated: {{ $labels.reason }}"
      description: The proxy's log names the setting to change.
