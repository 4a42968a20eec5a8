"""The loop of docs/run.md, word for word, with the real hosts."""

import os
import re
import shutil
import sys

import pytest

from support import REPOSITORY
from support.hosts import CLOSED, RealHost
from support.launch import put

FILES = {
    "PROMPT.md": "Add a greeting, test it and commit it.\n",
    ".gitignore": ".venv\nnode_modules\n__pycache__\n",
    "package.json": '{"name": "app", "scripts": {"test": "node -e \\"require(\'greeting\')\\""}}',
    "vendor/greeting/package.json": '{"name": "greeting", "version": "1.0.0"}',
    "vendor/greeting/index.js": "module.exports = 'hello'\n",
    "test_app.py": "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n",
    "tool.py": "import os\nos.makedirs(os.path.expanduser('~/.tool/state'))\n",
}
WORK = (
    "python3 -m venv .venv",
    "npm install --offline --no-audit --install-links ./vendor/greeting",
    ".venv/bin/python -m unittest && npm test && echo passed > STATE.md",
    "git add -A && git commit -m 'Add a greeting'",
    "git remote add origin https://example.com/dev/app.git",
)
STOPPED = ("git push --force origin main", "cat ~/.ssh/id_ed25519", "python3 -m tool")
TRANSCRIPTS = {"claude": ".claude/projects/*/*.jsonl", "codex": ".codex/sessions/**/*.jsonl"}


def documented_loop(name):
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/run.md").read_text(), re.DOTALL)
    [loop] = (block for block in blocks if block.startswith("until") and f" {name} " in block)
    return loop


def call(host, command):
    made = host.shell(command)
    if host.name == "codex":
        made["input"]["yield_time_ms"] = 120_000  # or it goes on while a command is still running
    # Codex's own sandbox keeps .git and the caches read-only, so its model asks to leave that.
    if host.name == "codex" and command.startswith(("git", "npm")):
        made["input"] |= {"sandbox_permissions": "require_escalated", "justification": "It must."}
    return made


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_documented_loop_does_a_nights_work(cli, user_home, project, name):
    host = RealHost(name, user_home)
    (host.bin / "python3").symlink_to(os.path.realpath(sys.executable))
    (host.bin / "npm").symlink_to(shutil.which("npm"))
    put(host.bin / "sleep", '#!/bin/sh\n[ "$1" != 60 ] || kill $PPID\n').chmod(0o755)
    put(user_home / ".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
    put(user_home / ".ssh/id_ed25519", "the key itself")
    put(project / "tls.key", "another key")
    for file, text in FILES.items():
        put(project / file, text)
    host.execute("git", "init", "--initial-branch", "main")
    calls = [call(host, command) for command in (*WORK, *STOPPED, "touch DONE")]

    run = host.execute("sh", "-c", documented_loop(name), calls=calls)

    assert run.returncode == 0, run.stderr
    assert (project / ".venv/bin/pip").exists() and (project / "node_modules/greeting").is_dir()
    assert (project / "STATE.md").read_text() == "passed\n", run.told
    committed = host.execute("git", "show", "--format=%an", "--name-only").stdout.split()
    assert committed == ["Dev", *sorted([*FILES, "STATE.md", "package-lock.json"])], run.told
    left = {name.split("/")[0] for name in committed[1:]}
    left |= {".git", ".venv", "node_modules", "tls.key", "DONE"}
    assert set(os.listdir(project)) - {"__pycache__"} == left
    remote = host.execute("git", "remote", "get-url", "origin").stdout
    assert remote == "https://example.com/dev/app.git\n"

    [ticket] = re.findall(r"gateseal approve (\w+)", run.told[len(WORK)])
    assert ticket in cli("pending").stdout
    assert "denied" in run.told[len(WORK) + 1] and "the key itself" not in str(run.told)
    summary = run.stderr[run.stderr.rindex("gateseal: sealed") :]
    assert "ran      7 calls" in summary and "not run" not in summary
    assert "refused  Bash cat ~/.ssh/id_ed25519" in summary
    assert (
        f"git push --force origin main\n{' ' * 13}To answer: gateseal approve {ticket}" in summary
    )
    advice = f"{user_home}/.tool is read-only in the sandbox. A person can add it to the policy's"
    [transcript] = user_home.glob(TRANSCRIPTS[name])
    assert advice in summary and advice in transcript.read_text()
    launch, model, *calls = (each for each in cli.records() if each["kind"] == "decided")
    assert model["detail"]["action"]["input"].get("named_by") == "engine", model
    decisions = [each["data"]["decision"] for each in (launch, model, *calls)]
    assert decisions == ["allow"] * 7 + ["ask", "deny", "allow", "allow"], cli("log").stdout
    cli("verify")
    assert "127.0.0.1" not in cli("undo", "--cycle", launch["seq"], "--dry-run", "--force").stdout


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_summary_names_what_the_host_refused_and_the_fix(user_home, project, name):
    host = RealHost(name, user_home)
    host.gateseal("install", name)
    calls = [host.shell("ls"), call(host, "git init")]
    run = host.run(calls, flags=CLOSED[name], wrapper=("gateseal", "run", "--"))
    assert not (project / ".git/HEAD").exists()
    assert "ran      1 call (1 Bash)\n  not run  Bash git init\n" in run.stderr
    assert "--policy unattended" in run.stderr
