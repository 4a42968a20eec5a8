"""Holds a ledger that is being verified to the checkpoints that were kept of it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.ledger import merkle
from gateseal.ledger.chain import Problem
from gateseal.ledger.checkpoints import Checkpoint, Quorum, files_in, none_in, read_note
from gateseal.ledger.gaps import Gaps, Leaves
from gateseal.ledger.notes import NoteKey
from gateseal.ledger.spans import Span, common, describe
from gateseal.text import count_of


class Anchors(Struct, frozen=True):
    """Checkpoints from outside, as files or folders of them, and who must have cosigned one."""

    paths: Sequence[Path] = ()
    quorum: Quorum = Quorum()
    own: Path | None = None
    """The gate's own last checkpoint. It can convict a ledger, but it anchors nothing."""
    leaves: Leaves | None = None
    """For a checkpoint that ends among archived records."""


class AnchorCheck:
    def __init__(self, anchors: Anchors, log: NoteKey) -> None:
        self.problems: list[Problem] = []
        self._anchors = anchors
        self.unchecked = 0
        """How many checkpoints end among archived records, where there is no root to compare."""
        self._stretches = deque([merkle.Stretch(0)])
        self._reached: dict[int, list[tuple[int, bytes]]] = {}
        """At each checkpoint's size, the subtrees of the stretch that it ends in."""
        self._roots: dict[int, set[bytes]] = defaultdict(set)
        self._cosigners: dict[int, set[NoteKey]] = {}
        try:
            for path in self._files(log):
                self._take(path, log)
        except (VerificationError, InputError) as error:
            self.problems.append(Problem(None, str(error)))
        self.size = max(self._roots, default=0)
        """Records from here on need not be shown to `follow`."""

    def follow(self, seq: int, canonical: str) -> None:
        if self._stretches[-1].end != seq:
            self._stretches.append(merkle.Stretch(seq))
        stretch = self._stretches[-1]
        stretch.append(merkle.leaf_hash(canonical.encode()))
        if stretch.end in self._roots:
            self._reached[stretch.end] = stretch.subtrees.copy()

    def conclude(self, size: int, gaps: Gaps, lost: list[Span]) -> tuple[int, list[str]]:
        """How many records are anchored, and which witnesses say so."""
        quorum = self._anchors.quorum
        if reason := self._contradiction(size, gaps, lost):
            self.problems.append(Problem(None, reason))
        if size < self.size:
            reason = f"it was cut: a checkpoint has {self.size:,} records, and it has {size:,}"
            self.problems.append(Problem(size, reason))
        if self.problems or not (self._anchors.paths or quorum.needed):
            return 0, []
        # Whoever cosigned a larger tree of this same history has cosigned each smaller one.
        cosigners: dict[bytes, str] = {}
        for size in sorted(self._cosigners, reverse=True):
            cosigners |= {key.public.raw: key.name for key in self._cosigners[size]}
            if len(cosigners) >= quorum.needed:
                return size, sorted(cosigners.values())
        advice = "" if self._anchors.paths else ". Give one with --checkpoint"
        self.problems.append(Problem(None, quorum.shortfall(len(cosigners)) + advice))
        return 0, []

    def _contradiction(self, size: int, gaps: Gaps, lost: list[Span]) -> str | None:
        agreed, latest = 0, max(self._cosigners, default=0)
        for reached, root in self._roots_up_to(size, gaps):
            checkpoint = f"the checkpoint of {count_of(reached, 'record')}"
            if self._roots[reached] == {root}:
                agreed = reached
            elif gone := common(lost, [(0, reached - 1)]):
                return f"it parts from {checkpoint}, and has lost {describe(gone)} of those"
            elif root is not None:
                return (
                    f"it was rewritten: somewhere in records {agreed} to {reached - 1}, "
                    f"it parts from {checkpoint}"
                )
            elif reached == latest:
                return f"{checkpoint} needs records that are not here. Give them with --archive"
            else:
                self.unchecked += self._cosigners.pop(reached, None) is not None
        return None

    def _roots_up_to(self, size: int, gaps: Gaps) -> Iterator[tuple[int, bytes | None]]:
        """The hashes of absent records are known only at the end, so the roots are made here."""
        tree, stretches = merkle.Frontier(), self._stretches
        for wanted in sorted(each for each in self._roots if each <= size):
            try:
                while stretches and stretches[0].start < wanted:
                    tree = tree.with_subtrees(gaps.subtrees(tree.size, stretches[0].start))
                    if stretches[0].end >= wanted:
                        break
                    tree = tree.with_subtrees(stretches.popleft().subtrees)
                rest = self._reached.get(wanted) or gaps.subtrees(tree.size, wanted)
                yield wanted, tree.with_subtrees(rest).root()
            except VerificationError:
                yield wanted, None

    def _files(self, log: NoteKey) -> Iterator[Path]:
        for path in self._anchors.paths:
            if not path.is_dir():
                yield path
            elif files := files_in(path, log.name):
                yield from files
            else:
                raise none_in(path, log.name)
        if self._anchors.own:
            yield self._anchors.own

    def _take(self, path: Path, log: NoteKey) -> None:
        note = read_note(path)
        try:
            checkpoint = Checkpoint.open(note, log)
            cosigners = note.signed_by(self._anchors.quorum.witnesses)
            if checkpoint.size == 0:
                raise VerificationError("it is of an empty tree")
        except VerificationError as error:
            raise VerificationError(f"the checkpoint {path} does not count: {error}") from None
        self._roots[checkpoint.size].add(checkpoint.root)
        if path is not self._anchors.own:
            self._cosigners.setdefault(checkpoint.size, set()).update(cosigners)
