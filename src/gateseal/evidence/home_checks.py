"""The checks of a home that `doctor` and `health` share.

They change nothing but the verified checkpoint, and only `check_custody` opens a key file.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateseal.errors import GatesealError, HomeError
from gateseal.evidence.recent import check_ledger
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.witness import Anchoring
from gateseal.files import MB, describe_size
from gateseal.home import Home
from gateseal.keys import custody
from gateseal.policy import Policy, PolicySource
from gateseal.policy.settings import UndoSettings
from gateseal.store.connection import RECOVER
from gateseal.store.rows import Selection
from gateseal.text import count_of
from gateseal.undo.copies import Copies

Status = Literal["ok", "warning", "problem"]

_LOW_SPACE = 100 * MB
_NO_SPACE = 1 * MB
_RESTORE = f"`gateseal verify` says more. {RECOVER}"


class Finding(Struct, frozen=True):
    """Anything that is not `ok` comes with a `fix`."""

    check: str
    status: Status
    message: str
    fix: str | None = None


def obstacle_to_writing(home: Home) -> Literal["read_only", "full"] | None:
    """What would keep a record out of a home that exists. Nothing is written to find out."""
    if not all(os.access(path, os.W_OK) for path in (home.path, *home.path.glob("*.db"))):
        return "read_only"
    disk = os.statvfs(home.path)
    is_out_of_inodes = disk.f_files and not disk.f_favail
    return "full" if is_out_of_inodes or disk.f_bavail * disk.f_frsize < _NO_SPACE else None


def check_home(home: Home) -> Finding:
    """The other checks need this one to have passed."""
    if not home.exists:
        return Finding("home", "problem", f"There is no home at {home.path}.", "Run: gateseal init")
    # This comes first, since a sound store can fail to open on a full disk.
    match obstacle_to_writing(home):
        case "read_only":
            message = f"{home.path} or its ledger is read-only, so every call is blocked."
            fix = "Make it writable: check its owner, its mode and how its disk is mounted."
            return Finding("home", "problem", message, fix)
        case "full":
            message = f"The disk that holds {home.path} is full, which blocks every call."
            fix = "Free some space. Leave the ledger's -wal file alone: it holds records."
            return Finding("home", "problem", message, fix)
    try:
        _ = home.store
    except HomeError as error:
        return Finding("home", "problem", str(error), "Mend what that names.")
    if (free := shutil.disk_usage(home.path).free) < _LOW_SPACE:
        message = (
            f"The disk has {describe_size(free)} left. Once it is full, every call is blocked."
        )
        return Finding("home", "warning", message, "Free some space.")
    return Finding("home", "ok", str(home.path))


def check_modes(home: Home) -> list[Finding]:
    keys = home.record_key_file.parent
    gate_keys = (home.record_key_file, home.checkpoint_key_file)
    private = dict.fromkeys((home.path, keys, *gate_keys, *sorted(keys.rglob("*"))))
    findings = [finding for path in private for finding in _exposure(path, 0o077, "reach")]
    for path in sorted(home.path.iterdir()):
        if path.is_file():
            findings += _exposure(path, 0o022, "change")
    return findings or [Finding("modes", "ok", "Only you can reach the home and its keys.")]


def check_custody(home: Home) -> Finding:
    """Loads the gate's two keys, as signing would."""
    try:
        with home.writer.entry():
            where = custody.read_key_file(home.record_key_file).custody
            custody.load_key(home.checkpoint_key_file)
    except (HomeError, OSError) as error:
        fix = "Mend what that names. Until the gate can sign, every call is blocked."
        return Finding("custody", "problem", str(error), fix)
    place = "the system keyring" if where == "keyring" else "files that your programs can read"
    return Finding("custody", "ok", f"The gate's keys match their DIDs, and are in {place}.")


def check_policy(source: str | Path) -> tuple[Finding, Policy | None]:
    try:
        policy = PolicySource(source).current()
    except GatesealError as error:
        fix = "Mend it, and check it with `gateseal policy validate`. Until then, all is blocked."
        return Finding("policy", "problem", str(error), fix), None
    rules = count_of(len(policy.rules), "rule")
    return Finding("policy", "ok", f"{policy.name}: {rules} ({policy.hash[:12]})"), policy


def check_head(home: Home) -> Finding:
    """The last record alone, so it takes the same time however long the ledger is."""
    try:
        if (head := home.store.head()) is None:
            return Finding("ledger", "problem", "The ledger has no records.", _RESTORE)
        records = count_of(home.writer.open(head).seq + 1, "record")
    except GatesealError as error:
        return Finding("ledger", "problem", str(error), _RESTORE)
    return Finding("ledger", "ok", f"{records}, up to the signed head {head.hash[:12]}.")


def check_chain(home: Home) -> Finding:
    """Every record since the last verified checkpoint."""
    result, resting = check_ledger(home, Requirements())
    if problems := result.problems:
        reason = problems[0].reason.removesuffix(RECOVER).rstrip(". ")
        return Finding("ledger", "problem", f"It fails{problems[0].place}: {reason}.", _RESTORE)
    found = check_head(home)
    notes = [*(gap.notice() for gap in result.gaps), *([str(resting)] if resting else [])]
    return replace(found, message="\n".join([found.message, *notes]))


def check_approvers(home: Home) -> list[Finding]:
    try:
        enrolled = home.roster().approvers
        changes = [
            home.writer.open(each) for each in home.store.records(Selection(kind="approver"))
        ]
    except GatesealError as error:
        return [Finding("approvers", "problem", str(error), _RESTORE)]
    if not enrolled:
        message = "Nobody can approve yet, and whoever enrols first will be trusted."
        fix = "In your own terminal, run: gateseal approver add NAME"
        return [Finding("approvers", "warning", message, fix)]
    findings = [Finding("approvers", "ok", f"{count_of(len(enrolled), 'approver')} enrolled.")]
    for body in changes:
        told = f"{body.data['key']} (record {body.seq}, {body.time})"
        if body.data["change"] == "reset":
            message = f"The approvers were reset, and nobody signed for {told}."
            fix = "If that was not you, run `gateseal approver reset`, and review `gateseal log`."
            findings.append(Finding("approvers", "warning", message, fix))
        elif "signer" not in body.data:
            findings.append(Finding("approvers", "ok", f"The first was enrolled on trust: {told}."))
    return findings


def check_anchors(anchoring: Anchoring) -> Iterator[Finding]:
    for each in anchoring.destinations:
        if each.conflict:
            message = f"The ledger contradicts what {each.name} holds: {each.problem}"
            fix = "Verify against that checkpoint with `gateseal verify --checkpoint FILE`."
            yield Finding("anchors", "problem", message, fix)
        elif each.problem or not each.records:
            message = f"{each.name}: {each.problem or 'no checkpoint has reached it yet.'}"
            yield Finding("anchors", "warning", message, "Run: gateseal witness push")
        if each.records and not each.conflict:
            message = f"{each.name} holds {each.records:,} of {anchoring.records:,} records."
            yield Finding("anchors", "ok", message)


def _exposure(path: Path, forbidden: int, verb: str) -> Iterator[Finding]:
    quoted = shlex.quote(str(path))
    try:
        status = path.stat()
    except OSError as error:
        yield Finding("modes", "problem", f"{path}: {error.strerror}.", "Restore it from a backup.")
        return
    if status.st_uid != os.geteuid():
        message = f"{path} belongs to another user."
        yield Finding("modes", "problem", message, f"Run: sudo chown {os.geteuid()} {quoted}")
    elif status.st_mode & forbidden:
        message = f"Other users can {verb} {path} (mode {status.st_mode & 0o777:o})."
        fix = f"Run: chmod {700 if path.is_dir() else 600} {quoted}"
        yield Finding("modes", "problem", message, fix)


def check_undo(home: Home, settings: UndoSettings) -> Finding:
    if not settings.enabled:
        return Finding("undo", "ok", "The policy has switched it off, so nothing is kept.")
    copies = Copies(home.undo_folder)
    limits = f"{settings.store_megabytes:,} MB for {count_of(settings.days, 'day')}"
    if not home.undo_folder.exists():
        return Finding("undo", "ok", f"Nothing is kept yet. It may keep {limits}.")
    try:
        with copies.turn():
            actions, unkept = copies.counts()
            size, room = copies.size(), copies.room_on_disk()
    except HomeError as error:
        fix = f"Calls that change files are blocked. To start afresh, delete {home.undo_folder}."
        return Finding("undo", "problem", str(error), fix)
    state = f"It holds {describe_size(size)} for {count_of(actions, 'action')}, of {limits}."
    if room <= 0:
        return Finding(
            "undo", "problem", f"{state} The disk is too full for more.", "Free some space."
        )
    if unkept:
        message = f"{state} It has no copy of {count_of(unkept, 'file')}: too large, or unreadable."
        fix = "To keep more, raise file_megabytes and store_megabytes under [undo] in the policy."
        return Finding("undo", "warning", message, fix)
    return Finding("undo", "ok", state)
