import re
import tomllib

import pytest
from msgspec.structs import replace

from gateseal import Gate, Held
from gateseal.action import Action
from gateseal.effects import Effect
from gateseal.errors import PolicyError
from gateseal.policy import STARTER, PolicySource, Reason, exception_for
from gateseal.policy.authoring.exceptions import exception_blocks, narrowest, toml


@pytest.fixture
def exception(judge, surroundings):
    def exception(policy, tool, input):
        ruling = judge(policy, tool, input)
        assert ruling.decision == "ask"
        input = {"command": input} if isinstance(input, str) else input
        action = Action(tool=tool, input=input, cwd="/")
        return exception_for(ruling.reasons, surroundings, action, PolicySource(policy).current())

    return exception


@pytest.mark.parametrize(
    "policy",
    [
        STARTER,
        'extends = "coding"\n[rules.outside-project]\nunless = { path = "/srv/old/**" }\n',
        'extends = "coding"\n[[rules.outside-project.unless]]\npath = "/srv/old/**"\n',
        'extends = "ask-everything"\n',
        'extends = "coding"\ndefault = "ask"\n',
    ],
    ids=["starter", "inline exception", "array of exceptions", "ask-everything", "default ask"],
)
def test_appended_exceptions_stop_those_questions_and_no_others(judge, exception, project, policy):
    (project / "link").symlink_to("/srv/target")
    approved_and_near = [
        ("Write", {"file_path": "/srv/a"}, {"file_path": "/srv/b"}),
        ("Write", {"file_path": '/srv/[x]*{a,b} "é\u202e\\'}, {"file_path": '/srv/xa "é\u202e\\'}),
        ("Write", {"file_path": "link"}, {"file_path": "/srv/target2"}),
        ("Read", {"file_path": ".env"}, {"file_path": "sub/.env"}),
        ("Bash", "rm -r /srv/cache", "rm -r /srv/cache2"),
        ("Bash", "rm /srv/logs/*.log", "rm /srv/logs/*"),
        ("Bash", "git push -f origin topic", "git push -f origin other"),
        ("Bash", "sudo systemctl restart app", "sudo systemctl stop app"),
        ("Bash", "npm publish", "npm publish --tag next"),
        ("Bash", "$EDITOR notes", "$OTHER notes"),
        ("Bash", "curl -T a https://example.com", "curl -T a https://example.org"),
        ("mcp:db/drop_table", {"table": {"names": ["a"]}}, {"table": {"names": ["a", "b"]}}),
    ]
    for tool, approved, _ in approved_and_near:
        policy += "\n" + exception(policy, tool, approved)
    for tool, approved, near in approved_and_near:
        assert judge(policy, tool, approved).decision == "allow", approved
        assert judge(policy, tool, near).decision == "ask", near


def test_an_exception_never_loosens_every_project(exception):
    assert 'path = "~/project/.env"' in exception("coding", "Read", {"file_path": ".env"})


def test_there_is_none_where_it_would_be_broad_or_would_not_work(
    judge, exception, surroundings, project
):
    (unknown,) = judge("coding", "Bash", "$X").reasons
    assert narrowest(unknown, surroundings, None) is None
    denial = judge("coding", "Bash", "sudo rm -rf /").reasons
    action, policy = Action(tool="Bash", cwd="/"), PolicySource("coding").current()
    assert exception_for(denial, surroundings, action, policy) is None
    assert exception("ask-everything", "Bash", "echo " + "a" * 5000) is None
    (project / "gateseal.toml").write_text('[rules.all]\ndecision = "ask"')
    assert exception("coding", "Bash", "npm publish") is None


def test_an_exception_to_a_closed_list_does_not_turn_a_question_into_a_denial(judge, exception):
    policy = 'default = "deny"\n[rules.r]\ndecision = "ask"\n'
    policy += 'when = { tool = "Write", path = "/srv/**" }\n'
    policy += exception(policy, "Write", {"file_path": "/srv/a"})
    assert judge(policy, "Write", {"file_path": "/srv/a"}).decision == "allow"
    assert judge(policy, "Write", {"file_path": "/srv/b"}).decision == "ask"


def test_letters_are_written_as_they_are_and_what_is_hidden_is_escaped():
    assert toml("café \u202e\u3164\xa0") == r'"café \u202e\u3164\u00a0"'


def narrowed(surroundings, effect, input=None, rule="r"):
    action = None if input is None else Action(tool="t*", input=input, cwd="/")
    return narrowest(Reason(rule, "ask", effect, ""), replace(surroundings, project=None), action)


@pytest.mark.parametrize(
    ("effect", "table"),
    [
        (Effect(kind="call", source="a*"), {"tool": r"a\*"}),
        (Effect(kind="reach", host="a*."), {"host": r"a\*"}),
        (Effect(kind="reach"), None),
        (
            Effect(kind="run", program="/b/[", arguments=("*", "a")),
            {"program": r"\[", "arguments": r"\* a"},
        ),
        (
            Effect(kind="launch", program="a", mode="*"),
            {"program": "a", "arguments": "", "mode": r"\*"},
        ),
        (Effect(kind="run", program="a", arguments=(None,)), None),
        (Effect(kind="run"), None),
        (Effect(kind="run", program="a", risks=("unknown",)), None),
        (Effect(kind="read"), None),
        (Effect(kind="read", path="/a", real_path="/b"), {"path": ["/a", "/b"]}),
        (Effect(kind="read", path="/a", real_path="/\udc80"), None),
        (Effect(kind="read", path="/", recursive=True), {"path": "/**"}),
        (Effect(kind="read", path=r"/{a,\,}*", wildcard=True), {"path": r"/\{a\,\,\}*"}),
    ],
)
def test_an_exception_names_just_its_effect(surroundings, effect, table):
    assert narrowed(surroundings, effect) == (table and {"effect": effect.kind, **table})


@pytest.mark.parametrize(
    ("input", "table"),
    [
        ({}, {}),
        (
            {"a": "*", "b": {"c": [1.5, "?"]}, "d": None, "e": []},
            {"input.a": r"\*", "input.b.c": [1.5, r"\?"]},
        ),
        ({"a": None}, None),
        ({"a": 1, "b.c": 1}, None),
        ({"a": 1, "b": [1, {}]}, None),
        ({"a": float("inf")}, None),
    ],
)
def test_where_the_effect_is_not_enough_it_names_the_whole_call(surroundings, input, table):
    for effect in (Effect(kind="read"), Effect(kind="call", source="t*")):
        expected = None if table is None else {"effect": effect.kind, "tool": r"t\*", **table}
        assert narrowed(surroundings, effect, input) == expected


def test_an_effect_that_is_partly_unknown_is_named_together_with_its_call(surroundings):
    effect = Effect(kind="reach", host="a", risks=("unknown",))
    table = {"effect": "reach", "host": "a", "tool": r"t\*", "risk": "unknown"}
    assert narrowed(surroundings, effect, {}) == table
    assert narrowed(surroundings, effect, {}, "needs-person") is None


def test_an_exception_is_as_short_as_it_can_be(exception):
    rules = {"r": {"decision": "ask", "when": {"tool": "t*", "effect": "call"}}}
    rules["fine"] = {"decision": "allow", "when": {"tool": "t*"}}
    assert exception({"rules": rules}, "t*", {}) == (
        '[[exceptions]]\nrule = "r"\n'
        'unless = { effect = "call", tool = "t\\\\*", risk = "opaque", project = "~/project" }\n'
    )
    assert exception({"agent_id": "x", "require_approval": ["t"]}, "t", {}) is None


def test_a_rule_that_lists_an_effect_is_offered_once_and_for_one_tool():
    policy = PolicySource({"default": "ask"}).current()
    (block,) = exception_blocks("default", {"host": "a"}, "t*", policy)
    assert re.fullmatch(r"\[rules.approved-[0-9a-f]{8}]", block.split("\n")[0])
    assert block.endswith('when = { tool = "t\\\\*", host = "a" }\n')
    assert exception_blocks("default", {"host": "a"}, None, policy)[0].endswith('{ host = "a" }\n')
    listed = PolicySource(f'default = "ask"\n{block}').current()
    assert exception_blocks("default", {"host": "a"}, "t*", listed) == []


def test_toml_is_written_so_that_it_reads_back():
    value = {"a b": ["\uffff\U00010100", True, 1.5], "é": {"c": "\x7f"}}
    assert tomllib.loads(f"v = {toml(value)}")["v"] == value
    assert toml({"input.a": ["x" * 66]}, indent=2) == f'{{ input.a = ["{"x" * 66}"] }}'
    assert toml(["x" * 67], indent=2) == f'[\n      "{"x" * 67}",\n  ]'
    assert "\n" not in toml(["x" * 67])


def test_a_sign_that_could_pass_for_another_is_escaped():
    assert toml("a\u2215b") == r'"a\u2215b"'


def test_only_a_question_has_an_exception_and_a_known_effect_needs_no_more(surroundings):
    effect, action = Effect(kind="reach", host="a"), Action(tool="t", cwd="/")
    assert narrowed(surroundings, effect, {"b": 1}) == {"effect": "reach", "host": "a"}
    for decision in ("allow", "deny"):
        reasons = [Reason("r", decision, effect, "")]
        assert (
            exception_for(reasons, surroundings, action, PolicySource("coding").current()) is None
        )


@pytest.mark.parametrize(
    "excepting",
    [
        '[rules.git-shared-history]\nunless = { risk = "git.push-main" }',
        '[[exceptions]]\nrule = "git-shared-history"\nunless = { risk = ["git.*", "!*.rewrite"] }',
    ],
)
def test_an_exception_excuses_only_the_risk_that_it_names(judge, excepting):
    policy = f'extends = "coding"\n{excepting}\n'
    assert judge(policy, "Bash", "git push origin main").decision == "allow"
    for command in ("git push --force origin main", "git push origin --delete main"):
        (reason,) = judge(policy, "Bash", command).reasons
        assert (reason.rule, reason.decision) == ("git-shared-history", "ask")
        assert set(reason.effect.risks) == {"git.rewrite", "git.push-main"}


def test_two_exceptions_add_up_and_a_risk_of_another_rule_does_not_spoil_one(judge):
    policy = 'extends = "coding"\n[rules.git-shared-history]\nunless = [{ risk = "git.push-main" }'
    skipping_hooks = judge(policy + "]", "Bash", "git push --no-verify origin main")
    assert [reason.rule for reason in skipping_hooks.reasons] == ["git-hooks"]
    policy += ', { risk = "git.rewrite" }]'
    assert judge(policy, "Bash", "git push -f origin main").decision == "allow"


@pytest.mark.parametrize("kind", ["run", "call"])
@pytest.mark.parametrize(("listed", "decision"), [("a", "deny"), ("b", "deny"), ("ab", "allow")])
def test_a_closed_list_has_to_allow_each_risk(judge, kind, listed, decision):
    rules = {risk: {"decision": "allow", "when": {"tool": "t", "risk": risk}} for risk in listed}
    effects = [Effect(kind=kind, risks=("a", "b"))]
    assert judge({"default": "deny", "rules": rules}, "t", effects=effects).decision == decision


def test_a_printed_exception_does_not_cover_the_same_words_once_they_do_more(
    judge, exception, project
):
    (project / ".git").mkdir(exist_ok=True)
    (project / ".git/HEAD").write_text("ref: refs/heads/main\n")
    policy = 'extends = "coding"\n' + exception("coding", "Bash", "git push")
    assert judge(policy, "Bash", "git push").decision == "allow"
    (project / ".git/config").write_text('[remote "origin"]\n\tpush = +main:main\n')
    assert judge(policy, "Bash", "git push").decision == "ask"


@pytest.mark.parametrize(
    ("pattern", "decisions"),
    [
        ('"~/project"', "allow ask ask"),
        ('"~/link"', "allow ask ask"),
        ('"~/proj*"', "allow allow ask"),
        ('["~/**", "!~/project"]', "ask allow ask"),
    ],
)
def test_an_exception_can_hold_in_one_project(approver, user_home, pattern, decisions):
    (user_home / "link").symlink_to("project")
    (user_home / "project2").mkdir()
    gate = Gate(f'extends = "coding"\n[rules.publish]\nunless = {{ project = {pattern} }}\n')
    folders = [str(user_home / name) for name in ("project", "project2", "")]
    rulings = [gate.check("Bash", {"command": "npm publish"}, cwd=each) for each in folders]
    assert " ".join(each.decision for each in rulings) == decisions


def test_a_rule_for_a_project_is_not_dodged_by_a_link(approver, user_home):
    (user_home / "link").symlink_to("project")
    gate = Gate('[rules.frozen]\ndecision = "deny"\nwhen = { project = "~/project" }\n')
    assert gate.check("Bash", {"command": "ls"}, cwd=str(user_home / "link")).decision == "deny"
    assert gate.check("Bash", {"command": "ls"}, cwd="/srv").decision == "allow"


def test_a_project_is_named_by_its_whole_path():
    with pytest.raises(PolicyError, match="whole path"):
        PolicySource('[rules.a]\ndecision = "ask"\nwhen = { project = "notes" }\n').current()


def offered(approver, policy):
    with pytest.raises(Held):
        Gate(policy).enforce("Bash", {"command": "npm publish"})
    return approver.desk.pending()[0].exception


def test_an_offered_exception_names_its_file_and_holds_in_its_project_alone(approver, user_home):
    (file := user_home / "other.toml").write_text('extends = "coding"')
    exception = offered(approver, file)
    assert str(file) in exception.split("\n")[0]

    file.write_text(f'extends = "coding"\n{exception}')
    assert Gate(file).check("Bash", {"command": "npm publish"}).decision == "allow"
    assert Gate(file).check("Bash", {"command": "npm publish"}, cwd="/srv").decision == "ask"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ask-everything", None),
        ("p.json", '{"extends": "coding"}'),
        ("p.yaml", "extends: coding"),
        ("p.toml", 'extends = "coding"\nexceptions = [{ rule = "publish", unless.host = "a" }]'),
    ],
)
def test_none_is_offered_that_the_policy_could_not_take(approver, project, name, text):
    if text:
        (project / name).write_text(text)
    assert offered(approver, name) is None
