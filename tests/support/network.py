"""Isolated runs in a network namespace that has only `network_servers` in it."""

import json
import os
import shutil
import subprocess
import sys

from support import hosts_model, network_servers
from support.launch import put
from support.network_servers import HTTPS, TOKEN

# Only the first name is listed. The third is at an address that no rule names.
HOSTS = "127.0.0.1 localhost\n127.0.0.2 good.test held.test forge.test\n127.0.0.3 other.test\n"
FORGE = f"https://forge.test:{HTTPS}"
POLICY = f"""\
extends = "unattended"
[rules.network]
unless = {{ host = ["good.test", "127.0.0.2"] }}
[credentials.forge]
variable = "FORGE_LOGIN"
url = "{FORGE}"
"""
_NAMES = "subjectAltName=DNS:good.test,DNS:held.test,DNS:forge.test,DNS:other.test"


class Internet:
    """`sandbox` is a `Sandbox` or a `RealHost`."""

    def __init__(self, sandbox):
        self.sandbox, self.folder = sandbox, sandbox.scratch / "internet"
        self.files, self.policy = self.folder / "files", put(sandbox.home / "policy.toml", POLICY)
        self.files.mkdir(parents=True)
        self._certify(authority := sandbox.home / "authority.pem")
        (sandbox.etc / "hosts").write_text(HOSTS)
        put(sandbox.home / ".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
        for name, program in (("python3", sys.executable), ("npm", shutil.which("npm"))):
            put(sandbox.bin / name, f'#!/bin/sh\nexec {program} "$@"\n').chmod(0o755)
        if not os.path.lexists(node := sandbox.bin / "node"):
            node.symlink_to(shutil.which("node"))
        sandbox.variables |= {
            "FORGE_LOGIN": TOKEN,
            "SSL_CERT_FILE": str(authority),
            "MODEL_PORT": str(hosts_model.PORT),
        }
        self.servers = (sys.executable, "-I", network_servers.__file__, self.folder)
        self.launch = ("gateseal", "run", "--isolate", "--policy", self.policy, "--")
        self.wrapper = (*self.servers, *self.launch)

    def run(self, script, around=()):
        """One cycle, whose engine is this shell script. `around` starts the launcher."""
        put(self.sandbox.bin / "claude", f"#!/bin/bash\n{script}").chmod(0o755)
        engine = ("claude", "-p", "Begin.", "--permission-mode", "acceptEdits")
        run = self.sandbox.execute(*self.servers, *around, *self.launch, *engine, timeout=100)
        assert "Traceback" not in run.stderr, run.stderr
        return run

    def seen(self):
        log = self.folder / "seen.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def _certify(self, authority):
        key, leaf = self.folder / "authority.key", self.folder / "server.pem"
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()  # noqa: SIM905
        signs = ["-addext", "keyUsage=keyCertSign", "-subj", "/CN=Test authority"]
        serves = ["-addext", _NAMES, "-addext", "basicConstraints=CA:FALSE", "-subj", "/CN=Test"]
        for words in (
            [*signs, "-keyout", key, "-out", authority],
            [*serves, "-keyout", leaf, "-out", leaf, "-CA", authority, "-CAkey", key],
        ):
            subprocess.run([*new, *words], check=True, capture_output=True)
