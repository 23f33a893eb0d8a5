# The bridge's second hop. Only the bridge can set this filter state. Keep the route first.
- name: mcp_bridge_hop
  match:
    prefix: /
    filter_state:
    - { key: wasm.mcp_bridge.hop, string_match: { prefix: mcpb } }
  route: { cluster: mcp_bridge_hop, timeout: 0s, idle_timeout: 0s }
  request_headers_to_add:
  - header: { key: x-mcp-bridge-hop, value: "%FILTER_STATE(wasm.mcp_bridge.hop:PLAIN)%" }
