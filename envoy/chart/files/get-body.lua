-- A Wasm filter cannot give a GET a body, and mcp-bridge needs one to turn a
-- GET into subscriptions/listen. Load this filter ahead of the bridge.
local sse_path = "/sse/?$" -- must match every sse_path in the bridge's config

function envoy_on_request(handle)
  local headers = handle:headers()
  local method = headers:get(":method")
  if headers:get("upgrade") then
    return -- its body never ends, so it must not be awaited
  elseif method == "GET" then
    local session = headers:get("mcp-session-id") or ""
    local path = string.match(headers:get(":path"), "^[^?]*")
    if not (string.find(session, "^mcpb") or string.find(path, sse_path)) then
      return
    end
    local body = handle:body(true)
    headers:replace("content-length", tostring(body:length()))
  elseif method ~= "POST" then
    return
  end
  handle:streamInfo():dynamicMetadata():set("mcp_bridge", "get_body", "on")
end
