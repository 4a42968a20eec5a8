"""What the author of a wrong policy is told: the place, the cause and the fix."""

import json
import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gateseal.policy import InvalidPolicy, PolicySource, Problem, project_policy
from gateseal.policy.loader import MAX_FILES, read
from gateseal.policy.syntax.document import parse
from gateseal.policy.syntax.problems import in_order

RULE = '[rules.a]\ndecision = "deny"\n'
CHECK = "Correct the file, and check it with `gateseal policy validate`."


def problems(source):
    with pytest.raises(InvalidPolicy) as raised:
        PolicySource(source).current()
    return raised.value.problems


def told(source):
    return [f"{each.place}: {each.cause}. {each.suggestion}" for each in problems(source)]


def places(source):
    return [(each.line, each.column, each.place) for each in problems(source)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tool = 'x'", "tool: unknown key \"tool\". A condition goes inside `when` or `unless`"),
        ("input.a = 'x'", 'input: unknown key "input". A condition goes inside'),
        ("default = 'ask'", 'default: unknown key "default". Move it above the first [table].'),
        ("REASON = 'x'", 'REASON: unknown key "REASON". Did you mean "reason"?'),
        ("zzz = 1", 'zzz: unknown key "zzz". Use one of: decision, reason, when, unless, limit'),
        ("reason = 1", "reason: expected a string, found a number. Write a string here."),
        ("reason = 1.5", "reason: expected a string, found a number with a decimal point."),
        (f"reason = '{'x' * 501}'", f'reason: "{"x" * 57}..." will not do. It must be at most 500'),
        ("limit = 5\ncounter = 'c'", "limit: expected a string, found a number."),
        ("limit = 'x'\ncounter = 'c'", 'limit: "x" is not a limit. Write it as "100/hour"'),
        ("counter = 'c'", "counter: there is no limit to count for. Add a limit."),
        ("counter = ''", 'counter: "" will not do. It must be at least 1 long.'),
        ("examples.ask = 'ls'", 'examples.ask: expected an array, found a string. Write ["ls"].'),
        ("examples.ask = 1", "examples.ask: expected an array, found a number. Write an array"),
        ("examples.ask = [1]", "examples.ask[0]: expected a string, found a number."),
        ("examples.ask = ['ls', {}]", 'examples.ask[1]: "tool" is missing. Add it.'),
        ("examples.ask = [{ tool = 1 }]", "examples.ask[0].tool: expected a string"),
        ("when = 'x'", "when: expected a table, found a string. Write a table here."),
        ("when = []", "when: an empty array matches nothing. Add a value, or remove the key."),
        ("when.input = 'x'", 'when.input: it names no member. Write input.NAME = "VALUE".'),
        ("when.input = {}", "when.input: it names no member."),
        ("when.input.a = {}", "when.input.a: expected a string, a number, true or false, found a"),
        ("when.input.a = inf", "when.input.a: expected a finite number"),
        ("when = { input.a = 1, 'input.a' = 2 }", "when.input.a: this key is given twice."),
        ("when.tool.a = 'x'", "when.tool: expected a string, found a table."),
        ("when.tool = ['x', 1]", "when.tool[1]: expected a string, found a number."),
        ("when.recursive = 'no'", "when.recursive: expected true or false, found a string. "
         "Write true or false, without quotes."),
        ("when.recursive = 1", "when.recursive: expected true or false, found a number. "
         "Write true or false here."),
        ("when.effect = 'wirte'", 'when.effect: "wirte" is not a choice here. Did you mean "write'),
        ("when.progam = 'x'", 'when.progam: unknown key "progam". Did you mean "program"?'),
        ("when.path = ' '", "when.path: a path cannot be blank. Remove it."),
        ("when.path = '~ann/a'", "when.path: ~ann is not a place. Start with /, ~, **/"),
        ('when.tool = "\\u0000"', "when.tool: a pattern cannot hold a zero byte. Change the pat"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_one_mistake_in_a_rule_draws_one_message(line, message):
    (only,) = told(RULE + line)
    assert only.startswith(f"rules.a.{message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool = 'x'", 'tool: unknown key "tool". Use one of: approval'),
        ("defualt = 'ask'", 'defualt: unknown key "defualt". Did you mean "default"?'),
        ("default = 'alow'", 'default: "alow" is not a choice here. Did you mean "allow"?'),
        ("extends = 1", "extends: expected a string, found a number."),
        ("extends = ''", 'extends: "" will not do. It must be at least 1 long.'),
        ('extends = ["~a\\u0000"]', 'extends[0]: "~a\0" will not do.'),
        ("extends = ['x']", 'extends[0]: "x" is neither a preset nor a file. Use one of: ask-ev'),
        ("extends = 'a.toml'", 'extends: "a.toml" is neither a preset nor a file. Nothing is at /'),
        ("version = 1", ": it has no rules, so it would allow everything."),
        ("version = 0", 'version: "0" will not do. It must be at least 1.'),
        ("version = '2'", "version: expected a whole number, found a string."),
        ("version = 2\nnew = 1", "version: it is written for a newer Gateseal, and this one reads"),
        ("approval.budget = 1001", 'approval.budget: "1001" will not do. It must be at most 1000.'),
        ("approval.budget = true", "approval.budget: expected a whole number, found true or false"),
        ("notify.webhook = 'ftp://a'", "notify.webhook: this value will not do. It must start"),
        ("rules.a = 1\n[[exceptions]]\nrule = 'a'\nunless.tool = 'x'", "rules.a: expected a table"),
        ("[rules.default]\ndecision = 'ask'", 'rules.default: "default" cannot be a rule\'s name.'),
        ("[rules.launch]\ndecision = 'ask'", "rules.launch: this name belongs to the [launch]"),
        ("[rules.a]\ndecision = 'denied'", 'rules.a.decision: "denied" is not a choice here.'),
        ("[rules.a]\nwhen.tool = 'x'", "rules.a: it has no decision, and no inherited rule has "
         'this name. Add decision = "allow", "ask" or "deny".'),
        ("extends = 'coding'\n[[exceptions]]\nrule = 'publsh'\nunless.tool = 'x'",
         'exceptions[0].rule: there is no rule "publsh". Did you mean "publish"?'),
        ("extends = 'codng'\n[rules.publish]\nunless.tool = 'x'\n"
         "[[exceptions]]\nrule = 'upload'\nunless.tool = 'x'", 'extends: "codng" is neither'),
        ("extends = 'read-only'\n[rules.publish]\ndecision = 'deny'\nwhen.tool = 'x'",
         'rules.publish: coding already has "publish", which says ask.'),
        ("rules.protect-hooks.reason = 'x'", 'rules.protect-hooks: "protect-hooks" protects Gate'),
        ("rules:\n  1: {decision: ask}", ": Expected `str`, got `int`"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_one_mistake_elsewhere_draws_one_message(text, message):
    (only,) = told(text + "\n")
    assert only.startswith(message)


def test_a_value_at_its_bound_is_not_blamed_for_another_mistake():
    rule = {"decision": "ask", "reason": "x" * 500, "counter": "c", "limit": "1/day"}
    rule["examples"] = {"ask": [{"tool": "t", "input": {"a": True}}]}
    policy = {
        "wrong": 1,
        "approval": {"budget": 1000, "max_pending": 1},
        "notify": {"webhook": "https://example.com", "console": None},
        "isolate": {"nested": True},
        "rules": {"a": rule},
    }
    assert [each.place for each in problems(policy)] == ["wrong"]


def test_one_reading_finds_mistakes_of_every_kind_in_every_file(project):
    (project / "a.toml").write_text('extends = "base.toml"')
    (project / "base.toml").write_text('default = "never"')
    (project / "p.toml").write_text(
        'extends = ["codng", "a.toml", "base.toml"]\n'
        "approval.budget = 0\n"
        '[rules."a b"]\n'
        "reason = 1\n"
        'limit = "often"\n'
        'when.tol = "x"\n'
        "[[exceptions]]\n"
        'rule = "gone"\n'
        "unless.path = 1\n"
    )
    found = [(os.path.basename(each.file), each.line) for each in problems("p.toml")]
    assert found == [("base.toml", 1), *(("p.toml", line) for line in (1, 2, 3, 4, 5, 6, 9))]


def test_one_reading_finds_all_the_mistakes_of_a_contract_or_a_projects_file(project):
    contract = {"agent_id": "x", "allow_network": "no", "deny_paths": [" "]}
    assert [each.place for each in problems(contract)] == ["allow_network", "deny_paths[0]"]
    (project / "gateseal.toml").write_text(
        'default = "ask"\n[rules.a]\ndecision = "allow"\nlimit = "x"\n[rules.b]\ndecision = "no"'
    )
    with pytest.raises(InvalidPolicy) as raised:
        project_policy(str(project))
    assert [each.line for each in raised.value.problems] == [1, 2, 4, 6]


def test_a_missing_member_is_all_that_is_said_of_it():
    assert told({"deny_tools": []}) == [': "agent_id" is missing. Add it.']


def test_a_flood_of_mistakes_is_cut_short():
    def message(count):
        return str(InvalidPolicy(problems({f"key{n}": 1 for n in range(count)}))).split("\n")

    assert len(message(20)) == 20
    assert message(21)[20:] == ["... and 1 more."]
    assert message(500)[20:] == ["... and 80 more."]


def test_a_problem_is_one_line_with_nothing_hidden_in_it():
    problem = Problem(file="p", line=2, column=3, place="a", cause="b\u202e\n", suggestion="Do.")
    assert str(problem) == r"p:2:3: a: b\u202e\n. Do."
    assert str(Problem(file="p", cause="odd", severity="warning")) == "p: warning: odd."


def test_a_long_name_is_not_repeated_in_full():
    (problem,) = problems({"extends": "coding", "k" * 1000: 1})
    assert problem.place == "k" * 67 + "..."
    many = {f"rule-{n:03}": {"decision": "ask"} for n in range(100)}
    (problem,) = problems({"rules": many, "exceptions": [{"rule": "?", "unless": {"tool": "t"}}]})
    assert len(problem.suggestion) == len("Use one of: .") + 400


def test_places_in_toml():
    assert places(
        "# wrong = [\n"
        "\n"
        "default = 'ask'\n"
        "rules.a = { decision = 'ask', when = { \"input.b\" = [], input.c = [1, {}] } }\n"
        "[approval]\n"
        "budget = 1.5\n"
        "  wrong = 1\n"
        "[[exceptions]]\n"
        "rule = 'a'\n"
        "unless.tool = 'x'\n"
        "[[exceptions]]\n"
        "unless.tool = 'x'\n"
        "[[exceptions]]\n"
        "rule = 1\n"
        "unless.tool = 'x'"
    ) == [
        (4, 40, "rules.a.when.input.b"),
        (4, 70, "rules.a.when.input.c[1]"),
        (6, 1, "approval.budget"),
        (7, 3, "approval.wrong"),
        (11, 1, "exceptions[1]"),
        (14, 1, "exceptions[2].rule"),
    ]


def test_places_in_json_and_yaml():
    assert places('\n{"default":\n"ask", "extends": [\n"coding",\n1\n], "wrong"\n: 1}') == [
        (5, 1, "extends[1]"),
        (6, 4, "wrong"),
    ]
    yaml = "rules:\n  a.b:\n    decision: ask\n    when:\n    - tool: 1\n"
    assert places(yaml) == [(5, 7, "rules.a.b.when[0].tool")]


def test_a_place_that_is_not_spelt_out_falls_back_to_its_table_or_to_none():
    assert places('{"rules": {"a": {"w\\u0068": 1}}}') == [(1, 12, "rules.a.wh")]
    assert places({"default": "x"}) == [(None, None, "default")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_are_counted_however_they_end(ending):
    with pytest.raises(InvalidPolicy, match=r"^p\.toml:2:5: "):
        parse("p.toml", f"\ufeffa = 1{ending}b = ?")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.toml", "a = 1\nb = [\n\n", f"p.toml:2:1: not valid TOML: Invalid value. {CHECK}"),
        ("p.toml", "a: 1", "p.toml:1:2: not valid TOML: Expected '='"),
        (
            "p.toml",
            "# \u201c\n\nb = ?\n# ```",
            f"p.toml:3:5: not valid TOML: Invalid value. {CHECK}",
        ),
        ("p.toml", "```toml\na = 1\nb = 2\n```", "Remove the Markdown fence."),
        ("p.toml", "a" + ".a" * 100 + " = ?", "p.toml: not valid TOML: it is nested more than 100"),
        ("p.toml", "a = " + "[" * 102 + "]" * 102, "not valid TOML: it is nested more than 100"),
        ("p.JSON", "a = 1", f"p.JSON:1:1: not valid JSON: expecting value. {CHECK}"),
        ("p.json", '{"a": 1, "a": 2}', 'p.json: not valid JSON: it has the duplicate key "a". C'),
        ("p.json", "[]", "p.json: not valid JSON: it is not a table of keys and values."),
        ("p.toml", f"a = [{hex(10**1000)}]", "not valid TOML: a number has more than 1,000 digits"),
        ("p.yaml", '"\\ud800": 1', "not valid YAML: a string holds half of a surrogate pair."),
        ("p.yaml", 'a: "\\UFFFFFFFF"', "not valid YAML: "),
        (
            "p.yaml",
            f"a: {'9' * 1000}\nb: 10{':59' * 333}",
            "p.yaml:2:4: not valid YAML: a number is",
        ),
        ("p.yml", "", "p.yml: not valid YAML: it is empty."),
        ("p.yaml", "a: 1\nb:\n  - {c: 1, c: 2}", "p.yaml:3:12: not valid YAML: a key is repeated"),
        ("p.yaml", "[a]: 1", "p.yaml:1:1: not valid YAML: a key is repeated, or is not a name."),
        ("p.yaml", "a: b: c", "p.yaml:1:5: not valid YAML: mapping values are not allowed here."),
        ("p.yaml", "a: \x01", "p.yaml: not valid YAML: unacceptable character #x0001: special"),
        ("p.yaml", "a: !!bool maybe", "not valid YAML: a value does not fit its tag."),
        ("p.yaml", "a: &a [*a]", "not valid YAML: it stands for more than 100,000 values."),
        ("p.yaml", "a: *" + "b" * 900, f"found undefined alias '{'b' * 277}. "),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_text_that_does_not_parse_is_refused_with_its_place_and_a_hint(name, text, message):
    with pytest.raises(InvalidPolicy) as raised:
        parse(name, text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "a = 'b'",
        "a: " + "b" * 1001,
        ' {"a": "b"}',
        "a: b",
        "---\n'a': b",
        "a = '''\\\nb: c'''",
        "'a' = 'b'",
    ],
)
def test_the_syntax_of_a_file_with_no_ending_is_told_from_its_text(text):
    assert list(parse("policy", text).data) == ["a"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.toml", "there is no such file. Check the path, or write one with `gateseal policy"),
        ("codng", 'there is no such file. Did you mean "coding"?'),
        ("latin.toml/a", "not a directory. Check the path."),
        (".", "it is not an ordinary file. Check the path."),
        ("latin.toml", "it is not valid UTF-8 text at line 2. Save it as UTF-8."),
    ],
    ids=ascii,
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(project, name, message):
    (project / "latin.toml").write_bytes(b"\n# caf\xe9")
    (problem,) = problems(name)
    assert f"cannot read this policy: {message}" in str(problem)


def test_a_file_may_be_as_long_as_its_limit_and_is_closed_either_way(project, monkeypatch):
    (project / "p").write_bytes(b"12345")
    close = Mock(wraps=os.close)
    monkeypatch.setattr("gateseal.policy.loader.os", SimpleNamespace(**vars(os) | {"close": close}))
    assert read("p", 5).content == b"12345"
    with pytest.raises(InvalidPolicy, match="over the limit of 4 bytes"):
        read("p", 4)
    assert close.call_count == 2


def test_a_policy_is_made_of_a_limited_number_of_files(project):
    for number in range(MAX_FILES + 1):
        parent = f"{number - 1}.json" if number else "coding"
        (project / f"{number}.json").write_text(json.dumps({"extends": parent}))
    assert len(PolicySource(f"{MAX_FILES - 1}.json").current().files) == MAX_FILES
    assert "at most 32 files" in problems(f"{MAX_FILES}.json")[0].cause


def test_a_name_is_quoted_where_it_is_not_allowed(project):
    for name in ("a", "gateseal"):
        (project / f"{name}.toml").write_text('default = "ask"\nrules.r.decision = "ask"')
    assert told({"extends": ["a.toml", "gateseal.toml"]})[0].count('the rule "r".') == 1
    with pytest.raises(InvalidPolicy, match='"default" is not allowed'):
        project_policy(str(project))


def test_a_wrong_pattern_in_a_setting_is_refused_like_one_in_a_rule():
    (only,) = told({"extends": "coding", "launch": {"programs": ["/" + "{a,b}" * 9]}})
    assert only.startswith("rules.launch.programs")


def test_a_key_that_is_already_at_the_top_is_not_told_to_move_there():
    assert "Move it" not in told({"agent_id": "x", "default": "ask"})[0]


def test_an_empty_mapping_is_no_policy():
    assert "it has no rules" in told({})[0]


def test_a_blank_first_line_is_counted():
    assert places("\nwrong = 1") == [(2, 1, "wrong")]


def test_a_file_of_a_fixed_syntax_is_not_read_in_another():
    with pytest.raises(InvalidPolicy, match="not valid JSON"):
        parse("capabilities", "a = 1", "json")


def test_a_comment_is_no_element_and_a_later_key_has_its_own_place():
    assert places("extends = [  # presets\n  1,\n]") == [(2, 3, "extends[0]")]
    yaml = "exceptions:\n- unless: {}\n  rule: 1\n"
    assert places(yaml) == [(3, 3, "exceptions[0].rule")]


def test_problems_come_in_the_order_of_the_file_after_those_with_no_place():
    spots = [(None, None), (1, None), (1, 1), (1, 2), (2, 1)]
    ordered = tuple(
        Problem(file="p", line=line, column=column, cause="c") for line, column in spots
    )
    assert in_order(reversed(ordered)) == ordered


def test_an_enormous_file_is_refused_without_being_read(project):
    with (project / "p.toml").open("wb") as file:
        file.truncate(2**36)  # sparse, so it takes no room
    assert "over the limit of 4 MB" in told("p.toml")[0]
