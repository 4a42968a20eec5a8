"""Shares the quick check of a long ledger between helper processes, which run this module.

The ledger is cut into parts, and the helpers take turns to report each as one `Run`. A part that
they have no report for, whatever the cause, is read by the verifier itself.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from gateseal.errors import GatesealError, InputError
from gateseal.files import MB, describe_size
from gateseal.ledger.records import MAX_LINE_BYTES, Record, parse_line
from gateseal.ledger.runs import Run, as_run
from gateseal.ledger.signatures import usable_cores
from gateseal.processes import python_command

_PART_BYTES = 2 * MB
_PART_RECORDS = 2048
_FEWEST_PARTS = 12
_HELPERS = 2


def count_parts(source: Path, size: int) -> int:
    """0 if sharing is not worth it. `size` counts a home's records, or an export's bytes."""
    parts = size // (_PART_RECORDS if source.is_dir() else _PART_BYTES) + 1
    return parts if parts >= _FEWEST_PARTS and usable_cores() > 1 else 0


def skim(
    source: Path, parts: int, progress: Callable[[float], None] | None
) -> Iterator[Record | Run]:
    """`source` is a home, or an export in plain UTF-8."""
    with ExitStack() as stack:
        reports = [_start_helper(stack, source, turn, parts) for turn in range(_HELPERS)]
        for part in range(parts):
            if run := next(reports[part % _HELPERS], None):
                yield run
            else:
                yield from _read_part(source, part, endless=part == parts - 1)
            if progress:
                progress(part / parts)


def _start_helper(stack: ExitStack, source: Path, turn: int, parts: int) -> Iterator[Run | None]:
    # The last part is left out: in a home, it goes on for as long as records arrive.
    command = python_command(__name__, str(source), str(turn), str(parts - 1))
    try:
        helper = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        return iter(())
    stack.enter_context(helper)
    stack.callback(helper.kill)
    whole_lines = (line for line in helper.stdout or () if line.endswith(b"\n"))
    return map(msgspec.json.Decoder(Run | None).decode, whole_lines)


def _read_part(source: Path, part: int, *, endless: bool = False) -> Iterator[Record]:
    if source.is_dir():
        from gateseal.home import Home
        from gateseal.store.rows import Selection

        end = None if endless else (part + 1) * _PART_RECORDS
        yield from Home(source).store.records(Selection(start=part * _PART_RECORDS, end=end))
        return
    with source.open("rb", buffering=_PART_BYTES // 8) as file:
        if part:  # a line belongs to the part in which it starts
            file.seek(part * _PART_BYTES - 1)
            file.readline(MAX_LINE_BYTES + 1)
        left = (part + 1) * _PART_BYTES - file.tell()
        while (endless or left > 0) and (line := file.readline(MAX_LINE_BYTES + 1)):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"its line is over the limit of {describe_size(MAX_LINE_BYTES)}")
            left -= len(line)
            if line := line.strip():
                yield parse_line(line)


def _report(source: Path, turn: int, parts: int) -> None:
    for part in range(turn, parts, _HELPERS):
        run = None
        with suppress(GatesealError):
            run = as_run(_read_part(source, part))
        sys.stdout.buffer.write(msgspec.json.encode(run) + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    _report(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
