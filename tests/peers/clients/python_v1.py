"""Connects with version 1 of the Python SDK, and maps commands to its methods."""

import asyncio
import contextlib
import warnings

import httpx
from application import dump
from mcp import ClientSession, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamablehttp_client

# The later releases deprecate the one transport function that all of them have.
warnings.simplefilter("ignore", DeprecationWarning)


@contextlib.asynccontextmanager
async def connect(application, client_info):
    def http_client(**settings):
        settings["auth"] = application.auth()
        return httpx.AsyncClient(follow_redirects=True, event_hooks=application.http_hooks(), **settings)

    options = application.options
    transport = sse_client if options.get("transport") == "sse" else streamablehttp_client
    async with (
        transport(options["url"], httpx_client_factory=http_client) as (read, write, *session_id),
        ClientSession(read, write, client_info=client_info, **application.callbacks()) as session,
    ):
        handshake = dump(await session.initialize())
        yield handshake | {"sessionId": session_id[0]() if session_id else None}, commands(session)


def commands(session):
    async def call_tool(params, on_progress):
        request_id = session._request_id
        meta = {"meta": params["_meta"]} if "_meta" in params else {}
        try:
            return await session.call_tool(
                params["name"], params.get("arguments"), progress_callback=on_progress, **meta
            )
        except asyncio.CancelledError:
            # These releases leave it to the application to tell the server.
            cancelled = {"method": "notifications/cancelled", "params": {"requestId": request_id}}
            await session.send_notification(types.ClientNotification.model_validate(cancelled))
            raise

    return {
        "ping": lambda *_: session.send_ping(),
        "tools/list": lambda params, _: session.list_tools(params.get("cursor")),
        "tools/call": call_tool,
        "prompts/list": lambda params, _: session.list_prompts(params.get("cursor")),
        "prompts/get": lambda params, _: session.get_prompt(params["name"], params.get("arguments")),
        "resources/list": lambda params, _: session.list_resources(params.get("cursor")),
        "resources/templates/list": lambda params, _: session.list_resource_templates(params.get("cursor")),
        "resources/read": lambda params, _: session.read_resource(params["uri"]),
        "resources/subscribe": lambda params, _: session.subscribe_resource(params["uri"]),
        "resources/unsubscribe": lambda params, _: session.unsubscribe_resource(params["uri"]),
        "completion/complete": lambda params, _: session.complete(params["ref"], params["argument"]),
        "logging/setLevel": lambda params, _: session.set_logging_level(params["level"]),
        "notifications/roots/list_changed": lambda *_: session.send_roots_list_changed(),
    }
