"""The `gateseal` command."""

import sys

from gateseal.cli.hook import run_hook
from gateseal.startup import spare_the_collector


def main() -> None:
    spare_the_collector()
    # A hook runs before every tool call, so its usual spellings skip loading Typer.
    match sys.argv[1:]:
        case ["hook", host, *rest] if (
            host.isalpha() and (options := _hook_options(rest)) is not None
        ):
            sys.exit(run_hook(host, options.get("--home"), options.get("--policy")))

    from gateseal.cli.app import run

    run()


def _hook_options(arguments: list[str]) -> dict[str, str] | None:
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    plain = 2 * len(options) == len(arguments) and options.keys() <= {"--home", "--policy"}
    return options if plain else None
