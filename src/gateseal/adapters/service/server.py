"""The servers that hooks reach: a home's warm service, and one launch's. None can approve."""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from gateseal.adapters.service.lifecycle import cycle_socket, socket_of, take_lock
from gateseal.adapters.service.listener import Fields, Listener, Peer
from gateseal.errors import HomeError
from gateseal.gate import Caller, Delivery, GateInterface, Gatekeeper
from gateseal.gate.interface import cycle_in
from gateseal.gate.remote import RUN_SOCKET, answer_request
from gateseal.home import Home
from gateseal.hosts.handlers import CLIENT
from gateseal.hosts.respond import Explain, respond
from gateseal.policy import PolicySource

IDLE_SECONDS = 900


class _HookRequest(Struct, frozen=True):
    nonce: str
    host: str
    policy: str
    environment: dict[str, str]
    payload: bytes

    @classmethod
    def parse(cls, body: bytes) -> "_HookRequest":
        """Five fields, then one for each variable, then an empty one, then the host's bytes."""
        *header, rest = body.split(b"\0", 5)
        _, _, nonce, host, policy = map(os.fsdecode, header)
        variables, payload = (b"\0" + rest).split(b"\0\0", 1)
        pairs = (each.split("=", 1) for each in os.fsdecode(variables).split("\0")[1:])
        return cls(nonce, host, policy, {name: value for name, value in pairs if value}, payload)

    def answer(
        self,
        keeper: Callable[[], GateInterface],
        caller: Caller,
        peer: Peer,
        explain: Explain | None = None,
    ) -> Fields:
        caller = msgspec.structs.replace(
            caller, delivery=Delivery(self.nonce), until_answered=peer.until_answered
        )
        reply = respond(self.host, self.payload, keeper, caller, explain)
        return b"%d" % reply.code, reply.stdout.encode(), reply.stderr.encode()


def serve(home: Home, *, lock: int | None = None, idle: float | None = IDLE_SECONDS) -> None:
    """Be the home's service until it is stopped, idle, replaced, or its home is gone."""
    _ = home.writer  # without the key, leave the hooks to themselves
    if lock is None and take_lock(home) is None:
        raise HomeError("A service is running already. `gateseal serve --stop` ends it.")
    installed = CLIENT.stat().st_mtime_ns

    @functools.lru_cache(maxsize=32)
    def keeper(policy: str) -> GateInterface:
        return Gatekeeper(home, PolicySource(policy) if policy else None)

    def handle(verb: bytes, body: bytes, peer: Peer) -> Fields | None:
        if verb == b"stop":
            listener.stop()
        if verb != b"hook":
            return None
        # Read before the rest, whose layout another version may have changed.
        file, stamp, _ = body.split(b"\0", 2)
        same_file = file == os.fsencode(CLIENT)
        if not same_file or int(stamp) != installed:
            if same_file or int(stamp) > installed:
                listener.stop()
            return None
        request = _HookRequest.parse(body)
        caller = _caller_in(request.environment, peer)
        return request.answer(lambda: keeper(request.policy), caller, peer)

    def wanted() -> bool:
        return idle is None or listener.busy or time.monotonic() - listener.last_active < idle

    listener = Listener(socket_of(home), handle)
    signal.signal(signal.SIGTERM, lambda *_: listener.stop())
    listener.run(wanted)
    listener.drop_clients()


def serving_run(
    keeper: Gatekeeper, caller: Caller, folder: Path, explain: Explain | None = None
) -> AbstractContextManager[None]:
    """Serve one isolated run, in the folder that it is shown."""
    return _serving(
        keeper, msgspec.structs.replace(caller, sandboxed=True), folder / RUN_SOCKET, explain
    )


def serving_cycle(keeper: Gatekeeper, caller: Caller, cycle: int) -> AbstractContextManager[None]:
    """Serve a run that is not isolated. Its hooks come here instead of to the warm service."""
    return _serving(keeper, caller, cycle_socket(keeper.home, cycle))


@contextmanager
def _serving(
    keeper: Gatekeeper, caller: Caller, path: Path, explain: Explain | None = None
) -> Iterator[None]:
    """Whatever a client says of policy or surroundings is not read."""

    def handle(verb: bytes, body: bytes, peer: Peer) -> Fields | None:
        hook = None if caller.sandboxed else peer.process
        watched = msgspec.structs.replace(caller, present=peer.is_present, hook=hook)
        if verb == b"hook":
            return _HookRequest.parse(body).answer(lambda: keeper, watched, peer, explain)
        if verb == b"keeper":
            watched = msgspec.structs.replace(watched, on_wait=peer.tell_waiting)
            return answer_request(keeper, watched, body)
        return None

    listener = Listener(path, handle)
    thread = threading.Thread(target=listener.run, args=(lambda: True,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        listener.stop()
        thread.join()
        listener.drop_clients()


def _caller_in(environment: dict[str, str], peer: Peer) -> Caller:
    return Caller(
        user_home=environment.get("HOME") or os.path.expanduser("~"),
        temporary=environment.get("TMPDIR"),
        cycle=cycle_in(environment),
        environment=environment,
        present=peer.is_present,
        hook=peer.process,
    )
