"""Globs on one piece of text: a name, a member of the input, or one segment of a path.

Agents choose the text and strangers may choose the pattern, so nothing here backtracks. A glob is
the pieces between its stars, and taking the leftmost place for each piece is always right.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from gateseal.patterns import lazy_pattern

MAX_PATTERN = 4096
MAX_ALTERNATIVES = 256
MAX_BRACES = 32

UNKNOWN_TEXT = "\0"
"""Stands for text that is not known. No pattern may hold it, so only a wildcard matches it."""

_SPECIAL = lazy_pattern(r"[*?\[\]{},!\\]")
_WILD = lazy_pattern(r"[*?\[\\]")
_TOKEN = lazy_pattern(
    r"\\(?P<escaped>[*?\[\]{},!\\])|\[(?P<quoted>[*?\[])\]|(?P<star>\*+)"
    r"|(?P<one>\?|\[[!^]?+\]?+(?>(?:\[:\w+:\]|[^\]]){0,64})\])"
    r"|(?P<plain>[^*?\[\\]+|.)",
    re.DOTALL,
)
_NAMED_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t-\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}


def escape(text: str) -> str:
    """A pattern that matches exactly this text."""
    return _SPECIAL.sub(r"\\\g<0>", text)


def has_wildcard(pattern: str) -> bool:
    """False only if the pattern, whose braces are expanded, is just its own text."""
    return _WILD.search(pattern) is not None


def fold(text: str) -> str:
    """The form in which two names are equal on a disk that ignores case, as macOS's does."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFC", text.casefold())


def expand(pattern: str) -> list[str]:
    """The alternatives that a pattern's braces stand for. Raises `ValueError` past the limits."""
    if UNKNOWN_TEXT in pattern:
        raise ValueError("a pattern cannot hold a zero byte")
    if len(pattern) > MAX_PATTERN:
        raise ValueError(f"a pattern can be at most {MAX_PATTERN} characters long")
    if "{" not in pattern or "," not in pattern:
        return [pattern]
    if pattern.count("{") > MAX_BRACES:
        raise ValueError(f"a pattern can hold at most {MAX_BRACES} pairs of braces")
    finished, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if choices := _first_choices(text):
            waiting += reversed(choices)
        else:
            finished.append(text)
        if len(finished) + len(waiting) > MAX_ALTERNATIVES:
            raise ValueError(f"its braces stand for more than {MAX_ALTERNATIVES} patterns")
    return finished


def _first_choices(text: str) -> list[str]:
    """The text once for each choice in the first braces to close. `{project}` offers no choice."""
    open_braces: list[list[int]] = []
    for mark in re.finditer(r"\\.|[{,}]", text, re.DOTALL):
        if mark[0] == "{":
            open_braces.append([mark.start()])
        elif open_braces and mark[0] == ",":
            open_braces[-1].append(mark.start())
        elif open_braces and mark[0] == "}":
            cuts = [*open_braces.pop(), mark.start()]
            if len(cuts) > 2:
                before, after = text[: cuts[0]], text[mark.end() :]
                return [
                    before + text[cuts[i] + 1 : cuts[i + 1]] + after for i in range(len(cuts) - 1)
                ]
    return []


class Glob:
    """`*`, `?` and `[a-z]`, with backslash escapes. `literal` is its text if it has no wildcard.

    A `folded` glob is for text that has been through `fold`, and matches at least what the plain
    one would have matched before that.
    """

    def __init__(self, pattern: str, *, folded: bool = False) -> None:
        self.pattern = pattern
        self._folded = folded
        self._pieces: list[str] = [fold(pattern) if folded else pattern]
        self._classes: dict[int, dict[int, str]] = {}
        if has_wildcard(pattern):
            self._parse()
        self.literal = self._pieces[0] if len(self._pieces) == 1 and not self._classes else None

    def _parse(self) -> None:
        pieces = self._pieces = [""]
        for token in _TOKEN.finditer(self.pattern):
            if token["star"]:
                pieces.append("")
            elif token["one"]:
                self._classes.setdefault(len(pieces) - 1, {})[len(pieces[-1])] = token["one"]
                pieces[-1] += UNKNOWN_TEXT
            else:
                text = token["escaped"] or token["quoted"] or token["plain"]
                pieces[-1] += fold(text) if self._folded else text

    @property
    def weight(self) -> int:
        """Roughly what matching costs for each character. A plain piece is found in one pass."""
        return len(self.pattern) if self._classes else 1 + len(self._pieces) // 100

    @cached_property
    def runs(self) -> list[str]:
        """The literal text before, between and after the wildcards."""
        return UNKNOWN_TEXT.join(self._pieces).split(UNKNOWN_TEXT)

    def matches(self, text: str) -> bool:
        if self.literal is not None:
            return text == self.literal
        if self._classes:
            return self._regex.fullmatch(text) is not None
        first, *middle, last = self._pieces
        start, end = len(first), len(text) - len(last)
        if start > end or not text.startswith(first) or not text.endswith(last):
            return False
        for piece in middle:
            start = text.find(piece, start, end)
            if start < 0:
                return False
            start += len(piece)
        return True

    def covers(self, other: "Glob") -> bool:
        """Whether this surely matches everything that the other glob does."""
        if other.literal is not None:
            return self.matches(other.literal)
        if self._classes:
            return self.pattern == other.pattern
        return self.matches(UNKNOWN_TEXT.join(other.runs))

    def meets(self, other: "Glob") -> bool:
        """Whether some text might match both. It errs towards yes."""
        if other.literal is not None:
            return self.matches(other.literal)
        if self.literal is not None:
            return other.matches(self.literal)
        return self.fits_ends(other.runs[0], other.runs[-1])

    def fits_ends(self, head: str, tail: str) -> bool:
        """Whether it might match some text that starts and ends so. It has a wildcard."""
        heads = sorted((self.runs[0], head), key=len)
        tails = sorted((self.runs[-1], tail), key=len)
        return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return any_of([self])

    @property
    def expression(self) -> str:
        first, *rest = (
            "".join(
                _class_regex(classes[offset], self._folded)
                if offset in classes
                else re.escape(character)
                for offset, character in enumerate(piece)
            )
            for index, piece in enumerate(self._pieces)
            for classes in [self._classes.get(index, {})]
        )
        if rest:
            first += "".join(f"(?>.*?{piece})" for piece in rest[:-1]) + f".*{rest[-1]}"
        return first


def any_of(globs: Iterable[Glob]) -> re.Pattern[str]:
    """For `fullmatch`. Over many names, one expression is much faster than each glob in turn."""
    return re.compile("|".join(glob.expression for glob in globs) or "(?!)", re.DOTALL)


def _class_regex(spelling: str, folded: bool) -> str:
    if spelling == "?":
        return "."
    negated = spelling[1] in "!^"
    body = re.sub(
        r"\[:\w+:\]",
        lambda name: _NAMED_CLASSES.get(name[0], "\0-\x7f"),
        spelling[1 + negated : -1],
    )
    members = "".join(
        f"{re.escape(low)}-{re.escape(high or low)}"
        for low, high in re.findall(r"(.)(?:-(.))?", body, re.DOTALL)
        if low <= (high or low)
    )
    if not members:
        return "." if negated else "(?!)"
    plain = f"[{'^' * negated}{members}]"
    if not folded:
        return plain
    # A folded letter may have been a capital, and `[!a]` matches `A`.
    capitals = "".join(re.findall(plain, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    return f"(?>{plain}|[{capitals.lower()}])" if capitals else plain


def split_negated(patterns: Iterable[str]) -> tuple[list[str], list[str]]:
    """The patterns that put matches in, and those that take them out, with braces expanded."""
    included: list[str] = []
    excluded: list[str] = []
    for pattern in patterns:
        if pattern.startswith("!"):
            excluded += expand(pattern[1:])
        else:
            included += expand(pattern)
    if excluded and not included:
        raise ValueError('"!" only takes matches out of its own list, so nothing would match')
    return included, excluded


class GlobSet:
    """A list of globs, of which any may match, less those that start with `!`."""

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        included, excluded = (
            [Glob(text, folded=ignore_case) for text in side] for side in split_negated(patterns)
        )
        self.literals = frozenset(glob.literal for glob in included if glob.literal is not None)
        self.wild = [glob for glob in included if glob.literal is None]
        self._excluded = excluded
        self._ignore_case = ignore_case
        self.weight = sum(glob.weight for glob in (*self.wild, *excluded))

    def matches(self, text: str) -> bool:
        return self.includes(text) and not self.excludes(text)

    def might_match(self, head: str, tail: str) -> bool:
        """Whether it might match some text of which only the two ends are known."""
        return any(each.startswith(head) and each.endswith(tail) for each in self.literals) or any(
            glob.fits_ends(head, tail) for glob in self.wild
        )

    def includes(self, text: str) -> bool:
        if self._ignore_case:
            text = fold(text)
        return text in self.literals or _any_matches(self.wild, text)

    def excludes(self, text: str) -> bool:
        return _any_matches(self._excluded, fold(text) if self._ignore_case else text)


def _any_matches(globs: list[Glob], text: str) -> bool:
    for glob in globs:  # noqa: SIM110 (a generator would double the cost of a short list)
        if glob.matches(text):
            return True
    return False
