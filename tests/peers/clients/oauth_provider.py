"""An in-memory OAuth client that plays the browser too: it reads the redirect that the authorization server sends."""

import http.client
from urllib.parse import parse_qsl, urlsplit

from mcp.client import auth
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken


class Storage:
    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client: OAuthClientInformationFull) -> None:
        self.client = client


def provider_for(server_url: str) -> auth.OAuthClientProvider:
    callback: dict[str, str] = {}

    async def follow(url: str) -> None:
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc)
        connection.request("GET", f"{parts.path}?{parts.query}")
        callback.update(parse_qsl(urlsplit(connection.getresponse().headers["location"]).query))

    async def outcome() -> object:
        if hasattr(auth, "AuthorizationCodeResult"):
            return auth.AuthorizationCodeResult(**callback)
        return callback["code"], callback["state"]

    # The redirect's URL is never requested.
    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1/callback"], token_endpoint_auth_method="none")
    return auth.OAuthClientProvider(server_url, metadata, Storage(), follow, outcome)
