# The stack of `make run` in containers: Envoy and the bridge at http://127.0.0.1:10000/mcp. They serve the URL
# in UPSTREAM, or else a demo server that speaks only MCP 2026-07-28. docs/your-server.md lists the variables.
name: mcp-bridge

services:
  envoy:
    build: { context: ., dockerfile: demo/Dockerfile, target: "envoy${UPSTREAM:+-for-upstream}" }
    # The target depends on UPSTREAM, so the last run's image may be the other one.
    pull_policy: build
    ports:
    - ${LISTEN:-127.0.0.1:10000}:10000
    environment:
      UPSTREAM:
      UPSTREAM_TOKEN:
      UPSTREAM_TOKEN_HEADER:
      ALLOWED_ORIGINS:
      MODERN_ONLY_CLIENTS:
      UPSTREAM_CA: ${UPSTREAM_CA:+/run/mcp-bridge/ca.pem}
      UPSTREAM_TOKEN_FILE: ${UPSTREAM_TOKEN_FILE:+/run/mcp-bridge/token}
      SETTINGS: ${SETTINGS:+/run/mcp-bridge/settings.json}
    # A mount cannot be optional, so /dev/null stands in for a file that is not given.
    volumes:
    - { type: bind, source: "${UPSTREAM_CA:-/dev/null}", target: /run/mcp-bridge/ca.pem, read_only: true }
    - { type: bind, source: "${UPSTREAM_TOKEN_FILE:-/dev/null}", target: /run/mcp-bridge/token, read_only: true }
    - { type: bind, source: "${SETTINGS:-/dev/null}", target: /run/mcp-bridge/settings.json, read_only: true }
    # For a server on the Docker host.
    extra_hosts:
    - host.docker.internal:host-gateway

  server:
    # Compose starts a service whose profile is empty, and skips one with any other.
    profiles: ["${UPSTREAM:+demo}"]
    build: { context: ., dockerfile: demo/Dockerfile, target: server }
    # In Envoy's network namespace, so that envoy/envoy.yaml finds it at 127.0.0.1:3001.
    network_mode: service:envoy
    # As process 1, Node would ignore the signal that stops the container.
    init: true
