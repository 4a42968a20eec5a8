"""What the gate tells the evaluator about the machine, and which policy counts without a home."""

import sys
from pathlib import Path

import pytest

import gateseal
from gateseal.gate import Caller
from gateseal.gate.judge import fault_ruling, policy_without_a_home, preview, surroundings_for
from gateseal.home import Home
from gateseal.policy import PolicySource
from support.rig import LIST, call


def surroundings(project=None, **caller):
    return surroundings_for(Home(), PolicySource("coding").current(), Caller(**caller), project)


@pytest.mark.parametrize(
    ("given", "first"),
    [
        ("/scratch/./mine/", "/scratch/mine"),
        (None, "/tmp"),
        ("relative", "/tmp"),
        ("/", "/tmp"),
        ("/home/ada", "/tmp"),
        ("/home/ada/tmp", "/home/ada/tmp"),
    ],
)
def test_tmpdir_is_scratch_unless_it_would_cover_the_users_home(given, first):
    found = surroundings(user_home="/home/ada/", temporary=given)

    assert (found.home, found.temporary[0]) == ("/home/ada", first)
    assert "/var/tmp" in found.temporary


@pytest.mark.parametrize(
    ("prefix", "project", "protected"),
    [
        ("/opt/own", None, True),
        ("/opt/own", "/srv/app", True),
        ("/srv/app/.venv", "/srv/app", False),
        (sys.base_prefix, None, False),
    ],
)
def test_an_environment_is_protected_only_if_it_is_gateseals_own(
    monkeypatch, prefix, project, protected
):
    monkeypatch.setattr(sys, "prefix", prefix)
    files = surroundings(project).gate_files

    assert (prefix in files) == protected
    assert str(Path(gateseal.__file__).parent) in files


def test_a_preview_judges_in_the_project_around_the_action():
    policy, write = PolicySource("coding").current(), call("Write", "/srv/a", file_path="/srv/a/b")

    assert preview(Home(), policy, write, Caller()).decision == "allow"


def test_before_there_is_a_home_its_policy_file_or_else_the_preset_counts(gate_home):
    def default(chosen=None):
        return preview(home, policy_without_a_home(home, chosen).current(), LIST, Caller()).decision

    home = Home()
    assert (default(), default("ask-everything")) == ("allow", "ask")
    gate_home.mkdir()
    home.policy_file.write_text('default = "deny"')
    assert default() == "deny"
    home.ensure().policy_file.unlink()
    with pytest.raises(gateseal.PolicyError, match="no such file"):
        default()


def test_what_cannot_be_judged_is_denied():
    ruling = fault_ruling("Odd.", "tool")

    assert [(each.decision, each.message) for each in ruling.deciding_reasons] == [("deny", "Odd.")]
