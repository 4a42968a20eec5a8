"""What an agent is told: why it was stopped, and what to do next."""

import os
import shlex
from collections.abc import Sequence

from gateseal.clock import describe_span
from gateseal.effects.model import UNFINISHED
from gateseal.errors import GatesealError
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.policy.ruling import Reason, Ruling
from gateseal.store.tickets import Ticket
from gateseal.text import visible

_MOST_REASONS = 5
_MOST_NEWS = 20
_NO_WORKAROUND = "Do not look for another way to do the same thing."


def denied(ruling: Ruling) -> str:
    if all(UNFINISHED in reason.effect.risks for reason in ruling.deciding_reasons):
        # Here another way is just what is wanted, and the rule's reason says which.
        return f"Gateseal denied this action, and nobody can approve it as it is.\n{_why(ruling)}"
    return (
        f"Gateseal denied this action.\n{_why(ruling)}\n{_NO_WORKAROUND} "
        "Go on without it, or tell the user what you needed and why."
    )


def held(ruling: Ruling, ticket: str, home: Home, user_home: str) -> str:
    usual = str(home.path) == os.path.join(user_home, ".gateseal")
    option = "" if usual else f" --home {shlex.quote(str(home.path))}"
    return (
        f"Gateseal is holding this action for a person's approval (ticket {ticket}). "
        f"It has not run.\n{_why(ruling)}\n"
        f"Ask the user to run this in their own terminal: gateseal approve {ticket}{option}\n"
        f"Once they have, repeat exactly the same call. {_NO_WORKAROUND}"
    )


def rejected(message: str) -> str:
    return f"A person rejected it{': ' + message if message else '.'}"


def news(tickets: Sequence[Ticket], now: int) -> str:
    """For a session that starts after a person has answered an earlier one's calls."""
    if not tickets:
        return ""
    lines = [_answer_to(ticket, now) for ticket in tickets[-_MOST_NEWS:]]
    if len(tickets) > _MOST_NEWS:
        lines.append(f"- and {len(tickets) - _MOST_NEWS} earlier ones")
    return "\n".join(["Gateseal: a person has answered calls that were held earlier.", *lines])


def _answer_to(ticket: Ticket, now: int) -> str:
    where = f" in {ticket.cwd}" if ticket.cwd else ""
    call = f"{ticket.labels.tool} `{ticket.summary}`{where} (ticket {ticket.id})"
    if ticket.state == "approved":
        within = describe_span(ticket.expires - now)
        text = f"Approved: {call}. It has not run. Repeat exactly that call within {within}."
    elif ticket.state == "ran":
        text = f"Run by the person: {call}. {ticket.message} Do not repeat it."
    else:
        text = f"Rejected: {call}. {rejected(ticket.message)}"
    return f"- {visible(text)}"


def faulted(cause: str) -> str:
    return (
        f"Gateseal blocked this action because it could not judge and record it.\n{cause}\n"
        f"{_NO_WORKAROUND} Show this message to the user."
    )


def describe_fault(fault: BaseException) -> str:
    if isinstance(fault, GatesealError):
        return excerpt(str(fault))
    return excerpt(f"Gateseal failed unexpectedly ({type(fault).__name__}: {fault}).")


def _why(ruling: Ruling) -> str:
    reasons = ruling.deciding_reasons
    lines = list(dict.fromkeys(map(_explain, reasons[:_MOST_REASONS])))
    if len(reasons) > _MOST_REASONS:
        lines.append(f"- and {len(reasons) - _MOST_REASONS} more")
    return "\n".join(lines)


def _explain(reason: Reason) -> str:
    effect = excerpt(reason.effect.describe(), 300)
    return visible(f"- {effect}. {reason.message} (rule {reason.rule})")
