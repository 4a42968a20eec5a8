import itertools
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from gateseal.home import Home
from support import EXCUSED, Cli, forks, needs_a_real_program
from support.approver import ScriptedApprover

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
forks.build_once()
# A shell starts a background job with Ctrl-C ignored, which the commands tested would inherit.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# These drive others' libraries, and every worker would spend seconds on importing them.
if os.environ.get("TESTS_ARE_FAST"):
    collect_ignore = [
        "frameworks/test_claude_agent_sdk.py",
        "frameworks/test_langchain.py",
        "frameworks/test_manual.py",
        "frameworks/test_openai_agents.py",
        "frameworks/test_pydantic_ai.py",
        "mcp_gate/test_oauth.py",
        "mcp_gate/test_real_peers.py",
        "mcp_gate/test_verifier.py",
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_silent_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_silent_skips((yield))


def _without_silent_skips(report):
    """CI installs every program on Linux, so one that is missing there is a fault of CI."""
    if report.skipped and os.environ.get("CI") and sys.platform == "linux":
        *_, reason = report.longrepr
        if EXCUSED not in reason:
            report.outcome, report.longrepr = "failed", f"CI may not skip this test. {reason}"
    return report


@pytest.fixture(autouse=True)
def user_home(tmp_path_factory, monkeypatch):
    """Every test runs as a new user, in an empty project, far from the real configuration."""
    home = tmp_path_factory.mktemp("user").resolve()
    (home / "project").mkdir()
    for name in list(os.environ):
        if name.startswith(("GATESEAL_", "CLAUDE", "CODEX_", "GEMINI_", "XDG_", "DBUS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GATESEAL_HOME", str(home / ".gateseal"))
    monkeypatch.chdir(home / "project")
    yield home
    # Unlike `rglob`, this goes on when a sandbox's cleaner removes a folder under it.
    for folder, _, files in os.walk(home):
        if "service.lock" in files:
            from gateseal.adapters.service import stop_service

            stop_service(Path(folder))


@pytest.fixture
def project(user_home):
    return user_home / "project"


@pytest.fixture
def gate_home(user_home):
    return user_home / ".gateseal"


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def approver(gate_home):
    return ScriptedApprover(gate_home)


@pytest.fixture(scope="session")
def postgres_server():
    needs_a_real_program()
    pytest.importorskip("psycopg")
    from support import postgres

    if postgres.programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres.Server(fsync="off", max_connections=200) as server:
        yield server


@pytest.fixture
def database(postgres_server):
    database = postgres_server.new_database()
    yield database
    database.drop()


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request, user_home, gate_home, monkeypatch):
    """Runs a test twice. The second time, each new home has a gate's login to one database."""
    if request.param == "postgres":
        database, ensure = request.getfixturevalue("database"), Home.ensure
        numbers = itertools.count()

        def ensure_shared(home, *arguments):
            if not home.exists:
                ensure(home, *arguments).share(database.login(next(numbers)))
            return home

        monkeypatch.setattr(Home, "ensure", ensure_shared)
        monkeypatch.setattr("support.ledgers.DATABASE", database)
        Home(gate_home).ensure()
    return request.param
