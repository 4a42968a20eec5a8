"""Witnesses and folders, over loopback HTTP and through the policy."""

import json
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from gateseal import Gate
from gateseal.evidence.checkpoints import sign_checkpoint
from gateseal.evidence.witness import anchoring_status
from gateseal.evidence.witness.delivery import deliver
from gateseal.evidence.witness.protocol import Submission
from gateseal.evidence.witness.server import Cosigner, WitnessServer
from gateseal.keys import SigningKey
from gateseal.ledger.checkpoints import Checkpoint
from gateseal.ledger.notes import LOG, WITNESS, NoteKey
from gateseal.policy.settings import AnchorSettings, WitnessSettings
from support import GATESEAL, Cli, forks
from support.ledgers import cut, grow, new_home, save

STRANGER = str(NoteKey("stranger", WITNESS, SigningKey.generate().public))


@pytest.fixture
def home():
    return new_home(5)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(server):
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_address[1]}"

        yield serve


@pytest.fixture
def start_witness(home, serve, tmp_path):
    def start(name="witness"):
        cosigner = Cosigner(tmp_path / name, [home.writer.lineage().log], name)
        return WitnessSettings(
            serve(WitnessServer(cosigner, "127.0.0.1", 0, print)), str(cosigner.key)
        )

    return start


@pytest.fixture
def silent():
    """A witness that takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield WitnessSettings(f"http://127.0.0.1:{listener.getsockname()[1]}", STRANGER)


def name_in_policy(home, *witnesses, folder=None):
    text = 'extends = "coding"\n[anchor]\nevery_seconds = 1\n'
    text += f'folder = "{folder}"\n' if folder else ""
    for each in witnesses:
        text += f'[[anchor.witnesses]]\nurl = "{each.url}"\nkey = "{each.key}"\n'
    home.policy_file.write_text(text)
    return AnchorSettings(witnesses, folder and str(folder), 1)


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_auditor_learns_from_the_witness_that_an_export_was_cut(cli, home, project):
    log = cli("key", "show", "--checkpoint").stdout.strip()
    command = [GATESEAL, "witness", "serve", "--log", log, "--port", "0", "--home", "w", "--json"]
    with forks.popen(command, stdout=subprocess.PIPE) as server:
        try:
            witness = WitnessSettings(**json.loads(server.stdout.readline()))
            name_in_policy(home, witness)
            assert cli.json("witness", "push")["anchored"] == 5
            grow(home, 300)
            assert cli.json("witness", "push")["anchored"] == 305
            cli("witness", "fetch", witness.url, "--out", "latest")
        finally:
            server.terminate()
    demands = ("--key", home.first_key.did, "--checkpoint", "latest", "--witness", witness.key)
    records = list(home.store.records())
    assert cli.json("verify", save(project / "whole", records), *demands)["anchored"] == 305
    cli("verify", save(project / "cut", records[:-1]), *demands, expect=1)
    [down] = cli.json("witness", "push", expect=1)["destinations"]
    assert (down["records"], down["conflict"]) == (305, False) and "reached" in down["problem"]


def test_a_quorum_counts_only_the_witnesses_that_the_verifier_names(cli, home, start_witness):
    first, second = start_witness("first"), start_witness("second")
    deliver(home, AnchorSettings((first, second)))
    cli("checkpoint", "--cosigned", "--out", "cosigned")
    grow(home, 2)
    cli("checkpoint", "--out", "bare")
    cli("prove", 3, "--out", "proof")
    three = [word for key in (first.key, second.key, STRANGER) for word in ("--witness", key)]
    both = ("--checkpoint", "cosigned", "--checkpoint", "bare")

    result = cli.json("verify", *both, *three, "--quorum", 2)
    assert (result["anchored"], result["witnesses"]) == (5, ["first", "second"])
    cli("verify", *both, *three, expect=1)
    cli("verify", "--checkpoint", "bare", *three, "--quorum", 1, expect=1)
    cli("verify", *three, "--quorum", 1, expect=1)
    cli("verify", *both, "--witness", first.key, "--witness", first.key, "--quorum", 2, expect=2)
    cli("verify", "proof", "--key", home.first_key.did, *three, "--quorum", 2)
    cli("verify", "proof", "--key", home.first_key.did, *three, "--quorum", 3, expect=1)


@pytest.mark.parametrize("regrown", [0, 2, 9])
def test_the_keys_holder_cannot_anchor_another_history(home, start_witness, tmp_path, regrown):
    settings = AnchorSettings((start_witness(),), str(tmp_path / "elsewhere"))
    deliver(home, settings)
    home = cut(home, 3)
    home.last_checkpoint_file.unlink()
    (home.anchors_folder / "status.json").unlink()
    grow(home, regrown)
    status = deliver(home, settings)
    assert [each.conflict for each in status.destinations] == [True, True]
    assert status.anchored == 0 and len(list((tmp_path / "elsewhere").iterdir())) == 1


def test_a_checkpoint_of_another_history_is_not_counted_as_an_anchor(home, start_witness):
    settings = AnchorSettings((start_witness(),))
    deliver(home, settings)
    home = cut(home, 3)
    home.last_checkpoint_file.unlink()
    grow(home, 9)
    status = deliver(home, settings)
    assert (status.destinations[0].conflict, status.anchored) == (True, 0)


def test_a_client_that_forgot_the_witnesss_size_is_told_it(home, start_witness):
    settings = AnchorSettings((start_witness(),))
    deliver(home, settings)
    (home.anchors_folder / "status.json").write_text("damaged")
    grow(home, 600)
    assert deliver(home, settings).anchored == 605


def test_hooks_that_end_at_once_still_get_every_record_anchored(cli, home, start_witness, tmp_path):
    settings = name_in_policy(home, start_witness(), folder=tmp_path / "elsewhere")
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path)}
    call |= {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    for number in range(3):
        Cli()("hook", "claude", input=json.dumps(call | {"tool_use_id": str(number)}))
    size = home.store.size()
    eventually(lambda: {d.records for d in anchoring_status(home, settings).destinations} == {size})
    assert cli.json("verify", "--checkpoint", tmp_path / "elsewhere")["anchored"] == size


def test_a_witness_that_hangs_holds_up_no_action_and_no_other_destination(home, silent, tmp_path):
    settings = name_in_policy(home, silent, folder=tmp_path / "elsewhere")
    gate = Gate()
    gate.enforce("Read", {"file_path": "a"})
    eventually(lambda: list(tmp_path.glob("elsewhere/*.checkpoint")))
    gate.enforce("Read", {"file_path": "b"})
    # Both were released while the first delivery was still waiting for its answer.
    assert anchoring_status(home, settings).destinations[0].problem is None


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, b""), (200, "\u2014 stranger AAAAAAA=\n".encode()), (200, b"x" * 2_000_000),
     (409, b"many"), (302, b""), (404, b""), (500, b"\xff")],
    ids=lambda value: repr(value)[:12],
)  # fmt: skip
def test_nothing_but_a_good_cosignature_counts(home, serve, status, body):
    class Liar(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    liar = WitnessSettings(serve(HTTPServer(("127.0.0.1", 0), Liar)), STRANGER)
    [outcome] = deliver(home, AnchorSettings((liar,))).destinations
    assert outcome.problem and (outcome.records, outcome.conflict) == (0, False)


def test_a_folder_that_is_absent_or_inside_the_home_anchors_nothing(home, tmp_path):
    for folder in (tmp_path / "unmounted" / "checkpoints", home.path / "checkpoints"):
        [outcome] = deliver(home, AnchorSettings(folder=str(folder))).destinations
        assert outcome.problem and not folder.exists()


def test_the_witness_refuses_what_the_protocol_says(home, start_witness, tmp_path):
    url, note = start_witness().url, sign_checkpoint(home)
    bare = Checkpoint.claimed_by(note).as_note()
    forged = bare.adding(bare.sign(f"gateseal/{home.ledger}", SigningKey.generate()))
    for body, status in (
        (b"\xff", 400),
        (b"old 00\n\n" + str(note).encode(), 400),
        (Submission(0, [], sign_checkpoint(new_home(path=tmp_path / "other"))), 404),
        (Submission(0, [], forged), 403),
        (Submission(6, [], note), 400),
        (Submission(2, [], note), 409),
        (Submission(0, [bytes(32)], note), 422),
        (Submission(0, [], note), 200),
    ):
        assert httpx.post(f"{url}/add-checkpoint", content=bytes(body)).status_code == status
    [state] = (tmp_path / "witness").glob("*.checkpoint")
    state.write_text("damaged")
    assert httpx.post(f"{url}/add-checkpoint", content=bytes(body)).status_code == 500


def test_of_racing_histories_the_witness_cosigns_one(tmp_path):
    key = SigningKey.generate()

    def submit(number):
        note = Checkpoint("log", 1, bytes([number]) * 32).as_note()
        submission = Submission(0, [], note.adding(note.sign("log", key)))
        return Cosigner(tmp_path, [NoteKey("log", LOG, key.public)]).add(bytes(submission)).status

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(submit, range(16))) == [200] + [409] * 15
