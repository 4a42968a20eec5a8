"""Walking a path through symbolic links, name by name, as the operating system does.

The caller says what each name links to. So the same walk serves the disk as it is, a remembered
view of it, and the disk as a command would leave it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

MOST_LINKS = 40
"""Where Linux gives up. A link past this many is listed, and not followed."""


class Walk(NamedTuple):
    ends: list[str]
    """Where the path leads. There are several only if some link has several targets."""
    links: list[str]
    """The real place of each link on the way, once for each of its targets."""


def _parent(folder: str) -> str:
    return folder.rpartition("/")[0]


def walk(
    path: str,
    targets_of: Callable[[str], Sequence[str]],
    *,
    follow_last: bool = True,
    parent_of: Callable[[str], str] = _parent,
) -> Walk:
    """`path` is absolute. `targets_of` lists a link's targets, with the likeliest last."""
    found = Walk([], [])
    # Each way is a real folder, and the names still to come, with the next one last.
    ways = [("", path.split("/")[::-1])]
    while ways:
        real, waiting = ways.pop()
        while waiting:
            name = waiting.pop()
            if name == "..":
                real = parent_of(real)
            elif name and name != ".":
                folder, real = real, f"{real}/{name}"
                if (waiting or follow_last) and (targets := targets_of(real)):
                    found.links.extend([real] * len(targets))
                    if len(found.links) <= MOST_LINKS:
                        ways += (_through(target, folder, waiting) for target in targets)
                        break
        else:
            found.ends.append(real or "/")
    return found


def _through(target: str, folder: str, waiting: list[str]) -> tuple[str, list[str]]:
    return "" if target.startswith("/") else folder, waiting + target.split("/")[::-1]
