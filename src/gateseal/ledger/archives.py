"""The archive format, `gateseal.archive/1`. docs/ledger.md specifies it.

It is gzipped JSON Lines: a heading, and then records as an export has them. A line that names a
session applies to the records after it, so that `erase --session` can find them.
"""

import gzip
import heapq
import io
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.errors import InputError, VerificationError
from gateseal.files import KB, open_to_read
from gateseal.ledger.records import MAX_LINE_BYTES, Record, parse_line, require_format

FORMAT = "gateseal.archive/1"
MAGIC = b"\x1f\x8b"

_BUFFER = 256 * KB
_LEAST_PACKED_LINE = 16
"""In bytes. A record has a hash and a signature, which are 96 that nothing can compress."""

InSession = tuple[Record, str | None]


class Heading(Struct, frozen=True, forbid_unknown_fields=True):
    format: str
    ledger: str
    before: int
    """From this `seq` on, it has only the records that are needed to check the others."""


class _Session(Struct, frozen=True, forbid_unknown_fields=True):
    session: str | None


class Archive:
    """What it gives is unchecked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._unpacked() as stream:
                members = strictjson.loads(stream.readline(KB), "its heading")
            require_format(members, FORMAT)
            self.heading = msgspec.convert(members, Heading)
        except (VerificationError, msgspec.ValidationError) as error:
            raise InputError(f"{path} is not an archive that Gateseal knows: {error}.") from None

    def in_sessions(self) -> Iterator[InSession]:
        session = None
        for line in itertools.islice(self._lines(), 1, None):
            if not line.startswith(b'{"session"'):
                yield parse_line(line), session
                continue
            try:
                session = msgspec.json.decode(line, type=_Session).session
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise VerificationError(f"a line of {self.path} is damaged") from None

    def records(self) -> Iterator[Record]:
        return (record for record, _ in self.in_sessions())

    def _lines(self) -> Iterator[bytes]:
        with self._unpacked() as unpacked:
            stream = io.BufferedReader(unpacked, _BUFFER)
            for _ in range(os.fstat(unpacked.fileno()).st_size // _LEAST_PACKED_LINE):
                if not (line := stream.readline(MAX_LINE_BYTES + 1)):
                    return
                if len(line) > MAX_LINE_BYTES:
                    raise VerificationError(f"a line of {self.path} is longer than any record")
                if line := line.strip():
                    yield line
        raise VerificationError(f"{self.path} has more lines than a real archive of its size")

    @contextmanager
    def _unpacked(self) -> Iterator[gzip.GzipFile]:
        with open_to_read(self.path, "the archive") as file, gzip.open(file) as unpacked:
            try:
                yield unpacked
            except (OSError, EOFError, zlib.error) as error:
                raise VerificationError(f"{self.path} is damaged or cut short ({error})") from None


def is_archive(path: Path) -> bool:
    with suppress(InputError):
        return path.is_file() and bool(Archive(path))
    return False


class ArchiveWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._has_session_line = False
        self._session: str | None = None

    def add(self, record: Record, session: str | None = None) -> None:
        # A session's name is erased with the detail.
        if record.detail is not None and (session != self._session or not self._has_session_line):
            self._stream.write(msgspec.json.encode(_Session(session)) + b"\n")
            self._session, self._has_session_line = session, True
        self._stream.write(record.as_line())


@contextmanager
def writing(file: BinaryIO, heading: Heading | None = None) -> Iterator[ArchiveWriter]:
    """Without a heading, it continues the archive that the file holds."""
    packed = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    with io.BufferedWriter(packed, _BUFFER) as stream:
        if heading:
            stream.write(msgspec.json.encode(heading) + b"\n")
        yield ArchiveWriter(stream)


def joined(records: Iterable[Record], archives: Iterable[Archive]) -> Iterator[Record]:
    """A ledger with its archives' records back in their places."""

    def numbered(source: Iterable[Record]) -> Iterator[tuple[int, Record]]:
        return ((record.read_body().seq, record) for record in source)

    sources = map(numbered, [records, *(archive.records() for archive in archives)])
    last = None
    for _, record in heapq.merge(*sources, key=lambda pair: pair[0]):
        # A copy that differs is passed on, and the verifier finds it out of place.
        if last is None or record.without_detail() != last:
            yield record
        else:
            record.check_hashes()
        last = record.without_detail()
