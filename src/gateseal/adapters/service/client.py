"""The installed hook, run as `python -I -S client.py HOST HOME [POLICY]`.

It runs before every tool call, and is compiled each time, so it is short and loads one module,
`_socket`. It hands the host's bytes to the warm service (gate/wire.py has the protocol). On
anything but a whole reply, it loads Gateseal and decides in this process.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

LIMIT = 64 * 1024 * 1024
# What judging needs, and what a notify command needs. The host's API keys stay here.
SENT = b"HOME TMPDIR GATESEAL_CYCLE PATH LANG DISPLAY WAYLAND_DISPLAY XDG_RUNTIME_DIR"
SENT += b" DBUS_SESSION_BUS_ADDRESS HTTPS_PROXY https_proxy NO_PROXY no_proxy SSL_CERT_FILE"
SENT += b""" CLAUDE_CONFIG_DIR CLAUDE_SECURESTORAGE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME
GEMINI_CLI_SYSTEM_SETTINGS_PATH GEMINI_CLI_SYSTEM_DEFAULTS_PATH GEMINI_CLI_TRUSTED_FOLDERS_PATH
CURSOR_CONFIG_DIR COPILOT_HOME HERMES_HOME XDG_CONFIG_HOME XDG_DATA_HOME GNUPGHOME KUBECONFIG
PASSWORD_STORE_DIR AWS_SHARED_CREDENTIALS_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CONFIG
GH_CONFIG_DIR CARGO_HOME NPM_CONFIG_USERCONFIG"""
SHORT_DEADLINES = {"copilot": 25}
PARENT = posix.getppid()


def keep_deadline(host: str) -> None:
    """Refuse before the host's own timeout, at which it would let the call run."""

    def refuse(*_: object) -> None:
        posix.write(2, b"Gateseal blocked this action: it ran out of time. Tell the user.\n")
        posix._exit(2)

    _signal.signal(_signal.SIGALRM, refuse)
    _signal.alarm(SHORT_DEADLINES.get(host, 3500))


def read_payload() -> bytes:
    pieces, size = [], 0
    while size <= LIMIT and (piece := posix.read(0, 65536)):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def host_is_present() -> bool:
    import select

    poll = select.poll()
    poll.register(2, 0)  # reports only that the reader has gone
    return posix.getppid() == PARENT and not poll.poll(0)


def ask_service(arguments: list[str], nonce: str, payload: bytes) -> list[bytes]:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(10)
        if posix.access("/run/gateseal-isolated", posix.F_OK):
            connection.connect("/run/gateseal-isolated/gate.sock")
        else:
            posix.chdir(arguments[1])  # a socket's name is limited to about 100 bytes
            cycle = posix.environ.get(b"GATESEAL_CYCLE", b"")
            if not cycle.isdigit() or connection.connect_ex(b"cycle-%s.sock" % cycle):
                connection.connect("service.sock")
        header = [__file__, str(posix.stat(__file__).st_mtime_ns), nonce, *arguments[::2], ""][:5]
        fields = [b"hook", *(text.encode(errors="surrogateescape") for text in header)]
        fields += [posix.environ.get(name, b"") for name in SENT.split()]
        request = b"\0".join([*fields, payload])
        connection.sendall(b"%010d%s" % (len(request), request))
        while (reply := connection.recv(65536)) == b"?":
            connection.sendall(b"y" if host_is_present() else b"n")
        while len(reply) < 11 or len(reply) < 11 + int(reply[1:11]):
            if not (piece := connection.recv(65536)):
                raise ConnectionError
            reply += piece
        return reply[11:].split(b"\0", 2)
    finally:
        connection.close()


def main(arguments: list[str]) -> int:
    keep_deadline(arguments[0])
    payload, nonce = read_payload(), posix.urandom(16).hex()
    try:
        code, stdout, stderr = ask_service(arguments, nonce, payload)
    except (OSError, ValueError):
        import site

        site.main()
        sys.path.append(__file__.rsplit("/", 4)[0])
        from gateseal.adapters.service.hook import decide_here

        return decide_here(arguments, nonce, payload, host_is_present)
    posix.write(1, stdout)
    posix.write(2, stderr)
    posix._exit(int(code))  # tidying up the interpreter would take a tenth of the whole run


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
