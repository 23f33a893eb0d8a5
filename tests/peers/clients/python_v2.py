"""Connects with version 2 of the Python SDK, and maps commands to its methods."""

import asyncio
import contextlib
import warnings

import httpx2
from application import describe, dump, emit
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic.alias_generators import to_snake

# Sampling, roots and logging are deprecated in 2026-07-28, and still have to cross the bridge.
warnings.filterwarnings("ignore", message=".*deprecated")


@contextlib.asynccontextmanager
async def connect(application, client_info):
    def http_client(**settings):
        settings["auth"] = application.auth()
        return httpx2.AsyncClient(event_hooks=application.http_hooks(), **settings)

    options = application.options
    if options.get("transport") == "sse":
        transport = sse_client(options["url"], httpx_client_factory=http_client)
    else:
        transport = streamable_http_client(options["url"], http_client=http_client(timeout=300))
    mode = options.get("negotiation", "2026-07-28")
    async with Client(transport, mode=mode, client_info=client_info, **application.callbacks()) as client:
        handshake = {
            "serverInfo": dump(client.server_info),
            "capabilities": dump(client.server_capabilities),
            "instructions": client.instructions,
            "protocolVersion": client.protocol_version,
        }
        yield handshake, commands(client)


def commands(client):
    listens = []

    async def hold_listen(notifications, acknowledged):
        try:
            async with client.listen(**{to_snake(key): value for key, value in notifications.items()}) as subscription:
                acknowledged.set_result({"notifications": dump(subscription.honored)})
                # The message handler reports the events; this only keeps the SDK's buffer empty.
                async for _ in subscription:
                    pass
        except Exception as error:
            if not acknowledged.done():
                acknowledged.set_exception(error)
            emit(event="error", message=describe(error)["message"])
        finally:
            emit(event="listen_ended")

    async def listen(params, _):
        acknowledged = asyncio.get_running_loop().create_future()
        listens.append(asyncio.create_task(hold_listen(params["notifications"], acknowledged)))
        return await acknowledged

    async def unlisten(*_):
        task = listens.pop()
        task.cancel()
        await asyncio.wait([task])

    def call_tool(params, on_progress):
        name, arguments, meta = params["name"], params.get("arguments"), params.get("_meta")
        return client.call_tool(name, arguments, progress_callback=on_progress, meta=meta)

    return {
        "subscriptions/listen": listen,
        "unlisten": unlisten,
        "server/discover": lambda *_: client.session.send_discover(client.protocol_version),
        "ping": lambda *_: client.send_ping(),
        "tools/list": lambda params, _: client.list_tools(cursor=params.get("cursor")),
        "tools/call": call_tool,
        "prompts/list": lambda params, _: client.list_prompts(cursor=params.get("cursor")),
        "prompts/get": lambda params, _: client.get_prompt(params["name"], params.get("arguments")),
        "resources/list": lambda params, _: client.list_resources(cursor=params.get("cursor")),
        "resources/templates/list": lambda params, _: client.list_resource_templates(cursor=params.get("cursor")),
        "resources/read": lambda params, _: client.read_resource(params["uri"]),
        "resources/subscribe": lambda params, _: client.subscribe_resource(params["uri"]),
        "resources/unsubscribe": lambda params, _: client.unsubscribe_resource(params["uri"]),
        "completion/complete": lambda params, _: client.complete(params["ref"], params["argument"]),
        "logging/setLevel": lambda params, _: client.set_logging_level(params["level"]),
        "notifications/roots/list_changed": lambda *_: client.send_roots_list_changed(),
    }
