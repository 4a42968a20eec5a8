"""`gateseal receipt`. The receipt goes to stdout or `--out`, and all else to stderr."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from gateseal.cli.documents import OutOption, check_destination, write_out
from gateseal.cli.options import EXIT_FAILED, AlwaysJsonOption, HomeOption
from gateseal.cli.output import warn
from gateseal.cli.terminal import discard_typeahead
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.evidence.receipts.identities import DEFAULT_IDENTITY, create_identity, load_identity
from gateseal.evidence.receipts.pull_request import PullRequest
from gateseal.evidence.receipts.runner import Checkout, checkout_for_rerun, perform
from gateseal.evidence.receipts.verify import MAX_RECEIPT_BYTES, parse_receipt
from gateseal.evidence.receipts.work import MAX_TIMEOUT_MS, Work, WorkReceipt
from gateseal.evidence.receipts.wrapper import canonical
from gateseal.files import read_bytes
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.processes import heeded
from gateseal.text import visible

app = typer.Typer()
receipt = typer.Typer(
    no_args_is_help=True, help="Sign what a pull request looked like, or what a command did."
)
app.add_typer(receipt, name="receipt")

IdentityOption = Annotated[
    str, typer.Option("--identity", metavar="NAME", help="Who signs. A new name gets a new key.")
]
RepositoryOption = Annotated[
    Path, typer.Option("--repository", metavar="FOLDER", help="The checkout to run in.")
]


@receipt.command()
def pr(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="https://github.com/OWNER/REPO/pull/NUMBER")
    ],
    identity: IdentityOption = DEFAULT_IDENTITY,
    out: OutOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Sign the state and CI result of a public pull request, as GitHub gives them now."""
    from gateseal.evidence.receipts.github import issue_pr_receipt

    target = PullRequest.parse(url)
    check_destination(out, Home(home))
    signed = issue_pr_receipt(target, _signing_key(home, identity))
    _deliver(signed, out, home)
    seen = signed.payload
    state = "merged" if seen.merged else seen.state
    warn(f"Signed as {seen.issuer}: {state} at {seen.head_sha[:12]}, CI {seen.ci}.")


@receipt.command(context_settings={"allow_interspersed_args": False})
def work(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="It runs with no shell.")
    ],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop the command after this.")
    ] = 600,
    identity: IdentityOption = DEFAULT_IDENTITY,
    repository: RepositoryOption = Path(),
    out: OutOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Run a command in a clean checkout, and sign its result. Exits 1 unless it passed."""
    if not 1 <= timeout * 1000 <= MAX_TIMEOUT_MS:
        raise InputError("--timeout must be from 0.001 to 3600 seconds.")
    check_destination(out, Home(home))
    checkout = Checkout.inspect(repository)
    key = _signing_key(home, identity)
    done = _perform(checkout, command, round(timeout * 1000), key)
    _deliver(WorkReceipt.sign(done, key), out, home)
    warn(f"Signed as {done.issuer}: {_outcome(done)}.")
    raise typer.Exit(0 if done.result == "passed" else EXIT_FAILED)


@receipt.command()
def countersign(
    file: Annotated[Path, typer.Argument(metavar="RECEIPT", help="A work receipt.")],
    identity: IdentityOption,
    expected: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]", help="Confirm without a terminal, by giving the command."
        ),
    ] = None,
    repository: RepositoryOption = Path(),
    out: OutOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Run a work receipt's command again, and add a signature if the result is the same."""
    document = read_bytes(file, "the receipt", MAX_RECEIPT_BYTES)
    try:
        envelope = WorkReceipt.open(parse_receipt(document))
    except VerificationError as error:
        raise VerificationError(
            f"{file} does not verify, so nothing was run: {str(error).rstrip('.')}."
        ) from None
    claimed = envelope.work
    check_destination(out, Home(home))
    checkout = checkout_for_rerun(Checkout.inspect(repository), claimed)
    key = _signing_key(home, identity)
    envelope.require_room_for(key.public)
    _confirm(claimed, checkout, expected)
    rerun = _perform(checkout, list(claimed.command), claimed.timeout_ms, key)
    _deliver(envelope.countersigned(rerun, key), out, home)
    warn(f"Countersigned as {key.public.did}: {_outcome(rerun)}, with the same output.")


def _confirm(claimed: Work, checkout: Checkout, expected: list[str] | None) -> None:
    """A receipt is a stranger's file, so there is no way to agree to its command unseen."""
    warn(f"{claimed.issuer} says that this {_outcome(claimed)}:")
    warn(f"\n  {visible(shlex.join(claimed.command))}\n")
    warn(f"It would run as you, with no sandbox, in {visible(str(checkout.root))}.")
    if expected:
        if tuple(expected) != claimed.command:
            raise ApprovalError("That is not the command that you gave, so nothing was run.")
        return
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(
            "Nothing was run. Confirm at a terminal, or give the same command after `--`."
        )
    discard_typeahead()
    print("Type yes to run it: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ApprovalError("Nothing was run.")


def _perform(checkout: Checkout, command: list[str], timeout_ms: int, key: SigningKey) -> Work:
    # The command has a session of its own, so it ends with this process only if that unwinds.
    for ending in heeded(signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    return perform(checkout, command, timeout_ms, key.public, _echo)


def _echo(chunk: bytes) -> None:
    sys.stderr.buffer.write(chunk)
    sys.stderr.buffer.flush()


def _signing_key(home: Path | None, name: str) -> SigningKey:
    gate_home = Home(home)
    if create_identity(gate_home, name):
        warn(f"Made a new identity, {name}.")
    return load_identity(gate_home, name)


def _outcome(done: Work) -> str:
    status = f" with the status {done.exit_code}" if done.result == "failed" else ""
    return f"{done.result.replace('_', ' ')}{status} in {done.repository} at {done.commit[:12]}"


def _deliver(signed: object, out: Path | None, home: Path | None) -> None:
    write_out([canonical(signed) + b"\n"], out, Home(home))
