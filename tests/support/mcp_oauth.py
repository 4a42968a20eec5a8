"""The official SDK's own server and authorization server, on loopback, with a user who says yes."""

import secrets
import socket
import sys
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from support.mcp import eventually

BROWSER = f"""#!{sys.executable} -IS
import sys, urllib.request
urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(sys.argv[1])
"""


class Provider:
    """A refresh token is good once, as at most hosted servers."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.ran, self.consents = [], [], True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.consents:
            raise AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        asked = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        terms = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


@contextmanager
def protected_server(*, registers=True):
    """Yields its `Provider`, which also has its `url` and the `scopes` that it requires."""
    provider, listening = Provider(), socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listening.getsockname()[1]}"
    provider.url = f"{origin}/mcp"
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=provider.url,
        validate_token_resource=True,
        required_scopes=["read"],
        client_registration_options={"enabled": registers},
        revocation_options={"enabled": True},
    )
    server = MCPServer("shop", auth=settings, auth_server_provider=provider, log_level="CRITICAL")
    provider.scopes = server.settings.auth.required_scopes

    @server.tool()
    def whoami() -> str:
        provider.ran.append("whoami")
        return f"You sent {get_access_token().token}"

    @server.tool()
    def drop_table() -> str:
        provider.ran.append("drop_table")
        return "dropped"

    config = uvicorn.Config(
        server.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1
    )
    running = uvicorn.Server(config)
    thread = threading.Thread(target=running.run, args=([listening],), daemon=True)
    thread.start()
    eventually(lambda: running.started)
    try:
        yield provider
    finally:
        running.should_exit = True
        thread.join()
