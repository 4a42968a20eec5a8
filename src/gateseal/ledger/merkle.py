"""The Merkle tree of RFC 6962, with the proofs of RFC 9162, section 2.1.

A tree is read through one function, which gives the hash of a whole subtree: the `index`th of
those with `2**level` leaves. Where those hashes are kept is the caller's business.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256

from gateseal.errors import VerificationError

Subtrees = Callable[[int, int], bytes]

EMPTY_ROOT = sha256().digest()


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


@cache
def blank_subtree(level: int) -> bytes:
    """Of empty leaves, which stand for lost records."""
    return node_hash(*[blank_subtree(level - 1)] * 2) if level else leaf_hash(b"")


def level_at(start: int, end: int) -> int:
    """Of the largest whole subtree that begins at leaf `start`, and stops before `end`."""
    fitting = (end - start).bit_length() - 1
    return min(fitting, (start & -start).bit_length() - 1) if start else fitting


class Stretch:
    """A run of leaves from anywhere in a tree, as the fewest whole subtrees, with their levels."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.subtrees: list[tuple[int, bytes]] = []

    def append(self, leaf: bytes) -> None:
        level, subtrees = 0, self.subtrees
        while self.end >> level & 1 and subtrees and subtrees[-1][0] == level:
            level, leaf = level + 1, node_hash(subtrees.pop()[1], leaf)
        subtrees.append((level, leaf))
        self.end += 1


class Frontier:
    """The right edge of a tree, which is all it takes to add leaves and to give the root."""

    def __init__(self, size: int = 0, edge: Sequence[bytes] = ()) -> None:
        self.size = size
        self.edge = list(edge)

    def append(self, hash: bytes, level: int = 0) -> list[bytes]:
        """Add a leaf or a whole subtree. Returns those that it completes, from itself up."""
        completed, filled = [hash], self.size >> level
        while filled & 1:
            completed.append(node_hash(self.edge.pop(), completed[-1]))
            filled >>= 1
        self.edge.append(completed[-1])
        self.size += 1 << level
        return completed

    def with_subtrees(self, subtrees: Iterable[tuple[int, bytes]]) -> "Frontier":
        longer = Frontier(self.size, self.edge)
        for level, hash in subtrees:
            longer.append(hash, level)
        return longer

    def root(self) -> bytes:
        root = self.edge[-1] if self.edge else EMPTY_ROOT
        for left in reversed(self.edge[:-1]):
            root = node_hash(left, root)
        return root


def root_of(leaves: Iterable[bytes]) -> bytes:
    return Frontier().with_subtrees((0, leaf) for leaf in leaves).root()


def prove_inclusion(subtrees: Subtrees, index: int, size: int) -> list[bytes]:
    proof, start, end = [], 0, size
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            proof.append(_span(subtrees, middle, end))
            end = middle
        else:
            proof.append(_span(subtrees, start, middle))
            start = middle
    return proof[::-1]


def prove_consistency(subtrees: Subtrees, old_size: int, size: int) -> list[bytes]:
    if old_size == 0:
        return []
    proof, start, end = [], 0, size
    while end > old_size:
        middle = _split(start, end)
        if old_size <= middle:
            proof.append(_span(subtrees, middle, end))
            end = middle
        else:
            proof.append(_span(subtrees, start, middle))
            start = middle
    if start:  # otherwise it is the old root, which the verifier has
        proof.append(_span(subtrees, start, end))
    return proof[::-1]


def check_inclusion(
    leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    """`size` and `root` must come from a verified checkpoint."""
    if not 0 <= index < size:
        raise VerificationError("it lies outside the checkpoint's tree")
    reached = leaf
    for sibling, is_left in _siblings(index, size - 1, proof):
        reached = node_hash(sibling, reached) if is_left else node_hash(reached, sibling)
    if reached != root:
        raise VerificationError("its inclusion proof does not lead to the checkpoint's root")


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    """That the old tree is the start of the new one."""
    if old_size > size:
        raise VerificationError("the tree has shrunk")
    if old_size in (0, size):
        if proof or (size == 0 and root != EMPTY_ROOT) or (old_size == size and old_root != root):
            raise VerificationError("the trees do not agree, or the proof should be empty")
        return
    if not proof:
        raise VerificationError("the consistency proof is missing")
    index, last = old_size - 1, size - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    first, *rest = proof if index else [old_root, *proof]
    old = new = first
    for sibling, is_left in _siblings(index, last, rest):
        if is_left:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, root):
        raise VerificationError("the newer tree does not begin with the older one")


def _siblings(index: int, last: int, proof: Sequence[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each hash of a proof, and whether it stands to the left."""
    for sibling in proof:
        if last == 0:
            raise VerificationError("the proof is too long")
        is_left = bool(index & 1) or index == last
        while is_left and not index & 1:
            index, last = index >> 1, last >> 1
        yield sibling, is_left
        index, last = index >> 1, last >> 1
    if last:
        raise VerificationError("the proof is too short")


def _span(subtrees: Subtrees, start: int, end: int) -> bytes:
    width = end - start
    if width & (width - 1) == 0:
        return subtrees(width.bit_length() - 1, start // width)
    middle = _split(start, end)
    return node_hash(_span(subtrees, start, middle), _span(subtrees, middle, end))


def _split(start: int, end: int) -> int:
    return start + (1 << ((end - start - 1).bit_length() - 1))
