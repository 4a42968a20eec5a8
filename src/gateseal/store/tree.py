"""The Merkle tree over a store's records, kept a block at a time.

Only subtrees of a whole block and above are stored; a smaller one is hashed again when it is
needed. Stored hashes are believed only through the tip, which the record key signs after each
block. So whoever can write to the database still cannot get a root of their choosing signed.
"""

from msgspec import Struct

from gateseal.errors import VerificationError
from gateseal.keys import SigningKey
from gateseal.ledger import merkle
from gateseal.store.base import Store
from gateseal.store.rows import BLOCK, BLOCK_LEVEL, Selection
from gateseal.store.working import DamagedState, Topic
from gateseal.text import sha256


class _Tip(Struct, frozen=True):
    size: int
    head: str
    signature: bytes


_TIP = Topic("tree", _Tip)


class Tree:
    def __init__(self, store: Store, ledger: str) -> None:
        self._store = store
        self._ledger = ledger
        self._leaves: dict[int, list[bytes]] = {}

    def subtree(self, level: int, index: int) -> bytes:
        """Unchecked, so check whatever is built from it against a root that `grow` gave."""
        if level >= BLOCK_LEVEL:
            return self._store.subtree(level, index) or b""
        block, offset = divmod(index << level, BLOCK)
        part = merkle.Frontier()
        for leaf in self._leaves_of(block)[offset : offset + (1 << level)]:
            part.append(leaf)
        return part.root()

    def grow(self, key: SigningKey, size: int, head: str | None, successor: SigningKey) -> bytes:
        """Follow the links from the tip to a head that is trusted, and return the root there.

        `successor` signs the new tip. This belongs in a transaction, which must not outlive a
        `VerificationError` from it.
        """
        tree, reached = self._vouched_for(key, size)
        if key is not successor and reached:
            self._sign_tip(successor, tree, reached)
        for record in self._store.records(Selection(start=tree.size, end=size, details=False)):
            if record.read_body().previous != reached:
                raise VerificationError(f"record {tree.size} does not link to the one before it")
            canonical = record.canonical.encode()
            reached = sha256(canonical)
            completed = tree.append(merkle.leaf_hash(canonical))
            if tree.size % BLOCK == 0:
                for level in range(BLOCK_LEVEL, len(completed)):
                    self._store.put_subtree(level, (tree.size >> level) - 1, completed[level])
                self._sign_tip(successor, tree, reached)
        if (tree.size, reached) != (size, head):
            raise VerificationError("its records do not lead to its head")
        return tree.root()

    def _vouched_for(self, key: SigningKey, at_most: int) -> tuple[merkle.Frontier, str | None]:
        """The tree at the tip. If that does not hold, an empty one, and all is hashed again."""
        try:
            tip = self._store.recall(_TIP, "tip", now=0)
            if tip and 0 < tip.size <= at_most:
                levels = [level for level in range(63, -1, -1) if tip.size >> level & 1]
                edge = [self.subtree(level, (tip.size >> level) - 1) for level in levels]
                tree = merkle.Frontier(tip.size, edge)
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
            self._leaves[block] = [
                merkle.leaf_hash(record.canonical.encode())
                for record in self._store.records(wanted)
            ]
        return self._leaves[block]
