"""Makes long ledgers quickly, out of records that a real gate wrote."""

import itertools
from pathlib import Path

from gateseal import Denied, Gate
from gateseal.home import Home
from gateseal.ledger.records import Labels
from gateseal.store.rows import Selection

COMMANDS = ("git status", "pytest -q tests/test_api.py", "grep -rn TODO src", "rm -rf ~")
SESSION_LENGTH = 500
_IN_A_TRANSACTION = 2000


def filled_home(path: Path, size: int) -> Home:
    """Decisions and their outcomes, as an agent's work leaves them, in sessions of 500 records.

    A home that has records already is filled further.
    """
    gate, first = Gate(home=path), Home(path).ensure().store.size()
    for command in COMMANDS:
        try:
            with gate.enforce("Bash", {"command": command}):
                pass
        except Denied:
            pass
    home = Home(path)
    models = [
        (body.kind, body.data, record.read_detail())
        for record in home.store.records(Selection(start=first))
        if (body := record.read_body()).kind in ("decided", "finished")
    ]
    upcoming = itertools.cycle(models)
    while (start := home.store.size()) < size:
        with home.writer.entry() as entry:
            for seq in range(start, min(start + _IN_A_TRANSACTION, size)):
                kind, data, detail = next(upcoming)
                data = data | {"decided": seq - 1} if kind == "finished" else data
                entry._append(
                    kind, data, detail, Labels(f"session-{seq // SESSION_LENGTH}", "Bash")
                )
    return home
