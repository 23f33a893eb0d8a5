# The stack of `make run` in containers: Envoy and the bridge at 127.0.0.1:10000. They serve the URL in UPSTREAM, the
# file in SERVERS, or else a demo server that speaks only MCP 2026-07-28. docs/your-server.md lists the variables.
name: mcp-bridge

services:
  envoy:
    build: { context: ., dockerfile: demo/Dockerfile, target: gateway }
    restart: unless-stopped
    # Open calls get up to a minute to finish.
    stop_grace_period: 65s
    ports:
    - ${LISTEN:-127.0.0.1:10000}:10000
    - ${ADMIN:-127.0.0.1:9901}:9901
    # For the variables that the file of servers names.
    env_file:
    - { path: .env, required: false }
    environment:
      LISTEN: 0.0.0.0:10000
      ADMIN: 0.0.0.0:9901
      PUBLISHED_AT: ${LISTEN:-127.0.0.1:10000}
      PUBLIC_URL:
      UPSTREAM:
      UPSTREAM_TOKEN:
      UPSTREAM_TOKEN_HEADER:
      ALLOWED_ORIGINS:
      ALLOW_UNAUTHENTICATED:
      MODERN_ONLY_CLIENTS:
      JWT_ISSUER:
      JWT_KEYS:
      JWT_AUDIENCE:
      SERVERS: ${SERVERS:+/run/mcp-bridge/servers${SERVERS_FOLDER:+/${SERVERS}}}
      UPSTREAM_CA: ${UPSTREAM_CA:+/run/mcp-bridge/ca.pem}
      UPSTREAM_TOKEN_FILE: ${UPSTREAM_TOKEN_FILE:+/run/mcp-bridge/token}
      SETTINGS: ${SETTINGS:+/run/mcp-bridge/settings.json}
      TLS_CERT: ${TLS_CERT:+/run/mcp-bridge/cert.pem}
      TLS_KEY: ${TLS_KEY:+/run/mcp-bridge/key.pem}
      JWT_CA: ${JWT_CA:+/run/mcp-bridge/jwt-ca.pem}
    # A mount cannot be optional, so /dev/null stands in for a file that is not given.
    volumes:
    - { type: bind, source: "${SERVERS_FOLDER:-${SERVERS:-/dev/null}}", target: /run/mcp-bridge/servers, read_only: true }
    - { type: bind, source: "${UPSTREAM_CA:-/dev/null}", target: /run/mcp-bridge/ca.pem, read_only: true }
    - { type: bind, source: "${UPSTREAM_TOKEN_FILE:-/dev/null}", target: /run/mcp-bridge/token, read_only: true }
    - { type: bind, source: "${SETTINGS:-/dev/null}", target: /run/mcp-bridge/settings.json, read_only: true }
    - { type: bind, source: "${TLS_CERT:-/dev/null}", target: /run/mcp-bridge/cert.pem, read_only: true }
    - { type: bind, source: "${TLS_KEY:-/dev/null}", target: /run/mcp-bridge/key.pem, read_only: true }
    - { type: bind, source: "${JWT_CA:-/dev/null}", target: /run/mcp-bridge/jwt-ca.pem, read_only: true }
    # For a server on the Docker host.
    extra_hosts:
    - host.docker.internal:host-gateway

  server:
    # Compose starts a service whose profile is empty, and skips one with any other.
    profiles: ["${UPSTREAM:+demo}${SERVERS:+demo}"]
    build: { context: ., dockerfile: demo/Dockerfile, target: server }
    restart: unless-stopped
    # In Envoy's network namespace, so that the gateway finds it at 127.0.0.1:3001.
    network_mode: service:envoy
    # As process 1, Node would ignore the signal that stops the container.
    init: true
