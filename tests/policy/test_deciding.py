import itertools

import pytest

from gateseal import Denied, Gate
from gateseal.action import Action
from gateseal.effects import Effect
from gateseal.policy import PolicySource, Reason, decide, model


def rules(default="allow", **tables):
    return {"default": default, "rules": tables}


def deny(**when):
    return {"decision": "deny", "when": when}


def allow(**when):
    return {"decision": "allow", "when": when}


def test_the_strictest_rule_wins_in_any_order(judge):
    for order in itertools.permutations(("allow", "ask", "deny")):
        policy = rules(**{f"r{n}": {"decision": each} for n, each in enumerate(order)})
        ruling = judge(policy, "anything")
        assert ruling.decision == "deny"
        assert [reason.decision for reason in ruling.reasons] == ["deny", "ask", "allow"]


def test_one_excepted_path_does_not_excuse_the_rest_of_a_command(judge):
    policy = 'extends = "coding"\n[rules.outside-project]\nunless = { path = "/srv/shared/**" }'
    assert judge(policy, "Bash", "touch /srv/shared/a").decision == "allow"
    ruling = judge(policy, "Bash", "touch /srv/shared/a /srv/shared/../b")
    assert [(each.rule, each.effect.path) for each in ruling.reasons] == [
        ("outside-project", "/srv/b")
    ]


@pytest.mark.parametrize(
    ("pattern", "tool", "matched"),
    [
        ("mcp:postgres/*", "mcp__postgres__query", True),
        ("mcp__postgres__*", "mcp:postgres/query", True),
        ("query", "mcp:postgres/query", True),
        ("mcp:postgres/*", "mcp:mysql/query", False),
        ("Bash", "run_shell_command", True),
        ("mcp:db/{drop,truncate}_*", "mcp:db/drop_table", True),
        (["mcp:db/*", "!mcp:db/query"], "mcp:db/query", False),
        (["mcp:db/*", "!query"], "mcp:db/query", False),
        (["*", "!mcp:db/query"], "mcp:db/query", False),
        ("mcp__acme/db__*", "mcp:acme/db/query", True),
        (["*", "!mcp__acme/db__query"], "mcp:acme/db/query", False),
        (["*", "!mcp__db__query"], "mcp:db/query", False),
        (["*", "!mcp__db__query"], "mcp:db/other", True),
    ],
)
def test_a_tool_is_matched_by_any_of_its_names(judge, pattern, tool, matched):
    assert (judge(rules(r=deny(tool=pattern)), tool).decision == "deny") == matched


@pytest.mark.parametrize(
    ("wanted", "value", "may", "must"),
    [
        ("prod*", "production", True, True),
        ("prod*", "staging", False, False),
        ("*drop*", "a\ndrop\nb", True, True),
        ("", "", True, True),
        (5, 5.0, True, True),
        (5, "5", True, False),
        (1, True, False, False),
        (True, "True", True, False),
        ("4*", 42, True, False),
        ("prod*", ["dev", "prod"], True, False),
        ("prod*", ["prod1", ["prod2"]], True, True),
        ("*", [], False, False),
        ("*", None, False, False),
        ("*", {"x": "y"}, False, False),
    ],
)
def test_a_member_of_the_input_is_matched(judge, wanted, value, may, must):
    call = "t", {"a": {"b": value}}
    assert (judge(rules(r=deny(input={"a": {"b": wanted}})), *call).decision == "deny") == may
    assert (
        judge(rules("deny", r=allow(**{"input.a.b": wanted})), *call).decision == "allow"
    ) == must
    flat = "t", {"a": value}
    assert (judge(rules(r=deny(input={"a": wanted})), *flat).decision == "deny") == may
    assert (judge(rules("deny", r=allow(input={"a": wanted})), *flat).decision == "allow") == must


def test_a_member_is_not_found_in_what_has_no_members(judge):
    assert judge(rules(r=deny(**{"input.a.b": "*"})), "t", {"a": "text"}).decision == "allow"


@pytest.mark.parametrize(
    ("when", "effect", "may", "must"),
    [
        ({"program": "git"}, Effect(kind="run", program="git"), True, True),
        ({"program": "git"}, Effect(kind="run", program="GIT"), True, False),
        ({"program": "git"}, Effect(kind="run", program="/usr/bin/git"), True, True),
        ({"program": ["*", "!rm"]}, Effect(kind="run", program="rm"), False, False),
        ({"program": ["*", "!rm"]}, Effect(kind="run", program="RM"), True, False),
        ({"host": ["*", "!a"]}, Effect(kind="reach", host="A"), False, False),
        ({"mode": "plan"}, Effect(kind="launch", mode="PLAN"), False, False),
        ({"principal": "*"}, Effect(kind="call"), False, False),
        ({"program": "*"}, Effect(kind="run"), False, False),
        ({"arguments": "push *"}, Effect(kind="run", arguments=("push", "x")), True, True),
        ({"arguments": "push *"}, Effect(kind="run", arguments=("push", None)), True, False),
        ({"arguments": "push *"}, Effect(kind="run", arguments=(None, "x")), False, False),
        ({"arguments": "*"}, Effect(kind="read", path="/a"), False, False),
        ({"host": "*.Example.com"}, Effect(kind="reach", host="A.example.COM."), True, True),
        ({"host": "*"}, Effect(kind="reach"), False, False),
        ({"mode": "plan"}, Effect(kind="launch", mode="plan"), True, True),
        ({"risk": "git.*"}, Effect(kind="run", risks=("git.rewrite", "git.discard")), True, True),
        ({"risk": "git.*"}, Effect(kind="run", risks=("x", "git.discard")), True, False),
        ({"recursive": True}, Effect(kind="delete", path="/a"), False, False),
        ({"effect": ["write", "delete"]}, Effect(kind="delete", path="/a"), True, True),
    ],
)
def test_conditions_on_an_effect(judge, when, effect, may, must):
    assert (judge(rules(r=deny(**when)), "t", effects=[effect]).decision == "deny") == may
    excepting = rules(r={"decision": "deny", "unless": when})
    assert (judge(excepting, "t", effects=[effect]).decision == "allow") == must


def test_conditions_on_who_asks_and_the_cost(judge):
    policy = rules(r=deny(principal="intern-*", cost_above=100))
    assert judge(policy, "t", principal="intern-1", cost_cents=101).decision == "deny"
    assert judge(policy, "t", principal="intern-1", cost_cents=100).decision == "allow"
    assert judge(policy, "t", principal="lead", cost_cents=101).decision == "allow"
    assert judge(rules(r=deny(cost_above=[9, 1])), "t", cost_cents=2).decision == "deny"


@pytest.mark.parametrize(
    ("tool", "input", "decision"),
    [
        ("Read", {"file_path": "docs/a.md"}, "allow"),
        ("Read", {"file_path": "src/a.py"}, "deny"),
        ("Bash", "ls", "allow"),
        ("Bash", "ls; make", "deny"),
        ("Bash", "ls > out", "deny"),
        ("WebSearch", {"query": "x"}, "allow"),
        ("Grep", {"pattern": "x"}, "deny"),
        ("unlisted", {"path": "docs/a.md"}, "deny"),
        ("unlisted", {}, "deny"),
    ],
)
def test_a_closed_list_admits_what_it_lists_and_nothing_else(judge, tool, input, decision):
    policy = rules(
        "deny",
        docs=allow(tool="Read", path="docs/**"),
        listing={
            "decision": "allow",
            "when": [{"tool": "Bash", "program": "ls"}, {"tool": "Bash", "effect": "read"}],
        },
        search=allow(tool="WebSearch"),
        any_docs=allow(path="docs/**"),
    )
    assert judge(policy, tool, input).decision == decision


def test_an_allow_rules_exception_applies_if_it_may(judge, project):
    (project / "notes").symlink_to("secrets/key")
    policy = rules("deny", r=allow(tool="Read") | {"unless": {"path": "secrets/**"}})
    assert judge(policy, "Read", {"file_path": "notes"}).decision == "deny"
    assert judge(policy, "Read", {"file_path": "other"}).decision == "allow"


@pytest.mark.parametrize("policy", [rules(r={"decision": "allow"}), {"agent_id": "x"}])
def test_gateseal_and_the_hooks_are_protected_under_every_policy(judge, policy):
    for path in ("~/.gateseal/policy.toml", ".claude/settings.local.json"):
        assert judge(policy, "Write", {"file_path": path, "content": ""}).decision == "deny"
    assert judge(policy, "Bash", "gateseal approve abc").decision == "deny"


@pytest.mark.parametrize(
    ("limit", "count", "seconds"),
    [("100/hour", 100, 3600), ("5/10 minutes", 5, 600), ("2/30s", 2, 30), ("9/session", 9, None)],
)
def test_a_limit_is_one_quota_for_an_action(judge, limit, count, seconds):
    (quota,) = judge(rules(r=allow(tool="Bash") | {"limit": limit}), "Bash", "a; b").quotas
    assert (quota.rule, quota.count, quota.seconds) == ("r", count, seconds)


def test_a_vague_action_still_counts_against_a_limit_without_being_allowed_by_it(judge):
    policy = rules("deny", r=allow(arguments="push *") | {"limit": "1/day"})
    ruling = judge(policy, "t", effects=[Effect(kind="run", arguments=("push", None))])
    assert (ruling.decision, len(ruling.quotas)) == ("deny", 1)


def test_a_used_up_limit_denies_even_after_a_restart():
    policy = rules(r=allow(tool="search") | {"limit": "2/hour"})
    for _ in range(2):
        Gate(policy).enforce("search")
    with pytest.raises(Denied, match="2/hour"):
        Gate(policy).enforce("search")
    Gate(policy).enforce("other")


def summary(ruling):
    return [(each.rule, each.decision, each.effect.kind) for each in ruling.reasons]


@pytest.mark.parametrize("default", ["allow", "ask", "deny"])
def test_an_action_with_no_effects_is_still_a_call(surroundings, default):
    ruling = decide(
        PolicySource(rules(default)).current(), Action(tool="t", cwd="/"), [], surroundings
    )
    assert (ruling.decision, summary(ruling)) == (default, [("default", default, "call")])
    assert ("No rule stops" in ruling.reasons[0].message) == (default == "allow")


def test_the_default_is_named_only_where_it_decides(judge):
    assert summary(judge(rules(), "Bash", "ls")) == [("default", "allow", "call")]
    assert summary(judge(rules(r=allow(program="ls")), "Bash", "ls")) == [("r", "allow", "run")]


def test_a_protect_rules_question_does_not_stand_in_for_a_default_denial(judge):
    effects = [Effect(kind="call", risks=("needs.person",))]
    assert judge(rules("deny"), "t", effects=effects).decision == "deny"


def test_a_call_is_listed_by_a_rule_that_names_its_tool_as_surely_as_the_rule_needs(judge):
    effects = [Effect(kind="call"), Effect(kind="run", program="GIT")]
    listing = {"tool": "t", "program": "git"}
    asking = rules("deny", r={"decision": "ask", "when": listing}, z=allow(effect="run"))
    assert judge(asking, "t", effects=effects).decision == "ask"
    allowing = rules("deny", r={"decision": "allow", "when": [listing, {"effect": "run"}]})
    assert judge(allowing, "t", effects=effects).decision == "deny"


def test_only_a_sure_exception_escapes_a_limit(judge):
    policy = rules(r=allow(effect="run") | {"unless": {"program": "git"}, "limit": "1/day"})
    for program, charges in (("git", 0), ("GIT", 1)):
        effects = [Effect(kind="run", program=program)]
        assert len(judge(policy, "t", effects=effects).quotas) == charges


def test_a_vague_action_is_asked_about_by_a_rule_with_a_limit(judge):
    policy = rules(r={"decision": "ask", "when": {"program": "git"}, "limit": "1/day"})
    assert judge(policy, "t", effects=[Effect(kind="run", program="GIT")]).decision == "ask"


def test_a_shared_count_is_charged_once_under_the_first_of_its_lowest_limits(judge):
    limits = {"a": "3/day", "b": "2/day", "c": "2/day", "d": "1/hour", "e": "1/session"}
    tables = {
        name: allow(tool="t") | {"limit": each, "counter": "n"} for name, each in limits.items()
    }
    quotas = judge(rules(**tables), "t", session="s").quotas
    assert [(each.rule, each.counter) for each in quotas] == [
        ("b", "counter:86400:n"),
        ("d", "counter:3600:n"),
        ("e", "counter:None:n s"),
    ]


def test_a_further_reason_can_only_tighten_a_ruling(judge):
    ruling = judge(rules("ask"), "t")
    for added, decision, first in (("allow", "ask", "default"), ("deny", "deny", "more")):
        tightened = ruling.tightened(Reason("more", added, ruling.effects[0], ""))
        assert (tightened.decision, tightened.reasons[0].rule) == (decision, first)


def test_only_the_rules_that_could_match_are_tried():
    policy = PolicySource(
        rules(
            any_tool=deny(principal="p"),
            this_tool=deny(tool="t", effect=["call", "run"]),
            other_tool=deny(tool="u"),
            wild_tool=deny(tool="v*"),
            on_path=deny(path="/a"),
            on_program=deny(program="a"),
            on_risk=deny(risk="publish"),
        )
    ).current()
    own = {rule.name for rule in policy.written_rules if not rule.protected}
    assert own - {rule.name for rule in policy.rules_for("t")} == {"other_tool"}
    tried = policy.candidates("t", Effect(kind="call"))
    assert [(each.rule.name, len(each.when[0])) for each in tried] == [
        ("any_tool", 1),
        ("this_tool", 0),
    ]


def test_what_is_remembered_of_tools_is_bounded(monkeypatch):
    monkeypatch.setattr(model, "_MAX_PLANS", 2)
    policy = PolicySource(rules(r=deny(tool="*"))).current()

    def plan(tool):
        return policy.candidates(tool, Effect(kind="call"))

    assert plan("t" * 257) is not plan("t" * 257)
    first = plan("t" * 256)
    plan("second")
    assert plan("t" * 256) is first
    plan("third")
    assert plan("t" * 256) is not first


def test_a_tool_may_be_written_as_its_host_spells_it(judge):
    policy = rules(r=deny(tool=["mcp__db__*", "!mcp__db__query"]))
    assert [judge(policy, f"mcp:db/{name}").decision for name in ("drop", "query")] == [
        "deny",
        "allow",
    ]


def test_a_large_input_is_matched_once_however_many_effects_there_are(judge):
    class Counting(dict):
        looks = 0

        def get(self, name):
            self.looks += 1
            return super().get(name)

    member = Counting(b="text")
    judge(rules(r=deny(**{"input.a.b": "x"})), "t", {"a": member}, effects=[Effect(kind="run")] * 3)
    assert member.looks == 1


def test_case_is_ignored_in_a_spelt_boolean_and_in_no_other_text(judge):
    assert judge(rules(r=deny(input={"a": "Prod"})), "t", {"a": "prod"}).decision == "allow"


def test_the_cheapest_conditions_are_tried_first_however_they_are_written():
    (rule, *_) = PolicySource(rules(a=deny(input={"a": 1}, path="/a", tool="t"))).current().rules
    assert [type(each).__name__ for each in rule.when[0].conditions] == ["Tool", "Path", "Input"]


def test_a_protect_rules_question_does_not_undo_a_listing(judge):
    effects = [Effect(kind="call", risks=("needs.person",))]
    assert judge(rules("deny", a=allow(effect="call")), "t", effects=effects).decision == "ask"


def test_a_fraction_can_be_matched(judge):
    assert judge(rules(r=deny(input={"a": 1.5})), "t", {"a": 1.5}).decision == "deny"
