"""`gateseal console`."""

from pathlib import Path
from typing import Annotated

import typer

from gateseal.cli.options import HomeOption, JsonOption
from gateseal.cli.output import say, say_json, warn
from gateseal.extras import needing
from gateseal.home import Home

app = typer.Typer()

# A passkey is bound to the port too, so this must never change.
_DEFAULT_PORT = 7325


@app.command()
def console(
    port: Annotated[
        int,
        typer.Option(
            "--port", min=0, max=65535, metavar="PORT", help="On localhost; 0 for any free one."
        ),
    ] = _DEFAULT_PORT,
    origin: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also answer through your own HTTPS proxy or tunnel."),
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The policy to edit. A new NAME.json starts as a contract."
        ),
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Approve with a passkey, watch the ledger and edit the policy, in a browser."""
    with needing("console"):
        from gateseal.web.console import serve_console

    gate_home = Home(home)

    def announce(links: list[str]) -> None:
        if not gate_home.roster().approvers:
            warn("Warning: there is no approver yet. Whoever opens the link can become the first.")
        if as_json:
            say_json({"links": links})
            return
        say("The console is at:\n")
        for link in links:
            say(f"  {link}\n", colour="cyan")
        say("Keep the link to yourself: it opens the ledger until the console stops. Ctrl-C stops.")

    serve_console(gate_home, policy or gate_home.policy_file, port, origin, announce)
