"""OAuth for a remote server, by the official SDK: a person signs in, and the proxy renews.

The proxy never opens a browser, since an agent decides when it runs and what it is asked for.
"""

import asyncio
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    UserAuth,
    authorize_in_browser,
)

from gateseal.errors import InputError
from gateseal.http_client import explaining_variables
from gateseal.ledger.details import excerpt
from gateseal.mcp.accounts import Account

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def sign_in(account: Account, scopes: Sequence[str]) -> None:
    """`scopes` are added to those that were granted before."""
    more = {"error": "insufficient_scope", "scope": " ".join(scopes)}
    challenge = Challenge(server_url=account.url, params=more) if scopes else None
    account.make_folder()
    try:
        with _explaining("Signing in failed"):
            asyncio.run(authorize_in_browser(_client_for(account), challenge))
        account.mark_signed_in()
    finally:
        if not account.is_signed_in:
            shutil.rmtree(account.folder)


def sign_out(account: Account) -> bool:
    """Delete the tokens. Says whether the server has revoked them too."""
    try:
        return asyncio.run(_client_for(account).delete_tokens())
    except OAuthError:
        return False
    finally:
        shutil.rmtree(account.folder)


class Tokens:
    """Any number of proxies can share an account: the SDK has one of them renew at a time."""

    def __init__(self, account: Account) -> None:
        self._account, self._client = account, _client_for(account)

    async def current(self) -> str:
        return await self._get(None, None)

    async def replacing(self, token: str, status: int, challenge: str) -> str | None:
        """Another, if the server's answer was that it does not accept this one."""
        answer = httpx2.Response(status, headers={b"www-authenticate": challenge.encode()})
        rejection = Challenge.from_response(answer, self._account.url)
        return await self._get(token, rejection) if rejection else None

    async def _get(self, rejected: str | None, challenge: Challenge | None) -> str:
        with _explaining("Its sign-in could not be renewed"):
            try:
                return await self._client.get_access_token(
                    rejected_token=rejected, challenge=challenge
                )
            except AuthorizationRequiredError:
                why, more = "Its sign-in has ended", []
                if challenge and challenge.insufficient_scope:
                    why, more = (
                        "It needs more access",
                        ["--scope", excerpt(" ".join(challenge.scopes), 500)],
                    )
                command = self._account.command(*more)
                raise InputError(f"{why}. A person has to run `{command}`.") from None


def _client_for(account: Account) -> UserAuth:
    # A key for the file would have to lie beside it. It is as private as the gate's own keys.
    store = FileOAuthStore(account.folder, encryption_key=None)
    app = OAuthApp("Gateseal", store=store, http_client_factory=_http_client)
    return app.auth(account.url, user_id="gateseal")


def _http_client() -> httpx2.AsyncClient:
    with explaining_variables():
        return httpx2.AsyncClient(mounts={f"all://{name}": None for name in _LOOPBACK})


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except PreRegistrationRequiredError:
        raise InputError(
            "This server lets only clients that it knows already sign in. Make a token there, "
            "and give it to the proxy with --bearer-from."
        ) from None
    except OAuthError as error:
        cause = excerpt(str(error), 300).rstrip(".")
        if isinstance(error.__cause__, sqlite3.DatabaseError):
            raise InputError(
                f"{what}: its tokens' file cannot be used ({error.__cause__}). "
                "Use --sign-out, and then sign in again."
            ) from None
        raise InputError(f"{what}: {cause}. Check the server's address, and try again.") from None
