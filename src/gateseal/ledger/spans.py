"""Sets of records, by their `seq`."""

import bisect
from collections.abc import Iterable

from gateseal.text import shorten

Span = tuple[int, int]
"""The first and the last `seq` of a run of records."""

_IN_A_WORD = 1024


def spans_of(ascending: Iterable[int]) -> list[Span]:
    spans: list[Span] = []
    for seq in ascending:
        extend(spans, seq, seq)
    return spans


def extend(spans: list[Span], first: int, last: int) -> None:
    """Add a run that comes after the others."""
    if spans and spans[-1][1] == first - 1:
        first = spans.pop()[0]
    spans.append((first, last))


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch made one. The functions below take lists like this."""
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
        else:
            joined.append((first, last))
    return joined


def holds(spans: list[Span], seq: int) -> bool:
    after = bisect.bisect_left(spans, (seq + 1,))
    return bool(after) and seq <= spans[after - 1][1]


def without(spans: list[Span], others: list[Span]) -> list[Span]:
    left: list[Span] = []
    for first, last in spans:
        place = max(bisect.bisect_left(others, (first + 1,)) - 1, 0)
        while place < len(others) and others[place][0] <= last:
            if first < others[place][0]:
                left.append((first, others[place][0] - 1))
            first, place = max(first, others[place][1] + 1), place + 1
        if first <= last:
            left.append((first, last))
    return left


def common(spans: list[Span], others: list[Span]) -> list[Span]:
    return without(spans, without(spans, others))


def count(spans: Iterable[Span]) -> int:
    return sum(last - first + 1 for first, last in spans)


def describe(spans: Iterable[Span]) -> str:
    """Such as `3 records (7, 10-11)`."""
    runs = merged(spans)
    listed = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)
    return f"{count(runs):,} record{'s' * (count(runs) != 1)} ({shorten(listed, 80)})"


class Marks:
    """A bit for each record. It is sparse, since a gap can claim any length."""

    def __init__(self) -> None:
        self._words: dict[int, int] = {}

    def add(self, seq: int) -> None:
        word, bit = divmod(seq, _IN_A_WORD)
        self._words[word] = self._words.get(word, 0) | 1 << bit

    def __contains__(self, seq: int) -> bool:
        word, bit = divmod(seq, _IN_A_WORD)
        return bool(self._words.get(word, 0) >> bit & 1)

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self._words.values())

    def first(self) -> int:
        bits = self._words[word := min(self._words)]
        return word * _IN_A_WORD + (bits & -bits).bit_length() - 1

    def take(self, first: int, last: int) -> int:
        """Clear a run, and count the marks that it had."""
        run, taken = range(first // _IN_A_WORD, last // _IN_A_WORD + 1), 0
        for word in run if len(run) < len(self._words) else list(self._words):
            if word in run and (bits := self._words.pop(word, 0)):
                low, high = first - word * _IN_A_WORD, last + 1 - word * _IN_A_WORD
                mask = (1 << min(high, _IN_A_WORD)) - (1 << max(low, 0))
                taken += (bits & mask).bit_count()
                if bits & ~mask:
                    self._words[word] = bits & ~mask
        return taken
