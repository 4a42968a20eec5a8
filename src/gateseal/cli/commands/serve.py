"""`gateseal hook` and `serve`."""

from typing import Annotated

import typer

from gateseal.cli.hook import run_hook
from gateseal.cli.options import HomeOption, PolicyOption
from gateseal.cli.output import say
from gateseal.home import Home

app = typer.Typer()


@app.command()
def hook(
    host: Annotated[str, typer.Argument(metavar="HOST", help="The host, as `install` names it.")],
    policy: PolicyOption = None,
    home: HomeOption = None,
) -> None:
    """Answer one of a host's hook events, given on stdin. `install` sets this up."""
    raise typer.Exit(run_hook(host, str(home) if home else None, policy))


@app.command()
def serve(
    stop: Annotated[bool, typer.Option("--stop", help="End the service that is running.")] = False,
    home: HomeOption = None,
) -> None:
    """Run the warm service in the foreground. Hooks start one themselves when they need it."""
    from gateseal.adapters import service

    gate_home = Home(home)
    if stop:
        say("Stopped the service." if service.stop_service(gate_home) else "No service is running.")
    else:
        service.serve(gate_home, idle=None)
