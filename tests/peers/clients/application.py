"""The application's side of a Python client: it reports what the SDK hands over, and answers the server."""

import asyncio
import json
import logging

from mcp import types


def emit(**message):
    print(json.dumps(message), flush=True)


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True) if hasattr(model, "model_dump") else model


def describe(error):
    while getattr(error, "exceptions", None):
        error = error.exceptions[0]
    if isinstance(getattr(error, "error", None), types.ErrorData):
        return dump(error.error)
    return {"message": f"{type(error).__name__}: {error}"}


class LogReporter(logging.Handler):
    """The SDK logs most transport and validation failures instead of raising them."""

    def emit(self, record):
        emit(event="error", message=self.format(record))


class Application:
    def __init__(self, options):
        self.options = options
        self.headers = options.get("headers", {})
        self.questions = []

    def http_hooks(self):
        async def add_headers(request):
            request.headers.update(self.headers)

        async def report(response):
            request = response.request
            emit(event="http", method=request.method, url=str(request.url), status=response.status_code)

        return {"request": [add_headers], "response": [report]}

    def auth(self):
        if not self.options.get("oauth"):
            return None
        # Only the later releases have what it imports.
        from oauth_provider import provider_for

        return provider_for(self.options["url"])

    def callbacks(self):
        """Keyword arguments for the SDK, which derives the capabilities that it declares from them."""
        kinds = {
            "sampling": ("sampling_callback", "sampling/createMessage", "CreateMessageResult"),
            "elicitation": ("elicitation_callback", "elicitation/create", "ElicitResult"),
            "roots": ("list_roots_callback", "roots/list", "ListRootsResult"),
        }
        wanted = (kinds[name] for name in self.options.get("capabilities", {}) if name in kinds)
        callbacks = {keyword: self.answerer(method, getattr(types, result)) for keyword, method, result in wanted}
        return callbacks | {"message_handler": self.on_message}

    def answerer(self, method, result_type):
        async def callback(context, params=None):
            question = asyncio.get_running_loop().create_future()
            self.questions.append(question)
            emit(event="request", ticket=len(self.questions) - 1, method=method, params=dump(params))
            answer = self.options.get("answers", {}).get(method) or await question
            if "error" in answer:
                return types.ErrorData(**answer["error"])
            return result_type.model_validate(answer["result"])

        return callback

    async def on_message(self, message):
        if isinstance(message, Exception):
            emit(event="error", message=describe(message)["message"])
            return
        notification = getattr(message, "root", message)
        if getattr(notification, "method", "notifications/progress") != "notifications/progress":
            emit(event="notification", method=notification.method, params=dump(notification.params))
