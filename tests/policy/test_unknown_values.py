"""A value that cannot be worked out must not get a call past a rule that turns on it."""

import pytest

HOST = {"host": "*.evil.example"}
PATH = {"path": "~/notes/**"}
DEPLOY = {"program": "make", "arguments": "*deploy*"}
FORCE = {"program": "git", "arguments": ["push --force*", "gc now"]}


def denying(when, **members):
    return {"extends": "coding", "rules": {"mine": {"decision": "deny", "when": when, **members}}}


@pytest.mark.parametrize(
    ("when", "command"),
    [
        (HOST, 'curl "$URL"'),
        (HOST, 'wget "https://$NAME.example/x"'),
        (HOST, 'curl "https://good.example$REST"'),
        (HOST, "curl $(cat address)"),
        (HOST, 'git clone "$URL" copy'),
        (HOST, 'git push "$REMOTE" topic'),
        (HOST, 'ssh "$SERVER" uptime'),
        (HOST, 'nc "$SERVER" 80'),
        (HOST, "python -c 'import os, requests; requests.get(os.environ[\"URL\"])'"),
        (PATH, 'cat "$FILE"'),
        (PATH, "xargs cat < list"),
        (DEPLOY, 'make "$TARGET"'),
        (DEPLOY, 'make -C app "$TARGET" -j4'),
        (FORCE, 'git gc "$WHEN"'),
        (FORCE, "git gc $NOTHING now"),
    ],
)
def test_a_rule_that_turns_on_an_unknown_value_asks(judge, when, command):
    ruling = judge(denying(when), "Bash", command)
    assert ruling.decision == "ask"
    assert "Spell out" in next(each.message for each in ruling.reasons if each.rule == "mine")


@pytest.mark.parametrize(
    ("when", "command"),
    [
        (HOST, 'curl "https://good.example/$PAGE"'),
        (HOST, "git fetch && git push origin topic && npm install"),
        (HOST, 'cat "$FILE"; echo "$URL"'),
        (PATH, 'curl "$URL"; echo "$FILE"'),
        (PATH | {"effect": "write"}, 'cat "$FILE"'),
        (DEPLOY, 'echo "$TARGET"; make test'),
        (FORCE, 'git commit -m "$MESSAGE"; git gc "$WHEN" --quiet'),
    ],
)
def test_a_gap_that_the_rule_does_not_turn_on_changes_nothing(judge, when, command):
    assert judge(denying(when), "Bash", command).decision == "allow"


def test_what_is_known_to_match_is_still_denied(judge):
    assert judge(denying(DEPLOY), "Bash", 'make deploy "$WHERE"').decision == "deny"


def test_a_gap_is_excused_only_by_an_exception_that_surely_holds(judge):
    assert judge(denying(HOST, unless=HOST), "Bash", 'curl "$URL"').decision == "ask"
    assert judge(denying(HOST, unless={"tool": "Bash"}), "Bash", 'curl "$URL"').decision == "allow"


def test_the_risk_unknown_is_left_to_its_own_rule(judge):
    assert [each.rule for each in judge(denying(PATH), "Bash", 'rm "$X"').reasons] == ["unknown"]


def test_a_question_about_a_gap_does_not_stand_in_for_a_default_of_deny(judge):
    rules = {"mine": {"decision": "ask", "when": HOST}}
    rules["rest"] = {"decision": "allow", "when": {"effect": ["call", "run"]}}
    assert judge({"default": "deny", "rules": rules}, "Bash", 'curl "$URL"').decision == "deny"


def test_a_gap_gets_past_neither_an_allow_rules_exception_nor_a_limit(judge):
    closed = {"default": "deny", "rules": {"all": {"decision": "allow", "unless": HOST}}}
    assert judge(closed, "Bash", "curl https://good.example").decision == "allow"
    assert judge(closed, "Bash", 'curl "$URL"').decision == "deny"
    limited = {"rules": {"few": {"decision": "allow", "when": HOST, "limit": "1/hour"}}}
    ruling = judge(limited, "Bash", 'curl "$URL"')
    assert (ruling.decision, [quota.rule for quota in ruling.quotas]) == ("allow", ["few"])
