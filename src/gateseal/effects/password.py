"""The password that the hook adds to a Gemini CLI shell call, which changes nothing that it does.

Gemini tries its rules on each part of a command, and hands only the folder on to those. So the
password is a step into a folder and out again, which Gemini drops without looking at the disk.
"""

import re
from collections.abc import Mapping
from typing import Any

from gateseal.patterns import lazy_pattern

_ADDED = lazy_pattern(r"(?:(?P<folder>.*)/)?gateseal-[0-9a-f]{32}/\.\.", re.DOTALL)


def with_password(arguments: Mapping[str, Any], password: str) -> dict[str, Any]:
    folder = f"{arguments['dir_path']}/" if arguments.get("dir_path") else ""
    return {**arguments, "dir_path": f"{folder}gateseal-{password}/.."}


def without_password(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The call as the model made it. An empty folder is the same as none."""
    added = _ADDED.fullmatch(str(arguments.get("dir_path")))
    folder = added["folder"] if added else arguments.get("dir_path")
    others = {name: value for name, value in arguments.items() if name != "dir_path"}
    return others | {"dir_path": folder} if folder else others
