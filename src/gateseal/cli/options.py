"""Options and exit codes that commands share."""

import os
import re
import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from gateseal import clock
from gateseal.errors import InputError
from gateseal.files import KB, read_text
from gateseal.keys import PublicKey
from gateseal.keys.signing import CAPSULE_KEY, NOT_SHOWN
from gateseal.text import shorten

EXIT_FAILED = 1
EXIT_FOR_DECISION = {"allow": 0, "deny": 3, "ask": 4}

HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        metavar="FOLDER",
        help="Gateseal's home. By default $GATESEAL_HOME or ~/.gateseal.",
    ),
]
PolicyOption = Annotated[
    str | None,
    typer.Option(
        "--policy", metavar="FILE", help="A policy file or preset, in place of the home's policy."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AlwaysJsonOption = Annotated[bool, typer.Option("--json", help="The output is JSON either way.")]
ApproverOption = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="The approver who signs, if there are several."),
]

_SEED_BYTES = 32
_AGO = re.compile(r"(\d{1,6}) ?([smhdw])", re.ASCII)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def command_line(home: Path | None, *words: str) -> str:
    """A command for the user to run next, in the home that they named."""
    return shlex.join(["gateseal", *words, *(("--home", str(home)) if home else ())])


def parse_moment(text: str, option: str) -> int:
    """A date or time, local unless it says otherwise, or a span before now such as `2h`."""
    if ago := _AGO.fullmatch(text):
        return clock.now() - int(ago[1]) * _UNIT_SECONDS[ago[2]] * clock.SECOND
    try:
        return clock.from_datetime(datetime.fromisoformat(text).astimezone())
    except (ValueError, OverflowError):
        raise InputError(
            f'{option} cannot be "{shorten(text, 40)}". '
            "Give a date (2026-12-25), a time (2026-12-25T09:00), or an age (30m, 2h, 7d)."
        ) from None


def parse_span(text: str, option: str) -> int:
    span = _AGO.fullmatch(text)
    if span is None or not int(span[1]):
        raise InputError(f'{option} cannot be "{shorten(text, 40)}". Give a span: 30m, 12h or 7d.')
    return int(span[1]) * _UNIT_SECONDS[span[2]] * clock.SECOND


def read_key(text: str) -> PublicKey:
    """A `did:key`, hex, or a file that holds either."""
    if not os.path.isfile(text):
        return PublicKey.parse(text.strip())
    if os.path.getsize(text) == _SEED_BYTES:
        raise InputError(f"{text} looks like a private key. Give the public one. {CAPSULE_KEY}")
    content = read_text(Path(text), "the key file", 4 * KB)
    try:
        return PublicKey.parse(content.strip())
    except InputError as error:
        raise InputError(f"{text}: {error}") from None


def parse_key(text: str) -> PublicKey:
    """The same, for a key that will be printed or sealed."""
    if not (key := read_key(text)).has_a_private_key:
        raise InputError(f"Nobody can sign with that public key, so check it. {NOT_SHOWN}")
    return key
