"""A witness answers any bytes, and cosigns only what the log signed and what continues its past."""

import functools
import io
from types import SimpleNamespace

from fuzz.edits import Edits, new_folder, scripts
from gateseal.evidence.witness.protocol import Submission, monitoring_path
from gateseal.evidence.witness.server import Cosigner, Handler
from gateseal.keys import SigningKey
from gateseal.ledger import merkle
from gateseal.ledger.checkpoints import SUFFIX, Checkpoint
from gateseal.ledger.notes import LOG, Note, NoteKey

KEY, ORIGIN = SigningKey(b"\x55" * 32), "gateseal/log"
LEAVES = [merkle.leaf_hash(bytes([number])) for number in range(11)]
KNOWN = 5


def root_of(start, end):
    tree = merkle.Frontier()
    for leaf in LEAVES[start:end]:
        tree.append(leaf)
    return tree.root()


def subtree(level, index):
    return root_of(index << level, (index + 1) << level)


def signed(text):
    note = Note(text)
    return note.adding(note.sign(ORIGIN, KEY))


def text_at(size):
    return Checkpoint(ORIGIN, size, root_of(0, size)).as_note().text


def posted(body):
    return b"POST /add-checkpoint HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


@functools.cache
def witness():
    cosigner = Cosigner(folder := new_folder(), [NoteKey(ORIGIN, LOG, KEY.public)])
    assert cosigner.add(bytes(Submission(0, [], signed(text_at(KNOWN))))).status == 200
    [file] = folder.glob(f"*{SUFFIX}")
    return cosigner, file, file.read_bytes()


def answer_to(request):
    """The real handler, on a connection that is only memory."""
    sent = io.BytesIO()
    connection = SimpleNamespace(
        settimeout=lambda _: None, makefile=lambda *_: io.BytesIO(request), sendall=sent.write
    )
    Handler(connection, ("", 0), SimpleNamespace(cosigner=witness()[0], report=lambda _: None))
    return sent.getvalue()


def seeds():
    return scripts(4, each=4)


def feed(data):
    edits, (_, file, known) = Edits(data), witness()
    file.write_bytes(known)
    where = edits.pick(["body", "request", "signed text", "monitoring"])
    size = len(LEAVES) - edits.below(len(LEAVES))
    text = text_at(size)
    if where == "signed text":
        text = edits.to_bytes(text.encode()).decode(errors="replace")
    proof = merkle.prove_consistency(subtree, KNOWN, size) if size >= KNOWN else []
    body = bytes(Submission(KNOWN, proof, signed(text)))
    request = posted(edits.to_bytes(body) if where == "body" else body)
    if where == "monitoring":
        request = f"GET {monitoring_path(ORIGIN)} HTTP/1.1\r\n\r\n".encode()

    answer = answer_to(edits.to_bytes(request) if where in ("request", "monitoring") else request)

    assert answer.startswith(b"HTTP/1.0 200") or len(data) > 1
    assert not answer.startswith(b"HTTP/1.0 500")
    if file.read_bytes() != known:
        kept = Note.parse(file.read_bytes().decode())
        claim = Checkpoint.open(kept, NoteKey(ORIGIN, LOG, KEY.public))
        assert (kept.text, kept.signatures[0]) == (text, signed(text).signatures[0])
        assert claim.root == root_of(0, size) and claim.size >= KNOWN
