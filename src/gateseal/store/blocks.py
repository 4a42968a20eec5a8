"""An index that commits do not pay for: one summary of each full block of records.

A summary has the block's span of time, which holds even if the clock was set back, and each
session, tool and decision in it. A search reads only the blocks that may match, and the open one.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from gateseal.ledger.spans import spans_of
from gateseal.store.rows import BLOCK, Selection

Query = Callable[..., list[Any]]

_IN_BLOCK = "seq >= ? AND seq < ?"
_LABELLED = "block IN (SELECT block FROM block_labels WHERE label = '{}' AND value {} ?)"


def summarise(query: Query, block: int) -> None:
    values = (block, block * BLOCK, (block + 1) * BLOCK)
    query(
        "REPLACE INTO blocks SELECT ?, coalesce(min(time), 0), coalesce(max(time), 0) "
        f"FROM records WHERE {_IN_BLOCK}",
        *values,
    )
    for label, table in (("session", "details"), ("tool", "details"), ("decision", "records")):
        query(
            f"INSERT INTO block_labels SELECT DISTINCT '{label}', {label}, ? FROM {table} "
            f"WHERE {_IN_BLOCK} AND {label} NOT NULL",
            *values,
        )


def summarise_again(query: Query, changed: set[int]) -> None:
    full = sorted(changed.intersection(range(full_blocks(query))))
    query(
        "DELETE FROM block_labels WHERE block IN (SELECT value FROM json_each(?))",
        msgspec.json.encode(full).decode(),
    )
    for block in full:
        summarise(query, block)


def summarise_all(query: Query, size: int) -> None:
    """For records that were loaded with gaps, where a block may end with no record."""
    query("DELETE FROM block_labels")
    for (block,) in query(f"SELECT DISTINCT seq / {BLOCK} FROM records"):
        if block < size // BLOCK:
            summarise(query, block)


def stretches(query: Query, selection: Selection) -> list[tuple[int, int]]:
    """The runs of `seq`, in order, outside which no record can match."""
    end = selection.stop
    wanted = {
        "latest >= ?": selection.since,
        "earliest < ?": selection.until,
        _LABELLED.format("session", "="): selection.session,
        _LABELLED.format("tool", "GLOB"): selection.tool,
        _LABELLED.format("decision", "="): selection.decision,
    }
    given = {condition: value for condition, value in wanted.items() if value is not None}
    if not given or end - selection.start <= BLOCK:
        return [(selection.start, end)]
    full = full_blocks(query)
    rows = query(
        f"SELECT block FROM blocks WHERE block < ? AND {' AND '.join(given)} ORDER BY block",
        *(full, *given.values()),
    )
    runs = [(first * BLOCK, (last + 1) * BLOCK) for first, last in spans_of(row[0] for row in rows)]
    return [
        (max(start, selection.start), min(stop, end))
        for start, stop in [*runs, (full * BLOCK, end)]
    ]


def full_blocks(query: Query) -> int:
    count: int = query("SELECT coalesce(max(block) + 1, 0) FROM blocks")[0][0]
    return count
