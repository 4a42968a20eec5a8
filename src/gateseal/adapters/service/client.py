"""The installed hook, run as `python -I -S client.py HOST HOME [POLICY]`.

It hands the host's bytes to the warm service (gate/wire.py has the protocol). On anything but a
whole answer, it loads Gateseal and decides in this process. Where client.c has been built, that
does the first part, and comes here for the second with `--asked NONCE PARENT`.

It runs before every tool call, and is compiled each time, so it is short and loads one module,
`_socket`.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

LIMIT = 64 * 1024 * 1024
DEADLINE_SECONDS = 3500
PARENT = posix.getppid()


def keep_deadline() -> None:
    """Refuse before the host's own timeout, at which it would let the call run."""

    def refuse(*_: object) -> None:
        posix.write(2, b"Gateseal blocked this action: it ran out of time. Tell the user.\n")
        posix._exit(2)

    _signal.signal(_signal.SIGALRM, refuse)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])  # a host's mask is inherited
    # The compiled client's alarm is still running when it comes here.
    _signal.alarm(_signal.alarm(0) or DEADLINE_SECONDS)


def read_payload() -> bytes:
    pieces, size = [], 0
    while size <= LIMIT and (piece := posix.read(0, 65536)):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def host_is_present() -> bool:
    import select

    poll = select.poll()
    # macOS reports that a reader has gone only to those who ask whether they can write.
    poll.register(2, select.POLLOUT)
    has_gone = any(events & (select.POLLHUP | select.POLLERR) for _, events in poll.poll(0))
    return posix.getppid() == PARENT and not has_gone


def sent_names() -> list[bytes]:
    """The variables that judging and a notify command need. The host's API keys stay here."""
    with open(__file__.rpartition("/")[0] + "/variables.txt", "rb", 0) as names:
        return names.read().split()


def find_service(connection: _socket.socket, home: str) -> None:
    if posix.access("/run/gateseal-isolated", posix.F_OK):
        connection.connect("/run/gateseal-isolated/gate.sock")
        return
    posix.chdir(home)  # a socket's name is limited to about 100 bytes
    cycle = posix.environ.get(b"GATESEAL_CYCLE", b"")
    # If a cycle has a socket, no other policy stands in for its own, even when nobody answers.
    is_served = cycle.isdigit() and posix.access(b"cycle-%s.sock" % cycle, posix.F_OK)
    connection.connect(b"cycle-%s.sock" % cycle if is_served else b"service.sock")


def ask_service(arguments: list[str], nonce: str, payload: bytes) -> tuple[int, bytes, bytes]:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(10)
        find_service(connection, arguments[1])
        header = [__file__, str(posix.stat(__file__).st_mtime_ns), nonce, *arguments[::2], ""][:5]
        fields = [b"hook", *(text.encode(errors="surrogateescape") for text in header)]
        fields += [b"%s=%s" % (n, posix.environ[n]) for n in sent_names() if n in posix.environ]
        request = b"\0".join([*fields, b"", payload])
        connection.sendall(b"%010d%s" % (len(request), request))
        while (mark := connection.recv(1)) == b"?":
            connection.sendall(b"y" if host_is_present() else b"n")
        digits = receive(connection, 10) if mark == b"=" else b""
        if not digits.isdigit() or int(digits) > LIMIT:
            raise ConnectionError
        code, stdout, stderr = receive(connection, int(digits)).split(b"\0", 2)
        if len(code) != 1:
            raise ConnectionError
        return int(code), stdout, stderr
    finally:
        connection.close()


def receive(connection: _socket.socket, size: int) -> bytes:
    received = bytearray()
    while len(received) < size:
        if not (piece := connection.recv(min(size - len(received), 65536))):
            raise ConnectionError
        received += piece
    return bytes(received)


def decide_here(arguments: list[str], nonce: str, payload: bytes) -> int:
    import site

    site.main()
    sys.path.append(__file__.rsplit("/", 4)[0])
    from gateseal.startup import spare_the_collector

    spare_the_collector()
    from gateseal.adapters.service import hook

    return hook.decide_here(arguments, nonce, payload, host_is_present)


def main(arguments: list[str]) -> int:
    global PARENT
    keep_deadline()
    payload = read_payload()
    if arguments[0] == "--asked":
        PARENT = int(arguments[2])
        return decide_here(arguments[3:], arguments[1], payload)
    nonce = posix.urandom(16).hex()
    try:
        code, stdout, stderr = ask_service(arguments, nonce, payload)
    except (OSError, ValueError):
        return decide_here(arguments, nonce, payload)
    for descriptor, rest in ((2, stderr), (1, stdout)):
        while rest:
            rest = rest[posix.write(descriptor, rest) :]
    posix._exit(code)  # tidying up the interpreter would take a tenth of the whole run


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
