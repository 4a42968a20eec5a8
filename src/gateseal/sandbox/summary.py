"""What came of one cycle, read from the ledger."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from gateseal import strictjson
from gateseal.action import CONNECT_TOOL
from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.hosts import HOSTS, Host
from gateseal.ledger.details import summarise_input
from gateseal.ledger.kinds import Traffic, traffic_in
from gateseal.ledger.records import Record
from gateseal.policy.settings import HookSettings
from gateseal.sandbox.network.admission import STOPPED
from gateseal.store.rows import Selection
from gateseal.text import count_of, sha256, shorten
from gateseal.undo.history import Choice, History
from gateseal.undo.journal import Journal

_MOST_IN_A_PART = 5
_LONGEST_CALL = 100


class _Call(Struct, frozen=True):
    tool: str
    text: str
    fingerprint: str
    host: Host | None


class Summary(Struct):
    answers_prompts: bool
    ran: Counter[str] = field(default_factory=Counter)
    """By tool."""
    failed: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    held: dict[str, str] = {}
    """The calls that nobody has answered, by ticket."""
    not_run: list[_Call] = []
    """Released, but no outcome came. That is all that any host tells of a call that it refuses."""
    boundary: Counter[str] = field(default_factory=Counter)
    network: dict[str, Traffic] = {}
    withheld: list[str] = []
    notes: list[str] = []
    changes: Counter[str] = field(default_factory=Counter)
    """Paths, by what happened to them."""

    def lines(
        self, approve: Callable[[str], str], review: Callable[[str], str]
    ) -> Iterator[tuple[str, str]]:
        """Each with its label, if it starts a part.

        `approve` gives a ticket's command, and `review` spells out a command for this cycle.
        """
        parts = {
            "ran": [self._what_ran()],
            "changed": self._what_changed(review),
            "refused": _few(self.refused),
            "held": self._what_is_held(approve),
            "not run": self._what_was_not_run(),
            "network": self._what_was_reached(),
            "withheld": self._what_was_withheld(),
            "sandbox": _few(self.boundary),
            "git": _few(Counter(self.notes), most=4 * _MOST_IN_A_PART),
        }
        for label, lines in parts.items():
            yield from (("" if number else label, line) for number, line in enumerate(lines))

    def _what_ran(self) -> str:
        if not (total := self.ran.total()):
            return "no call that the gate saw"
        tools = ", ".join(f"{n} {tool}" for tool, n in self.ran.most_common(_MOST_IN_A_PART))
        failed = f"; {self.failed} failed" if self.failed else ""
        return f"{count_of(total, 'call')} ({tools}){failed}"

    def _what_changed(self, review: Callable[[str], str]) -> list[str]:
        if not self.changes:
            return []
        counts = ", ".join(f"{n:,} {word}" for word, n in sorted(self.changes.items()))
        return [
            f"{count_of(self.changes.total(), 'path')} ({counts})",
            f"  To see them: {review('changes')} --diff",
            f"  To put them back: {review('undo')}",
        ]

    def _what_is_held(self, approve: Callable[[str], str]) -> list[str]:
        lines = []
        for ticket, text in list(self.held.items())[:_MOST_IN_A_PART]:
            lines += [text, f"  To answer: {approve(ticket)}"]
        more = len(self.held) - _MOST_IN_A_PART
        return lines + [f"and {more} more, in `gateseal pending`"] * (more > 0)

    def _what_was_reached(self) -> list[str]:
        """Those that were sent most come first."""
        hosts = sorted(self.network.items(), key=lambda each: -each[1].sent)
        lines = [f"{host}  {traffic.describe()}" for host, traffic in hosts[:_MOST_IN_A_PART]]
        more = len(hosts) - _MOST_IN_A_PART
        return lines + [f"and {more} more, in `gateseal report`"] * (more > 0)

    def _what_was_withheld(self) -> list[str]:
        names = shorten(", ".join(self.withheld), 3 * _LONGEST_CALL)
        return [f"{names}  (to pass one in, name it in isolate.variables)"] if names else []

    def _what_was_not_run(self) -> list[str]:
        if not (self.not_run and (host := self.not_run[0].host)):
            return []
        fix = "To have the gate answer its prompts, use --policy unattended."
        return [
            *_few(Counter(call.text for call in self.not_run)),
            f"  The gate allowed these. {host.title} refused them, or never said how they ended.",
            f"  {host.own_refusals if self.answers_prompts else fix}",
        ]


def summarise(home: Home, cycle: int, finished: int, hooks: HookSettings) -> Summary:
    summary, released, reported = Summary(hooks.answer_prompts), dict[int, _Call](), set[str]()
    for record in home.store.records(Selection(start=cycle + 1, end=finished + 1)):
        body = record.read_body()
        data = body.data
        if body.kind == "decided" and data.get("cycle") == cycle:
            call = _call_in(record)
            summary.held.pop(data.get("ticket", ""), None)
            if data["decision"] == "allow":
                if call.tool != CONNECT_TOOL:
                    released[body.seq] = call
            elif data["decision"] == "ask":
                summary.held[data["ticket"]] = call.text
            else:
                summary.refused[f"{call.text}  [{', '.join(data['rules'])}]"] += 1
        elif body.kind in ("approved", "rejected", "withdrawn"):
            summary.held.pop(data["ticket"], None)
        elif body.kind == "connected" and data["cycle"] == cycle:
            summary.network = traffic_in(record.read_detail())
        elif body.seq == finished:
            summary.notes = record.read_detail().get("notes", [])
            summary.withheld = record.read_detail().get("withheld", [])
        elif body.kind == "finished" and data["decided"] in released:
            call = released.pop(data["decided"])
            reported.add(call.fingerprint)
            summary.ran[call.tool] += data["outcome"] != "abandoned"
            summary.failed += data["outcome"] == "failed"
            summary.boundary.update(_texts(record.read_detail().get("boundary")))
    for call in released.values():
        if call.host is None:
            summary.ran[call.tool] += 1  # only hooks are bound to report
        elif call.fingerprint not in reported:  # or it came twice, or ran at a later try
            summary.not_run.append(call)
    journal = Journal(home)
    if journal.copies.exists:
        with suppress(HomeError), journal.copies.turn():  # `doctor` tells of a damaged store.
            history = History(home, journal, Choice(cycle=cycle), look=False)
            summary.changes.update(change.word for change in history.net())
    return summary


def _call_in(record: Record) -> _Call:
    action = record.read_detail().get("action", {})
    tool, given = shorten(action.get("tool", "(unknown)"), _LONGEST_CALL), action.get("input", {})
    name = "" if tool == CONNECT_TOOL else f"{tool} "
    text = shorten(f"{name}{summarise_input(given)}", _LONGEST_CALL)
    host = HOSTS.get(action.get("principal", ""))
    return _Call(tool, text, sha256(strictjson.dumps([tool, given])), host)


def _texts(value: Any) -> list[str]:
    """A program in the sandbox can seal an outcome with any facts that it likes."""
    listed = value[:_MOST_IN_A_PART] if isinstance(value, list) else []
    texts = (shorten(each, 10 * _LONGEST_CALL) for each in listed if isinstance(each, str))
    return [text for text in texts if not text.startswith(STOPPED)]  # which have their own lines


def _few(counted: Counter[str], most: int = _MOST_IN_A_PART) -> list[str]:
    lines = [text + f"  ({n} times)" * (n > 1) for text, n in counted.most_common(most)]
    return lines + [f"and {len(counted) - most} more, in `gateseal log`"] * (len(counted) > most)
