"""Driving `gateseal mcp`, and finding the real MCP programs."""

import itertools
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import GATESEAL, REPOSITORY, forks, mcp_server, needs_a_real_program

STATELESS = "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS]
PEERS = Path(os.environ.get("MCP_PEERS", REPOSITORY / ".cache" / "mcp"))


def peer(package, *arguments):
    """The command that runs one of the official npm packages."""
    needs_a_real_program()
    program = PEERS / "node_modules" / "@modelcontextprotocol" / package / "dist" / "index.js"
    if not program.exists() or not shutil.which("node"):
        pytest.skip("the real MCP programs are not here; run scripts/install-mcp-peers")
    newer = PEERS / "node" / "bin" / "node"
    node = str(newer) if package == "conformance" and newer.exists() else shutil.which("node")
    return [node, str(program), *map(str, arguments)]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def text_of(reply):
    return reply["result"]["content"][0]["text"]


def ticket_in(text):
    return re.search(r"\(ticket (\w+)\)", text)[1]


def story(cli):
    """Each decision and outcome in the ledger, in order."""
    data = [record["data"] for record in cli.records() if record["kind"] in ("decided", "finished")]
    return [each.get("decision") or each["outcome"] for each in data]


def request(id, method, revision=None, meta=None, **params):
    meta = dict(meta or {})
    if revision == STATELESS:
        meta |= {mcp_server.REVISION: revision, "io.modelcontextprotocol/clientCapabilities": {}}
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params | {"_meta": meta}}


class Recording:
    """The test server's folder."""

    def __init__(self, folder):
        self.folder = folder
        self.command = [sys.executable, "-I", mcp_server.__file__, str(folder)]

    def lines(self):
        log = self.folder / "received"
        return log.read_bytes().split(b"\n")[:-1] if log.exists() else []

    def received(self, method):
        bodies = map(json.loads, self.lines())
        return [body for body in bodies if isinstance(body, dict) and body.get("method") == method]

    def calls(self):
        return [call["params"]["name"] for call in self.received("tools/call")]

    def redefine(self, name, /, **members):
        tools = [tool | members if tool["name"] == name else tool for tool in mcp_server.TOOLS]
        (self.folder / "tools.json").write_text(json.dumps(tools))


class StdioClient:
    def __init__(self, command, revision="2025-11-25", **options):
        options.setdefault("stderr", subprocess.PIPE)
        self.process = forks.popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
        )
        self.revision = revision
        self.lines = []
        self._unread, self._incoming, self._ids = [], queue.Queue(), itertools.count()
        threading.Thread(target=self._read, daemon=True).start()

    def open(self):
        if self.revision == STATELESS:
            return self.ask("server/discover")
        about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        reply = self.ask("initialize", protocolVersion=self.revision, **about)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return reply

    def send(self, message):
        self.process.stdin.write(
            (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"
        )
        self.process.stdin.flush()

    def start(self, method, **params):
        id = next(self._ids)
        self.send(request(id, method, self.revision, **params))
        return id

    def ask(self, method, **params):
        return self.reply(self.start(method, **params))

    def call(self, name, arguments=None, **params):
        return self.ask("tools/call", name=name, arguments=arguments or {}, **params)

    def hold(self, name, arguments=None):
        """Start a call, and return its id once it is waiting for a person."""
        token = os.urandom(4).hex()
        id = self.start(
            "tools/call", name=name, arguments=arguments or {}, meta={"progressToken": token}
        )
        self.next(lambda message: message.get("params", {}).get("progressToken") == token)
        return id

    def cancel(self, id):
        params = {"requestId": id}
        self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})

    def reply(self, id):
        return self.next(lambda message: "method" not in message and message["id"] == id)

    def notice(self, method):
        return self.next(lambda message: message.get("method") == method)

    def next(self, wanted=lambda message: True):
        while not (found := [message for message in self._unread if wanted(message)]):
            message = self._incoming.get(timeout=90)
            assert message is not None, f"the proxy ended: {self.process.stderr.read()}"
            self._unread.append(message)
        self._unread.remove(found[0])
        return found[0]

    def close(self):
        self.process.stdin.close()
        return self.process.wait(60)

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            self._incoming.put(json.loads(line))
        self._incoming.put(None)


@contextmanager
def listening(*arguments, address="0", **options):
    """`gateseal mcp --listen`, on a free port. Yields its URL."""
    command = [GATESEAL, "mcp", "--listen", address, *map(str, arguments)]
    with forks.popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line
            yield line.split()[-1]
        finally:
            process.terminate()
            errors = process.communicate(timeout=60)[1]
        assert process.returncode == 0 and "Traceback" not in errors, errors


@contextmanager
def everything_over_http(transport="streamableHttp"):
    """The real server-everything. It cannot be told an address, so it is made to take loopback."""
    node, *server = peer("server-everything", transport)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = str(Path(__file__).with_name("mcp_loopback.cjs"))
    with subprocess.Popen(
        [node, "--require", loopback, *server],
        env={"PORT": str(port)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            eventually(lambda: _is_listening(port), 90)
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class HttpServer(ThreadingHTTPServer):
    """The test server over Streamable HTTP. `script` may answer a request in its place."""

    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mcp = mcp_server.Server(folder)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.seen = []
        self.script = lambda handler, body: False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def headers_of(self, method):
        return [headers for _, headers, body in self.seen if body.get("method") == method]

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(data or "{}")
        self.server.seen.append((self.command, self.headers, body))
        if self.server.script(self, body):
            return
        if self.command != "POST":
            self.answer(405 if self.command == "GET" else 200)
            return
        outgoing = queue.Queue()
        self.server.mcp.take(data, outgoing.put)
        if "id" not in body or "method" not in body:
            self.answer(202)
            return
        message = outgoing.get()
        session = {"mcp-session-id": "s-1"} if body["method"] == "initialize" else {}
        if "method" not in message:
            self.answer(200, json.dumps(message, indent=1), "application/json", **session)
            return
        self.answer(200, kind="text/event-stream")
        while True:
            self.wfile.write(f"data: {json.dumps(message)}\r\n\r\n".encode())
            if "method" not in message:
                return
            message = outgoing.get()

    do_GET = do_POST = do_DELETE = handle_any

    def answer(self, code, text="", kind="text/plain", **headers):
        self.send_response(code)
        for name, value in {"content-type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())
        return True

    def log_message(self, *arguments):
        pass
