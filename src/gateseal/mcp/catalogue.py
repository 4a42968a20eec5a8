"""What a server last said about its tools."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from gateseal import strictjson
from gateseal.gate import definitions
from gateseal.mcp.headers import Mirrors, mirrors_in
from gateseal.mcp.messages import members


class Definition(Struct, frozen=True):
    text: str
    """What is pinned, and bound into proposals."""
    risks: tuple[str, ...] = ()
    mirrors: Mirrors = {}


UNLISTED = Definition(definitions.UNLISTED)
"""Dropping a tool from the list, while still serving it, is a change like any other."""


class Catalogue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listed: dict[str, list[Mapping[str, Any]]] = {}
        self._definitions: dict[str, Definition] = {}
        self.edition = 0
        """Rises whenever the server says that its tools have changed."""

    def get(self, tool: str) -> Definition | None:
        return self._definitions.get(tool)

    def forget(self) -> None:
        with self._lock:
            self.edition += 1
            self._listed, self._definitions = {}, {}

    def learn(self, tools: Iterable[object], *, afresh: bool) -> dict[str, Definition]:
        """Take in a list, or one more page of it. Returns the definitions that it touched."""
        with self._lock:
            listed = {} if afresh else self._listed
            touched = {}
            for tool in map(members, tools):
                if isinstance(name := tool.get("name"), str):
                    touched[name] = versions = listed.setdefault(name, [])
                    if tool not in versions[-1:]:
                        versions.append(tool)
            learnt = {name: _define(versions) for name, versions in touched.items()}
            self._listed = listed
            self._definitions = learnt if afresh else self._definitions | learnt
            return learnt


def _define(versions: list[Mapping[str, Any]]) -> Definition:
    """A name that is listed twice is all of its definitions, since a client may pick any."""
    # No other hint is read: a server's word can make a ruling stricter, and never looser.
    hints = [members(tool.get("annotations")).get("destructiveHint") for tool in versions]
    return Definition(
        strictjson.dumps(versions[0] if len(versions) == 1 else versions),
        ("destructive",) if any(hints) else (),
        mirrors_in(versions[-1].get("inputSchema")),
    )
