"""What the `[launch]` table and cycleseal's files make of the effects of `gateseal run`."""

import pytest

from gateseal.action import RUN_TOOL
from gateseal.effects import Effect
from gateseal.policy import InvalidPolicy, PolicySource


def launch(risk, **more):
    return Effect(kind="launch", risks=(f"launch.{risk}",), **more)


def engine(program="claude", mode="plan"):
    return launch("engine", program=program, mode=mode)


@pytest.mark.parametrize(
    ("settings", "effect", "refusing"),
    [
        ({}, engine(), ""),
        ({}, engine("gemini"), "engines"),
        ({"engines": ["gemini"]}, engine("gemini"), ""),
        ({"engines": ["*"]}, engine(), "engines"),
        ({"engines": []}, engine(), "engines"),
        ({}, engine(mode="auto"), "permission_modes_allow"),
        ({"permission_modes_allow": ["*"]}, engine(), "permission_modes_allow"),
        ({"permission_modes_deny": ["plan"]}, engine(), "permission_modes_deny"),
        ({"permission_modes_deny": ["*"], "deny_flags": []}, engine(), ""),
        ({"permission_modes_deny": []}, engine(), ""),
        ({}, launch("unknown-flag", arguments=("--new",)), "allow_flags"),
        ({"allow_flags": ["--new"]}, launch("wide-flag", arguments=("--new",)), ""),
        ({"allow_flags": ["*"]}, launch("wide-flag", arguments=("--new",)), "allow_flags"),
        ({"allow_flags": ["--yolo"]}, launch("wide-flag", arguments=("--yolo",)), "deny_flags"),
        ({"deny_flags": ["*"]}, engine(), ""),
        ({"allow_environment": ["A"]}, launch("environment", arguments=("A",)), ""),
        (
            {"allow_environment": ["*"]},
            launch("environment", arguments=("A",)),
            "allow_environment",
        ),
        ({}, launch("unclear"), "unclear"),
        ({}, launch("no-mode"), "require_explicit_mode"),
        ({"require_explicit_mode": False}, launch("no-mode"), ""),
        ({}, launch("program", path="/a/claude"), ""),
        ({"programs": ["/a/*"]}, launch("program", path="/a/claude"), ""),
        ({"programs": ["/b/*"]}, launch("program", path="/a/claude"), "programs"),
    ],
)
def test_a_launch_is_refused_by_the_key_that_would_admit_it(judge, settings, effect, refusing):
    ruling = judge({"default": "deny", "launch": settings}, RUN_TOOL, effects=[effect])
    expected = ("deny", f"launch.{refusing}") if refusing else ("allow", "launch")
    assert [(each.decision, each.rule) for each in ruling.deciding_reasons] == [expected]


def test_an_mcp_tool_of_the_same_name_is_not_admitted(judge):
    assert judge({"default": "deny"}, f"mcp:x/{RUN_TOOL}", effects=[engine()]).decision == "deny"


def test_a_refusal_lists_what_is_admitted_however_long_that_is(judge):
    def message(effect, **settings):
        policy = {"default": "allow", "launch": settings}
        return judge(policy, RUN_TOOL, effects=[effect]).reasons[0].message

    assert "(a, b)" in message(engine(), engines=["a", "b"])
    assert "(which is empty)" in message(engine(), engines=[])
    assert len(message(engine(), engines=["a" * 200] * 5)) == 500
    for effect in (engine(), launch("no-mode")):
        assert "(a, b)" in message(effect, permission_modes_allow=["a", "b"])


def test_a_cycleseal_file_is_the_coding_preset_with_its_launch_settings():
    members = {"engines": ["codex"], "deny_flags": None, "require_explicit_mode": None}
    policy = PolicySource(members).current()
    same = {"extends": "coding", "launch": {"engines": ["codex"], "deny_flags": []}}
    assert (policy.format, policy.hash) == ("cycleseal", PolicySource(same).current().hash)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"engines": "codex"}', ":2:1: engines: expected an array"),
        ('{"engines": "codex", "deny_flags": null}', ": engines: expected an array"),
        ('{"default": "ask", "engines": []}', 'unknown key "engines"'),
    ],
)
def test_a_mistake_in_a_cycleseal_file_is_named_as_the_file_has_it(text, message):
    with pytest.raises(InvalidPolicy, match=message):
        PolicySource(text).current()
