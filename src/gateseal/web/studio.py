"""The policy studio: check, try and replay a text that is not saved yet, and then save it.

A policy can allow anything and names programs to run, so the token alone must not change it.
A save is therefore an action like any other: held, shown as a difference, signed for and sealed.
"""

import difflib
import os
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateseal import strictjson
from gateseal.action import Action, parse_action
from gateseal.effects import find_project
from gateseal.errors import InputError, PolicyError
from gateseal.evidence.policy_history import Change, Replay
from gateseal.evidence.policy_history.replay import SAVE_TOOL
from gateseal.files import describe_size, read_text, write_atomically
from gateseal.gate import Caller, Gatekeeper
from gateseal.gate.judge import preview, surroundings_for
from gateseal.home import Home
from gateseal.policy import InvalidPolicy, Policy, PolicySource, Problem
from gateseal.policy.authoring.review import Review, review
from gateseal.policy.formats import agentcontract
from gateseal.policy.loader import MAX_POLICY_BYTES, Loader
from gateseal.policy.settings import scheme_of
from gateseal.policy.syntax.document import parse
from gateseal.text import count_of, sha256
from gateseal.web.errands import Errand, Errands

_MOST_CHANGES_SENT = 200


class Edit(Struct, forbid_unknown_fields=True):
    text: str


class Trial(Edit, forbid_unknown_fields=True):
    action: str
    """A shell command, or an action as a JSON object."""
    cwd: str


class Save(Edit, forbid_unknown_fields=True):
    base: str
    """The hash of the text that the edit began from."""


class Studio:
    def __init__(self, home: Home, file: Path, errands: Errands) -> None:
        self._errands = errands
        self._home = home
        self._file = Path(os.path.abspath(file))
        self._cwd = os.getcwd()
        self._caller = Caller(patience=0, cycle=None)
        self._held: dict[str, Any] | None = None
        self._read()

    def open(self) -> dict[str, Any]:
        text = self._read()
        held = self._held if self._held and self._errands.is_waiting(self._held["ticket"]) else None
        return {
            "file": str(self._file),
            "text": text,
            "base": sha256(text),
            "cwd": self._cwd,
            "held": held,
            "template": self._template(),
        }

    def stamp(self) -> str:
        """It changes whenever the file does."""
        try:
            found = self._file.stat()
        except OSError:
            return ""
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"

    def check(self, request: Edit) -> dict[str, Any]:
        found = self._review(request.text)
        return {
            "ok": found.ok,
            "problems": list(dict.fromkeys(map(self._fit_to_send, found.problems))),
            "rules": len(found.policy.rules) if found.policy else 0,
            "examples": found.examples,
        }

    def try_action(self, request: Trial) -> dict[str, Any]:
        if "\0" in request.cwd:
            raise InputError("A folder's name cannot hold a NUL character.")
        cwd = os.path.join(self._cwd, os.path.expanduser(request.cwd))
        ruling = preview(
            self._home, self._policy(request.text), _read_action(request.action, cwd), self._caller
        )
        return {"decision": ruling.decision, "reasons": ruling.reasons, "effects": ruling.effects}

    def replay(self, request: Edit) -> dict[str, Any]:
        policy = self._policy(request.text)
        saved = None
        with suppress(PolicyError):
            saved = PolicySource(self._file).current()
        replay = Replay(
            self._home,
            saved,
            policy,
            lambda each, project: surroundings_for(self._home, each, self._caller, project),
        )
        latest: deque[Change] = deque(maxlen=_MOST_CHANGES_SENT)
        totals: Counter[tuple[str, str]] = Counter()
        for change in replay:
            latest.appendleft(change)
            totals[change.before, change.after] += 1
        return {
            "changes": list(latest),
            "totals": [(*decisions, count) for decisions, count in totals.most_common()],
            "replayed": replay.replayed,
            "skipped": replay.skipped,
        }

    def save(self, request: Save) -> dict[str, Any]:
        """Answers with a ticket. The file is replaced once that is approved."""
        found = self._review(request.text)
        if (policy := found.policy) is None or not found.ok:
            raise InputError("The policy has errors, so it was not saved. Correct them first.")
        saved = self._read_unchanged(request.base)
        if saved == request.text:
            raise InputError("Nothing has changed.")

        def write(keeper: Gatekeeper) -> dict[str, Any]:
            self._read_unchanged(request.base)
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._file, request.text.encode())
            keeper.seal_policy(policy)
            return {"base": sha256(request.text), "done": "Saved and sealed."}

        action = Action(
            tool=SAVE_TOOL,
            cwd="/",
            input={
                "changes": _difference(*self._without_urls(saved, request.text)),
                "policy": str(self._file),
                "to_sha256": sha256(request.text),
            },
            principal="console",
        )
        told = self._errands.start(
            Errand(action, "policy-change", "This changes the policy.", write)
        )
        self._held = told | {"text": request.text} if "ticket" in told else None
        return told

    def _read_unchanged(self, base: str) -> str:
        if sha256(saved := self._read()) != base:
            raise InputError(
                "The file has changed since you opened it, so nothing was saved. "
                "Copy your edit, choose Revert, and make it again."
            )
        return saved

    def _without_urls(self, *texts: str) -> list[str]:
        """The difference is sealed, and the URLs under [notify] are secrets."""
        policies: dict[str, Policy] = {}
        for text in texts:
            with suppress(PolicyError):
                policies[text] = self._load(text, Loader())
        urls = [url for each in policies.values() for url in each.settings.notify.secrets]

        def hidden(text: str) -> str:
            shown = text
            for url in sorted(filter(None, urls), key=len, reverse=True):
                shown = shown.replace(url, f"{scheme_of(url)}://[masked-{urls.index(url) + 1}]")
            # Calling something a URL must not keep a rule from the person who signs.
            with suppress(PolicyError):
                if text not in policies or self._load(shown, Loader()).hash == policies[text].hash:
                    return shown
            return text

        return list(map(hidden, texts))

    def _template(self) -> str | None:
        """None for a file that cannot hold a contract."""
        is_possible = self._file.suffix in agentcontract.ENDINGS
        return agentcontract.starter_text(self._file.stem) if is_possible else None

    def _read(self) -> str:
        if self._template() and not os.path.lexists(self._file):
            return ""  # a new contract, which its first save creates
        return read_text(self._file, "the policy", MAX_POLICY_BYTES)

    def _load(self, text: str, loader: Loader) -> Policy:
        if len(text.encode()) > MAX_POLICY_BYTES:
            raise InputError(f"A policy can have at most {describe_size(MAX_POLICY_BYTES)}.")
        policy = loader.document(parse(str(self._file), text), str(self._file.parent))
        if self._file.exists() and any(map(self._file.samefile, policy.files)):
            cause = "this file would extend itself"
            raise InvalidPolicy([Problem(file=str(self._file), place="extends", cause=cause)])
        # As when it is read from the disk, the policy protects its own file.
        policy.files = (str(self._file), *policy.files)
        return policy

    def _policy(self, text: str) -> Policy:
        try:
            return self._load(text, Loader())
        except PolicyError:
            raise InputError("Correct the policy's errors first.") from None

    def _review(self, text: str) -> Review:
        user_home = self._caller.user_home
        project = find_project(self._cwd, user_home) or os.path.join(user_home, "project")
        return review(
            partial(self._load, text),
            lambda policy: surroundings_for(self._home, policy, self._caller, project),
        )

    def _fit_to_send(self, problem: Problem) -> Problem:
        """A problem quotes its file, and `extends` can name any file that the user can read."""
        if problem.file == str(self._file):
            return problem
        return Problem(
            file=str(self._file),
            place="extends",
            cause=f"there is a problem in {problem.file}",
            suggestion="`gateseal policy validate` on that file shows it.",
            severity=problem.severity,
        )


def _read_action(text: str, cwd: str) -> Action:
    # A shell's `{ ls; }` has no quote after its brace.
    if not text.replace(" ", "").replace("\n", "").startswith('{"'):
        return parse_action({"tool": "Bash", "input": {"command": text}}, cwd)
    members = strictjson.loads(text, "The action")
    if "tool_name" in members:
        return agentcontract.action_from_context(members, cwd)
    return parse_action(members, cwd)


def _difference(saved: str, edited: str) -> str:
    # Split at LF alone, so that no other character can pass for the start of a line.
    lines = list(difflib.unified_diff(saved.split("\n"), edited.split("\n"), n=2, lineterm=""))[2:]
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return "\n".join([f"adds {count_of(added, 'line')} and removes {removed}", *lines])
