"""docs/security.md, rows.toml and the tests that it names keep in step."""

import re
import tomllib
from pathlib import Path

import pytest

from support import REPOSITORY

HERE = Path(__file__).parent
PAGE = (REPOSITORY / "docs/security.md").read_text()
TABLE = (HERE / "rows.toml").read_text()


def defined_in(files):
    return {name for file in files for name in re.findall(r"(?m)^def (test_\w+)", file.read_text())}


@pytest.fixture(scope="module")
def defined():
    return defined_in(REPOSITORY.glob("tests/**/test_*.py"))


def rows_of(page):
    """Each row of the page's tables of threats, as its heading, threat, control and level."""
    for section in page.split("\n## ")[1:]:
        heading, *lines = section.splitlines()
        if heading != "Protection levels":
            for line in [line for line in lines if line.startswith("|")][2:]:
                yield heading, *(cell.strip() for cell in line.strip("|").split("|"))


def named_by_row(table):
    sections = tomllib.loads(table).items()
    return {(heading, row): tests for heading, rows in sections for row, tests in rows.items()}


def faults(page, table, defined):
    unclaimed = named_by_row(table)
    for heading, threat, control, level in rows_of(page):
        tests = unclaimed.pop((heading, threat), None)
        if level not in ("guarded", "isolated", "witnessed", "none"):
            yield f"no such level: {threat}"
        if (level == "none") != control.startswith("**Accepted.**"):
            yield f"accepted threats, and no others, have the level none: {threat}"
        if tests is None:
            yield f"not in rows.toml: {threat}"
        elif not tests and level != "none":
            yield f"shown by no test: {threat}"
        yield from (f"no such test: {name}" for name in tests or () if name not in defined)
    yield from (f"not on the page: {threat}" for _, threat in unclaimed)


def test_every_threat_is_shown_by_tests_that_exist_or_is_accepted(defined):
    assert list(faults(PAGE, TABLE, defined)) == []


def test_every_test_of_a_threat_has_its_row():
    named = {name for tests in named_by_row(TABLE).values() for name in tests}
    assert defined_in(set(HERE.glob("test_*.py")) - {Path(__file__)}) - named == set()


ROW = "| Theft | A lock | guarded |\n"
SHOWN = 'Theft = ["test_lock"]'


@pytest.mark.parametrize(
    ("rows", "entries", "fault"),
    [
        (ROW, 'Theft = ["test_lock", "test_gone"]', "no such test"),
        (ROW, "Theft = []", "shown by no test"),
        (ROW, "", "not in rows.toml"),
        (ROW + ROW, SHOWN, "not in rows.toml"),
        ("", SHOWN, "not on the page"),
        (ROW.replace("guarded", "high"), SHOWN, "no such level"),
        (ROW.replace("guarded", "none"), "Theft = []", "accepted threats"),
    ],
)
def test_a_page_that_is_out_of_step_fails(rows, entries, fault):
    page = f"# Security\n## Thieves\n| Threat | Control | Level |\n|---|---|---|\n{rows}"
    [found] = faults(page, f"[Thieves]\n{entries}", {"test_lock"})
    assert found.startswith(fault)
