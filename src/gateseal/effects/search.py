"""What a recursive search reads, whether a host's tool or a program such as grep makes it."""

from gateseal.effects import values
from gateseal.effects.findings import Findings, absolute
from gateseal.effects.workplaces import is_within
from gateseal.patterns import lazy_pattern

_ALTERNATIVES = lazy_pattern(r"([^{}]*)\{([^{}]*)\}([^{}]*)")


def follow_search(found: Findings, folder: str, cwd: str, filters: list[str]) -> None:
    """`filters` are globs on the names of the files that are searched; `!` leaves some out."""
    names = [name for glob in filters if not glob.startswith("!") for name in _names(glob)]
    in_project = is_within(absolute(folder, cwd), found.surroundings.project)
    # A project may be searched whole, so there a filter matters only if it is aimed at a secret.
    found.touch("read", folder, cwd, recursive=in_project or not names)
    between = "/" if in_project else f"/{values.FOLDERS}/"
    for name in names:
        found.touch("read", folder + between + name, cwd)


def _names(glob: str) -> list[str]:
    name = values.globbing(glob.rpartition("/")[2])
    if braces := _ALTERNATIVES.fullmatch(name):
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    is_unclear = not name or "{" in name or "}" in name or values.has_hole(name)
    return [values.STAR if is_unclear else name]
