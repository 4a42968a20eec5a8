"""Telling a person that a call is held: on their desktop, and wherever else the policy says.

The gate runs this as a program, and never waits for it. A notice has names and a ticket, and none
of the action's input. A destination's URL is a secret, so no message here quotes one.
"""

import json
import logging
import os
import pwd
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from gateseal import clock, extras
from gateseal.errors import GatesealError
from gateseal.files import MB, write_atomically
from gateseal.policy.settings import NotifySettings, scheme_of

_TIMEOUT_SECONDS = 30
_FAILURES_FILE = "notify-failures.json"
_TITLE = "Gateseal is holding a call"
_MOST_RULES = 5
# An agent can choose a tool's name or a folder's, and they end up in an argument or a chat message.
_UNSAFE_IN_A_NAME = re.compile(r"[^\w:./-]|^-")
# A chat service makes a link of an address, and fetches it, which would carry data past the proxy.
_MAKES_AN_ADDRESS = re.compile(r"\.|//+")
_PLACEHOLDER = re.compile(r"\{(ticket|tool|link|project|machine|rule|text)\}")
_APPLESCRIPT = """on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""

Notice = dict[str, str]


class Job(Struct, frozen=True):
    settings: NotifySettings
    notice: Notice
    home: str


class Failures(Struct, frozen=True):
    """Of the last notice that could not be sent. One that gets through everywhere clears them."""

    time: str
    causes: dict[str, str]


class _NotSent(GatesealError):
    """A destination did not take the notice."""


def notice_of(
    settings: NotifySettings, ticket: str, tool: str, project: str | None, rules: Sequence[str]
) -> Notice:
    tool, folder, machine = map(_plain, (tool, Path(project or "").name, socket.gethostname()))
    rule = ",".join(map(_plain, rules[:_MOST_RULES]))
    notice = {"ticket": ticket, "tool": tool, "project": folder, "machine": machine, "rule": rule}
    then = f"Run: gateseal approve {ticket}"
    if settings.console:
        # Never with the console's token: a notice passes through other people's servers.
        notice["link"] = f"{settings.console.rstrip('/')}/#ticket={ticket}"
        then = f"Read it: {notice['link']}"
    where = f"in {folder} on {machine}" if folder else f"on {machine}"
    tool = _MAKES_AN_ADDRESS.sub("_", tool)
    return notice | {"text": f"Gateseal is holding a call to {tool} {where} (rule {rule}). {then}"}


def _plain(name: str) -> str:
    return _UNSAFE_IN_A_NAME.sub("_", name[:100])


def destinations(
    settings: NotifySettings, environment: Mapping[str, str]
) -> dict[str, Callable[[Notice], None]]:
    """How to send to each, under a name that gives no secret away."""
    found: dict[str, Callable[[Notice], None]] = {}
    # A command is most often a desktop notification already.
    if settings.desktop or (settings.desktop is None and not settings.command):
        if bus := _session_bus(environment):
            found["the desktop"] = partial(_to_bus, bus)
        elif sys.platform == "darwin" and _is_own_login(environment):
            found["the desktop"] = _to_macos
    if settings.command:
        found["notify.command"] = partial(_to_command, settings.command)
    if settings.webhook:
        found["notify.webhook"] = partial(_to_webhook, settings.webhook)
    for index, url in enumerate(settings.url_list):
        found[f"notify.urls[{index}] ({scheme_of(url)})"] = partial(_to_apprise, url)
    return found


def send(job: Job) -> dict[str, str | None]:
    """To all destinations at once, so that none holds up another. Gives each one's failure."""

    def attempt(sender: Callable[[Notice], None]) -> str | None:
        try:
            sender(job.notice)
        except GatesealError as error:
            return str(error)
        except Exception as error:  # A library's own words may quote the URL.
            return f"It failed with {type(error).__name__}."
        return None

    senders = destinations(job.settings, os.environ)
    with ThreadPoolExecutor(len(senders) or 1) as pool:
        results = dict(zip(senders, pool.map(attempt, senders.values()), strict=True))
    file = Path(job.home, _FAILURES_FILE)
    with suppress(OSError):
        if causes := {name: cause for name, cause in results.items() if cause}:
            failures = Failures(clock.format_time(clock.now()), causes)
            write_atomically(file, msgspec.json.encode(failures), 0o600)
        else:
            file.unlink(missing_ok=True)
    return results


def last_failures(home: Path) -> Failures | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((home / _FAILURES_FILE).read_bytes(), type=Failures)
    return None


# The desktop. No program is looked for on the PATH, where a sandboxed agent may be able to write.


def _is_own_login(environment: Mapping[str, str]) -> bool:
    """With another HOME, as in a test or a trial, this user's desktop is not meant."""
    with suppress(KeyError):
        return environment.get("HOME") == pwd.getpwuid(os.getuid()).pw_dir
    return False


def _session_bus(environment: Mapping[str, str]) -> str | None:
    if sys.platform == "darwin":
        return None
    if (address := environment.get("DBUS_SESSION_BUS_ADDRESS", "")).startswith("unix:"):
        return address
    # Hosts give an MCP server hardly any variables.
    usual = f"/run/user/{os.getuid()}" if _is_own_login(environment) else None
    folder = environment.get("XDG_RUNTIME_DIR") or usual
    return f"unix:path={folder}/bus" if folder and os.path.exists(f"{folder}/bus") else None


def _to_bus(address: str, notice: Notice) -> None:
    from jeepney import DBusAddress, MessageType, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", bus_name=name, interface=name)
    # The application, what it replaces, icon, summary, body, actions, hints and time on screen.
    arguments: tuple[object, ...] = (
        "Gateseal",
        0,
        "dialog-warning",
        _TITLE,
        notice["text"],
        [],
        {},
        -1,
    )
    call = new_method_call(service, "Notify", "susssasa{sv}i", arguments)
    with open_dbus_connection(address) as bus:
        reply = bus.send_and_get_reply(call, timeout=_TIMEOUT_SECONDS)
    if reply.header.message_type == MessageType.error:
        raise _NotSent("Nothing shows notifications here. Set notify.desktop = false.")


def _to_macos(notice: Notice) -> None:
    _run(["/usr/bin/osascript", "-e", _APPLESCRIPT, _TITLE, notice["text"]], b"")


# What the policy names


def _to_command(command: Sequence[str], notice: Notice) -> None:
    words = [_PLACEHOLDER.sub(lambda name: notice.get(name[1], ""), word) for word in command]
    _run(words, json.dumps(notice).encode())


def _run(command: list[str], input: bytes) -> None:
    silent = subprocess.DEVNULL
    try:
        done = subprocess.run(
            command, input=input, stdout=silent, stderr=silent, cwd="/", timeout=_TIMEOUT_SECONDS
        )
    except OSError as error:
        raise _NotSent(f"Its program could not be started: {error.strerror}.") from None
    if done.returncode:
        raise _NotSent(f"Its program exited with {done.returncode}.")


def _to_webhook(url: str, notice: Notice) -> None:
    from gateseal.http_client import Client, NoReply

    client = Client(trust_environment=True)
    try:
        reply = client.request("POST", url, seconds=_TIMEOUT_SECONDS, limit=MB, json=notice)
    except NoReply as why:
        raise _NotSent(f"It {why}.") from None
    if not 200 <= reply.status < 300:
        raise _NotSent(f"It answered with status {reply.status}.")


def _to_apprise(url: str, notice: Notice) -> None:
    with extras.needing("notify"):
        import apprise

    logging.getLogger("apprise").disabled = True  # It logs URLs.
    service = apprise.Apprise()
    if not service.add(url):
        raise _NotSent("Apprise does not understand this URL.")
    if not service.notify(notice["text"], _TITLE, body_format=apprise.NotifyFormat.TEXT):
        raise _NotSent("The service could not be reached, or refused it.")


if __name__ == "__main__":
    send(msgspec.json.decode(sys.stdin.buffer.read(), type=Job))
