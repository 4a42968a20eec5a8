"""Agent hosts. Each has one file that says how it differs from `base.Host`.

`respond` answers a hook, `install` writes one, `doctor` checks one, and `cycle` brings one for a
launch. None of them knows which host it is serving.
"""

from collections.abc import Mapping

from gateseal.errors import InputError
from gateseal.hosts.base import Host, Places, Scope
from gateseal.hosts.claude import Claude
from gateseal.hosts.cline import Cline
from gateseal.hosts.codex import Codex
from gateseal.hosts.copilot import Copilot
from gateseal.hosts.cursor import Cursor
from gateseal.hosts.gemini import Gemini
from gateseal.hosts.hermes import Hermes
from gateseal.hosts.opencode import OpenCode
from gateseal.hosts.pi import Pi
from gateseal.text import shorten

__all__ = ["HOSTS", "Host", "Places", "Scope", "host_named"]

HOSTS: Mapping[str, Host] = {
    kind.name: kind()
    for kind in (Claude, Codex, Gemini, Cursor, Copilot, Hermes, OpenCode, Pi, Cline)
}


def host_named(name: str) -> Host:
    if name not in HOSTS:
        raise InputError(
            f'There is no host named "{shorten(name, 40)}". Choose from: {", ".join(HOSTS)}.'
        )
    return HOSTS[name]
