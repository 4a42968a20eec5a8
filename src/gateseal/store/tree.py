"""The Merkle tree over a store's records, kept a block at a time.

Only subtrees of a whole block and above are stored; a smaller one is hashed again when it is
needed. Stored hashes are believed only through the tip, which the record key signs after each
block. So whoever can write to the database still cannot get a root of their choosing signed.

Archived records leave their leaves behind, so that any two checkpoints can still be compared.
"""

from collections.abc import Callable

from msgspec import Struct

from gateseal.errors import VerificationError
from gateseal.keys import SigningKey
from gateseal.ledger import merkle
from gateseal.ledger.gaps import Gap, Gaps
from gateseal.ledger.records import Body, Record
from gateseal.store.base import Store
from gateseal.store.rows import BLOCK, BLOCK_LEVEL, Selection
from gateseal.store.working import DamagedState, Topic
from gateseal.text import sha256


class _Tip(Struct, frozen=True):
    size: int
    head: str
    signature: bytes


_TIP = Topic("tree", _Tip)
_LEAVES = -1
"""The level under which a block's leaves are stored, one after another."""
_HASH_BYTES = 32


class Tree:
    def __init__(self, store: Store, ledger: str) -> None:
        self._store = store
        self._ledger = ledger
        self._leaves: dict[int, list[bytes]] = {}
        self._blocks_with_gaps: set[int] = set()

    def subtree(self, level: int, index: int) -> bytes:
        """Unchecked, so check whatever is built from it against a root that `grow` gave."""
        block, offset = divmod(index << level, BLOCK)
        leaves = self._leaves_of(block) if level < BLOCK_LEVEL else []
        may_be_kept = not leaves or block in self._blocks_with_gaps
        if may_be_kept and (kept := self._store.subtree(level, index)):
            return kept
        if level == 0:
            return leaves[offset]
        return merkle.node_hash(*(self.subtree(level - 1, 2 * index + side) for side in (0, 1)))

    def frontier(self, size: int) -> merkle.Frontier:
        """The tree of the first `size` records. Unchecked too."""
        levels = [level for level in range(63, -1, -1) if size >> level & 1]
        return merkle.Frontier(size, [self.subtree(level, (size >> level) - 1) for level in levels])

    def leaves(self, first: int, last: int) -> list[bytes]:
        """Unchecked too."""
        blocks = range(first // BLOCK, last // BLOCK + 1)
        found = [leaf for block in blocks for leaf in self.leaves_in(block)]
        return found[first % BLOCK :][: last + 1 - first]

    def leaves_in(self, block: int) -> list[bytes]:
        leaves = self._leaves_of(block)
        del self._leaves[block]
        return leaves

    def keep_leaves(self, block: int, leaves: list[bytes]) -> None:
        """Before any of its records is archived. This belongs in a transaction."""
        self._store.put_subtree(_LEAVES, block, b"".join(leaves))

    def grow(
        self,
        key: SigningKey,
        size: int,
        head: str | None,
        successor: SigningKey,
        open: Callable[[Record], Body],
    ) -> bytes:
        """Follow the links from the tip to a head that is trusted, and return the root there.

        `successor` signs the new tip. This belongs in a transaction, which must not outlive a
        `VerificationError` from it. `open` checks a record's signature.
        """
        tree, reached = self._vouched_for(key, size)
        if key is not successor and reached:
            self._sign_tip(successor, tree, reached)
        gaps, last = None, None
        for record in self._store.records(Selection(start=tree.size, end=size, details=False)):
            body = record.read_body()
            if body.seq > tree.size:
                # No link crosses a gap, so what comes before it needs a signature of its own.
                if last:
                    open(last)
                listed = self._store.records(Selection(kind="gap", details=False))
                gaps = gaps or Gaps((Gap.read(open(each)) for each in listed), self.leaves)
                for level, hash in gaps.subtrees(tree.size, body.seq):
                    self._keep(tree, level, tree.append(hash, level), level)
            elif body.previous != reached:
                raise VerificationError(f"record {tree.size} does not link to the one before it")
            canonical, last = record.canonical.encode(), record
            reached = sha256(canonical)
            completed = tree.append(merkle.leaf_hash(canonical))
            if tree.size % BLOCK == 0:
                self._keep(tree, 0, completed, BLOCK_LEVEL)
                self._sign_tip(successor, tree, reached)
        if (tree.size, reached) != (size, head):
            raise VerificationError("its records do not lead to its head")
        return tree.root()

    def _keep(self, tree: merkle.Frontier, first: int, completed: list[bytes], lowest: int) -> None:
        for level, hash in enumerate(completed, first):
            if level >= lowest:
                self._store.put_subtree(level, (tree.size >> level) - 1, hash)

    def _vouched_for(self, key: SigningKey, at_most: int) -> tuple[merkle.Frontier, str | None]:
        """The tree at the tip. If that does not hold, an empty one, and all is hashed again."""
        try:
            tip = self._store.recall(_TIP, "tip", now=0)
            if tip and 0 < tip.size <= at_most:
                tree = self.frontier(tip.size)
                key.public.verify(self._statement(tree, tip.head), tip.signature)
                return tree, tip.head
        except (DamagedState, VerificationError):
            pass
        return merkle.Frontier(), None

    def _sign_tip(self, key: SigningKey, tree: merkle.Frontier, head: str) -> None:
        tip = _Tip(tree.size, head, key.sign(self._statement(tree, head)))
        self._store.remember(_TIP, "tip", tip)

    def _statement(self, tree: merkle.Frontier, head: str) -> bytes:
        edge = ",".join(each.hex() for each in tree.edge)
        return f"gateseal.tree/1 {self._ledger} {tree.size} {head} {edge}".encode()

    def _leaves_of(self, block: int) -> list[bytes]:
        if block not in self._leaves:
            wanted = Selection(start=block * BLOCK, end=(block + 1) * BLOCK, details=False)
            kept = self._store.subtree(_LEAVES, block) or b""
            leaves = [kept[at : at + _HASH_BYTES] for at in range(0, len(kept), _HASH_BYTES)]
            present = {
                record.read_body().seq % BLOCK: merkle.leaf_hash(record.canonical.encode())
                for record in self._store.records(wanted)
            }
            leaves += [merkle.blank_subtree(0)] * (BLOCK - len(leaves))
            self._leaves[block] = [present.get(place, leaf) for place, leaf in enumerate(leaves)]
            if len(present) < BLOCK:
                self._blocks_with_gaps.add(block)
        return self._leaves[block]


def forget_tree(store: Store) -> None:
    """All but the archived leaves, so that the rest is hashed again from the records."""
    store.forget_all(_TIP)
    store.drop_subtrees()
