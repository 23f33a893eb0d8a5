-- All servers share the gateway's origin, so a client would send one's cookies to the others.
-- This gives each cookie the path of the server that set it.

local function confined(cookie, path)
  local kept = {string.match(cookie, "^[^;]*")}
  for attribute in string.gmatch(cookie, ";([^;]*)") do
    local name = string.lower(string.match(attribute, "^%s*([^=%s]*)"))
    if name ~= "path" and name ~= "domain" then
      table.insert(kept, attribute)
    end
  end
  return table.concat(kept, ";") .. "; Path=" .. path
end

function envoy_on_response(handle)
  local headers = handle:headers()
  local count = headers:getNumValues("set-cookie")
  local path = count > 0 and handle:metadata():get("path")
  if not path then
    return
  end
  local cookies = {}
  for index = 1, count do
    cookies[index] = confined(headers:getAtIndex("set-cookie", index - 1), path)
  end
  headers:remove("set-cookie")
  for _, cookie in ipairs(cookies) do
    headers:add("set-cookie", cookie)
  end
end
