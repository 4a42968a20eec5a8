"""Records as people and scripts read them. Nothing here verifies anything."""

from typing import Any

import msgspec

from gateseal import strictjson
from gateseal.approval.waiver import Waiver
from gateseal.errors import GatesealError, VerificationError
from gateseal.ledger.details import summarise_input
from gateseal.ledger.gaps import Gap
from gateseal.ledger.records import Record
from gateseal.text import count_of

_WHY_WITHDRAWN = {
    "cancelled": "its call was cancelled",
    "allowed": "it is now allowed without asking",
    "outdated": "the commits that it would push have changed",
}
_UNREADABLE = "(cannot be read; run `gateseal verify`)"


def as_data(record: Record) -> dict[str, Any]:
    body = record.read_body()
    try:
        detail = None if record.detail is None else record.read_detail()
    except VerificationError:
        detail = {"summary": _UNREADABLE}
    return {
        "seq": body.seq,
        "time": body.time,
        "kind": body.kind,
        "data": body.data,
        "detail": detail,
        "hash": record.hash,
    }


def headline(record: Record) -> tuple[str, str]:
    """A word for what happened, and a line about it."""
    try:
        word, text = _headline(record)
    except (GatesealError, ValueError, LookupError, TypeError, AttributeError):
        return record.read_body().kind, _UNREADABLE
    return str(word), text


def _headline(record: Record) -> tuple[str, str]:
    body, detail = record.read_body(), record.read_detail()
    data = body.data
    match body.kind:
        case "decided":
            return data["decision"], _action(detail.get("action")) + _grounds(data, detail)
        case "finished":
            return data["outcome"], _outcome(data, detail)
        case "undo":
            spans = (
                f"{first}-{last}" if last > first else str(first) for first, last in data["records"]
            )
            forced = ", by force" if "forced" in data else ""
            return "undo", f"{count_of(data['paths'], 'path')} of {', '.join(spans)}{forced}"
        case "undone":
            return data["outcome"], _outcome(data | {"decided": data["undo"]}, detail)
        case "ungated":
            return "ungated", f"{_action(detail.get('executed'))} ran without a decision"
        case "approved":
            return "approved", f"ticket {data['ticket']}, by {data['grant']['approver']}"
        case "rejected":
            message = f": {detail['message']}" if detail.get("message") else ""
            return "rejected", f"ticket {data['ticket']}{message}"
        case "waiver":
            words = (
                strictjson.loads(detail["terms"], "they")["words"] if detail else "(terms erased)"
            )
            return "waiver", f"{msgspec.convert(data['waiver'], Waiver).id}: {words}"
        case "revoked":
            return "revoked", f"waiver {data['waiver']}"
        case "withdrawn":
            return "withdrawn", f"ticket {data['ticket']}: {_WHY_WITHDRAWN[data['why']]}"
        case "lapsed":
            return "lapsed", f"an approval of {data['ticket']} failed the {data['check']} check"
        case "approver":
            trust = "" if "proof" in data else ", on trust"
            return "approver", f"{data['change']}{trust}: {detail.get('name', data['key'])}"
        case "policy":
            return "policy", f"{detail.get('name', '')} ({data['hash'][:12]})".lstrip()
        case "gap":
            return "gap", f"{data['why']}: {Gap.read(body).describe()}"
        case "opened":
            return "opened", f"ledger {body.ledger}"
    return body.kind, str(detail.get("summary") or summarise_input(data))


def _action(told: dict[str, Any] | None) -> str:
    if told is None:
        return "(detail erased)"
    if "tool" not in told:
        return "(input that could not be read)"
    return f"{told['tool']} {summarise_input(told['input'])}"


def _outcome(data: dict[str, Any], detail: dict[str, Any]) -> str:
    text = f"outcome of {data['decided']}"
    if "changes" in data:
        text += f", {count_of(data['changes'], 'change')}"
    if "input_changed" in data:
        text += f", BUT RAN {_action(detail.get('executed'))}"
    remark = detail.get("error") or detail.get("summary")
    return f"{text}: {remark}" if remark else text


def _grounds(data: dict[str, Any], detail: dict[str, Any]) -> str:
    if "approved" in data:
        return f"  [approved in {data['approved']}]"
    if "waivers" in data:
        return f"  [waiver {', '.join(data['waivers'])}]"
    if "part_of" in data:
        return f"  [part of {data['part_of']}]"
    if "pass" in data:
        return f"  [pass from {data['pass']}]"
    if data["decision"] == "allow":
        return ""
    ticket = [f"ticket {data['ticket']}"] if "ticket" in data else []
    grounds = f"  [{', '.join([*data['rules'], *ticket])}]"
    if "gateseal.fault" in data["rules"] and detail.get("reasons"):
        return f"{grounds} {detail['reasons'][0]['message']}"
    return grounds
