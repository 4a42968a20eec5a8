"""`gateseal policy replay --transcripts`, and saying where suggested exceptions go."""

import os
from pathlib import Path

from gateseal.approver.waivers import subject_of
from gateseal.cli.output import say, say_json, say_table, warn
from gateseal.errors import InputError
from gateseal.evidence.policy_history.forecast import Forecast, read_transcripts
from gateseal.evidence.transcripts.files import HOSTS, Transcript, every_transcript, transcripts_in
from gateseal.home import Home
from gateseal.policy import Policy
from gateseal.policy.authoring.exceptions import can_append, toml
from gateseal.text import count_of, shorten, visible

_MOST_SHOWN = 5


def replay_transcripts(
    home: Home, policy: Policy, path: Path | None, since: int | None, as_json: bool
) -> None:
    if path and not path.is_dir():
        files = [file for each in transcripts_in(path) for file in (each, *_subagents_of(each))]
    elif not (files := every_transcript(path, Path.home(), os.environ)):
        where = path or f"the usual folders of {HOSTS}"
        warn(f"There is no transcript in {where}. Name a file or folder after --transcripts.")
    forecast = Forecast(home, policy)
    for complaint in read_transcripts(forecast, files, since):
        warn(f"gateseal: {complaint}")
    if as_json:
        say_json(_as_data(forecast))
    else:
        _say(forecast, policy)


def _subagents_of(path: Path) -> list[Path]:
    """This also refuses a file that is missing, or is no transcript."""
    transcript = Transcript(path)
    try:
        for _ in transcript.items(ended=True):
            pass
    except InputError:
        return []  # It is reported when the file is replayed.
    return transcript.reader.subagents()


def _as_data(forecast: Forecast) -> dict[str, object]:
    return {
        "sessions": len(forecast.sessions),
        "replayed": forecast.decisions.total(),
        "skipped": forecast.skipped,
        "decisions": {name: forecast.decisions[name] for name in ("allow", "ask", "deny")},
        "rules": forecast.rules(),
        "questions_with_waivers": forecast.questions,
        "waivers": [
            {
                "project": each.offer.project,
                "words": subject_of(each.offer, each.example),
                "spares": each.spares,
            }
            for each in forecast.waivers()
        ],
        "exceptions": [
            {"rule": each.rule, "spares": each.approvals, "toml": each.toml}
            for each in forecast.exceptions()
        ],
    }


def _say(forecast: Forecast, policy: Policy) -> None:
    counts = forecast.decisions
    calls, sessions = count_of(counts.total(), "call"), count_of(len(forecast.sessions), "session")
    say(
        f"Of {calls} in {sessions}, {counts['allow']:,} would have passed, "
        f"{counts['ask']:,} been held and {counts['deny']:,} been denied."
    )
    if forecast.skipped:
        say(f"{forecast.skipped:,} more could not be judged, and would have been blocked.")
    if rules := forecast.rules():
        say()
        rows = ((each.stops, each.decision, each.rule, shorten(each.example, 70)) for each in rules)
        say_table(("CALLS", "DECISION", "RULE", "FOR EXAMPLE"), rows)
    if waivers := forecast.waivers():
        remaining = count_of(forecast.questions, "question")
        say(f"\nAnswering with `approve project` would have left {remaining}. These spare most:")
        for waiver in waivers[:_MOST_SHOWN]:
            subject = subject_of(waiver.offer, waiver.example)
            say(visible(f"{waiver.spares:5,}  In {waiver.offer.project}: {subject}"))
    if exceptions := forecast.exceptions()[:_MOST_SHOWN]:
        say("\nSome questions would still recur, and exceptions can end those.")
        say_where_exceptions_go(policy, "\n".join(each.toml for each in exceptions))
        for each in exceptions:
            say(f"\n# Asked {count_of(each.approvals, 'time')}.\n{each.toml.rstrip()}")
    say("\nNothing was installed or recorded.")


def say_where_exceptions_go(policy: Policy, exceptions: str) -> None:
    if can_append(policy, exceptions):
        say(f"# Append those that you agree with to {visible(policy.name)}")
    else:
        say("# These cannot be appended to that policy. Save them as a new one, which extends it:")
        say(f"extends = {toml(policy.name)}")
