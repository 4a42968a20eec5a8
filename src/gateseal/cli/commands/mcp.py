"""`gateseal mcp` and `gateseal mcp-verifier`."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.cli.options import EXIT_FAILED, HomeOption, PolicyOption, parse_key
from gateseal.cli.output import say, warn
from gateseal.errors import InputError
from gateseal.extras import needing

if TYPE_CHECKING:
    from gateseal.mcp.accounts import Account

app = typer.Typer()

_MOST_CHILDREN, _MOST_REMOTE_SESSIONS = 16, 256


@app.command(context_settings={"allow_interspersed_args": False})
def mcp(
    server: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- SERVER ...", help="The command that starts a stdio server."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The server's name, as in mcp:NAME/TOOL."),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="An HTTP server, not a command.")
    ] = None,
    url_from: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Like --url, for a URL that is secret.")
    ] = None,
    header_from: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VARIABLE", help="Send a header, from the environment."),
    ] = None,
    bearer_from: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Send a token, from the environment.")
    ] = None,
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Sign in to that server, by OAuth, and exit.")
    ] = False,
    scope: Annotated[
        list[str] | None,
        typer.Option("--scope", metavar="SCOPE", help="More access to ask for, with --sign-in."),
    ] = None,
    sign_out: Annotated[
        bool, typer.Option("--sign-out", help="Revoke and delete its tokens, and exit.")
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve over HTTP, not stdio.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name by which clients reach --listen."),
    ] = None,
    wait: Annotated[
        int,
        typer.Option(
            min=0, max=3300, metavar="SECONDS", help="Answer a held call as pending after this."
        ),
    ] = 50,
    home: HomeOption = None,
    policy: PolicyOption = None,
) -> None:
    """Stand between an MCP client and server, and take every tool call past the gate."""
    from gateseal.gate import is_isolated, open_gate
    from gateseal.home import Home
    from gateseal.mcp import isolated, settings
    from gateseal.mcp.accounts import Account
    from gateseal.mcp.calls import Calls
    from gateseal.mcp.child import ChildServer
    from gateseal.mcp.transport import Connect

    if [bool(server), url is not None, url_from is not None].count(True) != 1:
        raise InputError(
            "Name one server: `gateseal mcp -- SERVER ...` or `gateseal mcp --url URL`."
        )
    if server and (header_from or bearer_from):
        raise InputError("--header-from and --bearer-from go with --url.")
    if allow_host and listen is None:
        raise InputError("--allow-host goes with --listen.")
    if scope and not sign_in:
        raise InputError("--scope goes with --sign-in.")
    is_plain = not (server or header_from or bearer_from or listen)
    if (sign_in or sign_out) and (sign_in == sign_out or not is_plain):
        raise InputError("Give --sign-in or --sign-out with --url and --name alone.")
    if url_from is not None:
        url = settings.from_environment(url_from, os.environ)
    name = settings.server_name(name, server or (), url)
    token = os.environ.pop(settings.TOKEN_VARIABLE, None)  # so that no server inherits it

    connect: Connect = partial(ChildServer, server or ())
    if url is not None:
        account = Account(Home(home).path, name, url)
        if sign_in:
            _sign_in(account, scope or [])
            return
        if sign_out:
            _sign_out(account)
            return
        if is_isolated() and isolated.socket_of(account).exists() and not bearer_from:
            if not is_plain:
                raise InputError(
                    "In an isolated run, a signed-in server takes no --header-from or --listen."
                )
            raise typer.Exit(0 if isolated.carry_outside(account, wait) else EXIT_FAILED)
        from gateseal.mcp.remote import Remote

        headers = settings.server_headers(header_from or (), bearer_from, os.environ)
        connect = Remote(account, headers).connect
    new_calls = partial(Calls, open_gate(home, policy, create=True), name, wait)
    calls = new_calls()
    calls.check_policy()

    if listen is None:
        from gateseal.mcp.stdio import serve_stdio

        raise typer.Exit(0 if serve_stdio(calls, connect) else EXIT_FAILED)
    with needing("mcp"):
        from gateseal.mcp.endpoint import Access, serve_http
        from gateseal.mcp.sessions import Links

    access = Access(listen, token or None, allow_host or ())
    if server:
        settings.check_startable(server[0])
    links = Links(new_calls, connect, _MOST_CHILDREN if server else _MOST_REMOTE_SESSIONS)
    serve_http(links, access, lambda address: warn(f"Serving {name} at {address}"))


def _sign_in(account: "Account", scopes: list[str]) -> None:
    from gateseal.addresses import is_loopback
    from gateseal.home import Home
    from gateseal.mcp.remote import parse_url

    with needing("mcp"):
        from gateseal.mcp import oauth

    url = parse_url(account.url)
    if url.userinfo or not (url.scheme == "https" or is_loopback(url.host)):
        raise InputError("To sign in, give an https or loopback URL, with no user name in it.")
    Home(account.home).ensure()
    oauth.sign_in(account, scopes)
    say(f"Signed in to {url.host}, for the MCP server {account.name}.")
    say("Next: `gateseal install HOST --mcp`, or start the proxy with the same --name and --url.")


def _sign_out(account: "Account") -> None:
    with needing("mcp"):
        from gateseal.mcp import oauth

    if not account.is_signed_in:
        raise InputError(f"{account.name} is not signed in at that URL. Check --name and --url.")
    if oauth.sign_out(account):
        say(f"Signed out of {account.name}. Its tokens are revoked and deleted.")
    else:
        say(f"The tokens of {account.name} are deleted, but not revoked. Revoke them at its site.")


@app.command("mcp-verifier")
def mcp_verifier(
    ledger: Annotated[
        Path | None,
        typer.Option(
            "--ledger",
            "--audit-log",
            metavar="PATH",
            help="Also report on this ledger: a home, an export, or another tool's log.",
        ),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="The ledger's key: a did:key, hex, or a file."),
    ] = None,
) -> None:
    """Serve read-only MCP tools on stdio that verify receipts, and one fixed ledger."""
    with needing("mcp"):
        from gateseal.mcp.verifier import serve_verifier

    if key is not None and ledger is None:
        raise InputError("--key goes with --ledger.")
    serve_verifier(ledger, None if key is None else parse_key(key))
