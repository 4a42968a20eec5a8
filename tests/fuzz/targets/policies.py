"""A policy of any format is refused with a `PolicyError`, or can be sealed and decided with.

The first byte chooses the file's name, and the rest is its content.
"""

import json
import os
import tomllib
from pathlib import Path

from gateseal.action import Action
from gateseal.effects import Effect, Surroundings
from gateseal.errors import GatesealError
from gateseal.keys import SigningKey
from gateseal.policy import decide, exception_for
from gateseal.policy.authoring.review import review
from gateseal.policy.formats.capabilities import SCHEMA
from gateseal.policy.loader import Loader
from gateseal.policy.syntax.document import parse
from gateseal.text import decode
from support import DATA

NAMES = ("policy.toml", "policy.json", "policy.yaml", "policy", "gateseal.toml")
AROUND = Surroundings(home="/h", project="/h/p", temporary=("/t",), gate_home="/h/.g")
ACTION = Action(
    tool="mcp:db/query",
    input={"a": "prod", "b": {"c": [1, 2.5, True, None, "x"]}},
    cwd="/h/p",
    principal="ann",
    cost_cents=5,
)
EFFECTS = (
    Effect(kind="call", source=ACTION.tool),
    Effect(kind="read", path="/h/p/src/a.py", real_path="/t/A.py"),
    Effect(kind="delete", path="/h/**/.s[a-z]*/?", wildcard=True, recursive=True),
    Effect(kind="run", program="git", arguments=("push", None), risks=("git.rewrite",)),
    Effect(kind="reach", host="example.com"),
    Effect(kind="launch", program="claude", mode="plan", risks=("launch.engine",)),
)

RULES = """\
version = 1
[rules.a]
decision = "ask"
reason = "Why."
when = [{ tool = "mcp:db/{query,x}", input.a = "pr?d*", input.b.c = [1, true] }, { risk = "git.*" }]
unless = { path = ["{project}/**/[a-z]*.py", "!~/.s*/**"], recursive = false }
limit = "5/10 minutes"
counter = "c"
examples = { allow = ["ls", { tool = "Read", input.file_path = "a" }] }
"""
POLICY = f"""\
extends = ["coding"]
default = "ask"
approval.budget = 5
launch = {{ engines = ["claude"], programs = ["/a/*"] }}
{RULES}
[[exceptions]]
rule = "publish"
unless = {{ program = "git", arguments = "push *", cost_above = 1, principal = "a*" }}
"""
YAML = """\
agent_id: &name bot
allow_tools: [query, *name]
deny_paths:
  - "*/.env"
  - secrets/
max_iterations: 9
"""


def seeds():
    grant = {"enabled": True, "commands": ["/pr"], "repositories": ["a/*"]}
    peers = {SigningKey(bytes(32)).public.did: grant | {"max_requests_per_hour": 2}}
    texts = [
        (0, POLICY),
        (1, json.dumps(tomllib.loads(RULES))),
        (1, (DATA / "agentcontract" / "contract-valid.json").read_text()),
        (1, json.dumps({"engines": ["codex"], "deny_flags": None, "require_explicit_mode": True})),
        (1, json.dumps({"schema": SCHEMA, "principals": peers})),
        (2, YAML),
        (3, "rules:\n  a:\n    decision: deny\n    when: {host: '*.com', input: {a: 1.5}}\n"),
        (4, RULES),
    ]
    return [bytes([name]) + text.encode() for name, text in texts]


def feed(data):
    file = Path(NAMES[sum(data[:1]) % len(NAMES)]).absolute()
    if names_another_folder(file, data[1:]):
        return
    file.write_bytes(data[1:])
    load = Loader.project_file if file.name == "gateseal.toml" else Loader.file
    try:
        result = review(lambda loader: load(loader, str(file)), lambda _: AROUND)
    finally:
        file.unlink()
    for problem in result.problems:
        assert problem.cause
        assert str(problem).encode()
    if policy := result.policy:
        assert json.loads(policy.text)["default"] == policy.default
        ruling = decide(policy, ACTION, EFFECTS, AROUND, policy)
        assert ruling.decision == ruling.reasons[0].decision
        tomllib.loads(exception_for(ruling.reasons, AROUND, ACTION, policy) or "")
    else:
        assert not result.ok


def names_another_folder(file, content):
    """`extends` could send the loader to any file on the machine."""
    try:
        parents = parse(str(file), decode(content, "It")).data.get("extends")
    except GatesealError:
        return False
    names = parents if isinstance(parents, list) else [parents]
    return any(isinstance(name, str) and (os.sep in name or "~" in name) for name in names)
