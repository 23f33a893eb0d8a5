"""Lists, calls and elicits with pydantic-ai."""

import asyncio
import json
import sys

from pydantic_ai.mcp import MCPToolset


async def fill_form(*_):
    return {"name": "Ada"}


async def main(url):
    async with MCPToolset(url, elicitation_handler=fill_form) as toolset:
        tools = [tool.name for tool in await toolset.list_tools()]
        report = {"tools": tools, "echo": await toolset.direct_call_tool("echo", {"text": "hello"})}
        if "ask_form" in tools:
            # pydantic-ai parses a text that holds JSON.
            report["form"] = json.dumps(await toolset.direct_call_tool("ask_form", {}))
    print(json.dumps(report))


asyncio.run(main(sys.argv[1]))
