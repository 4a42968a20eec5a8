"""Which refs a git push over HTTP would move, and whether each would keep its history.

A push does not say that it is forced. It names each ref's old commit, which the server checks, and
its new one. So it keeps history just if the old is an ancestor of the new. Commits are looked for
in the push and then in the project, and each is hashed here, so neither has to be trusted.
"""

import hashlib
import re
import subprocess
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BytesIO
from typing import NamedTuple

from gateseal.effects.connections import Update
from gateseal.files import KB, MB
from gateseal.gate.bindings import GIT, GIT_ENVIRONMENT
from gateseal.sandbox.network.protocols import Request, malformed

LOOKED_AT = 8 * MB
"""Of a push's start. Git sends its commits before any file."""
MOST_AT_ONCE = 8
"""Each can take 80 MB before anyone has admitted it."""
RESULT_TYPE = "application/x-git-receive-pack-result"

_MOST_REFS, _MOST_COMMITS = 1000, 50_000
_LARGEST_COMMIT, _MOST_UNPACKED = MB, 64 * MB
_GIT_SECONDS = 20
_COMMIT, _OFFSET_DELTA, _NAMED_DELTA = 1, 6, 7
_ID = rb"([0-9a-f]{40}|[0-9a-f]{64})"
_COMMAND = re.compile(rb"%b %b (refs/[^\0- \x7f]{1,1000})(?:\0([ -~]*))?\n?" % (_ID, _ID))
_SHALLOW = re.compile(rb"shallow %b\n?" % _ID)
# Git reads parents only from the lines straight after the tree.
_PARENTS = re.compile(rb"tree \w+\n((?:parent [0-9a-f]+\n)*)")


def is_push(request: Request) -> bool:
    said = f"{request.path} {request.header(b'content-type').decode('latin-1')}".lower()
    return request.method not in ("GET", "HEAD") and "git-receive-pack" in said


class Push(NamedTuple):
    commands: list[tuple[str, str, str]]
    """Each has the old id, the new one and the ref."""
    abilities: list[bytes]
    pack: bytes

    @classmethod
    def parse(cls, start: bytes) -> "Push":
        stream, commands, abilities = BytesIO(start), [], list[bytes]()
        while (size := stream.read(4)) != b"0000":
            if not re.fullmatch(rb"[0-9a-f]{4}", size) or int(size, 16) <= 4:
                raise malformed("it is not a push as git sends one")
            line = stream.read(int(size, 16) - 4)
            if command := _COMMAND.fullmatch(line):
                old, new, ref = (part.decode(errors="replace") for part in command.groups()[:3])
                commands.append((old, new, ref))
                abilities += (command[4] or b"").split()
            elif not _SHALLOW.fullmatch(line):
                raise malformed("it is a signed push, or not one that git sends")
            if len(commands) > _MOST_REFS:
                raise malformed(f"it pushes over {_MOST_REFS:,} refs at once")
        return cls(commands, abilities, stream.read())

    def updates(self, project: str | None) -> tuple[Update, ...]:
        with ExitStack() as stack:
            algorithm = "sha256" if b"object-format=sha256" in self.abilities else "sha1"
            history = _History(self.pack, algorithm, project, stack)
            return tuple(history.update(*command) for command in self.commands)

    def refused(self, why: str, details: str) -> bytes:
        """The server's report, had it turned every ref down. Git shows that in full."""
        lines = ["unpack ok\n", *(f"ng {ref} {why}\n" for _, _, ref in self.commands)]
        report = b"".join(_packet(line.encode()) for line in lines) + b"0000"
        if b"side-band-64k" not in self.abilities:
            return report
        pieces = (b"\1" + report[at : at + 32 * KB] for at in range(0, len(report), 32 * KB))
        told = b"\2" + details.encode()[: 32 * KB] + b"\n"
        return b"".join(map(_packet, (told, *pieces))) + b"0000"


def _packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


class _History:
    def __init__(self, pack: bytes, algorithm: str, project: str | None, stack: ExitStack) -> None:
        self._algorithm, self._project, self._stack = algorithm, project, stack
        self._commits: dict[str, bytes] = {}
        self._git: subprocess.Popen[bytes] | None = None
        self._steps_left = _MOST_COMMITS
        # What follows the commits is of no interest, and may be cut off or damaged.
        with suppress(LookupError, ValueError, zlib.error):
            self._read_pack(BytesIO(pack))

    def update(self, old: str, new: str, ref: str) -> Update:
        was, becomes = (each if each.strip("0") else None for each in (old, new))
        if was is None or becomes is None:
            return Update(ref, was, becomes, keeps_history=becomes is not None)
        # A tag is never meant to move, forwards or not.
        is_kept = not ref.startswith("refs/tags/") and was in self._ancestors(becomes)
        return Update(ref, was, becomes, is_kept)

    def _ancestors(self, tip: str) -> Iterator[str]:
        waiting, seen = deque([tip]), {tip}
        while waiting and self._steps_left:
            self._steps_left -= 1
            yield (id := waiting.popleft())
            lines = _PARENTS.match(self._commits.get(id) or self._from_project(id))
            parents = set(lines[1].decode().split()[1::2] if lines else ()) - seen
            seen |= parents
            waiting += sorted(parents)

    def _id_of(self, commit: bytes) -> str:
        return hashlib.new(self._algorithm, b"commit %d\0%b" % (len(commit), commit)).hexdigest()

    def _from_project(self, id: str) -> bytes:
        """For a commit that the server has already, and so is not sent."""
        with suppress(OSError, ValueError):
            git = self._git = self._git or self._start_git()
            if git.stdin and git.stdout and self._project:
                git.stdin.write(f"{id}\n".encode())
                _, *found = git.stdout.readline(200).split()
                if len(found) == 2 and int(found[1]) > _LARGEST_COMMIT:
                    git.terminate()
                elif len(found) == 2:
                    commit = _read(git.stdout.fileno(), int(found[1]) + 1)[:-1]
                    return commit if self._id_of(commit) == id else b""
        return b""

    def _start_git(self) -> "subprocess.Popen[bytes]":
        git = subprocess.Popen(
            # A named pipe among the repository's files would keep it waiting for ever.
            ["timeout", str(_GIT_SECONDS), *GIT, "cat-file", "--batch"],
            cwd=self._project,
            env=GIT_ENVIRONMENT,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        return self._stack.enter_context(git)

    def _read_pack(self, pack: BytesIO) -> None:
        """As gitformat-pack(5) has it, up to the first object that is no commit."""
        if pack.read(12)[:4] != b"PACK":
            return
        by_offset: dict[int, bytes] = {}
        unpacked = 0
        while len(by_offset) < _MOST_COMMITS and unpacked < _MOST_UNPACKED:
            offset, kind = pack.tell(), _varint(pack)[0] >> 4 & 7
            if kind == _COMMIT:
                commit = _inflate(pack)
            elif kind == _OFFSET_DELTA:
                distance = -1
                for byte in _varint(pack):
                    distance = (distance + 1) << 7 | byte & 127
                commit = _patched(by_offset[offset - distance], _inflate(pack))
            elif kind == _NAMED_DELTA:
                base = pack.read(hashlib.new(self._algorithm).digest_size).hex()
                commit = _patched(self._commits[base], _inflate(pack))
            else:
                return
            by_offset[offset] = self._commits[self._id_of(commit)] = commit
            unpacked += len(commit)


def _read(descriptor: int, count: int) -> bytes:
    with open(descriptor, "rb", closefd=False) as stream:
        return stream.read(count)


def _varint(stream: BytesIO) -> bytes:
    """The bytes of a number, whose last is the first without its top bit."""
    taken = stream.read(1)
    while taken[-1] & 128:
        if len(taken) > 9 or not (byte := stream.read(1)):
            raise ValueError("a number has no end")
        taken += byte
    return taken


def _inflate(pack: BytesIO) -> bytes:
    inflater, data = zlib.decompressobj(), b""
    while not inflater.eof:
        if not (piece := pack.read(4 * KB)) or len(data) >= _LARGEST_COMMIT:
            raise ValueError("an object is cut off, or too large")
        data += inflater.decompress(piece, _LARGEST_COMMIT - len(data))
    pack.seek(-len(inflater.unused_data), 1)
    return data


def _patched(base: bytes, delta: bytes) -> bytes:
    stream, result = BytesIO(delta), bytearray()
    _varint(stream), _varint(stream)  # the two sizes, which the hash makes needless
    while (code := stream.read(1)) and len(result) <= _LARGEST_COMMIT:
        if code[0] & 128:
            given = bytes(stream.read(1)[0] if code[0] >> bit & 1 else 0 for bit in range(7))
            start, size = (int.from_bytes(part, "little") for part in (given[:4], given[4:]))
            added = base[start : start + (size or 0x10000)]
        else:
            added = stream.read(code[0])
        if not added:  # Millions of these fit in a few KB, and would count towards no limit.
            raise ValueError("a step adds nothing")
        result += added
    return bytes(result)
