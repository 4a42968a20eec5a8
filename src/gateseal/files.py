"""Reading the files that people write, and replacing files without ever leaving half of one."""

import fcntl
import io
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gateseal.errors import InputError
from gateseal.text import decode

KB, MB = 1024, 1024 * 1024
UNTOUCHED = 946_684_800
"""The time of a placeholder file, until somebody saves something in it."""


def describe_size(size: int) -> str:
    if size >= MB:
        return f"{size / MB:.3g} MB"
    return f"{size / KB:.4g} kB" if size >= KB else f"{size} bytes"


def is_placeholder_status(status: os.stat_result) -> bool:
    """A sandbox marks what it puts on disk for its own sake. See sandbox/cleanup.py."""
    marks = status.st_mode & (stat.S_ISVTX | stat.S_IRUSR | stat.S_IWGRP | stat.S_IWOTH)
    is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return is_plain and marks == stat.S_ISVTX | stat.S_IRUSR and status.st_uid == os.getuid()


def open_to_read(path: Path, what: str) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from None


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    with open_to_read(path, what) as file:
        # Asking for the whole limit at once would allocate it, however small the file.
        data = file.read(min(limit + 1, 64 * KB))
        if len(data) == 64 * KB:
            data += file.read(limit + 1 - len(data))
    if len(data) > limit:
        raise InputError(
            f"Cannot read {what} {path}: it is over the limit of {describe_size(limit)}. "
            "Check that it is the right file."
        )
    return data


def read_text(path: Path, what: str, limit: int) -> str:
    """A file's text in whichever usual encoding it was saved, with LF for line ends."""
    return decode(read_bytes(path, what, limit), str(path)).replace("\r\n", "\n")


def read_lines(stream: BinaryIO, what: str, limit: int) -> Iterator[tuple[int, bytes]]:
    """Stream the lines that are not blank, as UTF-8, with their numbers from 1."""
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    # Only LF ends a line: U+2028 and its like stand unescaped inside JSON strings.
    text = None if encoding == "utf-8" else io.TextIOWrapper(buffered, encoding, newline="\n")
    number = 0
    while True:
        number += 1
        try:
            line = text.readline(limit + 1).encode() if text else buffered.readline(limit + 1)
        except UnicodeError:
            raise InputError(
                f"{what} is not valid text near line {number}. Save it as UTF-8."
            ) from None
        if not line:
            return
        if number == 1 and b"}\r{" in line:
            raise InputError(f"The lines of {what} end in CR alone. Save it with LF or CRLF.")
        if len(line) > limit:
            raise InputError(
                f"Line {number} of {what} is over the limit of {describe_size(limit)}."
            )
        if line := line.strip():
            yield number, line


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Replace a file durably or not at all, keeping its mode if it exists, and any link to it."""
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:  # such as /dev/stdout, which must not be replaced
            yield stream
        return
    target = Path(os.path.realpath(path))
    if target.exists():
        mode = target.stat().st_mode & 0o777
    draft = target.with_name(f".gateseal-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fchmod(file.fileno(), mode)
            sync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There fsync stops at the drive's cache. Some file systems do not have the full one.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
