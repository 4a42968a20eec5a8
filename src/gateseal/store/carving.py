"""Reads rows straight out of the pages of a SQLite file that SQLite itself can no longer read.

SQLite reaches a row through the file's header and a tree of pages, so one bad page can hide all
the rest. This looks at every page by itself, as https://sqlite.org/fileformat2.html lays them
out. It may give rows that are stale, doubled or garbled: signatures and hashes sort them later.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gateseal.ledger.records import MAX_LINE_BYTES, Labels, Record
from gateseal.store.rows import Detail

_USUAL_PAGE = 4096
_PAGE_SIZES = {1 << power for power in range(9, 16)}
_TABLE_LEAF = 0x0D
_WAL_HEADER, _FRAME_HEADER = 32, 24
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
_RECORD_START = b'{"data":{'
_RECORD_END = re.compile(rb'(,"time":"[0-9T:.Z-]{24}"\})([0-9a-f]{64})([0-9a-f]{128})')

Pages = Callable[[int], bytes]


def carve(database: Path) -> Iterator[Record | Detail]:
    """The file may be missing. Its WAL is read too, and nothing is written."""
    with ExitStack() as stack:
        main, wal = (_reader(stack, path) for path in (database, Path(f"{database}-wal")))
        size = int.from_bytes(main(16, 2))
        size = size if size in _PAGE_SIZES else _USUAL_PAGE
        frames: list[int] = []
        latest: dict[int, int] = {}
        at, salt = _WAL_HEADER, wal(16, 8)
        while header := wal(at, _FRAME_HEADER):
            frames.append(at + _FRAME_HEADER)
            if header[8:16] == salt:  # the others are from before the last checkpoint
                latest[int.from_bytes(header[:4])] = frames[-1]
            at += _FRAME_HEADER + size

        def page(number: int) -> bytes:
            return (
                wal(latest[number], size) if number in latest else main((number - 1) * size, size)
            )

        for frame in reversed(frames):
            yield from _rows_in(wal(frame, size), size, page)
        at = 0
        while content := main(at, size):
            yield from _rows_in(content, size, page)
            at += size


def read_header(database: Path) -> tuple[int, int]:
    """The schema's version and the file's length, by its header. Zeros if it has none."""
    with ExitStack() as stack:
        header = _reader(stack, database)(0, 100)
    if not header.startswith(b"SQLite format 3\0"):
        return 0, 0
    page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    return int.from_bytes(header[60:64]), page_size * pages


def _reader(stack: ExitStack, path: Path) -> Callable[[int, int], bytes]:
    if not path.is_file():
        return lambda at, length: b""
    file = stack.enter_context(path.open("rb"))

    def read(at: int, length: int) -> bytes:
        try:
            return os.pread(file.fileno(), length, at)
        except OSError:  # a bad sector
            return bytes(length) if at < os.fstat(file.fileno()).st_size else b""

    return read


def _rows_in(page: bytes, size: int, pages: Pages) -> Iterator[Record | Detail]:
    seen = set()
    for columns in _cells(page, size, pages):
        match columns:
            case [None, None, str(), _, str(canonical), str(hash), str(signature)]:
                seen.add(hash)
                yield Record(canonical, hash, signature, None)
            case [None, session, tool, str(text)] if '"salt":' in text:
                yield Detail(text, Labels(session, tool))
    # Where the page's own header is gone, a record can still be told by its text.
    for end in _RECORD_END.finditer(page):
        start = page.rfind(_RECORD_START, 0, end.start())
        if start >= 0 and end[2].decode() not in seen:
            text = page[start : end.end(1)].decode(errors="replace")
            yield Record(text, end[2].decode(), end[3].decode(), None)


def _cells(page: bytes, size: int, pages: Pages) -> Iterator[list[str | None]]:
    if len(page) < 8 or page[0] != _TABLE_LEAF:
        return
    count = min(int.from_bytes(page[3:5]), (len(page) - 8) // 2)
    for at in struct.unpack_from(f">{count}H", page, 8):
        with suppress(IndexError, ValueError):
            yield _columns(_payload(page, at, size, pages))


def _payload(page: bytes, at: int, size: int, pages: Pages) -> bytes:
    """What does not fit in its page goes on in a chain of others."""
    length, at = _varint(page, at)
    _, at = _varint(page, at)
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    if length <= most:
        return page[at : at + length]
    local = least + (length - least) % (size - 4)
    local = local if local <= most else least
    payload = bytearray(page[at : at + local])
    following, visited = int.from_bytes(page[at + local : at + local + 4]), {0}
    while len(payload) < min(length, MAX_LINE_BYTES) and following not in visited:
        visited.add(following)
        overflow = pages(following)
        following = int.from_bytes(overflow[:4])
        payload += overflow[4:]
    return bytes(payload[:length])


def _columns(payload: bytes) -> list[str | None]:
    """Only text is wanted, so any other value is None."""
    start, at = _varint(payload, 0)
    columns, header_end = [], min(start, 64)
    while at < header_end:
        type, at = _varint(payload, at)
        length = _INTEGER_BYTES[type] if type < 12 else (type - 12) // 2
        columns.append(payload[start : start + length].decode() if type > 12 and type % 2 else None)
        start += length
    return columns


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
