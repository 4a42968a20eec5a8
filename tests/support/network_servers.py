"""`python network_servers.py FOLDER COMMAND...`: servers on loopback, while a command runs.

It is only ever started in a test's own network namespace. Whatever reaches it is noted in
FOLDER/seen.jsonl. FOLDER/files is served as it is, and each FOLDER/files/*.git by git itself.
"""

import base64
import gzip
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ADDRESSES = ("127.0.0.2", "127.0.0.3")
HTTP, HTTPS, DATAGRAMS, ON_LOCALHOST = 8080, 8443, 5353, 8090
TOKEN = "ghp_theRealTokenThatStaysOutside0123456789"
MODEL = ("127.0.0.1", int(os.environ.get("MODEL_PORT", 0)))


def note(**facts):
    with (FOLDER / "seen.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


class Site(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        login = self.headers.get("Authorization") or self.headers.get("X-Api-Key", "")
        if login.startswith("Basic "):
            login = base64.b64decode(login[6:]).decode()
        address, body = self.connection.getsockname()[0], self.body()
        note(at=address, method=self.command, path=self.path, login=login, body=len(body))
        if ".git/" in self.path:
            self.git(body) if login.endswith(TOKEN) else self.say(401, www_authenticate="Basic")
        elif self.path.startswith("/v1/"):
            self.model(body)
        elif self.path == "/echo":
            echo = gzip.compress(str(self.headers).encode())
            self.say(200, echo, content_encoding="gzip", x_echo=login)
        elif self.path == "/away":
            self.say(302, location=f"https://good.test:{HTTPS}/hello?{login.split()[-1]}")
        elif self.path.startswith("/hello") or self.command != "GET":
            self.say(200, b"hello")
        else:
            super().do_GET()

    do_GET = do_POST = do_DELETE = answer

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def say(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"content_length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(FOLDER / "files"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "dev",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=-1)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        self.say(200, body, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    def model(self, body):
        import http.client

        model = http.client.HTTPConnection(*MODEL)
        model.request(self.command, self.path, body)
        reply = model.getresponse()
        self.say(reply.status, reply.read(), content_type=reply.headers["Content-Type"])

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def finish_request(self, request, client):
        Site(request, client, self, directory=FOLDER / "files")

    def handle_error(self, *_):
        pass


def note_datagrams():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("", DATAGRAMS))
        while True:
            note(at="datagram", body=len(listener.recv(2000)))


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(FOLDER / "server.pem")
    places = [(address, port) for address in ADDRESSES for port in (HTTP, HTTPS)]
    for place in (*places, ("127.0.0.1", ON_LOCALHOST)):
        server = Server(place, Site)
        if place[1] == HTTPS:
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=note_datagrams, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
