"""`gateseal remediate`."""

import functools
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.action import Action
from gateseal.approval.attention import Inattentive
from gateseal.approver import open_desk
from gateseal.approver.keys import usable_key_files
from gateseal.cli import terminal
from gateseal.cli.approver_keys import offer_first_enrolment, unlock
from gateseal.cli.options import (
    EXIT_FAILED,
    EXIT_FOR_DECISION,
    ApproverOption,
    HomeOption,
    JsonOption,
    PolicyOption,
    parse_key,
)
from gateseal.cli.output import say, say_json, warn
from gateseal.cli.review import review
from gateseal.errors import ApprovalError, GatesealError, HomeError, InputError
from gateseal.gate import Answer, Caller, Gatekeeper, open_gate
from gateseal.home import Home
from gateseal.text import count_of, shorten, visible

if TYPE_CHECKING:
    from gateseal.agents.remediation.plan import Report
    from gateseal.agents.remediation.verdicts import Producer, VerdictFile

app = typer.Typer()
remediate = typer.Typer(
    no_args_is_help=True, help="Turn ranked CVE verdicts into Jira comments that a person signs."
)
app.add_typer(remediate, name="remediate")

_PRODUCER_VARIABLE = "GATESEAL_PRODUCER_KEY"
_SAMPLE_STOPS = "The sample is made up, so it uses no Jira credentials and posts nothing."
_MOST_NOTICES = 5
_REVIEW_TRIES = 3
# The first of these that any verdict has gives the exit code.
_EXIT_CODES = {
    "unknown": EXIT_FAILED,
    "failed": EXIT_FAILED,
    "held": EXIT_FOR_DECISION["ask"],
    "denied": EXIT_FOR_DECISION["deny"],
    "stopped": EXIT_FOR_DECISION["deny"],
    "no_issue": EXIT_FAILED,
}
_COLOURS = {
    **dict.fromkeys(("posted", "landed"), "green"),
    **dict.fromkeys(("held", "stopped", "no_issue", "absent"), "yellow"),
    **dict.fromkeys(("denied", "failed", "unknown"), "red"),
}


@remediate.command()
def run(
    verdicts: Annotated[
        Path | None, typer.Argument(metavar="VERDICTS", help="A cve-digest.verdict/1 file.")
    ] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Walk the loop with made-up verdicts; post nothing.")
    ] = False,
    issues: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="CVE ids and their issue keys, as CSV or JSON."),
    ] = None,
    project: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Search only this Jira project. Repeatable."),
    ] = None,
    producer_key: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help=f"Require this key's signature. By default ${_PRODUCER_VARIABLE}."
        ),
    ] = None,
    signature: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The signature. By default, VERDICTS.sig.")
    ] = None,
    budget: Annotated[
        int, typer.Option(metavar="N", min=1, max=50, help="The most proposals in this run.")
    ] = 10,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Have this Anthropic model write each rationale."),
    ] = None,
    approver: ApproverOption = None,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose a comment for each verdict, and post those that a person approves."""
    from gateseal.agents.outbox import open_outbox
    from gateseal.agents.remediation.jira import Jira
    from gateseal.agents.remediation.mapping import read_mapping
    from gateseal.agents.remediation.model import Model
    from gateseal.agents.remediation.plan import PRINCIPAL, Tracker
    from gateseal.agents.remediation.recovery import CHANNEL
    from gateseal.agents.remediation.run import NO_CREDENTIALS, Run, mode_of
    from gateseal.agents.remediation.verdicts import read_verdicts

    if sample == (verdicts is not None):
        raise InputError("Give either a file of verdicts or --sample.")
    bundled = Path(str(files("gateseal.agents.remediation") / "sample"))
    path = verdicts or bundled / "verdicts.json"
    issues = issues or (bundled / "issues.csv" if sample else None)
    if producer_key is None and not sample:
        producer_key = os.environ.get(_PRODUCER_VARIABLE)
    keeper, cwd, mode = _keeper(home, policy, create=True), os.getcwd(), mode_of(model)

    with ExitStack() as stack:
        try:
            file = read_verdicts(path, _producer(producer_key, signature))
            tracker = Tracker(
                jira=None if sample else Jira.from_environment(os.environ),
                mapping=read_mapping(issues) if issues else {},
                projects=[_project_key(text) for text in project or ()],
            )
            adviser = None if model is None else Model.from_environment(model, os.environ)
            outbox = stack.enter_context(open_outbox(keeper, CHANNEL))
            planned = Run(keeper, outbox, file, tracker, adviser, budget)
        except GatesealError as fault:
            if not isinstance(fault, HomeError):
                named = {"mode": mode}
                keeper.refuse(
                    fault, Action(tool="remediate", input=named, cwd=cwd, principal=PRINCIPAL)
                )
            raise
        why_no_jira = _SAMPLE_STOPS if sample else NO_CREDENTIALS
        if not as_json:
            _introduce(file, model, None if tracker.jira else why_no_jira)
        at_hand = planned.drafts and not as_json and terminal.is_interactive()
        ask = _asker(keeper.home, approver) if at_hand else None
        reports = []
        for report in planned.reports(functools.partial(_admit, keeper, ask), cwd, why_no_jira):
            reports.append(report)
            if not as_json and report.status != "over_budget":
                _say_line(report.cve, report.issue, report.status, report.reason)

    if as_json:
        origin = "signed" if file.signer else "unchecked"
        say_json(
            {"mode": mode, "origin": origin, "rehearsal": not tracker.jira, "verdicts": reports}
        )
    else:
        _conclude(reports, budget, home, keeper.home)
    statuses = {report.status for report in reports}
    raise typer.Exit(next((code for each, code in _EXIT_CODES.items() if each in statuses), 0))


@remediate.command()
def reconcile(
    absent: Annotated[
        list[int] | None,
        typer.Option(
            metavar="SEQ",
            help="If Jira cannot tell, as for a deleted issue, take this attempt to be absent.",
        ),
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look in Jira for each comment whose outcome is unknown. This never posts."""
    from gateseal.agents.outbox import open_outbox
    from gateseal.agents.remediation import recovery
    from gateseal.agents.remediation.jira import VARIABLES, Jira

    jira = Jira.from_environment(os.environ)
    with open_outbox(_keeper(home, None, create=False), recovery.CHANNEL) as outbox:
        attempts = {intent.intended for intent in outbox.unsettled()}
        if strangers := set(absent or ()) - attempts:
            raise InputError(f"Attempt {min(strangers)} is not open. Run this without --absent.")
        if attempts and jira is None:
            raise InputError(f"Looking needs Jira's credentials. Set {', '.join(VARIABLES)}.")
        settlements = list(recovery.reconcile(outbox, jira, absent or ())) if jira else []
    statuses = {each.status for each in settlements}
    if as_json:
        say_json(settlements)
    elif not settlements:
        say("No attempt has an unknown outcome.")
    else:
        for each in settlements:
            _say_line(each.cve, each.issue, each.status, f"Attempt {each.seq}: {each.reason}.")
        if "absent" in statuses:
            say("\nNothing was sent again. `gateseal remediate run` proposes what is absent anew.")
        if "unknown" in statuses:
            say("\nWhat is unknown stays open, and is not sent again. Run this again later.")
    raise typer.Exit(EXIT_FAILED if "unknown" in statuses else 0)


def _keeper(home: Path | None, policy: str | None, *, create: bool) -> Gatekeeper:
    keeper = open_gate(home, policy, create=create)
    if not isinstance(keeper, Gatekeeper):
        raise InputError("This needs Gateseal's home, so run it outside `gateseal run --isolate`.")
    return keeper


def _producer(key: str | None, signature: Path | None) -> "Producer | None":
    from gateseal.agents.remediation.verdicts import Producer

    # An empty key is an error, not no key: a variable that was lost must not turn the check off.
    if key is not None:
        return Producer(parse_key(key), signature)
    if signature:
        raise InputError("A signature proves nothing without the key. Add --producer-key.")
    return None


def _project_key(text: str) -> str:
    from gateseal.agents.remediation.jira import PROJECT_KEY

    if not re.fullmatch(PROJECT_KEY, text.upper()):
        raise InputError("--project takes a Jira project's key, such as SEC, once for each.")
    return text.upper()


def _admit(keeper: Gatekeeper, ask: Callable[[str], bool] | None, action: Action) -> Answer:
    caller = Caller(
        on_wait=lambda ticket: warn(f"Ticket {ticket} is with the approver who watches.")
    )
    answer = keeper.admit(action, caller)
    if answer.ticket and ask and ask(answer.ticket):
        return keeper.admit(action, caller)
    return answer


def _asker(home: Home, approver: str | None) -> Callable[[str], bool] | None:
    """Puts a ticket to the person at this terminal, and says whether it was answered."""
    offer_first_enrolment(home)
    try:
        key_files = usable_key_files(home, approver)
    except InputError:
        if approver:
            raise
        return None  # the approvers are elsewhere, or use passkeys
    desk, key = open_desk(home), functools.cache(lambda: unlock(key_files))

    def ask(ticket: str) -> bool:
        for _ in range(_REVIEW_TRIES):
            try:
                say()
                review(desk, desk.fetch(ticket), key)
                return True
            except InputError as error:  # answered elsewhere meanwhile, or expired
                warn(str(error))
                return True
            except ApprovalError as error:
                warn(str(error))
                if isinstance(error, Inattentive) and error.lapse == "budget":
                    break
        return False

    return ask


def _introduce(file: "VerdictFile", model: str | None, why_no_jira: str | None) -> None:
    origin = f"signed by {file.signer.did}" if file.signer else "of unchecked origin"
    mode = "No model is used." if model is None else f"Rationales are by the model {model}."
    say(f"{count_of(len(file.verdicts), 'verdict')}, {origin}. {mode}")
    for notice in file.notices[:_MOST_NOTICES]:
        say(f'The producer\'s notice: "{visible(shorten(notice, 200))}"')
    if len(file.notices) > _MOST_NOTICES:
        say(f"The file has {count_of(len(file.notices) - _MOST_NOTICES, 'more notice')}.")
    if why_no_jira:
        say(f"This is a rehearsal. {why_no_jira}")
    say()


def _say_line(cve: str, issue: str | None, status: str, reason: str) -> None:
    line = f"{cve:<15} {issue or '-':<10} {status.replace('_', ' '):<15} {visible(reason)}"
    say(line, colour=_COLOURS.get(status))


def _conclude(reports: "list[Report]", budget: int, named_home: Path | None, home: Home) -> None:
    counts = Counter(report.status for report in reports)
    if beyond := [report.cve for report in reports if report.status == "over_budget"]:
        say(f"Beyond the budget of {budget}, for a later run: {shorten(', '.join(beyond), 300)}")
    tally = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in counts.items())
    say(f"\n{tally}." if tally else "There is nothing to do.")
    if counts["held"]:
        option = f" --home {shlex.quote(str(home.path))}" if named_home else ""
        if not home.roster().approvers:
            say(f"Nobody can approve yet. First run `gateseal approver add NAME{option}`.")
        say(f"Run `gateseal approve{option}`, and then this command again from the same folder.")
