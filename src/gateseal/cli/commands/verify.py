"""`gateseal verify`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from gateseal.approval.proof import PASSKEY_NAME
from gateseal.cli.documents import ArchiveOption, parse_note_keys, refuse_urls
from gateseal.cli.fleet import AllOption, listed_gates, require_auditor
from gateseal.cli.options import EXIT_FAILED, HomeOption, JsonOption, parse_key, read_key
from gateseal.cli.output import say, say_json
from gateseal.errors import GatesealError, HomeError, InputError
from gateseal.home import Home
from gateseal.ledger.archives import Archive
from gateseal.ledger.checkpoints import Quorum
from gateseal.ledger.notes import WITNESS
from gateseal.store.connection import RECOVER
from gateseal.text import count_of, visible

if TYPE_CHECKING:
    from gateseal.evidence.requirements import Requirements
    from gateseal.evidence.verify.ledgers import Progress
    from gateseal.keys import PublicKey
    from gateseal.ledger.chain import Verification

app = typer.Typer()

_HASH = re.compile(r"[0-9a-f]{64}")
_BAR_WIDTH = 40


@app.command()
def verify(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH",
            callback=refuse_urls,
            help="An export, archive, proof, receipt or other tool's log. By default, the ledger.",
        ),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            "--key",
            metavar="KEY",
            help="The key to trust: a did:key, hex, or a file. With --all, any number.",
        ),
    ] = None,
    approver: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Accept grants only from this approver. Repeatable."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            callback=refuse_urls,
            help="A checkpoint to hold it to, or a folder. Repeatable.",
        ),
    ] = None,
    witness: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A witness's key, or a file of them. Repeatable."),
    ] = None,
    quorum: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many witnesses must cosign. By default, all."),
    ] = None,
    expected_head: Annotated[
        str | None, typer.Option(metavar="HASH", help="The hash that the last record must have.")
    ] = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", help="Only hashes, links, key changes and the head's signature."),
    ] = False,
    archive: ArchiveOption = None,
    everyone: AllOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a ledger offline: every hash, link and signature, and every approval."""
    from gateseal.evidence.recent import note_whole_check
    from gateseal.evidence.requirements import Requirements
    from gateseal.evidence.verify.ledgers import verify_home
    from gateseal.evidence.verify.paths import verify_path
    from gateseal.ledger.anchors import Anchors

    refuse_urls(home)  # a missing home is a verdict, and so is printed like any other
    if quick and approver:
        raise InputError("--quick checks no approvals, so it cannot go with --approver.")
    for kept in checkpoint or ():
        if not os.access(kept, os.R_OK):
            raise InputError(f"Cannot read the checkpoint {kept}. Check the path.")
    if everyone and expected_head:
        raise InputError("--expected-head is of one ledger. With --all, give --checkpoint FOLDER.")
    if key and len(key) > 1 and not everyone:
        raise InputError("One ledger has one key. For several gates, add --all.")
    if everyone and archive:
        raise InputError("An archive is of one ledger. Verify it without --all.")
    given = [*(archive or ())]
    if path and not key and not everyone and _is_own_archive(path, Home(home)):
        path, given = None, [path, *given]
    required = Requirements(
        archives=_archives(None if path or everyone or quick else Home(home), given),
        key=read_key(key[0]) if key and not everyone else None,
        approvers=frozenset(map(_approver, approver)) if approver else None,
        anchors=Anchors(checkpoint or (), _quorum(witness or [], quorum)),
        expected_head=None if expected_head is None else _head(expected_head),
        quick=quick,
    )
    if everyone:
        raise typer.Exit(_verify_all(Home(home), path, key, required, as_json))
    result: Verification
    with _progress_bar() as progress:
        if path is None:
            result = verify_home(Home(home), required, progress)
            note_whole_check(Home(home), result)
        else:
            result = verify_path(path, required, progress)
    if key and required.key and not key[0].startswith("did:"):
        _withhold(required.key, result)
    if as_json:
        say_json(result)
    else:
        _say_verification(result, "from this home" if key is None else "given with --key")
        if path is None and not result.ok and _is_damaged(Home(home), required, result):
            say(f"Keep the files as evidence, if this may be tampering. Otherwise: {RECOVER}")
    raise typer.Exit(0 if result.ok else EXIT_FAILED)


def _is_damaged(home: Home, required: "Requirements", result: "Verification") -> bool:
    """Whether the store is at fault, rather than something that it was held to."""
    is_held = required.key or required.approvers or required.anchors.paths or required.archives
    is_told = any(RECOVER in problem.reason for problem in result.problems)
    return home.exists and not (is_held or required.expected_head or is_told)


def _is_own_archive(path: Path, home: Home) -> bool:
    """With no key to check it alone, it is checked with the store."""
    with suppress(GatesealError):
        return path.is_file() and Archive(path).heading.ledger == home.ledger
    return False


def _archives(home: Home | None, given: list[Path]) -> list[Archive]:
    """A home's are all read, if they are still where they were written."""
    from gateseal.evidence.known_archives import known_archives

    if home is not None:
        with suppress(HomeError):  # which the check itself will report
            return known_archives(home.store, home.ledger, given)
    return list(map(Archive, given))


def _verify_all(
    home: Home, path: Path | None, keys: list[str] | None, required: "Requirements", as_json: bool
) -> int:
    from gateseal.evidence.verify.fleet import sum_up, verify_in_export, verify_in_store

    pins = listed_gates(home, keys)
    if path is None:
        require_auditor(home, pins)
    checks = (
        verify_in_export(path, pins, required) if path else verify_in_store(home, pins, required)
    )
    done = []
    for each in checks:
        done.append(each)
        if not as_json:
            say(each.gate, colour="cyan")
            _say_verification(each.result, "given with --key" if keys else "pinned in this home")
            say()
    whole = sum_up(done)
    if as_json:
        say_json(whole)
    elif whole.ok:
        told = f"{count_of(whole.records, 'record')} of {count_of(len(pins), 'gate')}"
        say(f"Verified {told}.", colour="green")
    else:
        failed = dict.fromkeys(each.gate for each in done if not each.result.ok)
        say(f"FAILED: {', '.join(failed)}.", colour="red")
    return 0 if whole.ok else EXIT_FAILED


def _withhold(key: "PublicKey", result: "Verification") -> None:
    """In hex, a private key looks like a public one. So one that did not fit is not repeated."""
    spellings = re.compile(f"{key.did}|{key.hex[:8]}[0-9a-f]*")
    told = [
        replace(each, reason=spellings.sub("the key that was given", each.reason))
        for each in result.problems
    ]
    if told != result.problems or not key.has_a_private_key:
        result.problems, result.key = told, None


def _say_verification(result: "Verification", key_origin: str) -> None:
    for problem in result.problems:
        place = "" if problem.seq is None else f" at record {problem.seq}"
        say(visible(f"FAILED{place}: {problem.reason.rstrip('.')}."), colour="red")
    if result.ok:
        count = count_of(result.records, "record")
        how = ": a quick check of links, key changes and the head's signature" * result.quick
        gap = ", around a gap" if getattr(result, "gaps", None) else ""
        say(f"Verified {count} ({result.format}){gap}{how}.", colour="yellow" if gap else "green")
        if result.key:
            say(f"  Trusted key: {result.key} ({key_origin})")
    for note in result.notes:
        say(f"  {visible(note)}")
    for open_point in result.not_proved if result.ok else ():
        say(f"Not proved: {visible(open_point)}")


def _approver(text: str) -> str:
    return text if PASSKEY_NAME.fullmatch(text) else parse_key(text).did


def _quorum(given: list[str], needed: int | None) -> Quorum:
    witnesses = parse_note_keys(given, WITNESS)
    distinct = len({key.public for key in witnesses})
    if needed and needed > distinct:
        raise InputError(
            f"A quorum of {needed} needs that many different keys from --witness, not {distinct}."
        )
    return Quorum(witnesses, needed or distinct)


def _head(text: str) -> str:
    if not _HASH.fullmatch(head := text.strip().lower()):
        raise InputError("--expected-head takes a record's hash, which has 64 hex digits.")
    return head


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    def draw(share: float) -> None:
        done = round(min(share, 1) * _BAR_WIDTH)
        bar = "#" * done + "-" * (_BAR_WIDTH - done)
        print(f"\rVerifying [{bar}] {min(share, 1):4.0%}", end="", file=sys.stderr, flush=True)
        drawn.append(True)

    drawn: list[bool] = []
    try:
        yield draw if sys.stderr.isatty() else None
    finally:
        if drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
