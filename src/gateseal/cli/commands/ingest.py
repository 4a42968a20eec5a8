"""`gateseal ingest`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from gateseal import strictjson
from gateseal.cli.options import EXIT_FAILED, HomeOption, JsonOption
from gateseal.cli.output import say, say_json, warn
from gateseal.errors import GatesealError, InputError
from gateseal.files import MB
from gateseal.gate import is_isolated
from gateseal.home import Home
from gateseal.text import count_of, visible

if TYPE_CHECKING:
    from gateseal.evidence.transcripts import Ingested

app = typer.Typer()

_MOST_PAYLOAD = 4 * MB
_MOST_UNREADABLE_SHOWN = 5


@app.command()
def ingest(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Transcripts or folders. By default, all written since the ledger was opened.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if there is anything to report.")
    ] = False,
    hook: Annotated[bool, typer.Option("--hook", help="Run as a host's SessionEnd hook.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Seal hosts' transcripts, and report calls that ran ungated or changed.

    Only what is new is sealed, so it can be run again at any time.
    """
    if hook:
        if paths:
            raise InputError("--hook takes its transcript from stdin. Leave the paths out.")
        _at_session_end(Home(home))
        return
    failures: list[str] = []
    results = list(_ingest_all(Home(home), paths, failures))
    if as_json:
        say_json(
            {
                "ok": not failures and not any(map(_is_troubled, results)),
                "sealed": sum(result.sealed for result in results),
                "conversations": [msgspec.structs.asdict(result) for result in results],
            }
        )
    else:
        for result in results:
            _say_result(result)
        if not (results or failures):
            say("No transcripts were found. Name one: gateseal ingest PATH")
    if failures:
        raise InputError("\n".join(failures))
    if strict and any(map(_is_troubled, results)):
        raise typer.Exit(EXIT_FAILED)


def _ingest_all(home: Home, paths: list[Path] | None, failures: list[str]) -> Iterator["Ingested"]:
    """One transcript that cannot be read must not keep the others from being compared."""
    from gateseal.evidence import transcripts
    from gateseal.evidence.transcripts.files import every_transcript, transcripts_in
    from gateseal.evidence.transcripts.items import NotATranscript

    _ = home.ledger  # a missing home is reported before anything is read
    named = [file for path in paths or () if not path.is_dir() for file in transcripts_in(path)]
    files = named + [
        file
        for path in filter(Path.is_dir, paths or ())
        # A parent's transcript lies above those of its subagents, and takes them along.
        for file in every_transcript(path, Path.home(), os.environ)
    ]
    done: set[str] = set()
    for file in files if paths else transcripts.recent_transcripts(home, Path.home(), os.environ):
        if str(file) in done:
            continue
        try:
            result = transcripts.ingest(home, file)
        except InputError as error:
            if isinstance(error, NotATranscript) and file not in named:
                warn(f"gateseal: skipped {file}, which is not a transcript.")
            else:
                failures.append(str(error))
        else:
            done.update(result.files)
            yield result


def _at_session_end(home: Home) -> None:
    """A failure exits 1, which hosts show. They would take 2 as a wish to block something."""
    try:
        payload = strictjson.loads(sys.stdin.buffer.read(_MOST_PAYLOAD), "The hook's input")
        if not isinstance(payload, dict) or "transcript_path" not in payload:
            raise InputError("The hook's input names no transcript_path.")
        name = payload["transcript_path"]
        if not (isinstance(name, str) and os.path.exists(name)):
            return  # a session that said nothing, or was told to keep nothing
        if is_isolated():
            from gateseal.sandbox.bubblewrap import leave_for_launcher

            leave_for_launcher(Path(name))
            return
        from gateseal.evidence import transcripts

        result = transcripts.ingest(home, Path(name), ended=True)
    except (GatesealError, OSError) as error:
        warn(f"Gateseal could not seal this session's transcript. {error}")
        raise typer.Exit(EXIT_FAILED) from None
    if _is_troubled(result):
        warn(f"Gateseal: this session does not match the ledger. See `gateseal ingest {name}`.")
        raise typer.Exit(EXIT_FAILED)


def _is_troubled(result: "Ingested") -> bool:
    return bool(result.findings or result.unreadable)


def _say_result(result: "Ingested") -> None:
    items, tokens = result.items, result.tokens
    subagents = f", with {count_of(len(result.files) - 1, 'subagent')}" if result.files[1:] else ""
    say(visible(f"{result.host} session {result.session}{subagents}: {result.path}"))
    say(
        f"  Sealed {result.sealed:,} new of {count_of(items.total(), 'item')}: "
        f"{count_of(items['prompt'], 'prompt')}, {count_of(items['call'], 'call')}; "
        f"{tokens['input']:,} tokens in, {tokens['output']:,} out."
    )
    calls = [f"{number:,} {gate}" for gate, number in result.calls.most_common()]
    calls += [f"{result.waiting:,} still without a result"] if result.waiting else []
    if calls:
        say(f"  Calls: {', '.join(calls)}.")
    for finding in result.findings:
        note = ""
        if finding.decided is not None:
            verb = "refused" if finding.problem == "ungated" else "judged"
            note = f"; {verb} in {finding.decided}"
        line = f"  {finding.problem:<10}{finding.summary}  (record {finding.seq}{note})"
        say(visible(line), colour="red")
    for place in result.unreadable[:_MOST_UNREADABLE_SHOWN]:
        say(visible(f"  unreadable line at {place}"), colour="yellow")
    if (more := len(result.unreadable) - _MOST_UNREADABLE_SHOWN) > 0:
        say(f"  and {count_of(more, 'more unreadable line')}", colour="yellow")
