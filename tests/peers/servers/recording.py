"""A server of any era on the official Python SDK, which records each run of a tool.

It uses the SDK's high-level server, which converts arguments to the types that a tool declares.
"""

import argparse
import logging
import re
from typing import Annotated

from lifecycle import serve
from modern_only import modern_only
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse

parser = argparse.ArgumentParser()
parser.add_argument("port", type=int)
parser.add_argument("--era", choices=["modern-only", "dual-era", "legacy", "legacy-stateless"], required=True)
flags = parser.parse_args()

if flags.era.startswith("legacy"):
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("recording-py", stateless_http=flags.era == "legacy-stateless")
else:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("recording-py")

Tenant = Annotated[int, Field(json_schema_extra={"x-mcp-header": "Tenant"})]
Region = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]
runs = []


def add_tool(name):
    async def record(context: Context, tenant: Tenant = None, region: Region = None):
        arguments = {key: value for key, value in (("tenant", tenant), ("region", region)) if value is not None}
        runs.append({"tool": name, "arguments": arguments, "headers": dict(context.request_context.request.headers)})
        return name

    server.add_tool(record, name)


def with_controls(app):
    async def route(scope, receive, send):
        request = Request(scope, receive)
        if scope["path"] == "/take-runs":
            response = JSONResponse(runs)
            runs.clear()
        elif scope["path"].startswith("/add-tool/"):
            add_tool(scope["path"].removeprefix("/add-tool/"))
            response = JSONResponse(None)
        elif not re.fullmatch(r"Bearer \S+", request.headers.get("authorization", "Bearer absent")):
            await request.body()
            response = JSONResponse({"error": "invalid_request"}, 400)
        else:
            return await app(scope, receive, send)
        return await response(scope, receive, send)

    return route


add_tool("read_records")
add_tool("delete_records")
# The SDK would log each of the many requests that it refuses.
logging.disable()
# The session manager exists only once the SDK has built its own app, which serves a single path.
server.streamable_http_app()
handle = server.session_manager.handle_request
serve(flags.port, server.session_manager, with_controls(modern_only(handle) if flags.era == "modern-only" else handle))
