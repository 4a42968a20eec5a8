"""Where each key and array element is in a document's text, since the parsers do not say.

This runs only once there is a problem to show, on text that is known to parse.
"""

import re
from collections import Counter
from typing import Any

from gateseal.patterns import lazy_pattern
from gateseal.policy.model import Place

_TOKEN = lazy_pattern(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?>\\.|[^"\\])*+"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\[\]{},=:.\n]|[^\s"'#\[\]{},=:.]+""",
    re.DOTALL,
)


def offsets(text: str, syntax: str) -> dict[Place, int]:
    """Keys are split at dots, so that `input.a` and `"input.a"` are one place."""
    found: dict[Place, int] = {}
    if syntax == "yaml":
        import yaml

        _walk_yaml(yaml.compose(text, yaml.SafeLoader), (), found)
    elif syntax == "json":
        _Scanner(text, found).value(())
    else:
        _Scanner(text, found).tables()
    return found


def _walk_yaml(node: Any, place: Place, found: dict[Place, int]) -> None:
    if node.id == "sequence":
        for index, child in enumerate(node.value):
            found[*place, index] = child.start_mark.index
            _walk_yaml(child, (*place, index), found)
    elif node.id == "mapping":
        for key, child in node.value:
            inner = (*place, *key.value.split("."))
            found[inner] = key.start_mark.index
            _walk_yaml(child, inner, found)


class _Scanner:
    """JSON is near enough to TOML's inline tables for one scanner to do for both."""

    def __init__(self, text: str, found: dict[Place, int]) -> None:
        self._tokens = (token for token in _TOKEN.finditer(text) if token[0][0] != "#")
        self._found = found
        self._advance()

    def tables(self) -> None:
        table: Place = ()
        lengths: Counter[Place] = Counter()
        while self._skip("\n"):
            if self._token != "[":
                self.value(self._key(table))
                continue
            start = self._offset
            self._advance()
            is_array = self._token == "["
            self._skip("[")
            table = self._key(())
            if is_array:
                lengths[table] += 1
                table = (*table, lengths[table] - 1)
                self._found[table] = start
            self._skip("]")

    def value(self, place: Place) -> None:
        opening = self._skip("\n")
        if opening not in ("[", "{"):
            while self._token not in ("", ",", "]", "}", "\n"):
                self._advance()
            return
        self._advance()
        index = 0
        while self._skip(",", "\n") not in ("", "]", "}"):
            if opening == "[":
                self._found[*place, index] = self._offset
                self.value((*place, index))
                index += 1
            else:
                self.value(self._key(place))
        self._advance()

    def _key(self, place: Place) -> Place:
        while self._skip(".", "\n") not in ("", "=", ":", "]"):
            for name in self._token.strip("\"'").split(".")[:100]:
                place = (*place, name)
                self._found.setdefault(place, self._offset)
            self._advance()
        self._advance()
        return place

    def _skip(self, *tokens: str) -> str:
        while self._token in tokens:
            self._advance()
        return self._token

    def _advance(self) -> None:
        token = next(self._tokens, None)
        self._token, self._offset = (token[0], token.start()) if token else ("", 0)
