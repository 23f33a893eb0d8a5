"""What `--backend` does: the server takes only what a route has rewritten and given its key."""

from starlette.requests import Request
from starlette.responses import Response


def backend(app):
    async def guard(scope, receive, send):
        request = Request(scope, receive)
        if scope["path"] != "/internal/rpc":
            status = 404
        elif request.headers.get("host") != "localhost":
            status = 421
        elif request.headers.get("x-backend-key") != "example-key":
            status = 401
        else:
            return await app(scope, receive, send)
        await request.body()
        return await Response(status_code=status)(scope, receive, send)

    return guard
