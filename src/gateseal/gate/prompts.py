"""A host's own permission prompt, about a call that the gate has just released.

A prompt carries no call id. So it counts as being about a release only if the session, the folder,
the tool and the input are all the same, and that call has not ended. A release answers one prompt.
"""

from gateseal import strictjson
from gateseal.action import Action
from gateseal.clock import HOUR
from gateseal.gate import outcomes
from gateseal.store.writer import Entry
from gateseal.text import sha256

# Codex may try a long command in its sandbox first, and ask only when that fails.
_AWAITED = HOUR


def expect(entry: Entry, action: Action, decided: int, *, signed: bool) -> None:
    _keep(entry, action, [*_running(entry, action), [decided, action.call_id, signed]])


def take(entry: Entry, asked_about: Action) -> bool | None:
    """Use up a release of this call, and say whether a person signed for it. None without one."""
    if not (releases := _running(entry, asked_about)):
        return None
    *_, signed = releases.pop()
    _keep(entry, asked_about, releases)
    return bool(signed)


def _running(entry: Entry, action: Action) -> list[list[object]]:
    return [
        [decided, call_id, signed]
        for decided, call_id, signed in entry.store.recall("prompt", _key(action), entry.now) or ()
        if outcomes.is_awaited(entry, action, call_id, decided)
    ]


def _keep(entry: Entry, action: Action, releases: list[list[object]]) -> None:
    entry.store.remember("prompt", _key(action), releases, entry.now + _AWAITED)


def _key(action: Action) -> str:
    call = [action.principal, action.session, action.cwd, outcomes.fingerprint(action)]
    return sha256(strictjson.dumps(call))
