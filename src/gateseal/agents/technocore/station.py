"""A mailbox with its key, its room and its gate: what each of the commands starts from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gateseal import locks
from gateseal.action import Action
from gateseal.agents.outbox import Outbox, open_outbox
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.protocol import Envelope, next_nonce
from gateseal.agents.technocore.room import Room
from gateseal.agents.technocore.waits import Waiter
from gateseal.errors import GatesealError, HomeError
from gateseal.gate import Answer, Caller, Gatekeeper

SESSION = "technocore"


class NotReleased(GatesealError):
    def __init__(self, answer: Answer) -> None:
        super().__init__(answer.message)
        self.exit_code = 4 if answer.decision == "ask" else 3


class Station:
    def __init__(self, keeper: Gatekeeper, mailbox: Mailbox, waiter: Waiter) -> None:
        """The key is matched against the mailbox before anything touches the network."""
        self.key = mailbox.load_key()
        self.keeper = keeper
        self.mailbox = mailbox
        self.waiter = waiter
        self.emit = waiter.emit
        self.room = Room(mailbox.config.base_url, mailbox.config.room, waiter)

    @contextmanager
    def sending(self) -> Iterator[Outbox]:
        """Only one process at a time may send as an identity, or settle what it sent."""
        with ExitStack() as held:
            outbox = open_outbox(self.keeper, self.mailbox.channel, remembers=False)
            opened = held.enter_context(outbox)
            if former := self.mailbox.config.former_lock:
                held.enter_context(keeping_out_safe_agent(Path(former)))
            yield opened

    def sign(self, text: str) -> Envelope:
        """Its nonce is durable before the envelope exists."""
        with self.keeper.journal():
            nonce = next_nonce(self.mailbox.state().nonce)
            self.mailbox.update(nonce=nonce)
        return Envelope.sign(self.key, self.room.name, nonce, text)


@contextmanager
def keeping_out_safe_agent(lock_file: Path) -> Iterator[None]:
    if not lock_file.exists():
        yield
        return
    lock = locks.claim(lock_file)
    if lock is None:
        raise HomeError(
            f"Safe Agent is running as this identity (it holds {lock_file}). Stop it first."
        )
    with lock:
        yield


def release(keeper: Gatekeeper, job: str) -> tuple[Answer, Action]:
    """Ask the gate for one of the operator's own writes."""
    action = Action(tool=f"technocore:{job}", cwd="/", session=SESSION, network=True)
    answer = keeper.admit(action, Caller())
    if answer.decision != "allow":
        raise NotReleased(answer)
    return answer, action
