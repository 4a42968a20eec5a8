"""Which records are of actions that touched one path: by their effects, or by what changed."""

import os
from fnmatch import fnmatchcase
from typing import Any

from gateseal.errors import VerificationError
from gateseal.home import Home
from gateseal.ledger.records import Record
from gateseal.store.base import Ledger
from gateseal.store.rows import Selection
from gateseal.undo.disk import real
from gateseal.undo.journal import BEGUN_IN, Journal


class Touches:
    """A folder is touched by whatever touches something in it."""

    def __init__(self, home: Home, ledger: Ledger, path: str) -> None:
        path = os.path.abspath(path)
        resolved = {real(path), real(path, follow=False)}
        self._paths = [each.rstrip("/").split("/") for each in {path, *map(os.fsdecode, resolved)}]
        self._ledger, self._read = ledger, 0
        self._changers: set[int] = set()
        journal = Journal(home)
        # A detail lists only so many changes. The store has them all, until it is pruned.
        if ledger is home.store and journal.copies.exists:
            with journal.copies.turn():
                for each in resolved:
                    found = journal.changes_within(each)
                    self._changers.update(change.seq for change in found if change.pinned)

    def __contains__(self, record: Record) -> bool:
        body = record.read_body()
        if body.kind not in ("decided", "undo", *BEGUN_IN):
            return False
        if body.seq >= self._read:
            self._read_outcomes()
        if body.kind in BEGUN_IN:
            return body.data.get(BEGUN_IN[body.kind]) in self._changers
        effects = _detail(record).get("effects", ())
        return body.seq in self._changers or any(map(self._is_reached_by, effects))

    def _read_outcomes(self) -> None:
        start, self._read = self._read, self._ledger.size()
        for kind, member in BEGUN_IN.items():
            for record in self._ledger.records(Selection(start=start, end=self._read, kind=kind)):
                if '"changes"' in record.canonical:
                    changed = _detail(record).get("changed", {}).get("paths", ())
                    if any(map(self._is_reached_by, changed)):
                        self._changers.add(record.read_body().data[member])

    def _is_reached_by(self, effect: dict[str, Any]) -> bool:
        wildcard, recursive = effect.get("wildcard", False), effect.get("recursive", False)
        return any(
            _overlaps(named.rstrip("/").split("/"), path, wildcard, recursive)
            for named in filter(None, (effect.get("path"), effect.get("real_path")))
            for path in self._paths
        )


def _overlaps(named: list[str], path: list[str], wildcard: bool, recursive: bool) -> bool:
    """Whether what is named is the path or lies in it, or with `recursive`, holds it."""
    for at, (pattern, name) in enumerate(zip(named, path, strict=False)):
        if wildcard and pattern == "**":
            rest = "/".join(named[at + 1 :]).replace("**/", "*") or "*"
            tails = ("/".join(path[start:]) for start in range(at, len(path)))
            globs = (rest, rest + "/*") if recursive else (rest,)
            return any(fnmatchcase(tail, glob) for tail in tails for glob in globs)
        if not (fnmatchcase(name, pattern) if wildcard else name == pattern):
            return False
    return len(named) >= len(path) or recursive


def _detail(record: Record) -> dict[str, Any]:
    try:
        return record.read_detail()
    except VerificationError:
        return {}
