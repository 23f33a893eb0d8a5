"""A server with sessions, written as the guides of FastMCP 2, FastMCP 4 or version 2 of the official SDK teach."""

import argparse
import asyncio
import collections
import logging
import types

import mcp.types as messages
from lifecycle import serve
from pydantic import BaseModel

parser = argparse.ArgumentParser()
parser.add_argument("port", type=int)
parser.add_argument("--framework", choices=["fastmcp-2", "fastmcp-4", "mcp-2"], required=True)
flags = parser.parse_args()

if flags.framework == "mcp-2":
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("high-level")
else:
    from fastmcp import Context, FastMCP

    server = FastMCP("high-level")

STEP_SECONDS = 0.02
counts = collections.Counter()


class Person(BaseModel):
    name: str


@server.tool()
async def count(context: Context) -> str:
    session = context.headers.get("mcp-session-id") if flags.framework == "mcp-2" else context.session_id
    if session is None:
        return "1"
    counts[session] += 1
    return str(counts[session])


@server.tool()
async def try_elicitation(context: Context) -> str:
    return (await context.elicit("Your name?", Person)).data.name


@server.tool()
async def progress(context: Context) -> str:
    for step in range(1, 4):
        await context.report_progress(step, 3)
        await asyncio.sleep(STEP_SECONDS)
    return "done"


@server.tool()
async def notify_list_changed(context: Context, list: str) -> str:
    if flags.framework == "fastmcp-2":
        await context.send_tool_list_changed()
    elif flags.framework == "fastmcp-4":
        await context.send_notification(messages.ToolListChangedNotification())
    elif context.headers.get("mcp-session-id"):
        await context.session.send_tool_list_changed()
    else:
        await context.notify_tools_changed()
    return "done"


if flags.framework != "fastmcp-2":

    @server.tool()
    async def ask_form(context: Context) -> str | messages.InputRequiredResult:
        if answers := context.input_responses:
            return answers["name"].content["name"]
        form = messages.ElicitRequestFormParams(message="Your name?", requested_schema=Person.model_json_schema())
        return messages.InputRequiredResult(input_requests={"name": messages.ElicitRequest(params=form)})


if flags.framework == "mcp-2":
    from mcp import MCPError

    @server.tool()
    async def pay(context: Context) -> str | messages.InputRequiredResult:
        if context.input_responses:
            counts["charges"] += 1
            raise MCPError(messages.METHOD_NOT_FOUND, "The ledger has no such method")
        form = messages.ElicitRequestFormParams(message="Pay?", requested_schema=Person.model_json_schema())
        return messages.InputRequiredResult(input_requests={"pay": messages.ElicitRequest(params=form)})

    @server.tool()
    async def charges() -> str:
        return str(counts["charges"])


# The frameworks would log each failed tool, and the tests make many fail.
logging.disable()
app = server.streamable_http_app() if flags.framework == "mcp-2" else server.http_app()
serve(flags.port, types.SimpleNamespace(run=lambda: app.router.lifespan_context(app)), app)
