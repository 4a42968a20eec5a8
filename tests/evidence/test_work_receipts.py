import hashlib
import json
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pexpect
import pytest

from gateseal.errors import VerificationError
from gateseal.evidence.receipts import verify_receipt
from gateseal.evidence.receipts.identities import create_identity, load_identity
from gateseal.evidence.receipts.work import WorkReceipt
from gateseal.evidence.receipts.wrapper import canonical, wrap
from gateseal.home import Home
from gateseal.keys import SigningKey
from support import DATA, GATESEAL, Cli, forks, shared

ISSUER, PEER = SigningKey(b"\x11" * 32), SigningKey(b"\x22" * 32)
SAMPLES = DATA / "other-formats/safe-agent"


def git(*arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.check_output(["git", *who, *arguments], text=True).strip()


@pytest.fixture
def checkout(project):
    git("init", "-q")
    git("remote", "add", "origin", "git@github.com:example-org/widget.git")
    (project / "greeting").write_text("hello\n")
    git("add", ".")
    git("commit", "-qm", "Greet")
    on_hangup = signal.getsignal(signal.SIGHUP)  # the command replaces it, in this process
    yield project
    signal.signal(signal.SIGHUP, on_hangup)


@pytest.fixture
def receipt(user_home):
    return user_home / "receipt.json"


def work_in(text):
    return WorkReceipt.open(json.loads(text)).work


def ends(pid):
    """A killed process is gone only once the kernel has got round to it."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
    return False


def test_the_published_vector_is_reproduced_byte_for_byte():
    vector = shared("fixtures/safe-agent/work-upstream-valid.json").read_bytes().strip()
    work = work_in(vector)
    rerun = msgspec.structs.replace(work, completed_at="2026-09-04T12:01:02Z")

    assert canonical(WorkReceipt.sign(work, ISSUER).countersigned(rerun, PEER)) == vector


def test_a_receipt_holds_the_commit_and_the_hashes_of_the_output(checkout):
    cli = Cli()  # with a stdin of its own, which the command must not get
    (checkout / "below").mkdir()
    script = "cat greeting -; printf é >&2"
    done = cli("receipt", "work", "--", "sh", "-c", script, cwd=checkout / "below", input="typed")

    work = work_in(done.stdout)
    assert (work.repository, work.commit) == ("example-org/widget", git("rev-parse", "HEAD"))
    assert work.stdout_sha256 == hashlib.sha256(b"hello\n").hexdigest()
    assert (work.result, work.stdout_bytes, work.stderr_bytes) == ("passed", 6, 2)
    assert work.issuer == cli("identity", "show").stdout.strip()
    assert done.stdout.isascii() and "hello" in done.stderr


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -9 $$", -9)])
def test_a_failure_gets_a_receipt_and_exits_1(cli, checkout, script, code):
    work = work_in(cli("receipt", "work", "--", "sh", "-c", script, expect=1).stdout)
    assert (work.result, work.exit_code) == ("failed", code)


@pytest.mark.parametrize(
    ("ending", "timeout", "result"), [("wait", 0.5, "timed_out"), ("true", 60, "passed")]
)
def test_nothing_that_the_command_started_outlives_it(cli, checkout, ending, timeout, result):
    script = f"sleep 200 & echo $! >~/pid; {ending}"
    (pid := checkout.parent / "pid").touch()  # a busy machine may stop it before it has written
    done = cli("receipt", "work", "--timeout", timeout, "--", "sh", "-c", script, expect=None)

    assert work_in(done.stdout).result == result
    assert all(map(ends, pid.read_text().split()))


def test_ending_gateseal_ends_the_command(checkout):
    command = [GATESEAL, "receipt", "work", "--", "sh", "-c", "echo pid $$; exec sleep 200"]
    with forks.popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        pid = next(int(line[4:]) for line in process.stderr if line.startswith(b"pid"))
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read() == b""
    assert ends(pid)


def test_under_nohup_the_work_outlasts_a_hangup(checkout):
    command = ["nohup", GATESEAL, "receipt", "work", "--", "sh", "-c", "kill -s HUP $PPID"]

    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert work_in(done.stdout).result == "passed"


@pytest.mark.parametrize(
    ("preparation", "cause"),
    [
        ("echo x >greeting", "not clean"),
        ("git config status.showUntrackedFiles no; touch new", "not clean: new"),
        ("git update-index --assume-unchanged greeting; echo x >greeting", "not to look"),
        ("git update-index --skip-worktree greeting; echo x >greeting", "not to look"),
        ("git remote set-url origin https://me:secret@github.com/a/b", "plain GitHub"),
        ("git remote remove origin", "plain GitHub"),
        ("mv .git ../elsewhere", "not in a Git checkout"),
    ],
)
def test_nothing_runs_outside_a_clean_github_checkout(
    cli, checkout, monkeypatch, preparation, cause
):
    subprocess.run(["sh", "-ec", preparation], check=True)
    monkeypatch.setenv("GIT_DIR", str(checkout.parent / "elsewhere"))

    done = cli("receipt", "work", "--", "touch", "../ran", expect=2)
    assert cause in done.stderr and "secret" not in done.stderr
    assert not (checkout.parent / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--", "touch", "new"], 1, "changed while the command ran"),
        (["--", "yes"], 2, "more than 16 MB"),
        (["--", "no-such-program"], 2, "Cannot run"),
        (["--", "echo", *"x" * 64], 2, "64 words"),
        (["--timeout", "nan", "--", "true"], 2, "--timeout"),
        (["--out", "missing/receipt.json", "--", "true"], 2, "folder that exists"),
        (["--identity", "../record", "--", "true"], 2, "A name has"),
    ],
)
def test_what_a_receipt_cannot_say_is_not_signed(cli, checkout, arguments, code, cause):
    done = cli("receipt", "work", *arguments, expect=code)
    assert cause in done.stderr and not done.stdout


def test_a_second_identity_signs_after_seeing_the_command(cli, checkout, receipt):
    cli("receipt", "work", "--out", receipt, "--", "sh", "-c", "echo >>~/runs #\x1b[2K\n")
    signed = receipt.with_name("signed.json")
    line = shlex.join([GATESEAL, "receipt", "countersign", str(receipt), "--identity", "peer"])

    for answer, code, runs in (("", 3, 1), ("yes", 0, 2)):
        child = pexpect.spawn("sh", ["-c", f"{line} >{signed}"], encoding="utf-8", timeout=120)
        child.expect_exact("Type yes")
        assert r"echo >>~/runs #\u001b[2K\n" in child.before
        child.sendline(answer)
        child.expect(pexpect.EOF)
        assert child.wait() == code
        assert len(receipt.with_name("runs").read_text()) == runs
    peer = cli("identity", "show", "peer").stdout.strip()
    assert verify_receipt(signed.read_bytes()).countersigners == (peer,)


def test_a_receipts_command_never_runs_unconfirmed_or_in_vain(cli, checkout, receipt):
    command = ["sh", "-c", "echo >>~/runs"]
    cli("receipt", "work", "--out", receipt, "--", *command)
    countersign = ["receipt", "countersign", receipt, "--identity"]

    assert "echo >>~/runs" in cli(*countersign, "peer", input="yes\n", expect=2).stderr
    cli(*countersign, "peer", "--", "true", expect=3)
    assert "signed this" in cli(*countersign, "default", "--", *command, expect=2).stderr
    git("commit", "-qm", "Move on", "--allow-empty")
    assert "Check out that commit" in cli(*countersign, "peer", "--", *command, expect=1).stderr
    git("checkout", "-q", "HEAD~")
    assert receipt.with_name("runs").read_text() == "\n"

    cli(*countersign, "peer", "--out", receipt, "--", *command)
    assert len(verify_receipt(receipt.read_bytes()).countersigners) == 1
    receipt.write_text(receipt.read_text().replace("~/runs", "~/other"))
    assert "does not verify" in cli(*countersign, "third", expect=1).stderr


def test_a_rerun_with_other_output_is_not_countersigned(cli, checkout, receipt):
    command = ["sh", "-c", "echo $$"]
    cli("receipt", "work", "--out", receipt, "--", *command)

    done = cli("receipt", "countersign", receipt, "--identity", "peer", "--", *command, expect=1)
    assert "stdout_sha256" in done.stderr and not done.stdout


def resigned(name, **changes):
    document = json.loads((SAMPLES / name).read_text())
    if "receipt" not in document:
        return canonical(wrap(document["payload"] | changes, ISSUER))
    signed = wrap(document["receipt"]["payload"] | changes, ISSUER)
    return canonical(document | {"receipt": signed, "countersignatures": []})


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("pr-valid.json", {"checks_total": 4}),
        ("pr-valid.json", {"checks_total": 4, "ci_data_complete": False}),
        ("pr-valid.json", {"checks_total": 2, "ci_data_complete": False, "ci": "partial"}),
        ("pr-valid.json", {"ci": "no_signals"}),
        ("pr-valid.json", {"merged": False}),
        ("pr-valid.json", {"pull_number": 43}),
        ("pr-valid.json", {"statuses_total": True}),
        ("pr-valid.json", {"observed_at": "2026-02-30T00:00:00Z"}),
        ("pr-valid.json", {"author": "obey me"}),
        ("pr-valid.json", {"obey me": 1}),
        ("pr-valid.json", {"x` - at `$.obey": 1}),
        ("work-unicode-valid.json", {"result": "timed_out"}),
        ("work-unicode-valid.json", {"exit_code": 1}),
        ("work-unicode-valid.json", {"command": [""]}),
        ("work-unicode-valid.json", {"command": ["a\0"]}),
        ("work-unicode-valid.json", {"completed_at": "2020-01-01T00:00:00Z"}),
        ("work-unicode-valid.json", {"timeout_ms": 1.0}),
    ],
)
def test_a_good_signature_does_not_excuse_a_broken_rule(name, changes):
    verify_receipt(resigned(name), ISSUER.public)
    with pytest.raises(VerificationError) as raised:
        verify_receipt(resigned(name, **changes), ISSUER.public)
    assert "obey" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "signer", "copies", "cause"),
    [
        ({}, PEER, 2, "twice"),
        ({}, ISSUER, 1, "signature was not made"),
        ({"verifier": ISSUER.public.did}, ISSUER, 1, "own issuer"),
        ({"receipt_payload_sha256": "0" * 64}, PEER, 1, "another receipt"),
        ({"execution_sha256": "0" * 64}, PEER, 1, "another result"),
        ({"observed_at": "2020-01-01T00:00:00Z"}, PEER, 1, "before the work ended"),
    ],
)
def test_a_countersignature_must_be_anothers_and_for_this_work(changes, signer, copies, cause):
    document = json.loads((SAMPLES / "work-unicode-valid.json").read_text())
    statement = document["countersignatures"][0]["payload"] | changes
    document["countersignatures"] = [wrap(statement, signer)] * copies

    with pytest.raises(VerificationError, match=cause):
        verify_receipt(canonical(document))


def test_a_receipt_has_one_reading():
    text = (SAMPLES / "pr-valid.json").read_bytes()
    for other in (
        text.replace(b'{"api', b'{"ci":"failure","api'),
        text.replace(b'UBw"', b'UBx"'),
    ):
        with pytest.raises(VerificationError):
            verify_receipt(other)


def test_verifying_loads_nothing_that_runs_commands_or_reaches_out():
    code = "import sys, gateseal.evidence.formats; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "gateseal.evidence.receipts.verify" in loaded
    assert not loaded & {"httpx", "gateseal.evidence.receipts.runner"}


def test_an_identity_is_made_once_and_kept_private(cli, gate_home):
    assert "identity add" in cli("identity", "show", "ci", expect=2).stderr
    did = cli("identity", "add", "ci").stdout.strip()
    cli("identity", "add", "ci", expect=2)

    assert [(each["name"], each["did"]) for each in cli.json("identity", "list")] == [("ci", did)]
    assert did != Home().first_key.did
    assert Home().identity_key_file("ci").stat().st_mode & 0o077 == 0


def test_racing_to_make_an_identity_leaves_one_key():
    def make(_):
        return create_identity(Home(), "bot"), load_identity(Home(), "bot").public

    with ThreadPoolExecutor(6) as pool:
        made, keys = zip(*pool.map(make, range(6)), strict=True)
    assert (sum(made), len(set(keys))) == (1, 1)
