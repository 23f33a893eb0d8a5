json_format:
  time: "%START_TIME%"
  host: "%REQ(:AUTHORITY)%"
  # The query can hold a credential or a stream's id.
  path: "%PATH(NQ:ORIG_OR_PATH)%"
  status: "%RESPONSE_CODE%"
  details: "%RESPONSE_CODE_DETAILS%"
  duration_ms: "%DURATION%"
  # A modern call has its client's name only in its body, which is not read if the call passes.
  user_agent: "%REQ(USER-AGENT):128%"
  client_name: "%FILTER_STATE(wasm.mcp_bridge.client_name:PLAIN)%"
  client_version: "%FILTER_STATE(wasm.mcp_bridge.client_version:PLAIN)%"
  revision: "%FILTER_STATE(wasm.mcp_bridge.revision:PLAIN)%"
  method: "%FILTER_STATE(wasm.mcp_bridge.method:PLAIN)%"
  tool: "%FILTER_STATE(wasm.mcp_bridge.tool:PLAIN)%"
  outcome: "%FILTER_STATE(wasm.mcp_bridge.outcome:PLAIN)%"
  fault: "%FILTER_STATE(wasm.mcp_bridge.fault:PLAIN)%"
  reason: "%FILTER_STATE(wasm.mcp_bridge.reason:PLAIN)%"
  error_code: "%FILTER_STATE(wasm.mcp_bridge.error_code:PLAIN)%"
