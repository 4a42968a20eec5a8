"""Having undo keep what a call may change. For a call that only reads, none of undo is loaded."""

from typing import TYPE_CHECKING

from gateseal.action import RUN_TOOL
from gateseal.effects import Surroundings
from gateseal.errors import GatesealError, HomeError
from gateseal.home import Home
from gateseal.ledger.details import labels_of
from gateseal.policy import Policy, Ruling

if TYPE_CHECKING:
    from gateseal.action import Action
    from gateseal.undo.journal import Changed
    from gateseal.undo.needs import Needs


class NotKept(Exception):
    """The call is about to be released, and has to be kept first. Nothing has been sealed."""


class KeepingFailed(GatesealError):
    """Unlike a `HomeError`, it leaves the ledger able to seal the refusal."""


class Keeping:
    """What one try at a call needs to have kept, and whether that has been done."""

    def __init__(
        self, policy: Policy, ruling: Ruling, surroundings: Surroundings, hosted: bool
    ) -> None:
        self.effects = effects = ruling.effects
        """As they are to be judged: some say whether what they destroy can be kept."""
        self._needs: Needs | None = None
        self.is_done = False
        settings = policy.settings.undo
        thorough = hosted or settings.projects_for_programs
        is_needed = any(each.may_change_files and (thorough or each.path) for each in effects)
        if is_needed and settings.enabled and not _is_denied_anyway(ruling):
            from gateseal.undo import needs

            found = needs.Needs(effects, surroundings, settings, thorough=thorough)
            self.effects, self._needs = tuple(found.effects), None if found.is_empty else found

    @property
    def is_owed(self) -> bool:
        return self._needs is not None and not self.is_done

    def keep(self, home: Home, action: "Action", cycle: int | None) -> None:
        """This is slow, so it belongs outside the store's lock."""
        if self._needs is not None:
            from gateseal.undo.journal import Journal

            try:
                Journal(home).keep(self._needs, _session(action), cycle)
            except (HomeError, OSError) as error:
                raise _refusal(error) from None
            self.is_done = True

    def begin(self, home: Home, action: "Action", seq: int, cycle: int | None) -> None:
        """From now until its outcome, what changes in those places is pinned on release `seq`."""
        if self._needs is not None:
            from gateseal.undo.journal import Journal

            is_cycle = action.tool == RUN_TOOL and cycle is None
            try:
                Journal(home).begin(
                    seq,
                    "cycle" if is_cycle else "call",
                    self._needs,
                    _session(action),
                    seq if is_cycle else cycle,
                )
            except (HomeError, OSError) as error:
                raise _refusal(error) from None


def changes_of(home: Home, seq: int) -> "Changed | None":
    """An outcome is sealed even if looking fails. The next look then finds what this missed."""
    from gateseal.undo.journal import Journal

    try:
        return Journal(home).end(seq)
    except (HomeError, OSError):
        return None


def _is_denied_anyway(ruling: Ruling) -> bool:
    """Then nobody should wait while all that `rm -rf /usr` would delete is measured."""
    reasons = ruling.deciding_reasons if ruling.decision == "deny" else ()
    return any("git.discard" not in reason.effect.risks for reason in reasons)


def _session(action: "Action") -> str:
    return labels_of(action).session or ""


def _refusal(error: Exception) -> KeepingFailed:
    return KeepingFailed(
        f"What this may change could not be kept for undo. {error} "
        "To go on without undo, set enabled = false under [undo] in the policy."
    )
