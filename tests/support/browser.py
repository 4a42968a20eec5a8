"""Real headless Chromium, a virtual authenticator in it, and the console as a real process."""

import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx

from gateseal.gate import Caller
from support import GATESEAL

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
PROXIED_HOST = "gate.test"
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)

_FLAGS = [
    "--disable-background-networking",
    "--no-proxy-server",
    # No name leads anywhere but to loopback.
    f"--host-resolver-rules=MAP {PROXIED_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost",
]


@contextmanager
def chromium(*flags):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*_FLAGS, *flags])
        try:
            yield browser
        finally:
            browser.close()


def add_authenticator(page):
    """A device with a fingerprint reader. Returns a function that sends it a CDP command."""
    session = page.context.new_cdp_session(page)
    session.send("WebAuthn.enable")
    options = {
        "protocol": "ctap2",
        "transport": "internal",
        "hasResidentKey": True,
        "hasUserVerification": True,
        "isUserVerified": True,
    }
    device = session.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    return lambda command, **parameters: session.send(f"WebAuthn.{command}", device | parameters)


def verdict_of(page, timeout=120_000):
    page.wait_for_selector("body:not([data-verdict=checking])", timeout=timeout, state="attached")
    return page.get_attribute("body", "data-verdict")


def open_tab(page, name):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


def create_passkey(page, name):
    open_tab(page, "Approvers")
    page.get_by_label("A name for it").fill(name)
    page.get_by_role("button", name="Create passkey").click()


def asked_word(question, text):
    """The answer, worked out as a person would: from the question and the proposal alone."""
    position, field = int(question.split(" ")[2]), question.split('"')[1]
    return dict(line.split(": ", 1) for line in text.splitlines())[field].split(" ")[position - 1]


def approve_on(page, word=None):
    """Answer for the proposal that is on the page, and return its text."""
    text = page.text_content(".proposal")
    question = page.text_content("label:has([name=word])")
    page.fill("[name=word]", word or asked_word(question, text))
    page.get_by_role("button", name="Approve with passkey").click()
    return text


def held_at_once(gate, tool, input, **more):
    """The ticket of a call that does not wait, as any other would while a page is open."""
    answer = gate._keeper.admit(gate._action(tool, input, more), Caller(patience=0))
    assert answer.decision == "ask", answer.message
    return answer.ticket


class RunningConsole:
    def __init__(self, *arguments):
        command = [GATESEAL, "console", "--json", "--port", "0", *map(str, arguments)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        printed = self._process.stdout.readline()
        assert printed, self._process.stderr.read().decode()
        self.links = json.loads(printed)["links"]
        self.link = self.links[0]
        self.origin, self.port = self.link.split("/#")[0], urlsplit(self.link).port
        self.token = parse_qs(urlsplit(self.link).fragment)["token"][0]
        self.headers = {"Authorization": f"Bearer {self.token}", "Origin": self.origin}
        self.http = httpx.Client(base_url=self.origin, trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._process.returncode is None:
            self.http.close()
            self._process.send_signal(signal.SIGINT)
            complaints = self._process.communicate(timeout=60)[1].decode()
            assert "Traceback" not in complaints, complaints
            assert self._process.returncode == 0

    def get(self, path):
        return self.http.get(f"/api/{path}", headers=self.headers).raise_for_status().json()

    def post(self, path, expect=200, **body):
        response = self.http.post(f"/api/{path}", json=body, headers=self.headers)
        assert response.status_code == expect, response.text
        return response.json()
