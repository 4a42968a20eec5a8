"""Recognises, in a call's output, where it ran into the sandbox, and says which setting decides.

The kernel tells nobody but the program that it refused, so the program's own complaint is all
there is to go by. It only suggests paths: the plan says whether the sandbox was the cause.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gateseal.files import KB
from gateseal.sandbox.boundary import real
from gateseal.sandbox.plan import Plan

_READ_AT_EACH_END = 32 * KB
_MOST_COMPLAINTS, _MOST_TOLD, _LONGEST_LINE = 50, 3, 1000
_LINES_BEFORE = 4
"""Rust programs, for one, name the path some lines before the cause."""
_COMPLAINT = re.compile(
    r"(?P<write>read-only file system|EROFS)|(?P<replace>resource busy|EBUSY)"
    r"|permission denied|EACCES|no such file or directory|ENOENT",
    re.IGNORECASE,
)
_PATH = re.compile(
    r"""(?<!\w)['"`‘]([^'"`’\n]+?)\\?['"`’]|([^\s'"`:,()]*/[^\s'"`:,()]*)|([^\s:'"]+)(?=: \0)"""  # noqa: RUF001
)


def explain(plan: Plan, output: str, cwd: str) -> list[str]:
    if len(output) > 2 * _READ_AT_EACH_END:
        output = f"{output[:_READ_AT_EACH_END]}\n{output[-_READ_AT_EACH_END:]}"
    # Some hosts give the output as JSON.
    lines = [line[:_LONGEST_LINE] for line in re.split(r"\n|\\n", output.replace("\0", ""))]
    complaints = [(n, found) for n, line in enumerate(lines) if (found := _COMPLAINT.search(line))]
    told = {}
    for number, complaint in complaints[:_MOST_COMPLAINTS]:
        for path in _paths_near(lines[max(number - _LINES_BEFORE, 0) : number + 1], cwd):
            if advice := _advice(plan, path, complaint.lastgroup):
                told[path] = advice
                break
    return list(told.values())[:_MOST_TOLD]


def _paths_near(lines: list[str], cwd: str) -> Iterator[Path]:
    """From the last line that has any, last first: a line begins with the program's own path."""
    for line in reversed(lines):
        marked = _COMPLAINT.sub("\0", re.sub(r"^\S+: (?=.*: )", "", line))
        if names := [name for found in _PATH.findall(marked) if "\0" not in (name := max(found))]:
            yield from (Path(os.path.normpath(Path(cwd, name))) for name in reversed(names))
            return


def _advice(plan: Plan, path: Path, tried: str | None) -> str | None:
    deciding = plan.boundary.deciding(real(path))
    access = "write" if plan.git.is_copied(deciding) else plan.boundary.table[deciding]
    if access == "hide" and deciding == real(plan.gate_home):
        return f"{path} is in Gateseal's home, which no setting shows in the sandbox."
    if access == "hide":
        return f"{path} is hidden in the sandbox. A person can add it to the policy's isolate.read."
    if access != "read" and tried == "write" and plan.nested:
        return (
            f"{path} is read-only in the engine's own sandbox. The call has to ask to leave that."
        )
    if access != "read" or tried is None:
        return None
    if plan.boundary.is_protected(deciding):
        return f"{path} is protected in the sandbox. A person can change it from outside."
    folder = deciding if deciding in plan.boundary.may_be_named else _to_name(path)
    return (
        f"{path} is read-only in the sandbox. "
        f"A person can add {'it' if folder == path else folder} to the policy's isolate.write."
    )


def _to_name(path: Path) -> Path:
    """For a path that is not there, this is the first folder that the program would make."""
    missing = [folder for folder in path.parents if not os.path.exists(folder)]
    return missing[-1] if missing else path
