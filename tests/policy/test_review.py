"""What `policy validate` says of a policy that loads: its warnings and its examples."""

import pytest
from msgspec.structs import replace

from gateseal.effects import Surroundings
from gateseal.policy.authoring.review import review
from gateseal.policy.loader import Loader, load_function

AROUND = Surroundings(home="/h", project="/h/p", temporary=(), gate_home="/h/.g")
UNKNOWN_ASKS = 'unknown = {decision="ask", when.risk="unknown"}'


def reviewed(source):
    return review(load_function(source), lambda _: AROUND)


def warnings(source):
    result = reviewed(source)
    assert result.ok
    return [f"{each.place}: {each.cause}. {each.suggestion}" for each in result.problems]


def assert_warned(source, words):
    """Of just that, or of nothing if there are no words."""
    assert [words in each for each in warnings(source)] == [True] * bool(words), warnings(source)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ('decision="allow", when.risk="publish"', 'a: it says allow, but "publish" says ask'),
        ('decision="allow", when.program="make"', "a.decision: it changes nothing"),
        ('decision="allow", when.program="make", limit="5/day"', ""),
        ('decision="deny", when.tool="t", limit="5/day"', "a.limit: a denied action is never"),
        ('decision="ask", when.path="/a/b", unless.path=["/c", "/a/**"]', "a.unless: its exce"),
        ('decision="ask", when.path="/a/b", unless=[{path="/c"}, {path="/a/b"}]', "cover all"),
        ('decision="ask", when=[{path="/a"}, {path="/b"}], unless.path="/a"', ""),
        ('decision="ask", when={program="rm", path="/a"}', "match this path and program together"),
        ('decision="ask", when={host="a", effect="read"}', "match this host and effect together"),
        ('decision="ask", when={host="a", effect="reach"}', ""),
        ('decision="ask", when.risk="publsh"', 'no risk "publsh". Did you mean "publish"'),
        ('decision="deny", when.risk=["git.*", "!git.hooks"]', ""),
        ('decision="deny", when.risk=["git.*", "!!git.hooks"]', "knows no risk"),
        ('decision="ask", when.program="git push"', 'a.when.program: "git push" is not a program'),
        ('decision="ask", when.program="/bin/rm"', "base name"),
        ('decision="ask", when.host="https://a"', '"https://a" is not a host\'s name'),
        ('decision="ask", when.path="*.pem"', '"*.pem" matches only at the top of the project'),
        ('decision="ask", when.path=["*/a", "**", "a"]', ""),
    ],
)
def test_a_rule_that_cannot_do_what_it_seems_to_is_warned_of(rule, words):
    assert_warned(f'extends = "coding"\nrules.a = {{ {rule} }}', words)


@pytest.mark.parametrize(
    ("asking", "denying", "overruled"),
    [
        ('when.tool="db_drop"', 'when.tool="db_*"', True),
        ('when.tool="db_drop"', 'when=[{tool="x"}, {tool=["y", "db_drop"]}]', True),
        ('when.tool="db_*"', 'when.tool="db_drop"', False),
        ('when.tool=["a", "b"]', 'when.tool="a"', False),
        ('when=[{tool="a"}, {tool="b"}]', 'when.tool="a"', False),
        ('when.tool="a"', 'when={tool="a", principal="p"}', False),
        ('when.tool="a"', 'when.tool=["*", "!a"]', False),
        ('when.host="{a,b}"', 'when.host="{a,b,c}"', True),
        ('when.host="{a,b}"', 'when.host="{a,c}"', False),
        ("when.input.n=1", "when.input.n=1", True),
        ("when.input.n=1", 'when.input.n="a"', False),
        ('when.input.n="a"', "when.input.n=1", False),
        ('when.path="/a/b"', 'when.path="/a/**"', True),
        ('when.path="/ab"', 'when.path="/a/**"', False),
        ('when.path="/a/b/c"', 'when.path="/a/*"', False),
        ('when.path="/a/../b"', 'when.path="/a/**"', False),
        ('when.tool="a"', 'when.tool="*", unless.tool="b"', True),
        ('when.tool=["a", "b"]', 'when.tool="*", unless=[{tool="b"}, {tool="c"}]', False),
        ('when.tool="a*"', 'when.tool="*", unless.tool="ab"', False),
        ('when.tool="a"', 'when.tool="*", unless.host="b"', False),
        ('when.host="a"', 'when.host="*", unless.tool="b"', False),
    ],
)
def test_a_rule_is_called_overruled_only_if_it_surely_is(asking, denying, overruled):
    rules = f'a = {{decision="ask", {asking}}}\nb = {{decision="deny", {denying}}}'
    assert_warned(f"[rules]\n{rules}\n{UNKNOWN_ASKS}", '"b" says deny' * overruled)


@pytest.mark.parametrize(
    ("default", "rules", "words"),
    [
        ("deny", 'a = {decision="allow", when.program="git"}', "default: no rule lets the call"),
        ("deny", 'a = {decision="ask", when.effect="run"}', "everything is denied"),
        ("deny", 'a = {decision="allow", when={tool="Bash", program="git"}}', ""),
        ("deny", 'a = {decision="allow", when=[{effect="call"}, {effect="run"}]}', ""),
        ("deny", 'a = {decision="allow", when.principal="p"}', ""),
        ("deny", 'a = {decision="deny", when.program="git"}', ""),
        ("ask", 'a = {decision="deny", when.program="git"}', ""),
        ("allow", 'a = {decision="deny", when=[{program="git"}, {tool="t"}]}', "gets past every"),
        ("allow", f'a = {{decision="deny", when.program="git"}}\n{UNKNOWN_ASKS}', ""),
        ("allow", 'a = {decision="deny", when.tool="t"}', ""),
        ("allow", 'a = {decision="allow", when.program="git", limit="1/day"}', ""),
    ],
)
def test_a_gap_in_a_policy_of_ones_own_is_warned_of(default, rules, words):
    assert_warned(f'default = "{default}"\n[rules]\n{rules}', words)


def test_a_contract_is_warned_of_by_its_own_members():
    contract = {"agent_id": "x", "allow_tools": ["a"], "require_approval": ["b"]}
    (warning,) = warnings(contract)
    assert warning.startswith('require_approval: it says ask, but "allow_tools" says deny')


@pytest.mark.parametrize("preset", ["coding", "read-only", "ask-everything"])
def test_the_presets_draw_no_warning(preset):
    assert not warnings(preset)


def test_a_change_to_an_inherited_rule_is_not_second_guessed():
    assert not warnings('extends = "read-only"\nrules.publish.unless.program = "npm"')
    assert not warnings('extends = "coding"\nrules.publish.decision = "allow"')


def test_a_doubt_is_shown_in_the_file_that_has_it(project):
    (project / "base.toml").write_text('extends = "coding"\nrules.publish.unless.program = "a b"')
    (project / "p.toml").write_text('extends = "base.toml"\nrules.publish.unless.host = "a/b"')
    found = [(each.file, each.place) for each in reviewed("p.toml").problems]
    assert found == [
        (str(project / "base.toml"), "rules.publish.unless.program"),
        (str(project / "p.toml"), "rules.publish.unless.host"),
    ]


def test_a_projects_rule_is_warned_of_by_the_name_in_its_file(project):
    (file := project / "gateseal.toml").write_text(
        '[rules]\na = {decision="ask", when.host="a/b"}\nb = {decision="deny", limit="1/day"}'
    )
    result = review(lambda loader: loader.project_file(str(file)), lambda _: AROUND)
    assert [(each.line, each.place) for each in result.problems] == [
        (2, "rules.a.when.host"),
        (3, "rules.b.limit"),
    ]


def test_examples_are_run_in_the_project_and_a_wrong_one_is_an_error():
    result = reviewed(
        'extends = "coding"\n[rules.r]\ndecision = "deny"\n'
        'when = [{ path = "secret" }, { tool = "mcp:a/b", principal = "p", cost_above = 1 }]\n'
        'examples.deny = ["cat secret", { tool = "mcp__a__b", principal = "p", cost_cents = 2 }]\n'
        'examples.allow = ["cat other", "sudo cat secret", { tool = "Bash", input.command = "$X" }]'
    )
    assert (result.ok, result.examples) == (False, 5)
    assert [(each.place, each.cause) for each in result.problems] == [
        ("rules.r.examples.allow[1]", '"sudo cat secret" gets deny (from r), not allow'),
        ("rules.r.examples.allow[2]", '"Bash" gets ask (from unknown), not allow'),
    ]


def test_an_error_is_not_outweighed_by_a_warning():
    rule = {"decision": "allow", "examples": {"deny": ["ls"]}}
    result = reviewed({"rules": {"a": rule}})
    assert ({each.severity for each in result.problems}, result.ok) == ({"error", "warning"}, False)
    assert not reviewed("\n").ok


def test_a_preset_is_reviewed_when_it_is_named():
    loader = Loader()
    loader.preset("coding")
    assert loader.documents["coding"].data["default"] == "allow"


def test_warnings_come_in_the_order_of_the_file():
    result = reviewed('extends = "coding"\nrules.b.decision = "allow"\nrules.a.decision = "allow"')
    assert [each.line for each in result.problems] == [2, 3]


def test_an_inherited_rule_may_be_overruled_on_purpose():
    stricter = 'rules.never = { decision = "deny", when.risk = "publish" }'
    assert not warnings(f'extends = "coding"\nrules.publish.reason = "No."\n{stricter}')


def test_braces_are_expanded_when_rules_are_compared():
    rules = 'a = {decision="ask", when.tool="bb"}\nb = {decision="deny", when.tool="{aa,b*}x"}'
    assert_warned(f"[rules]\n{rules}", "")


def test_with_no_project_examples_are_run_in_the_home_folder():
    rule = {"decision": "deny", "when": {"path": "~/a"}, "examples": {"deny": ["cat a"]}}
    result = review(load_function({"rules": {"a": rule}}), lambda _: replace(AROUND, project=None))
    assert (result.ok, result.examples) == (True, 1)
