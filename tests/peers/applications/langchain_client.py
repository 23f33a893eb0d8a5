"""Lists, calls and elicits with langchain-mcp-adapters."""

import asyncio
import json
import sys

from langchain_mcp_adapters.callbacks import Callbacks
from langchain_mcp_adapters.client import MultiServerMCPClient
from mcp.types import ElicitResult


async def fill_form(*_):
    return ElicitResult(action="accept", content={"name": "Ada"})


async def main(url):
    connections = {"server": {"transport": "streamable_http", "url": url}}
    client = MultiServerMCPClient(connections, callbacks=Callbacks(on_elicitation=fill_form))
    tools = {tool.name: tool for tool in await client.get_tools()}
    report = {"tools": list(tools), "echo": (await tools["echo"].ainvoke({"text": "hello"}))[0]["text"]}
    if "ask_form" in tools:
        report["form"] = (await tools["ask_form"].ainvoke({}))[0]["text"]
    print(json.dumps(report))


asyncio.run(main(sys.argv[1]))
