import importlib
import pkgutil
import re
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from gateseal.cli import commands
from gateseal.cli.app import COMMANDS, build, load_command
from support.commands import every_command

PASSWORD = "hunter2-and-then-a-good-many-more-characters"


def test_help_lists_each_command_on_one_line_under_its_task(cli):
    shown = cli("--help").stdout
    tasks = dict(re.findall(r"(?m)^(\w[\w ]+):\n((?:  .+\n)+)", shown))
    del tasks["Options"]
    listed = [line.split()[0] for lines in tasks.values() for line in lines.splitlines()]

    defined = {}
    for module in pkgutil.iter_modules(commands.__path__):
        app = importlib.import_module(f"{commands.__name__}.{module.name}").app
        defined |= dict.fromkeys(typer.main.get_group(app).commands, module.name)
    assert sorted(defined) == sorted(COMMANDS)
    assert all(load_command(name).name == name for name in COMMANDS)
    assert sorted(listed) == sorted(defined)
    leading = next(iter(tasks.values())).splitlines()
    assert leading[0].startswith("  demo ") and len(leading) <= 8
    assert cli(expect=2).stdout == shown


def test_help_imports_no_command():
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    program += "from gateseal.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    loaded = done.stdout.splitlines()[-1].split()
    assert "gateseal.cli.app" in loaded
    assert not {"gateseal.cli.commands", "gateseal.home", "httpx", "rich"} & set(loaded)


def test_every_command_explains_itself_and_all_that_it_takes():
    for words, command in every_command():
        done = CliRunner().invoke(build(), [*words, "--help"], prog_name="gateseal")
        assert done.exit_code == 0, words
        assert done.output.startswith(" ".join(["Usage: gateseal", *words]))
        assert not re.search(r"<(bool|str|int|float|path)\b|\[\[", done.output), done.output
        assert command.help, words
        for parameter in command.params:
            assert parameter.help or parameter.hidden, (words, parameter.name)
            if parameter.param_type_name == "option" and not parameter.hidden:
                assert all(flag in done.output for flag in parameter.opts), words


def test_a_usage_error_names_the_mistake_and_where_to_look(cli):
    assert "Did you mean 'check'?" in cli("chek", expect=2).stderr
    refused = cli("policy", "validate", "--strikt", expect=2).stderr
    assert "--strict" in refused
    assert refused.endswith("See `gateseal policy validate --help`.\n")


@pytest.mark.parametrize(
    "before",
    [
        (),  # as a command
        ("init",),  # as an argument too many
        ("export", "--format"),  # as a choice
        ("log", "--since"),  # cut short
        ("policy", "validate"),  # as a path
    ],
)
@pytest.mark.parametrize("url", [f"postgresql://dev:{PASSWORD}@/db", f"x:///?password={PASSWORD}"])
def test_a_url_in_the_wrong_place_is_not_quoted_with_its_password(cli, approver, before, url):
    refused = cli(*before, url, expect=2)
    assert "[masked]" in refused.stderr
    assert "hunter2" not in refused.stdout + refused.stderr
