"""Gateseal is built and installed for real, outside the checkout, and with no network.

In place of an index, each new environment gets links to this one's copies of just those packages
that the built wheel asks for. So a dependency that is used but not declared fails here.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from gateseal.home import Home
from support import REPOSITORY

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]


def run(*command, expect=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def lend(requirements, folder, extras=()):
    """Link these packages into `folder`, with all that they need in turn."""
    for wanted in map(Requirement, requirements):
        if wanted.marker and not any(wanted.marker.evaluate({"extra": e}) for e in ("", *extras)):
            continue
        package = metadata.distribution(wanted.name)
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(package.locate_file(name))
        lend(package.requires or (), folder, wanted.extras)


class Release:
    """Built from a commit of the working tree, in a clone where some litter lies about."""

    def __init__(self, folder):
        self.folder, self.clone, tools = folder, folder / "clone", folder / "tools"
        tools.mkdir()
        lend(["hatchling"], tools)
        self._variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": tools}
        git = ("git", "-c", "user.name=dev", "-c", "user.email=dev@example.com")
        git += ("--git-dir", folder / "origin.git", "--work-tree", REPOSITORY)
        for step in (("init",), ("add", "--all"), ("commit", "--message", "Release")):
            run(*git, *step, env=self._variables, cwd=REPOSITORY)
        run("git", "clone", folder / "origin.git", self.clone, env=self._variables)
        for litter in (".env", "notes.txt", "ledger.db"):
            (self.clone / litter).write_text("private")
        self._uv("build", "--python", sys.executable, "--out-dir", folder, self.clone)
        [self.wheel], [self.sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")
        self.git_url = f"gateseal @ git+{(folder / 'origin.git').as_uri()}"

    def install(self, source, folder, **variables):
        """Returns the `gateseal` of a new environment."""
        venv.create(folder, symlinks=True)
        wanted = ("--no-deps", "--no-cache", getattr(self, source))
        self._uv("pip", "install", "--python", folder, *wanted, **variables)
        [packages] = folder.glob("lib/*/site-packages")
        [installed] = metadata.distributions(path=[str(packages)])
        lend(installed.requires, packages)
        return folder / "bin" / "gateseal"

    def _uv(self, *arguments, **variables):
        offline = ("--no-index", "--no-build-isolation", "--no-config")
        run(find_uv_bin(), *arguments, *offline, env=self._variables | variables, cwd=self.folder)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture(autouse=True)
def nothing_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.mark.parametrize(
    ("source", "compiler"),
    [
        ("wheel", "cc"),
        ("sdist", "cc"),
        ("sdist", "/no/cc"),
        ("git_url", "cc"),
        ("git_url", "false"),
    ],
)
def test_an_installation_runs_the_demo_a_hook_and_the_explorer(
    release, source, compiler, tmp_path, user_home, project, cli
):
    gateseal = release.install(source, tmp_path / "an environment", CC=compiler)
    assert "FAILED at record" in run(gateseal, "demo").stdout

    run(gateseal, "install", "claude")
    settings = json.loads((user_home / ".claude" / "settings.json").read_text())
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    assert str(tmp_path) in hook and str(REPOSITORY / "src") not in hook
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project)}
    event |= {"tool_name": "Read", "tool_input": {"file_path": f"{user_home}/.ssh/id_ed25519"}}
    run("sh", "-c", hook, input=json.dumps(event), expect=2)
    assert '"decision":"deny"' in list(Home().store.records())[-1].canonical
    client = "compiled" if compiler == "cc" else "Python"
    assert f"uses the {client} client" in run(gateseal, "doctor").stdout

    run(gateseal, "export", "--format", "html", "--out", "ledger.html")
    assert cli.json("verify", "ledger.html", "--key", Home().first_key.did)["ok"]


def test_the_archives_hold_the_project_and_no_litter(release):
    committed = set(run("git", "ls-files", cwd=release.clone).stdout.splitlines())
    with tarfile.open(release.sdist) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    assert packed - committed == {"PKG-INFO"}
    assert {"LICENSE", "README.md", "scripts/test", "docs/getting-started.md"} <= packed

    with zipfile.ZipFile(release.wheel) as wheel:
        packed = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    compiled = {"src/gateseal/adapters/service/gateseal-hook"}
    assert packed == {name for name in committed if name.startswith("src/")} | compiled
    assert not release.wheel.name.endswith("-any.whl")
    assert "src/gateseal/py.typed" in packed


def test_a_missing_extra_names_a_command_that_installs_it_here(release, tmp_path):
    gateseal = release.install("wheel", tmp_path / "an environment")
    for extra, *arguments in (
        ("mcp", "mcp-verifier"),
        ("console", "console"),
        ("postgres", "init", "--store", f"postgresql:///team?host={tmp_path}"),
    ):
        message, command = run(gateseal, *arguments, expect=2).stderr.splitlines()
        assert f"needs the `{extra}` extra" in message
        *installer, python = shlex.split(command)[:5]
        assert installer == ["uv", "pip", "install", "--python"]  # this environment has no pip
        assert Path(python).parent == gateseal.parent
        assert shlex.split(command)[5:] == sorted(PROJECT["optional-dependencies"][extra])
