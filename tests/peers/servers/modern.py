"""A 2026-07-28 server on the official Python SDK."""

import argparse
import warnings

import catalog
from actions import run_tool
from backend import backend
from input_rounds import ask_rounds
from lifecycle import LOCAL_ONLY, MAX_BODY_BYTES, serve
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as events
from mcp_types import INVALID_PARAMS
from modern_only import modern_only

LIST_EVENTS = {
    "tools": events.ToolsListChanged,
    "prompts": events.PromptsListChanged,
    "resources": events.ResourcesListChanged,
}
COMPLETE = {"resultType": "complete"}
UNCACHED = COMPLETE | {"ttlMs": 0, "cacheScope": "private"}

TOOLS, PROMPTS, RESOURCES = (catalog.offered(kind, "modern") for kind in ("tools", "prompts", "resources"))
bus = InMemorySubscriptionBus()


class Call:
    def __init__(self, context):
        self.meta = context.params["_meta"]
        self.headers = dict(context.request.headers)
        self.state = context.params.get("requestState")
        self.responses = context.params.get("inputResponses", {})
        self.progress = context.session.report_progress
        self.context = context

    async def log(self, level, data):
        await self.context.session.send_log_message(level, data, related_request_id=self.context.request_id)

    async def list_changed(self, name):
        await bus.publish(LIST_EVENTS[name]())

    async def resource_updated(self, uri):
        await bus.publish(events.ResourceUpdated(uri))


def named(entries, name):
    if name not in entries:
        raise MCPError(INVALID_PARAMS, f"Unknown name: {name}")
    return entries[name]


def always(result):
    async def handler(_context, _params):
        return UNCACHED | result

    return handler


async def call_tool(context, params):
    return COMPLETE | await run_tool(named(TOOLS, params.name), params.arguments, Call(context))


async def get_prompt(context, params):
    prompt = named(PROMPTS, params.name)
    if "rounds" not in prompt:
        return COMPLETE | catalog.fill(prompt["result"], params.arguments)

    def finish(text):
        return COMPLETE | {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}

    return await ask_rounds({"rounds": prompt["rounds"]}, Call(context), finish)


async def read_resource(context, params):
    resource = RESOURCES.get(params.uri) or catalog.from_template(params.uri)
    if not resource:
        raise MCPError(INVALID_PARAMS, "Resource not found", {"uri": params.uri})
    if "rounds" not in resource:
        return UNCACHED | catalog.contents(resource, resource["body"])

    def finish(text):
        return UNCACHED | catalog.contents(resource, {"text": text})

    return await ask_rounds({"rounds": resource["rounds"]}, Call(context), finish)


async def complete(_context, params):
    return COMPLETE | catalog.complete(params.argument.value)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--backend", action="store_true")
    flags = parser.parse_args()

    # Logging is deprecated in this revision, and still has to cross the bridge.
    warnings.filterwarnings("ignore", message=".*deprecated")
    server = Server(
        "modern-py",
        version="1.0.0",
        instructions="A server for tests.",
        on_list_tools=always({"tools": catalog.listed(TOOLS)}),
        on_call_tool=call_tool,
        on_list_prompts=always({"prompts": catalog.listed(PROMPTS)}),
        on_get_prompt=get_prompt,
        on_list_resources=always({"resources": catalog.listed(RESOURCES)}),
        on_list_resource_templates=always({"resourceTemplates": [catalog.TEMPLATE]}),
        on_read_resource=read_resource,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(bus),
        # Never reached in this revision, but the SDK declares the logging capability only when it is set.
        on_set_logging_level=always({}),
    )
    manager = StreamableHTTPSessionManager(server, security_settings=LOCAL_ONLY, max_request_body_size=MAX_BODY_BYTES)
    app = modern_only(manager.handle_request)
    serve(flags.port, manager, backend(app) if flags.backend else app)


main()
