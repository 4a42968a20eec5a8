import re

from gateseal.effects import RISKS
from gateseal.effects.programs import entries
from gateseal.effects.programs.dispatch import model
from gateseal.effects.programs.entries import ROLES, entry_for, sections
from support import REPOSITORY
from support.commands import every_command
from support.effects import effects, judge


def test_every_entry_names_only_risks_roles_and_models_that_exist():
    for program in sections():
        entry = entry_for(program)
        for line in entry.lines + entry.operands:
            if line.verb == "risk":
                assert line.words[0] in RISKS, program
            elif line.verb == "model":
                assert callable(model(line.words[0])), program
            elif line.verb == "operands":
                assert {word.removesuffix("...") for word in line.words} <= ROLES, program


def test_no_entry_faults_on_missing_or_unknown_arguments():
    for program in sections():
        for arguments in ("", "''", "$X", "-c"):
            found = effects(f"'{program}' {arguments}")
            assert not any("failed with" in effect.note for effect in found), (program, arguments)


def test_the_manual_explains_every_risk():
    manual = (REPOSITORY / "docs/effects.md").read_text()

    assert [
        name for name in RISKS if f"`{name}`" not in manual and not name.startswith("launch.")
    ] == []


def test_the_notation_explains_every_statement_and_role():
    terms = " ".join(
        re.findall(r"(?m)^ {4}(\S.*?)(?:  |$)", entries.__doc__.split("Statements:")[1])
    )

    assert {*ROLES, *entries.STATEMENTS, *entries.SWITCHES} <= set(re.findall(r"[\w-]+", terms))


def test_of_gateseals_own_commands_an_agent_may_run_only_those_that_change_nothing():
    names = (" ".join(words) for words, each in every_command() if not hasattr(each, "commands"))

    allowed = {name for name in names if judge(f"gateseal {name}").decision == "allow"}

    assert allowed == {
        *("check", "log", "show", "pending", "verify", "export", "report", "checkpoint", "prove"),
        *("doctor", "health", "demo", "key show", "identity show", "identity list"),
        *("policy show", "policy validate", "policy schema", "policy replay", "policy suggest"),
        *("approver list", "waiver list", "witness status", "receipt pr", "receipt work"),
        "changes",
    }
    assert judge("gateseal --install-completion").decision == "ask"
