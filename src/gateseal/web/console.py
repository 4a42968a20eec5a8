"""The console's server. It listens on loopback alone, whatever `--origin` says."""

import errno
import socket
from collections.abc import Callable
from pathlib import Path

from gateseal.adapters import http_server
from gateseal.approver import open_desk
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.web.approvals import Approvals
from gateseal.web.enrolment import Enrolment
from gateseal.web.guard import Access, Guard, parse_origin
from gateseal.web.live import Live
from gateseal.web.routes import build_app
from gateseal.web.studio import Studio

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)


def serve_console(
    home: Home,
    policy_file: Path,
    port: int,
    origin: str | None,
    announce: Callable[[list[str]], None],
) -> None:
    """Serve until a signal comes. `announce` is told the links once they work."""
    public_origin = None if origin is None else parse_origin(origin)
    desk, studio = open_desk(home), Studio(home, policy_file)
    sockets = _listen(port)
    access = Access(sockets[0].getsockname()[1], public_origin)
    # A fragment is never sent, so the token reaches no proxy's log by way of the link.
    fragment = f"#token={access.token}&key={home.first_key.did}"
    links = [f"{each}/{fragment}" for each in access.origins]
    live = Live(desk)
    app = Guard(build_app(live, Approvals(desk), Enrolment(home, access.origins), studio), access)
    try:
        http_server.serve(app, sockets, ready=lambda: announce(links), stopping=live.close)
    finally:
        live.stop_listening()


def _listen(port: int) -> list[socket.socket]:
    """`localhost` is two addresses. Another program on either would be taken for the console."""
    sockets = []
    try:
        sockets.append(socket.create_server(("127.0.0.1", port)))
        port = sockets[0].getsockname()[1]
        sockets.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    except OSError as error:
        if not (sockets and error.errno in _NO_IPV6):
            cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise InputError(
                f"Cannot listen on port {port}: {cause}. Is a console running already? You can "
                "choose another with --port, but a passkey works only at the port it was made for."
            ) from None
    return sockets
