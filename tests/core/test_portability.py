import re

from support import REPOSITORY

POSSESSIVE_GROUP = re.compile(r"(?<![\\(])\)(?:[*+?]|\{+\d*,\d*\}+)\+")
NEEDS_A_NEW_GLIBC = re.compile(r"\bos\.(memfd_create|copy_file_range|getrandom)\b")


def test_nothing_is_called_that_portable_builds_of_python_lack():
    """Such builds, as from conda, are made against an old C library."""
    sources = (REPOSITORY / "src").rglob("*.py")
    assert [path for path in sources if NEEDS_A_NEW_GLIBC.search(path.read_text())] == []


def test_only_atomic_groups_are_repeated_possessively():
    """Python before 3.11.5, as in Debian 12, misreads `(?:X)*+`. Write `(?>X)*+`."""
    found = [
        f"{path.relative_to(REPOSITORY)}:{number}"
        for path in (REPOSITORY / "src").rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if len(POSSESSIVE_GROUP.findall(line)) > line.count("(?>")
    ]
    assert found == []
