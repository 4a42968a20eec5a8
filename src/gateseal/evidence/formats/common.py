"""What the readers of other tools' files share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from gateseal.errors import VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.files import open_to_read, read_lines
from gateseal.ledger.chain import Verification
from gateseal.strictjson import parse_json


def open_regular(path: Path) -> BinaryIO:
    """In a folder from a stranger, a name may stand for a pipe or device that never ends."""
    if not path.is_file():
        raise VerificationError(f"{path.name} is missing, or is not a file")
    return open_to_read(path, "the file")


def json_lines(path: Path, limit: int) -> Iterator[Any]:
    with open_regular(path) as file:
        for number, line in read_lines(file, path.name, limit):
            yield parse_json(line, f"line {number}")


def fail_if_keyed(result: Verification, required: Requirements) -> None:
    """For an unsigned format. Put in the place of signed evidence, it must not pass for that."""
    if required.key is not None:
        result.fail(None, "it is unsigned, so that key did not sign it. Leave out --key")
