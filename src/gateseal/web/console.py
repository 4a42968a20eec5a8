"""The console's server and its routes."""

import errno
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from gateseal import strictjson
from gateseal.adapters import http_server
from gateseal.adapters.http_server import read_body
from gateseal.approver import open_desk
from gateseal.errors import ApprovalError, GatesealError, InputError
from gateseal.files import MB, describe_size
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.web import approvals, assets, enrolment, studio
from gateseal.web.approvals import Approvals
from gateseal.web.changes import Changes, Chosen
from gateseal.web.enrolment import Enrolment
from gateseal.web.errands import Errands, Named
from gateseal.web.guard import Access, Guard, parse_origin
from gateseal.web.live import Live
from gateseal.web.studio import Studio

# The console's routes. They serve its own pages, and are no public interface.

MAX_REQUEST_BYTES = 16 * MB

_HEAD = "\n".join(
    [
        *(f'<link rel="stylesheet" href="/static/{name}">' for name in assets.CONSOLE_STYLES),
        '<script type="module" src="/static/console/main.js"></script>',
    ]
)

T = TypeVar("T")


def build_app(
    live: Live,
    queue: Approvals,
    roster: Enrolment,
    policy: Studio,
    changes: Changes,
    errands: Errands,
) -> Starlette:
    page = "".join(assets.page(_HEAD))

    async def state(request: Request) -> Response:
        return _json(await live.next_state(request))

    def records(request: Request) -> Response:
        start = request.path_params["start"]
        if not (start.isascii() and start.isdigit() and len(start) < 16):
            raise InputError("Records are asked for by the `seq` of the first one.")
        return StreamingResponse(live.lines(int(start)), media_type="application/x-ndjson")

    routes = [
        Route("/", lambda _: HTMLResponse(page)),
        Mount("/static", StaticFiles(directory=assets.STATIC)),
        Route("/api/state", state),
        Route("/api/records/{start}", records),
        _post("/api/tickets/show", approvals.Show, queue.show),
        _post("/api/tickets/draft", approvals.Draft, queue.draft),
        _post("/api/tickets/approve", approvals.Approve, queue.approve),
        _post("/api/tickets/reject", approvals.Reject, queue.reject),
        _post("/api/waivers/revoke", approvals.Revoke, queue.revoke),
        _post("/api/approvers/begin", enrolment.Begin, roster.begin),
        _post("/api/approvers/register", enrolment.Register, roster.register),
        _post("/api/approvers/describe", enrolment.Change, roster.describe),
        _post("/api/approvers/change", enrolment.SignedChange, roster.change),
        Route("/api/policy", lambda _: _json(policy.open())),
        _post("/api/policy/check", studio.Edit, policy.check),
        _post("/api/policy/try", studio.Trial, policy.try_action),
        _post("/api/policy/replay", studio.Edit, policy.replay),
        _post("/api/policy/save", studio.Save, policy.save),
        _post("/api/changes/show", Chosen, changes.show),
        _post("/api/changes/plan", Chosen, changes.plan),
        _post("/api/changes/undo", Chosen, changes.undo),
        _post("/api/errands/outcome", Named, errands.outcome),
    ]
    faults = (GatesealError, OSError, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _refusal))


def _post(path: str, shape: type[T], answer: Callable[[T], dict[str, Any]]) -> Route:
    def respond(body: bytes) -> Response:
        try:
            request = msgspec.convert(strictjson.loads(body, "The request"), shape)
        except msgspec.ValidationError as error:
            raise InputError(f"The request is not as expected: {error}.") from None
        return _json(answer(request))

    async def endpoint(request: Request) -> Response:
        if (body := await read_body(request, MAX_REQUEST_BYTES)) is None:
            raise InputError(f"A request can have at most {describe_size(MAX_REQUEST_BYTES)}.")
        return await run_in_threadpool(respond, body)

    return Route(path, endpoint, methods=["POST"])


def _json(value: object, status: int = 200) -> Response:
    return Response(strictjson.dumps(value), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return _json({"error": f"{error.filename}: {error.strerror}."}, 500)
    return _json({"error": str(error)}, 403 if isinstance(error, ApprovalError) else 400)


# The console's server. It listens on loopback alone, whatever `--origin` says.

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
    desk = open_desk(home)
    errands = Errands(desk, PolicySource(policy_file.absolute()))
    studio = Studio(home, policy_file, errands)
    sockets = _listen(port)
    access = Access(sockets[0].getsockname()[1], public_origin)
    # A fragment is never sent, so the token reaches no proxy's log by way of the link.
    fragment = f"#token={access.token}&key={home.first_key.did}"
    links = [f"{each}/{fragment}" for each in access.origins]
    live = Live(desk, studio.stamp)
    roster = Enrolment(home, access.origins)
    app = Guard(
        build_app(live, Approvals(desk), roster, studio, Changes(home, errands), errands), access
    )
    try:
        http_server.serve(app, sockets, ready=lambda: announce(links), stopping=live.close)
    finally:
        live.stop_listening()
        errands.close()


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
