"""What a policy would have stopped among calls that no gate saw, and what would spare most of it.

It needs no home, and records nothing. Calls are judged against the disk as it is now.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gateseal.action import Action, parse_action
from gateseal.approval.waiver import Offer, Seen, Terms
from gateseal.clock import parse_time
from gateseal.effects import find_project
from gateseal.errors import GatesealError, InputError
from gateseal.evidence.policy_history.suggestions import Questions, Suggestion
from gateseal.evidence.transcripts.files import HOSTS, Transcript
from gateseal.evidence.transcripts.items import Call, NotATranscript, Reader
from gateseal.gate import Caller
from gateseal.gate.judge import Judged, judge, rule_names, surroundings_for
from gateseal.gate.session import Session
from gateseal.home import Home
from gateseal.ledger.details import describe_input, summarise_input
from gateseal.policy import Decision, Policy, Ruling


class RuleStops(Struct):
    rule: str
    decision: Decision
    example: str
    stops: int = 0


class Spared(Struct):
    """A project's waiver, as if it had been signed at the first question that offered it."""

    offer: Offer
    example: str
    spares: int = 0

    def excuses(self, ruling: Ruling, call: str) -> set[int]:
        """Which of the ruling's questions, by position."""
        if self.offer.call not in (None, call):
            return set()
        terms = Terms("", "project", self.offer, "")
        reasons = enumerate(ruling.deciding_reasons)
        return {at for at, each in reasons if terms.excuses(each.rule, Seen.of(each.effect))}


class Forecast:
    def __init__(self, home: Home, policy: Policy) -> None:
        self.decisions: Counter[Decision] = Counter()
        self.questions = 0
        """Those that remain, if each is answered with a waiver for its project."""
        self.skipped = 0
        self.sessions: set[str] = set()
        self._home, self._policy = home, policy
        self._rules: dict[tuple[str, Decision], RuleStops] = {}
        self._waivers: dict[str | None, list[Spared]] = defaultdict(list)
        self._remaining = Questions(policy)

    def see(self, action: Action, project: str | None, caller: Caller) -> None:
        """Calls come in the order in which they were made."""
        surroundings = surroundings_for(self._home, self._policy, caller, project)
        ruling = judge(self._policy, action, surroundings)
        self.sessions.add(action.session)
        self.decisions[ruling.decision] += 1
        if ruling.decision == "allow":
            return
        example = f"{action.tool} {summarise_input(describe_input(action.input))}"
        for rule in rule_names(ruling):
            stops = RuleStops(rule, ruling.decision, example)
            self._rules.setdefault((rule, ruling.decision), stops).stops += 1
        if ruling.decision == "ask" and not self._is_waived(action, project, caller, example):
            self.questions += 1
            self._remaining.add(self.questions, action, ruling, surroundings)

    def rules(self) -> list[RuleStops]:
        return sorted(self._rules.values(), key=lambda each: -each.stops)

    def waivers(self) -> list[Spared]:
        """Those that would have spared a question, the most useful first."""
        useful = (each for signed in self._waivers.values() for each in signed if each.spares)
        return sorted(useful, key=lambda each: -each.spares)

    def exceptions(self) -> list[Suggestion]:
        """For what would still be asked more than once."""
        return self._remaining.suggestions(at_least=2) if self._policy.format == "gateseal" else []

    def _is_waived(self, action: Action, project: str | None, caller: Caller, example: str) -> bool:
        """If it is not, the waiver that the gate would offer is taken as signed."""
        session = Session(action.session, project)
        call = Judged(
            self._home,
            self._policy,
            action,
            caller,
            session,
            None,
            lambda _: (),
            policy_is_fixed=True,
        )
        if project is None or call.question is None or call.question.offer is None:
            return False
        signed = self._waivers[project]
        excused = [each.excuses(call.ruling, call.question.call) for each in signed]
        if len(set().union(*excused)) < len(call.ruling.deciding_reasons):
            signed.append(Spared(call.question.offer, example))
            return False
        signed[excused.index(max(excused, key=len))].spares += 1
        return True


def read_transcripts(forecast: Forecast, files: Iterable[Path], since: int | None) -> Iterator[str]:
    """Show it every call in these files. Yields a complaint about each that is not read whole."""
    caller, seen = Caller(cycle=None), set[tuple[str, str]]()
    projects: dict[str, str | None] = {}
    for file in files:
        try:
            transcript = Transcript(file)
            start = transcript.reader.started_in() or os.getcwd()
            for call in transcript.items(ended=True):
                # A forked conversation repeats the calls of the one that it came from.
                if not isinstance(call, Call) or (call.session, call.key) in seen:
                    continue
                seen.add((call.session, call.key))
                if (input := transcript.reader.input_at_hook(call)) is None:
                    continue
                try:
                    action = _action_of(call, input, transcript.reader, start)
                    if call.session not in projects:
                        projects[call.session] = find_project(action.cwd, caller.user_home)
                    if not _is_before(call, since):
                        forecast.see(action, projects[call.session], caller)
                except (GatesealError, ValueError):
                    forecast.skipped += 1
            if transcript.unreadable:
                yield f"{file} has damaged lines, from line {transcript.unreadable[0]}."
        except NotATranscript:
            yield f"skipped {file}, which is not a transcript of {HOSTS}."
        except InputError as error:
            yield str(error)


def _action_of(call: Call, input: object, reader: Reader, start: str) -> Action:
    told = {"tool": reader.tool_at_hook(call), "input": input, "cwd": call.cwd or start}
    return parse_action(told | {"session": call.session, "principal": reader.host})


def _is_before(call: Call, since: int | None) -> bool:
    with suppress(ValueError):
        return since is not None and parse_time(call.time) < since
    return False
