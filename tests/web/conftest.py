import pytest

from gateseal import Gate
from support import needs_a_real_program
from support.browser import (
    CHROMIUM,
    DESKTOP,
    RunningConsole,
    add_authenticator,
    chromium,
    create_passkey,
    held_at_once,
)
from support.firefox import FIREFOX, firefox


# Playwright keeps an event loop running, which must be gone before any asyncio test starts.
@pytest.fixture(scope="module")
def browser():
    needs_a_real_program()
    pytest.importorskip("playwright", reason="Playwright is not installed")
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    # For the proxy's self-signed certificate: WebAuthn refuses a page with a certificate error.
    with chromium("--ignore-certificate-errors") as running:
        yield running


@pytest.fixture
def new_page(browser):
    """Opens a page in a browser profile of its own. A script or CSP error fails the test."""
    contexts, faults = [], []

    def open_page(viewport=DESKTOP):
        contexts.append(context := browser.new_context(viewport=viewport))
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="module")
def firefox_page(tmp_path_factory):
    needs_a_real_program()
    if FIREFOX is None:
        pytest.skip("Firefox is not on PATH")
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


@pytest.fixture(params=["page", "firefox_page"], ids=["chromium", "firefox"])
def either_page(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def hold(gate):
    """Have a command held, and return its ticket."""

    def held(command="git push --force origin main", **more):
        return held_at_once(gate, "Bash", {"command": command}, **more)

    return held


@pytest.fixture
def console(gate):
    with RunningConsole() as running:
        yield running


@pytest.fixture
def device(page, console):
    """The page is on Approvers, with the first passkey enrolled."""
    authenticator = add_authenticator(page)
    page.goto(console.link)
    create_passkey(page, "laptop")
    page.get_by_text("laptop is enrolled").wait_for()
    return authenticator


@pytest.fixture
def export(cli, project):
    def exported(*options):
        cli("export", "--format", "html", "--out", project / "ledger.html", *options)
        return (project / "ledger.html").as_uri()

    return exported
