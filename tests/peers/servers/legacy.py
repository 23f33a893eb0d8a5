"""A 2025-11-25 server on version 1 of the official Python SDK."""

import argparse
import contextlib
import json
import typing
import weakref
from dataclasses import dataclass, field

import anyio
import catalog
from actions import action, run_tool, text
from lifecycle import LOCAL_ONLY, MAX_BODY_BYTES, serve
from mcp import McpError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.message import ServerMessageMetadata
from sse_starlette import EventSourceResponse
from starlette.responses import PlainTextResponse

RESOURCE_NOT_FOUND = -32002
LEVELS = typing.get_args(types.LoggingLevel)
TOOLS, PROMPTS, RESOURCES = (catalog.offered(kind, "legacy") for kind in ("tools", "prompts", "resources"))

parser = argparse.ArgumentParser()
parser.add_argument("port", type=int)
parser.add_argument("--stateless", action="store_true")
parser.add_argument("--json", action="store_true")
parser.add_argument("--keep-alive-ms", type=int)
parser.add_argument("--http-sse", action="store_true")
flags = parser.parse_args()

# The SDK has no option for it, and takes the default of its SSE library.
if flags.keep_alive_ms:
    EventSourceResponse.DEFAULT_PING_INTERVAL = flags.keep_alive_ms / 1000


@dataclass
class Preferences:
    level: str = "debug"
    count: int = 0
    subscriptions: set = field(default_factory=set)


# The SDK reveals a session only to a handler, so one is known here from its first request after `initialize`.
sessions = weakref.WeakKeyDictionary()


class NotifyingServer(Server):
    def get_capabilities(self, _options, experimental):
        notifies = not flags.stateless
        capabilities = super().get_capabilities(NotificationOptions(notifies, notifies, notifies), experimental)
        capabilities.resources.subscribe = notifies
        return capabilities


server = NotifyingServer("legacy-py", version="1.0.0", instructions="A server for tests.")


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def broadcast(recipients, method, params=None):
    notification = types.ServerNotification.model_validate({"method": method, "params": params})
    for session in recipients:
        with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await session.send_notification(notification)


class Call:
    def __init__(self, context):
        self.meta = dump(context.meta) if context.meta else {}
        self.headers = dict(context.request.headers)
        self.session = context.session
        self.id = context.request_id
        self.preferences = sessions.setdefault(self.session, Preferences())

    async def progress(self, progress, total):
        if (token := self.meta.get("progressToken")) is not None:
            await self.session.send_progress_notification(token, progress, total, related_request_id=self.id)

    async def log(self, level, data):
        if LEVELS.index(level) >= LEVELS.index(self.preferences.level):
            await self.session.send_log_message(level, data, related_request_id=self.id)

    async def list_changed(self, name):
        await broadcast(list(sessions), f"notifications/{name}/list_changed")

    async def resource_updated(self, uri):
        subscribers = [session for session, preferences in sessions.items() if uri in preferences.subscriptions]
        await broadcast(subscribers, "notifications/resources/updated", {"uri": uri})


@action
async def try_request(args, call):
    request = types.ServerRequest.model_validate({"method": args["method"], "params": args.get("params")})
    metadata = ServerMessageMetadata(related_request_id=call.id)
    try:
        outcome = {"result": dump(await call.session.send_request(request, types.Result, metadata=metadata))}
    except McpError as refusal:
        outcome = {"error": dump(refusal.error)}
    return text(json.dumps(outcome))


@action
async def count(_args, call):
    call.preferences.count += 1
    return text(str(call.preferences.count))


@action
async def ping_client(_args, call):
    return await try_request({"method": "ping"}, call)


def named(entries, name):
    if name not in entries:
        raise McpError(types.ErrorData(code=types.INVALID_PARAMS, message=f"Unknown name: {name}"))
    return entries[name]


def read_resource(params, _call):
    uri = str(params.uri)
    resource = RESOURCES.get(uri) or catalog.from_template(uri)
    if not resource:
        raise McpError(types.ErrorData(code=RESOURCE_NOT_FOUND, message="Resource not found", data={"uri": uri}))
    return catalog.contents(resource, resource["body"])


def on(name, respond):
    """Handles `<name>Request` with a function, plain or async, that returns the result's JSON or nothing."""
    result_type = getattr(types, f"{name}Result", types.EmptyResult)

    async def handler(request):
        result = respond(request.params, Call(server.request_context))
        if isinstance(result, typing.Awaitable):
            result = await result
        return types.ServerResult(result_type.model_validate(result or {}))

    server.request_handlers[getattr(types, f"{name}Request")] = handler


on("ListTools", lambda *_: {"tools": catalog.listed(TOOLS)})
on("CallTool", lambda params, call: run_tool(named(TOOLS, params.name), params.arguments, call))
on("ListPrompts", lambda *_: {"prompts": catalog.listed(PROMPTS)})
on("GetPrompt", lambda params, _: catalog.fill(named(PROMPTS, params.name)["result"], params.arguments))
on("ListResources", lambda *_: {"resources": catalog.listed(RESOURCES)})
on("ListResourceTemplates", lambda *_: {"resourceTemplates": [catalog.TEMPLATE]})
on("ReadResource", read_resource)
on("Complete", lambda params, _: catalog.complete(params.argument.value))
on("Subscribe", lambda params, call: call.preferences.subscriptions.add(str(params.uri)))
on("Unsubscribe", lambda params, call: call.preferences.subscriptions.discard(str(params.uri)))
on("SetLevel", lambda params, call: setattr(call.preferences, "level", params.level))

manager = StreamableHTTPSessionManager(
    server,
    stateless=flags.stateless,
    json_response=flags.json,
    security_settings=LOCAL_ONLY,
    max_request_body_size=MAX_BODY_BYTES,
)
http_sse = SseServerTransport("/messages/", LOCAL_ONLY)


async def serve_http_sse(scope, receive, send):
    if scope["path"] == "/messages/":
        await http_sse.handle_post_message(scope, receive, send)
    elif scope["method"] == "GET":
        async with http_sse.connect_sse(scope, receive, send) as streams:
            await server.run(*streams, server.create_initialization_options())
    else:
        await PlainTextResponse("Method Not Allowed", 405)(scope, receive, send)


serve(flags.port, manager, serve_http_sse if flags.http_sse else manager.handle_request)
