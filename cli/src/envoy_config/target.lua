-- Gives each request the server's own path and query, which the route must not hold because they
-- may be secret. For an HTTP+SSE server, it also leads the messages of a stream through the gateway.

local MESSAGES = "mcp_bridge_messages"
local MAX_BYTES_BEFORE_ENDPOINT = 16384

local function split(url)
  return string.match(url, "^([^?]*)%??(.*)$")
end

local function name_of(parameter)
  local name = string.match(parameter, "^[^=]*")
  return (string.gsub(name, "%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

local server_path, server_query = split(target)

local reserved = {[MESSAGES] = true}
for parameter in string.gmatch(server_query, "[^&]+") do
  reserved[name_of(parameter)] = true
end

local parts = {stream = server_path, folder = string.match(server_path, "^(.-)/[^/]*/*$")}
for index, path in ipairs(messages_paths) do
  messages_paths[index] = string.gsub(path, "{(%a+)}", parts)
end

-- A client can neither override the server's parameters nor see them.
local function join(path, own_query, other_query)
  local parameters = own_query == "" and {} or {own_query}
  for parameter in string.gmatch(other_query, "[^&]+") do
    if not reserved[name_of(parameter)] then
      table.insert(parameters, parameter)
    end
  end
  return #parameters == 0 and path or path .. "?" .. table.concat(parameters, "&")
end

-- Under policy_headers the bridge lists the tools to learn their Mcp-Param-* headers. An HTTP+SSE
-- server would answer on the client's stream, and the gateway has no rule on those headers.
local function list_no_tools(handle, request)
  local id = string.match(request, '"id":([^,}]+)') or "null"
  -- Envoy drops a reply that comes while the bridge is still sending, and only a call lets Lua wait.
  handle:httpCall("admin", {[":method"] = "GET", [":path"] = "/ready", [":authority"] = "admin"}, "", 1000)
  local head = {[":status"] = "200", ["content-type"] = "application/json"}
  handle:respond(head, '{"jsonrpc":"2.0","id":' .. id .. ',"result":{"tools":[]}}')
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local own_path, query = split(headers:get(":path"))
  -- The callouts of a session that the bridge holds go to the endpoint that it was given.
  if #messages_paths > 0 and headers:get("x-gateway-callout") and own_path ~= gateway_path then
    local body = handle:body(true)
    local request = body:getBytes(0, body:length())
    if string.find(request, '"method":"tools/list"', 1, true) then
      return list_no_tools(handle, request)
    end
  end
  headers:remove("x-gateway-callout")
  local path = server_path
  if #messages_paths > 0 then
    headers:remove("accept-encoding")
    if headers:get(":method") == "POST" then
      path = messages_paths[tonumber(string.match(query, MESSAGES .. "=(%d+)") or 0)] or path
    end
  end
  headers:replace(":path", join(path, server_query, query))
end

local function resolve(path)
  local after_origin = string.match(path, "://[^/]*/?(.*)$")
  if after_origin then
    return "/" .. after_origin
  elseif path == "" then
    return server_path
  end
  return string.sub(path, 1, 1) == "/" and path or string.match(server_path, "^.*/") .. path
end

local function endpoint_at_gateway(url)
  local path, query = split(url)
  for index, known in ipairs(messages_paths) do
    if known == resolve(path) then
      return join(gateway_path, MESSAGES .. "=" .. index, query)
    end
  end
  return gateway_path
end

function envoy_on_response(handle)
  local headers = handle:headers()
  -- A redirect would repeat the target.
  headers:remove("location")
  local media_type = string.lower(headers:get("content-type") or "")
  if #messages_paths == 0 or not string.find(media_type, "^text/event%-stream") then
    return
  end
  headers:remove("content-length")
  -- The first data of the stream is its endpoint.
  local text = "\n"
  for chunk in handle:bodyChunks() do
    text = text .. chunk:getBytes(0, chunk:length())
    local before, url, after = string.match(text, "^(.-[\r\n]data:) ?([^\r\n]*)([\r\n].*)$")
    if url then
      text = before .. " " .. endpoint_at_gateway(url) .. after
    end
    if url or #text > MAX_BYTES_BEFORE_ENDPOINT then
      chunk:setBytes(string.sub(text, 2))
      return
    end
    chunk:setBytes("")
  end
end
