import hmac
import json

import pytest

from gateseal import Denied, Gate
from gateseal.action import Action
from gateseal.errors import PolicyError
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.policy import PolicySource
from gateseal.policy.formats.capabilities import (
    SCHEMA,
    Pseudonyms,
    allowlist_rules,
    open_rules,
    tool_for,
)
from support import DATA

ANN, BOB, EVE = (SigningKey(bytes([n]) * 32).public.did for n in range(3))
NAMES = Pseudonyms(salt="")
GRANT = {
    "enabled": True,
    "commands": ["/ping", "/pr"],
    "repositories": ["Acme/*", "other/one"],
    "max_requests_per_hour": 2,
}


def source(principals):
    return PolicySource({"schema": SCHEMA, "principals": principals})


def rule_for(principals, did, command, repository=None):
    action = Action(
        tool=tool_for(command),
        cwd="/",
        principal=NAMES.principal(did),
        input=NAMES.scope(repository) if repository else {},
    )
    answer = Gatekeeper(Home().ensure(), source(principals)).admit(action, Caller())
    return answer.decision == "allow" or answer.ruling.reasons[0].rule


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ((ANN, "/ping"), True),
        ((ANN, "/pr", "acme/anything"), True),
        ((ANN, "/pr", "Other/One"), True),
        ((ANN, "/pr", "other/two"), "repository_not_granted"),
        ((ANN, "/pr", "acme-evil/one"), "repository_not_granted"),
        ((ANN, "/pr"), "repository_not_granted"),
        ((ANN, "/help"), "command_not_granted"),
        ((BOB, "/ping"), "principal_revoked"),
        ((EVE, "/ping"), "principal_not_granted"),
    ],
)
def test_the_evaluator_decides_by_a_capability_file(request_, expected):
    assert rule_for({ANN: GRANT, BOB: GRANT | {"enabled": False}}, *request_) == expected


def test_a_quota_follows_its_peer_when_another_grant_takes_its_place():
    new, old = sorted((ANN, BOB))
    assert [rule_for({old: GRANT}, old, "/ping") for _ in range(3)] == [True, True, "grant-1"]
    assert rule_for({new: GRANT, old: GRANT}, old, "/ping") == "grant-2"
    assert rule_for({new: GRANT, old: GRANT}, new, "/ping") is True


def test_an_empty_file_grants_nothing_and_none_grants_another_tool():
    assert rule_for({}, ANN, "/ping") == "principal_not_granted"
    gate = Gate(policy={"schema": SCHEMA, "principals": {ANN: GRANT}})
    assert gate.check("Bash", {"command": "ls"}).decision == "deny"


def test_the_text_that_is_sealed_names_no_peer_or_repository():
    text = source({ANN: GRANT}).current().text
    assert ANN not in text
    assert "acme" not in text.lower()


@pytest.mark.parametrize(
    "change",
    [
        {"enabled": "yes"},
        {"commands": ["/pr", "/pr"]},
        {"commands": ["/ping"]},
        {"commands": ["/exec"]},
        {"commands": [], "repositories": []},
        {"max_requests_per_hour": 0},
        {"max_requests_per_hour": True},
        {"extra": 1},
        *({"repositories": scopes} for scopes in ([], ["*/*"], ["a/b*"], ["a/.."], ["a/b.git"])),
        {"repositories": ["a/b", "A/B"]},
    ],
)
def test_a_doubtful_grant_is_refused(change):
    with pytest.raises(PolicyError, match="principals"):
        source({ANN: GRANT | change}).current()


def test_principals_are_dids_and_at_most_128():
    off = {"enabled": False, "commands": [], "repositories": [], "max_requests_per_hour": 1}
    many = {SigningKey(bytes([n]) * 32).public.did: off for n in range(128)}
    assert source(many).current()
    for principals in (
        {"*": GRANT},
        {f" {ANN}": GRANT},
        many | {SigningKey(b"\xff" * 32).public.did: off},
    ):
        with pytest.raises(PolicyError, match="principals"):
            source(principals).current()


def test_a_grant_needs_repositories_only_while_it_admits_pr():
    bare = GRANT | {"repositories": []}
    assert rule_for({ANN: bare | {"commands": ["/ping"]}}, ANN, "/ping") is True
    assert rule_for({ANN: bare | {"enabled": False}}, ANN, "/ping") == "principal_revoked"


def test_a_file_for_the_responder_denies_whatever_the_default(judge):
    def refusing(rules, did, command, **scope):
        policy = {"default": "allow", "rules": rules}
        ruling = judge(policy, tool_for(command), scope, principal=NAMES.principal(did))
        return [each.rule for each in ruling.reasons if each.decision != "allow"]

    assert refusing(open_rules(), EVE, "/ping") == []
    assert refusing(allowlist_rules([ANN], NAMES), ANN, "/ping") == []
    for listed in ([ANN], []):
        assert refusing(allowlist_rules(listed, NAMES), EVE, "/ping") == ["sender_not_allowlisted"]


def test_validate_takes_a_capability_file(cli):
    file = DATA / "technocore/safe-agent-home/safe-agent-capabilities.json"
    assert json.loads(cli("policy", "validate", file, "--strict", "--json").stdout)["ok"]


def test_limits_that_share_a_counter_share_the_count_and_the_lowest_holds():
    def limited(tool, limit):
        return {"decision": "allow", "when": {"tool": tool}, "limit": limit, "counter": "both"}

    gate = Gate(policy={"rules": {"a": limited("one", "2/hour"), "b": limited("*", "3/hour")}})
    gate.enforce("one", {})
    gate.enforce("two", {})
    with pytest.raises(Denied):
        gate.enforce("one", {})
    gate.enforce("two", {})
    with pytest.raises(Denied):
        gate.enforce("two", {})


def test_a_counter_needs_a_limit():
    with pytest.raises(PolicyError, match="no limit"):
        PolicySource({"rules": {"a": {"decision": "allow", "counter": "x"}}}).current()


def test_a_pseudonym_never_changes_since_counts_are_kept_under_it():
    digest = hmac.new(b"salt", ANN.encode(), "sha256").hexdigest()
    assert Pseudonyms(salt="salt").principal(ANN) == f"peer:{digest[:32]}"


def test_a_peer_without_pr_is_refused_for_the_command_and_not_for_the_repository(judge):
    policy = source({ANN: GRANT | {"commands": ["/ping"], "repositories": []}}).current()
    ruling = judge(policy, tool_for("/pr"), principal=NAMES.principal(ANN))
    assert [each.rule for each in ruling.deciding_reasons] == ["command_not_granted"]


def test_a_wrong_scope_is_quoted_in_its_place():
    with pytest.raises(PolicyError, match=r'repositories\[0]: "a" is not a scope'):
        source({ANN: GRANT | {"repositories": ["a"]}}).current()
