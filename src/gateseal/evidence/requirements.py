"""What the user trusts and expects. Evidence that cannot meet a requirement fails it."""

from collections.abc import Sequence

from msgspec import Struct

from gateseal.errors import InputError
from gateseal.keys import PublicKey
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.archives import Archive

_GATES_KEY = "A gate prints its own with `gateseal key show`."


class Requirements(Struct, frozen=True, kw_only=True):
    key: PublicKey | None = None
    approvers: frozenset[str] | None = None
    anchors: Anchors = Anchors()
    expected_head: str | None = None
    quick: bool = False
    archives: Sequence[Archive] = ()
    """To be checked together with the ledger."""

    def require_key(self, what: str, where: str = _GATES_KEY) -> PublicKey:
        if self.key is None:
            raise InputError(
                f"{what} cannot vouch for itself. Give --key, with its signer's key from a source "
                f"that you trust. {where}"
            )
        return self.key

    def open_ends(self) -> list[str]:
        """For the `not_proved` of a chain that has no checkpoints."""
        if self.expected_head:
            return []
        return ["that its tail was not cut off. Keep its head elsewhere, for --expected-head."]
