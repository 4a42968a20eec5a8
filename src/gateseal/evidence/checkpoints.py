"""Signs checkpoints of a home's ledger, and proves records against them."""

from gateseal.errors import HomeError, InputError, VerificationError
from gateseal.files import write_atomically
from gateseal.home import Home
from gateseal.keys import custody
from gateseal.ledger import merkle
from gateseal.ledger.checkpoints import Checkpoint, read_note
from gateseal.ledger.notes import Note, to_base64
from gateseal.ledger.proofs import Included, Proof
from gateseal.ledger.records import Record
from gateseal.store.connection import RECOVER
from gateseal.store.tree import Tree
from gateseal.store.writer import tampered


def sign_checkpoint(home: Home) -> Note:
    """A checkpoint of every record so far, which never contradicts one signed before.

    The last one is kept outside the database, so that an older copy of that is found out.
    """
    key = custody.load_key(home.checkpoint_key_file)
    with home.writer.entry() as entry:
        log = home.writer.lineage().log
        if key.public != log.public:
            raise HomeError(
                f"{home.checkpoint_key_file} is not this ledger's checkpoint key. "
                "Restore it from a backup."
            )
        checkpoint = Checkpoint(log.name, entry.head.size, entry.root())
        if home.last_checkpoint_file.exists():
            try:
                last = Checkpoint.open(read_note(home.last_checkpoint_file), log)
                require_growth(home, last, checkpoint)
            except VerificationError as error:
                raise VerificationError(
                    f"No checkpoint was signed, since the ledger does not continue the last one, "
                    f"{home.last_checkpoint_file}: {error}. `gateseal verify` says more. {RECOVER}"
                ) from None
        note = checkpoint.as_note()
        note = note.adding(note.sign(log.name, key))
        write_atomically(home.last_checkpoint_file, str(note).encode())
    return note


def consistency_proof(home: Home, old_size: int, size: int) -> list[bytes]:
    return merkle.prove_consistency(Tree(home.store, home.ledger).subtree, old_size, size)


def require_growth(home: Home, old: Checkpoint, new: Checkpoint) -> None:
    if old.size > new.size:
        raise VerificationError(f"that has {old.size:,} records, and the ledger {new.size:,}")
    proof = consistency_proof(home, old.size, new.size)
    merkle.check_consistency(old.size, old.root, new.size, new.root, proof)


def prove(
    home: Home, seq: int, note: Note, *, detail: bool = True, record: Record | None = None
) -> Proof:
    """`record` is for one that the store no longer holds."""
    lineage, tree = home.writer.lineage(), Tree(home.store, home.ledger)
    try:
        checkpoint = Checkpoint.open(note, lineage.log)
    except VerificationError as error:
        raise VerificationError(f"That checkpoint does not count: {error}.") from None
    if seq >= checkpoint.size:
        raise InputError(f"That checkpoint ends at record {checkpoint.size - 1}. Give a later one.")

    def included(seq: int, detail: bool, record: Record | None = None) -> Included:
        record = record or home.store.record(seq)
        if record is None:
            raise tampered(home.store, f"record {seq} is missing")
        home.writer.open(record)
        path = merkle.prove_inclusion(tree.subtree, seq, checkpoint.size)
        leaf = merkle.leaf_hash(record.canonical.encode())
        try:
            merkle.check_inclusion(leaf, seq, checkpoint.size, checkpoint.root, path)
        except VerificationError:
            raise VerificationError(
                "The ledger does not agree with the checkpoint. Run `gateseal verify`."
            ) from None
        return Included(record if detail else record.without_detail(), list(map(to_base64, path)))

    keys = [included(each, False) for each in (0, *lineage.rotations) if each < seq]
    return Proof("gateseal.proof/1", str(note), keys, included(seq, detail, record))
