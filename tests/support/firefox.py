"""The system's own Firefox, driven through its Marionette port. Playwright needs a patched one."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

FIREFOX = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)

# It opens only files, so no name has to lead anywhere.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}
_UNTIL_FOUND = """async (selector) => {
  while (!document.querySelector(selector)) await new Promise((later) => setTimeout(later, 20));
  return document.querySelector(selector);
}"""


class Page:
    """It has the few methods of a Playwright page that the tests of both browsers use."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._send("NewSession", {"timeouts": {"script": 60_000}})

    def goto(self, url):
        self._send("Navigate", {"url": url})

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self._send("ExecuteScript", {"script": script, "args": [argument]})["value"]

    def wait_for_selector(self, selector, **_):
        [element] = self.evaluate(_UNTIL_FOUND, selector).values()
        return {"id": element}

    def get_attribute(self, selector, name):
        return self._on(selector, "GetElementAttribute", name=name)

    def inner_text(self, selector):
        return self._on(selector, "GetElementProperty", name="innerText")

    def click(self, selector):
        self._on(selector, "ElementClick")

    def type(self, selector, text):
        self._on(selector, "ElementSendKeys", text=text)

    def _on(self, selector, command, **parameters):
        return self._send(command, self.wait_for_selector(selector) | parameters)["value"]

    def _send(self, command, parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    lines = [f"user_pref({json.dumps(each)[1:-1]});\n" for each in _PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={"HOME": str(profile)}, **quiet) as process:
        try:
            port = profile / "MarionetteActivePort"
            while not (port.exists() and port.read_text()):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.05)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text()))) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Page(stream)
        finally:
            process.terminate()
