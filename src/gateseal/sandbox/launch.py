"""One cycle: judged and sealed, then run, then sealed again."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.adapters.service import serving_cycle
from gateseal.effects.relocations import USUAL_PLACES
from gateseal.errors import GatesealError, InputError
from gateseal.files import describe_size
from gateseal.gate import Answer, Caller, GateInterface, Gatekeeper, Result, is_isolated, open_gate
from gateseal.gate.judge import fault_ruling, policy_without_a_home, preview, surroundings_for
from gateseal.home import Home
from gateseal.hosts import Places
from gateseal.hosts.base import Brought
from gateseal.hosts.cycle import bringing, why_ungated
from gateseal.policy import Policy, PolicySource, Ruling
from gateseal.policy.settings import HookSettings
from gateseal.sandbox import tracking
from gateseal.sandbox.boundary import Access, CannotIsolate, real
from gateseal.sandbox.bubblewrap import Sandbox, this_system
from gateseal.sandbox.network.plan import NetworkPlan
from gateseal.sandbox.plan import Plan
from gateseal.sandbox.process import Confinement, Ending, NotStarted, run_engine
from gateseal.sandbox.request import Request
from gateseal.sandbox.summary import Summary, summarise


class Cycle(Struct, frozen=True):
    answer: Answer
    ending: Ending | None = None
    """None if it was not released."""
    finished: int | None = None
    outcome: str = ""
    summary: Summary | None = None
    """None inside an isolated run, where the ledger cannot be read."""

    @property
    def succeeded(self) -> bool:
        return self.ending is not None and self.ending.status == 0 and not self.ending.timed_out


def plan_sandbox(request: Request, home: Home, policy: Policy) -> Sandbox:
    """Raises `CannotIsolate`. Nothing on disk changes yet."""
    surroundings = surroundings_for(home, policy, Caller(temporary=None), request.project)
    try:
        system = this_system(os.environ)
        plan = Plan(policy, surroundings, request.host, request.program, os.environ, system)
    except OSError as error:
        raise CannotIsolate(f"Cannot look at {error.filename}: {error.strerror}.") from None
    found = request.hooks
    endpoints = found.host.endpoints(found) if found else []
    return Sandbox(plan, NetworkPlan(policy.settings, endpoints, os.environ), request.host)


def rehearse(
    request: Request, action: Action, home: Home, chosen: str | None
) -> tuple[Ruling, dict[Path, Access]]:
    """What would be decided, and what the sandbox would be. It needs no home."""
    if is_isolated():
        return open_gate(home.path).check(action, Caller()), {}
    policy = policy_without_a_home(home, chosen).current()
    ruling = preview(home, policy, action, Caller())
    if not request.isolated or ruling.decision == "deny":
        return ruling, {}
    try:
        return ruling, plan_sandbox(request, home, policy).mounts
    except CannotIsolate as fault:
        return fault_ruling(str(fault), action.tool), {}


class Launcher:
    def __init__(
        self, request: Request, keeper: GateInterface, tell: Callable[[str], None]
    ) -> None:
        if (request.isolated or request.tracked) and not isinstance(keeper, Gatekeeper):
            raise InputError("This is already an isolated run. Leave out --isolate and --track.")
        self._request, self._keeper, self._tell = request, keeper, tell
        self._gate = keeper if isinstance(keeper, Gatekeeper) else None
        self._sandbox: Sandbox | None = None
        self._hook_settings = HookSettings()
        self._may_have_run = False

    def run(self) -> Cycle:
        action = self._request.action()
        try:
            self._plan()
        except CannotIsolate as fault:
            return Cycle(self._keeper.refuse(fault, action))
        caller = Caller(
            environment=self._environment_outside(),
            for_a_host=True,
            on_wait=lambda ticket: self._tell(f"waiting for approval of {ticket}."),
        )
        answer = self._keeper.admit(action, caller)
        if answer.decision != "allow":
            return Cycle(answer)
        try:
            if answer.approved is not None:  # much may have changed while it waited
                self._require_same_program(action)
                self._plan()
            ending = self._launch(action, answer.seq)
        except BaseException as fault:
            never_ran = not self._may_have_run or isinstance(fault, NotStarted | CannotIsolate)
            result = Result("abandoned" if never_ran else "unknown", error=str(fault) or None)
            self._keeper.finish(answer.seq, action, result)
            raise
        cycle = self._finish(action, Cycle(answer, ending), ending)
        self._ingest()
        return cycle

    def _plan(self) -> None:
        if self._gate:
            policy = self._gate.policy.current()  # a broken one is the user's error, not a refusal
            self._hook_settings = policy.settings.hooks
            if self._request.isolated:
                self._sandbox = plan_sandbox(self._request, self._gate.home, policy)

    def _require_same_program(self, approved: Action) -> None:
        program = self._request.program
        if program and tracking.file_digest(program) != approved.input["program_digest"]:
            raise NotStarted(f"{program} is no longer the file that was approved. Run this again.")

    def _launch(self, action: Action, seq: int) -> Ending:
        request = self._request
        if request.program is None:
            raise NotStarted(f"Cannot start {request.argv[0]}: there is no such program on PATH.")
        environment = {**os.environ, "GATESEAL_CYCLE": str(seq)}
        environment |= request.host.launch_variables if request.host else {}
        if self._gate:
            environment["GATESEAL_HOME"] = str(self._gate.home.path)
            if request.tracked:
                for note in tracking.note_drift(self._gate.home, seq, action.input["tracked"]):
                    self._tell(f"{note}.")
        if self._sandbox:
            environment = self._sandbox.environment_inside(environment)
        with self._hooks() as brought, self._confinement(seq, brought) as confinement:
            if request.hooks and not brought.has_hook and (why := why_ungated(request.hooks)):
                self._tell(f"this launch is sealed, but its tool calls may not be. {why}")
            environment |= brought.environment
            self._may_have_run = True
            return run_engine(
                request.program, brought.argv, environment, confinement, request.timeout
            )

    def _hooks(self) -> AbstractContextManager[Brought]:
        request, gate = self._request, self._gate
        if gate is None:
            return nullcontext(Brought(list(request.argv)))
        return bringing(request.hooks, request.argv, gate.home, gate.policy.current())

    @contextmanager
    def _confinement(self, seq: int, brought: Brought) -> Iterator[Confinement]:
        if not (self._gate and self._sandbox):
            with self._serving_unconfined(seq, Caller(password=brought.password)):
                yield Confinement()
            return
        source, boundary = self._gate.policy, self._sandbox.plan.boundary
        policy = source.current()
        # Saving a file from outside lifts the mount that covers it, and the engine could then
        # write it. So a policy that lies in a writable folder is read only this once.
        if any(boundary.access(real(file).parent) == "write" for file in policy.files):
            source = PolicySource(policy)
        keeper = Gatekeeper(self._gate.home, source, project=self._request.project, cycle=seq)
        environment = self._environment_outside()
        caller = Caller(temporary=None, environment=environment, password=brought.password)
        with self._sandbox.running(keeper, caller, seq, brought.shown) as confinement:
            yield confinement

    def _environment_outside(self) -> dict[str, str]:
        """A notify command runs in no sandbox, so it must find no code that an engine wrote."""
        environment = dict(os.environ)
        if self._sandbox:
            for name, value in os.environ.items():
                if name.endswith("PATH") and name not in USUAL_PLACES:
                    environment[name] = self._sandbox.plan.boundary.safe_search_path(value)
        return environment

    def _serving_unconfined(self, seq: int, caller: Caller) -> AbstractContextManager[None]:
        """A policy that brings the hook, or answers prompts, has to be the one that judges."""
        gate = self._gate
        if gate is None or self._hook_settings == HookSettings():
            return nullcontext()
        keeper = Gatekeeper(gate.home, gate.policy, project=self._request.project, cycle=seq)
        return serving_cycle(keeper, caller, seq)

    def _finish(self, action: Action, cycle: Cycle, ending: Ending) -> Cycle:
        outcome = _describe(ending)
        facts: dict[str, Any] = {
            "summary": outcome,
            "exit_code": ending.status if ending.status >= 0 else None,
            "signal": -ending.status if ending.status < 0 else None,
            "timed_out": ending.timed_out,
            **ending.output,
        }
        if self._sandbox:
            facts["sockets_closed_by"] = self._sandbox.wall
            facts["notes"] = self._sandbox.notes
            if self._sandbox.withheld:
                facts["withheld"] = self._sandbox.withheld
        if self._request.tracked:
            facts["tracked"] = tracking.snapshot(self._request.tracked)
        result = Result("succeeded" if cycle.succeeded else "failed", facts=facts)
        finished = self._keeper.finish(cycle.answer.seq, action, result)
        if self._gate and self._request.tracked:
            tracking.remember(self._gate.home, finished, facts["tracked"])
        summary = None
        if gate := self._gate:
            summary = summarise(gate.home, cycle.answer.seq, finished, self._hook_settings)
        return replace(cycle, finished=finished, outcome=outcome, summary=summary)

    def _ingest(self) -> None:
        host = self._request.host
        if not (self._gate and self._sandbox and self._sandbox.transcripts and host):
            return
        from gateseal.evidence.transcripts import ingest

        # The engine chose these paths, and must not get a file from outside read for it.
        state = real(Places(self._sandbox.plan.user_home, None, os.environ).folder(host))
        for path in filter(lambda path: path.is_relative_to(state), self._sandbox.transcripts):
            try:
                if ingest(self._gate.home, path, ended=True).findings:
                    self._tell(f"this run does not match the ledger. See `gateseal ingest {path}`.")
            except (GatesealError, OSError) as error:
                self._tell(f"could not seal the transcript. {error}")


def _describe(ending: Ending) -> str:
    if ending.timed_out:
        how = "timed out"
    elif ending.status < 0:
        how = f"ended by signal {-ending.status} ({signal.strsignal(-ending.status)})"
    else:
        how = f"exit {ending.status}"
    return f"{how}, {describe_size(sum(each['bytes'] for each in ending.output.values()))} out"
