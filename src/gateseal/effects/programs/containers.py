"""Starting containers, and removing them."""

import re

from gateseal.effects import values
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.wrappers import hand_on
from gateseal.effects.values import NAME
from gateseal.patterns import lazy_pattern

# The catalog has `-f` and `-v` take values, as they do for `run`, so the words are read afresh.
_VOLUMES = lazy_pattern(r"-[a-z]*v[a-z]*|--volumes?(=true)?|--rmi.*")
_HOST_CONTROL = lazy_pattern(r"/(etc|root|boot|dev|proc|sys|usr)?|.*/(docker|containerd)\.sock")


def start(call: Call, arguments: Arguments) -> None:
    """`docker run`: what is mounted is handed to whatever runs inside."""
    mounts = [volume.split(":") for volume in arguments.values("-v", "--volume")]
    for mount in arguments.values("--mount"):
        mounts += [[path] for path in re.findall(r"(?:source|src)=([^,]+)", mount)]
    for source, *rest in mounts:
        if not source.startswith(("/", ".")) or source in ("/etc/localtime", "/dev/shm"):
            continue
        if _HOST_CONTROL.fullmatch(call.path(source)):
            call.flag("privilege", f"the container gets {source} of this machine")
            continue
        call.read(source, recursive=True)
        if "ro" not in rest[1:]:
            call.write(f"{source}/{NAME}")
    if arguments.rest:
        hand_on(call, arguments, "container")


def remove(call: Call, arguments: Arguments) -> None:
    """Removing one that is named is routine. Removing a whole list is not."""
    # A script that has the name in a variable is tidying up a container that it started.
    is_a_script = bool(call.found.scripts_running) and "$(" not in call.source
    if not is_a_script and any(
        values.has_hole(word[:1]) or word in ("-a", "--all", "-af") for word in call.argv
    ):
        call.flag("infrastructure", "it ends containers or removes images that it does not name")


def take_down(call: Call, arguments: Arguments) -> None:
    if any(map(_VOLUMES.fullmatch, call.argv)):
        call.flag("infrastructure", "it deletes the volumes or images too")
