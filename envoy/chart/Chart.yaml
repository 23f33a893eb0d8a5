apiVersion: v2
name: mcp-bridge
description: Loads mcp-bridge into an Istio gateway, sidecar or waypoint, or into Envoy Gateway
type: application
version: 0.3.0
appVersion: 0.3.0
