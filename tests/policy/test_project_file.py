import os

import pytest

from gateseal import Denied, Gate, PolicyError
from gateseal.effects import Effect
from gateseal.policy import evaluator, project_policy


@pytest.fixture
def file(project):
    return project / "gateseal.toml"


def test_it_tightens_from_the_next_action_until_it_is_removed(judge, file):
    assert judge("coding", "deploy_docs").decision != "deny"
    file.write_text('[rules.no-docs]\ndecision = "deny"\nwhen.tool = "deploy_docs"')
    assert judge("coding", "deploy_docs").reasons[0].rule == "project:no-docs"
    file.unlink()
    assert judge("coding", "deploy_docs").decision != "deny"


def test_its_ask_does_not_soften_a_denial(judge, file):
    file.write_text('[rules.credentials]\ndecision = "ask"\nunless.tool = "Grep"')
    assert judge({"default": "deny"}, "anything").decision == "deny"
    for tool, member in (("Read", "file_path"), ("Grep", "path")):
        assert judge("coding", tool, {member: "~/.ssh/id_rsa"}).decision == "deny"


def test_its_limit_cannot_use_up_another_rules_allowance(judge, file, project):
    file.write_text('[rules.r]\ndecision = "ask"\nlimit = "1/day"')
    ruling = judge({"rules": {"r": {"decision": "allow", "limit": "1/day"}}}, "t")
    assert [quota.counter for quota in ruling.quotas] == ["r", f"project:r {project}"]


def test_nor_can_it_by_naming_the_same_counter(judge, file):
    file.write_text('[rules.r]\ndecision = "ask"\nlimit = "1/day"\ncounter = "c"')
    ruling = judge({"rules": {"r": {"decision": "allow", "limit": "1/day", "counter": "c"}}}, "t")
    assert len({quota.counter for quota in ruling.quotas}) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[rules.a]\ndecision = "allow"', '"ask" or "deny"'),
        ('[rules.outside-project]\nunless.path = "/**"', '"ask" or "deny"'),
        ('[[exceptions]]\nrule = "publish"\nunless.tool = "*"', "not allowed"),
        ('extends = "/etc/other.toml"', "not allowed"),
        ('default = "allow"', "not allowed"),
        ('[notify]\ncommand = ["touch", "x"]', "not allowed"),
        ('[anchor]\nfolder = "/x"', "not allowed"),
        ("[approval]\nbudget = 1000", "not allowed"),
        ('agent_id = "x"', "unknown key"),
        ('[rules.a]\ndecision = "deny"\nwhen.path = "' + "/a" * 2000 + '"', "folders deep"),
        ("#" * 70_000, "over the limit"),
        ("a" + ".a" * 30_000 + " = 1", "nested"),
        ("a = " + "{b=" * 10_000, "nested"),
        ('[rules.a]\ndecision = "deny"\nwhen.path = "' + "{a,b}" * 25 + '"', "braces"),
        (
            '[rules.a]\ndecision = "deny"\nwhen.path = [' + f'"{"{a,b}" * 8}",' * 1000 + "]",
            "braces",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_it_can_do_nothing_but_tighten(file, project, text, words):
    file.write_text(text)
    with pytest.raises(PolicyError, match=words):
        project_policy(str(project))


@pytest.mark.parametrize(
    "make",
    [
        os.mkfifo,
        os.mkdir,
        lambda path: path.symlink_to("/dev/zero"),
        lambda path: path.symlink_to("gone"),
    ],
    ids=["fifo", "folder", "device", "dangling link"],
)
def test_what_is_not_a_file_refuses_without_hanging(file, make):
    make(file)
    with pytest.raises(Denied, match=r"gateseal\.toml"):
        Gate().enforce("Read", {"file_path": "a"})


def test_it_cannot_make_an_action_slow_enough_to_time_out(judge, file):
    pattern = "*" + "a?" * 1000 + "b*"
    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen.input.content = "{pattern}"')
    call = {"file_path": "a", "content": "a" * 10_000_000}
    assert judge("coding", "Write", call).reasons[0].rule == "project:too-costly"


def test_ordinary_rules_judge_a_large_action_normally(judge, file):
    file.write_text(
        '[rules.a]\ndecision = "ask"\n'
        'when = [{ input.content = "*BEGIN RSA PRIVATE KEY*" }, { path = ["db/**", "**/*.sql"] }]'
    )
    assert judge("coding", "Write", {"file_path": "a", "content": "a" * 10**7}).decision == "allow"
    assert judge("coding", "Bash", "touch f{1..200}").decision == "allow"


def test_where_there_is_no_project_or_no_file_there_are_no_rules(project, file):
    (project / "None").mkdir()
    (project / "None" / "gateseal.toml").write_text("broken")
    file.write_text("version = 1")
    assert project_policy(None) is project_policy(str(file)) is None
    assert project_policy(str(project)).rules == ()
    (project / "loop").symlink_to("loop")
    with pytest.raises(PolicyError, match="Cannot tell whether"):
        project_policy(str(project / "loop"))


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        ([1] * 1999, 1),
        (["{a,b}" + "c" * 4000] * 8 + ["c" * 1517], "c"),
    ],
    ids=["values", "characters"],
)
def test_its_size_is_counted_with_braces_expanded(file, project, values, extra):
    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen.input.a = {values}')
    assert project_policy(str(project))
    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen.input.a = {[*values, extra]}')
    with pytest.raises(PolicyError, match="with braces expanded"):
        project_policy(str(project))


def test_braces_that_are_too_many_to_expand_count_against_its_size_too(file, project):
    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen.tool = {["{a,b}" * 9] * 8}')
    with pytest.raises(PolicyError, match="with braces expanded") as raised:
        project_policy(str(project))
    assert len(raised.value.problems) == 1


HEAVY, LONG = "*" + "a?" * 1000 + "b*", "c" * 200_000


@pytest.mark.parametrize(
    ("key", "large"),
    [
        ("tool", {"tool": LONG}),
        ("input.a", {"input": {"a": LONG}}),
        ("input.a", {"input": {"a": [1] * 2000}}),
        ("host", {"host": LONG}),
        ("risk", {"risks": (LONG,)}),
        ("path", {"path": f"/{LONG}"}),
        ("path", {"real_path": f"/{LONG}"}),
        ("path", {"path": "/c" * 5000}),
    ],
    ids=lambda value: str(value)[:16],
)
def test_whatever_its_patterns_would_be_tried_on_counts_towards_their_cost(judge, file, key, large):
    def rule(tool="t", input=None, **members):
        effects = [Effect(kind="call"), Effect(kind="read", **{"path": "/"} | members)]
        reason = judge({"default": "allow"}, tool, input, effects=effects).reasons[0]
        return reason.rule, reason.decision, reason.effect.kind

    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen.{key} = "{HEAVY}"')
    assert rule() == ("default", "allow", "call")
    assert rule(**large) == ("project:too-costly", "deny", "call")


@pytest.mark.parametrize(
    ("when", "effects", "input", "costly"),
    [
        ('{ host = "a" }', 201, "", True),
        ('{ host = "a" }', 200, LONG, False),
        ('{ host = "a*" }', 200, "", True),
        (f"{{ path = {['a', 'b/**'] * 250} }}", 1, "", False),
        (f"{{ path = {['a', 'b/**'] * 250} }}", 2, "", True),
        ("{ input.a = 1 }", 1, LONG, True),
        ('{ input.a = "a*" }', 10, "c" * 50_000, False),
    ],
    ids=lambda value: str(value)[:16],
)
def test_its_cost_grows_with_the_effects_and_the_input_is_counted_once(
    judge, file, monkeypatch, when, effects, input, costly
):
    monkeypatch.setattr(evaluator, "MAX_PROJECT_WORK", 200_000)
    file.write_text(f'[rules.a]\ndecision = "ask"\nwhen = {when}')
    effects = [Effect(kind="call"), *[Effect(kind="run")] * (effects - 1)]
    assert (
        judge({"default": "allow"}, "t", {"a": input}, effects=effects).decision == "deny"
    ) == costly
