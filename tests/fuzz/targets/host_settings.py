"""Any settings file can be surveyed. Installing refuses it, or adds one hook and keeps the rest.

Nothing is run: no hook is tried here, and the plans are not even written.
"""

import functools
import json
from pathlib import Path

from fuzz.edits import Edits, new_folder, scripts
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import survey
from gateseal.hosts.cycle import why_ungated
from gateseal.hosts.handlers import is_intact
from gateseal.hosts.install import plan_install, plan_uninstall
from gateseal.hosts.settings import hooks_in

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
OTHER_SETTINGS = {"model": "m", "env": {"A": "1"}, "hooksConfig": {"disabled": ["lint"]}}


def install(host, places):
    return plan_install(host, "user", places, Home("/nowhere"), None, ingest=True)


@functools.cache
def installed(name):
    """A user of one host, and the files that Gateseal wrote beside a hook of their own."""
    host, places = HOSTS[name], Places(new_folder())
    file = places.files(host, "user")[0]
    file.parent.mkdir(parents=True)
    if file.suffix == ".json":  # and not a plugin, which is all Gateseal's
        file.write_text(json.dumps(OTHER_SETTINGS | {"hooks": {host.before: [THEIRS]}}))
    with install(host, places).applied():
        return places, {path: path.read_bytes() for path in _existing(places.files(host, "user"))}


def _existing(paths):
    return filter(Path.exists, paths)


def what_is_not_ours(host, file):
    ours = [entry.address for entry in host.entries_in(file)]
    hooks = [(each.event, each.handler) for each in hooks_in(file) if each.address not in ours]
    return hooks, {
        key: file.data[key] for key in file.data.keys() - {"hooks", "version", "plugins"}
    }


def seeds():
    return scripts(len(HOSTS))


def feed(data):
    edits = Edits(data)
    host = HOSTS[edits.pick(HOSTS)]
    places, saved = installed(host.name)
    path = edits.pick(saved)
    if path.suffix == ".json" and edits.below(3):
        damaged = json.dumps(edits.to_json(json.loads(saved[path])), indent=edits.pick([None, 2]))
        damaged = damaged.encode()
    else:
        damaged = edits.to_bytes(saved[path])
    for each, content in (saved | {path: damaged}).items():
        each.write_bytes(content)

    found = survey(host, places)
    why_ungated(found)
    for _, gate in found.gates:
        is_intact(host, gate)
    for plan_for, wanted in (
        (install, 1),
        (lambda host, places: plan_uninstall(host, "user", places), 0),
    ):
        try:
            plan = plan_for(host, places)
        except InputError as error:
            assert str(places.user_home) in str(error)
            continue
        for change in (each for each in plan.changes if each.after.path == plan.hooks_file):
            assert what_is_not_ours(host, change.after) == what_is_not_ours(host, change.before)
            assert (
                sum(each.event == host.before for each in host.entries_in(change.after)) == wanted
            )
