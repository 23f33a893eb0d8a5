"""Makes a server on version 2 of the Python SDK refuse legacy clients."""

from starlette.requests import Request
from starlette.responses import JSONResponse

REVISION = "2026-07-28"
UNSUPPORTED_VERSION = -32022
LEGACY_REVISIONS = {None, "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}


def modern_only(app):
    """The SDK has no switch for this: it serves whichever era the version header names."""

    async def gate(scope, receive, send):
        request = Request(scope, receive)
        requested = request.headers.get("mcp-protocol-version")
        if requested not in LEGACY_REVISIONS:
            return await app(scope, receive, send)
        await request.body()
        data = {"supported": [REVISION], "requested": requested or "2025-03-26"}
        error = {"code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data}
        return await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)

    return gate
