- name: mcp_bridge_hop
  circuit_breakers:
    thresholds:
    - { max_connections: 40000, max_pending_requests: 40000, max_requests: 40000 }
  load_assignment:
    cluster_name: mcp_bridge_hop
    endpoints:
    - lb_endpoints:
      - endpoint:
          address:
            socket_address: { address: 127.0.0.1, port_value: 10000 }
