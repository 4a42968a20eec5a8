import dataclasses
import fnmatch
import json
from types import SimpleNamespace

import pydantic
import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gateseal import Denied, Gate, PolicyError
from gateseal.effects import Effect, Surroundings, effects_of
from gateseal.errors import InputError
from gateseal.policy import PolicySource, decide
from gateseal.policy.formats.agentcontract import action_from_context, starter
from support import DATA

FOLDER = DATA / "agentcontract"
CASES = [json.loads(line) for line in (FOLDER / "gate-cases.jsonl").read_text().splitlines()]
VALID = json.loads((FOLDER / "contract-valid.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_each_case_gives_its_safe_result(case):
    home = case["home"]
    around = Surroundings(home=home, project=f"{home}/p", temporary=(), gate_home=f"{home}/.g")
    action = action_from_context(case["action"], around.project)
    try:
        policy = PolicySource(case["contract"]).current()
    except PolicyError:
        result = "invalid"
    else:
        decision = decide(policy, action, effects_of(action, around), around).decision
        result = {"allow": "allow", "ask": "require_approval", "deny": "block"}[decision]
    assert result == case["safe"]


def test_a_contract_is_the_same_in_every_form(project):
    (project / "c.yml").write_text(yaml.safe_dump(VALID))
    fields = {name: (object, value) for name, value in VALID.items()}
    forms = [
        FOLDER / "contract-valid.json",
        "~/project/c.yml",
        json.dumps(VALID),
        yaml.safe_dump(VALID),
        VALID,
        SimpleNamespace(**VALID),
        dataclasses.make_dataclass("Contract", list(VALID))(**VALID),
        pydantic.create_model("Contract", **fields)(),
    ]
    assert len({PolicySource(form).current().hash for form in forms}) == 1


@pytest.mark.parametrize(
    ("tool", "input", "decision"),
    [
        ("read_file", {"path": "/srv/app/a.txt"}, "allow"),
        ("read_file", {"path": "/srv/app/secrets/db"}, "deny"),
        ("shell", "cat /srv/app/a.txt", "allow"),
        ("shell", "cd /srv/app && cat secrets/db", "deny"),
        ("shell", "cp /srv/app/a.txt /srv/b.txt", "deny"),
        ("shell", "curl https://example.com", "deny"),
        ("shell", "$PROGRAM", "ask"),
    ],
)
def test_paths_and_network_use_are_worked_out_from_the_input(judge, tool, input, decision):
    assert judge(VALID, tool, input, cwd="/srv/app").decision == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        *((command, "ask") for command in ('cat "$X"', "cat $(cat list)", "xargs cat < list")),
        *((command, "allow") for command in ("cat a", "cat *.py", "npm test")),
        ('cat "$X" /srv/secret', "deny"),
    ],
)
def test_a_path_that_is_not_known_may_be_a_denied_one(judge, command, decision):
    contract = {"agent_id": "a", "deny_paths": ["/srv/secret"]}
    assert judge(contract, "Bash", command).decision == decision


def test_a_reason_names_the_member_that_was_broken(judge):
    ruling = judge(VALID, "other", network=True, cost_cents=101, paths=("/srv/k.pem",))
    assert {reason.rule for reason in ruling.deciding_reasons} == {
        *("allow_tools", "allow_paths", "deny_paths"),
        *("allow_network", "max_cost_per_action_cents"),
    }


def test_a_contract_can_be_combined_with_a_preset(judge):
    policy = {"extends": ["coding", str(FOLDER / "contract-valid.json")]}
    assert judge(policy, "other").reasons[0].rule == "allow_tools"
    assert judge(policy, "read_file", {"path": "/srv/app/.env"}).reasons[0].rule == "env-files"


def test_tool_names_are_not_globs(judge):
    assert judge({"agent_id": "x", "allow_tools": ["*"]}, "deploy").decision == "deny"


def test_an_mcp_tool_cannot_pass_for_a_persons_launch(judge):
    assert judge({"agent_id": "x", "allow_tools": []}, "mcp:x/gateseal:run").decision == "deny"


def test_relative_paths_mean_the_project(judge):
    contract = {"agent_id": "x", "allow_paths": ["./"], "deny_paths": ["secrets/"]}
    for path, decision in (("a", "allow"), ("secrets/a", "deny"), ("../a", "deny")):
        assert judge(contract, "read_file", {"path": path}).decision == decision


def test_a_star_crosses_slashes_as_in_the_original(judge):
    parts = st.lists(st.sampled_from(["a", "b", "/a", "/b", "*", "/*"]), min_size=1, max_size=5)
    paths = st.lists(st.sampled_from(["a", "b", "ab", "ba"]), min_size=1, max_size=4)

    @settings(max_examples=400)
    @given(parts.map("".join), paths.map(lambda names: "/" + "/".join(names)))
    def agree(pattern, path):
        assume(pattern[0] in "/*" and "*" in pattern)
        effects = [Effect(kind="read", path=path)]
        original = fnmatch.fnmatchcase(path, pattern)
        allowing = judge({"agent_id": "x", "allow_paths": [pattern]}, "t", effects=effects)
        denying = judge({"agent_id": "x", "deny_paths": [pattern]}, "t", effects=effects)
        assert (allowing.decision == "allow") == original
        assert denying.decision == "deny" or not original

    agree()


def test_max_iterations_counts_released_actions_for_each_session():
    gate = Gate({"agent_id": "x", "max_iterations": 2, "deny_tools": ["bad"]})
    with pytest.raises(Denied):
        gate.enforce("bad", session="one")
    for _ in range(2):
        gate.check("t", session="one")
        gate.enforce("t", session="one")
    with pytest.raises(Denied, match="max_iterations"):
        gate.enforce("t", session="one")
    gate.enforce("t", session="two")


def test_yaml_cannot_run_code_or_multiply():
    laughs = "agent_id: &a0 [x, x]\n" + "".join(
        f"k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)
    )
    for text in (laughs, "agent_id: !!python/object/apply:os.getcwd []\n", "agent_id: &a [*a]\n"):
        with pytest.raises(PolicyError, match="not valid YAML"):
            PolicySource(text).current()


def test_a_misspelt_member_of_an_action_is_refused():
    with pytest.raises(InputError, match='Did you mean "paths_touched"'):
        action_from_context({"tool_name": "t", "path_touched": ["/a"]}, "/")


@pytest.mark.parametrize(
    ("members", "names"),
    [
        ({}, ""),
        ({"deny_tools": [""], "require_approval": []}, ""),
        (
            {"allow_tools": [], "max_cost_per_action_cents": 0},
            "allow_tools max_cost_per_action_cents",
        ),
        ({"allow_paths": []}, "allow_paths unknown_effects"),
        ({"deny_paths": ["a"]}, "deny_paths unknown_effects unknown_path"),
        ({"allow_network": False}, "allow_network unknown_effects"),
    ],
)
def test_a_contract_has_the_rules_of_its_members_and_no_others(members, names):
    policy = PolicySource({"agent_id": "x", **members}).current()
    assert [rule.name for rule in policy.written_rules if not rule.protected] == names.split()


@pytest.mark.parametrize(
    ("pattern", "path", "allowed", "denied"),
    [
        ("/a", "/a/b", True, True),
        ("/", "/a", True, True),
        ("/a?", "/ab/c", False, True),
        ("/a?/", "/ab/c", True, True),
        ("/{a,b}", "/a", False, False),
        ("/{a,b}", "/{a,b}", True, True),
        ("a", "/cwd/a", False, True),
        ("*a*", "/x/bab/c", True, True),
    ],
)
def test_what_a_contracts_path_covers(judge, pattern, path, allowed, denied):
    def decision(member):
        effects = [Effect(kind="read", path=path)]
        return judge(
            {"agent_id": "x", member: [pattern]}, "t", effects=effects, cwd="/cwd"
        ).decision

    assert decision("allow_paths") == ("allow" if allowed else "deny")
    assert decision("deny_paths") == ("deny" if denied else "allow")


def test_a_contracts_path_has_few_stars_since_each_doubles_its_patterns():
    assert PolicySource({"agent_id": "x", "allow_paths": ["*a" * 7 + "*"]}).current()
    with pytest.raises(PolicyError, match="at most 6 stars"):
        PolicySource({"agent_id": "x", "allow_paths": ["a*" * 7 + "a"]}).current()


def test_a_file_that_mixes_two_formats_is_refused_as_the_one_that_it_most_resembles():
    for data, stranger in (
        ({"agent_id": "x", "rules": {}}, "rules"),
        ({"default": "ask", "deny_tools": []}, "deny_tools"),
        ({"default": "ask", "principals": {}}, "principals"),
    ):
        with pytest.raises(PolicyError, match=f'unknown key "{stranger}"'):
            PolicySource(data).current()


def test_an_action_context_names_its_tool_as_any_action_does():
    assert action_from_context({"tool_name": "mcp__a__b"}, "/").tool == "mcp:a/b"


def test_a_leading_star_may_stand_for_nothing(judge):
    contract = {"agent_id": "x", "deny_paths": ["*/a"]}
    assert judge(contract, "read_file", {"path": "/a"}).decision == "deny"


def test_the_starter_caps_the_network_the_cost_and_the_session(judge):
    def ruling(**declared):
        return judge(starter("x"), "read_file", {"path": "a"}, **declared)

    assert [each.count for each in ruling().quotas] == [90]
    assert ruling(cost_cents=100).decision == "allow"
    assert ruling(cost_cents=101).decision == ruling(network=True).decision == "deny"


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("shell", "shell Bash terminal run_shell_command exec_command run_commands"),
        ("read_file", "read_file Read view read_many_files"),
        ("write_file", "write_file Write Edit replace patch"),
    ],
)
def test_three_names_cover_every_hosts_tool_for_that_job(judge, name, tools):
    def decisions(tool, **members):
        given = {"command": "ls", "path": "a"}
        return judge({"agent_id": "a", **members}, tool, given).decision

    for tool in tools.split():
        assert decisions(tool, deny_tools=[name]) == "deny"
        assert decisions(tool, require_approval=[name]) == "ask"
        assert decisions(tool, allow_tools=[name]) == "allow"
        assert decisions(name, deny_tools=[name], allow_tools=[tool] * (tool != name)) == "deny"
        assert tool == name or decisions(tool, deny_tools=[name], allow_tools=[tool]) == "allow"
    assert decisions("Glob", deny_tools=[name]) == "allow"
    assert decisions("Glob", allow_tools=[name]) == "deny"
