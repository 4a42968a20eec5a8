"""The docs are run: each page from top to bottom, by a new user in an empty project.

A `console` block's commands have to print what it shows, where `...` stands for anything. `sh` and
`python` blocks have to succeed, `toml` blocks have to be valid policies, and `json` has to parse.
An HTML comment just above a block changes that:

    <!-- not run: REASON -->    only its `gateseal ...` commands are checked, as inline ones are
    <!-- file: PATH -->         the reader saves the block as this file
    <!-- policy -->             this JSON or YAML is a policy too
    <!-- output -->             this is what the `sh` or `python` block before it prints

What a page takes for granted is put in place by `stage(reader)` in stages/PAGE.py, which may yield.
"""

import contextlib
import inspect
import json
import runpy
import shlex
from pathlib import Path

import pytest

from docs.pages import Page
from docs.reader import Reader
from docs.usage import misuses
from support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
STAGES = Path(__file__).with_name("stages")
ONLY_SHOWN = ("text", "json", "yaml", "csv", "javascript", "sql")


@pytest.fixture
def reader(user_home, tmp_path, request):
    return Reader(user_home, tmp_path, request.getfixturevalue)


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_page_is_true(path, reader):
    with staged(STAGES / f"{path.stem.lower().replace('-', '_')}.py", reader):
        follow(Page(path), reader)


@contextlib.contextmanager
def staged(file, reader):
    stage = runpy.run_path(str(file))["stage"] if file.exists() else lambda _: None
    if inspect.isgeneratorfunction(stage):
        with contextlib.contextmanager(stage)(reader):
            yield
    else:
        stage(reader)
        yield


def follow(page, reader):
    printed = None
    for block in page.blocks:
        try:
            if "output" in block.notes:
                reader.compare(printed, block.text)
            elif "not run" in block.notes:
                check_without_running(block)
            else:
                printed = run(block, reader)
        except AssertionError as error:
            raise AssertionError(f"{page.path.name}:{block.line}: {error}") from None
    assert not reader.missed_cues, "the stage waits for text that no command holds"
    assert not list(misuses("\n".join(page.inline_code)))
    assert not list(page.broken_links())


def check_without_running(block):
    assert block.notes["not run"], "say why it is not run"
    if block.language == "python":
        compile(block.text, "the example", "exec")
    elif block.language == "console":
        assert not list(misuses("\n".join(command for command, _ in block.exchanges())))
    elif block.language == "sh":
        assert not list(misuses(block.text))


def run(block, reader):
    if block.language == "console":
        for command, shown in block.exchanges():
            reader.compare(reader.run(reader.as_meant(command), shown), shown)
        return None
    text, file = reader.as_meant(block.text), block.notes.get("file")
    path = reader.write(file or f"~/example.{block.language}", text)
    if block.language == "toml" or "policy" in block.notes:
        return reader.run(f"gateseal policy validate {shlex.quote(str(path))}")
    if block.language == "json":
        json.loads(text)
    elif file:
        return None
    elif block.language == "sh":
        return reader.run(text)
    elif block.language == "python":
        reader.write(path, f"{reader.prelude}\n{text}")
        return reader.run(f"python {shlex.quote(str(path))}")
    assert block.language in ONLY_SHOWN, f"{block.language!r} is no language that is checked"
    return None


def fenced(language, text, note=""):
    return f"{note and f'<!-- {note} -->'}\n```{language}\n{text}\n```\n"


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        (fenced("console", "$ echo one two\none three"), "but it prints"),
        (fenced("console", "$ echo one; echo two\none"), "but it prints"),
        (fenced("console", "$ false\n..."), "it exits 1"),
        (fenced("sh", "false\ntrue"), "it exits 1"),
        (fenced("sh", "pip --version"), "command not found"),
        (fenced("bash", "true"), "no language that is checked"),
        (fenced("python", "print(1)") + fenced("text", "2", "output"), "but it prints"),
        # This only announces a connection, and makes none.
        (fenced("python", "import sys; sys.audit('socket.connect', 0, ('x', 1))"), "may not reach"),
        (fenced("toml", "defualt = 'deny'"), "defualt"),
        (fenced("sh", "true", "not run:"), "say why"),
        (fenced("sh", 'echo "$(gateseal key show --hx)"', "not run: a test"), "no --hx"),
        ("`gateseal policy valid [FILE]`", "no command valid"),
        ("`gateseal demo now`", "too many"),
        ("# Here\n[there](#there)", "#there"),
        ("[there](there.md)", "there.md"),
    ],
)
def test_a_false_page_fails(markdown, complaint, reader):
    with pytest.raises(AssertionError, match=complaint):
        follow(Page(reader.write("page.md", markdown)), reader)
