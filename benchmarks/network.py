"""A new connection and a large download through the sandbox's proxy, beside sandbox-runtime's.

It all happens on loopback, in a network namespace of its own. This file is also the server and the
client, which it starts with a word that says which.
"""

import base64
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

HOST, PORT = "127.0.0.2", 8080
GB, PIECE = 10**9, 10**6
ROUNDS, CONNECTIONS, AT_ONCE = 3, 300, 200
POLICY = f"""\
extends = "unattended"
[rules.network]
unless = {{ host = "{HOST}", port = {PORT} }}
"""


def serve() -> None:
    everyone = threading.Barrier(AT_ONCE, timeout=60)

    def answer(stream: socket.socket) -> None:
        with stream:
            path = stream.recv(4096).split()[1].decode()
            if path == "/together":
                everyone.wait()
            size = int(path[1:]) if path[1:].isdigit() else 0
            stream.sendall(
                b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % size
            )
            piece = bytes(PIECE) if size else b""
            for _ in range(size // PIECE):
                stream.sendall(piece)

    with socket.create_server((HOST, PORT), backlog=1024) as listener:
        while True:
            threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def fetch(path: object, *, tunnelled: bool = True) -> float:
    """Seconds for one request on a new connection, by the proxy that the environment names."""
    proxy, started = urlsplit(os.environ["HTTP_PROXY"]), time.perf_counter()
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    headers = (
        f"Host: {HOST}:{PORT}\r\nProxy-Authorization: Basic {login}\r\nConnection: close\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", proxy.port)) as stream:
        if tunnelled:
            stream.sendall(f"CONNECT {HOST}:{PORT} HTTP/1.1\r\n{headers}".encode())
            require(b" 200 " in stream.recv(4096), "the tunnel was refused")
        start = "" if tunnelled else f"http://{HOST}:{PORT}"
        stream.sendall(f"GET {start}/{path} HTTP/1.1\r\n{headers}".encode())
        require(b" 200 " in (head := stream.recv(4096)), "the request was refused")
        left = (path if isinstance(path, int) else 0) - len(head.partition(b"\r\n\r\n")[2])
        buffer = bytearray(PIECE if left else 0)
        while left:
            require(count := stream.recv_into(buffer), "the download was cut short")
            left -= count
    return time.perf_counter() - started


def require(condition: object, otherwise: str) -> None:
    if not condition:
        sys.exit(otherwise)


def client() -> None:
    """It waits at two points, for the memory to be read from outside."""
    figures = {"a new connection": statistics.median(fetch(0) for _ in range(CONNECTIONS))}
    fetch(10 * PIECE), fetch(10 * PIECE, tunnelled=False)
    input("\n")
    figures["1 GB through a tunnel"] = fetch(GB)
    figures["1 GB by plain HTTP"] = fetch(GB, tunnelled=False)
    input("\n")
    if "GATESEAL_CYCLE" in os.environ:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            figures["at once"] = len(list(pool.map(fetch, ["together"] * AT_ONCE)))
    print(json.dumps(figures))


def measure(command: list[str]) -> dict[str, float]:
    peaks = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(2):
            process.stdout.readline()
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.append(int(status.partition("VmHWM:")[2].split()[0]) / 1000)
            process.stdin.write(b"\n")
            process.stdin.flush()
        return json.loads(process.stdout.readline()) | {"growth": peaks[1] - peaks[0]}


def compare() -> None:
    import peers
    from harness import GATESEAL, report, scratch_user

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    threading.Thread(target=serve, daemon=True).start()
    srt = peers.find("sandbox-runtime", "node/node_modules/.bin/srt")
    source = Path(__file__).read_text()
    with scratch_user() as home:
        Path("client.py").write_text(source)
        (home / "policy.toml").write_text(POLICY)
        inside = shlex.join([sys.executable, "client.py", "client"])
        (engine := Path("claude").absolute()).write_text(f"#!/bin/sh\nexec {inside}\n")
        engine.chmod(0o755)
        launch = [GATESEAL, "run", "--quiet", "--isolate", "--policy", str(home / "policy.toml")]
        commands = {"Gateseal": [*launch, "--", str(engine), "-p", "go", "--permission-mode=plan"]}
        if srt:
            network = {"allowedDomains": [f"{HOST}:{PORT}"], "deniedDomains": []}
            files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
            (home / "srt.json").write_text(json.dumps({"network": network, "filesystem": files}))
            commands["sandbox-runtime"] = [str(srt), "-s", str(home / "srt.json"), "-c", inside]
        rounds = [{name: measure(each) for name, each in commands.items()} for _ in range(ROUNDS)]

    for job in ("a new connection", "1 GB through a tunnel", "1 GB by plain HTTP"):
        times = {name: statistics.median(each[name][job] for each in rounds) for name in commands}
        print(
            f"{job}: " + ", ".join(f"{name} {1000 * time:,.2f} ms" for name, time in times.items())
        )
        if srt:
            ratio = times["Gateseal"] / times["sandbox-runtime"]
            report(f"{job}, against sandbox-runtime", ratio, at_most=1)
    ours = [each["Gateseal"] for each in rounds]
    report(
        "MB more at its peak, for 2 GB than for 20 MB", max(x["growth"] for x in ours), at_most=5
    )
    report("connections open at once", min(x["at once"] for x in ours), at_least=AT_ONCE)


if __name__ == "__main__":
    if sys.argv[1:]:
        {"client": client, "compare": compare}[sys.argv[1]]()
    else:
        alone = ["unshare", "--map-root-user", "--net", sys.executable, "-u", __file__, "compare"]
        unproxied = {name: each for name, each in os.environ.items() if "proxy" not in name.lower()}
        sys.exit(subprocess.call(alone, env=unproxied))
