import time

import pytest
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.effects import Effect
from gateseal.policy import PolicySource, decide, paths


def policy(decision, pattern):
    rule = {"decision": decision, "when": {"path": pattern}}
    default = "deny" if decision == "allow" else "allow"
    return PolicySource({"default": default, "rules": {"r": rule}}).current()


@pytest.fixture
def matches(judge, user_home):
    def matches(decision, pattern, path, real=None, **more):
        path, real = (each and each.replace("~", str(user_home)) for each in (path, real))
        effect = Effect(kind="read", path=path, real_path=real, **more)
        ruling = judge(policy(decision, pattern), "t", effects=[effect])
        return any(reason.rule == "r" for reason in ruling.reasons)

    return matches


WILD, DEEP = {"wildcard": True}, {"recursive": True}


@pytest.mark.parametrize(
    ("pattern", "path", "how", "may", "must"),
    [
        ("~/a/**", "~/a", {}, True, True),
        ("~/a/", "~/a/b/c", {}, True, True),
        ("~/a", "~/a/b", {}, False, False),
        ("~/a/**", "~/ab", {}, False, False),
        ("src/*.py", "~/project/src/a.py", {}, True, True),
        ("../other/**", "~/other/a", {}, True, True),
        ("{temp}/**", "/scratch/a", {}, True, True),
        ("{gateseal}/**", "~/.gateseal/policy.toml", {}, True, True),
        ("{cwd}/a", "~/project/a", {}, True, True),
        ("~/.ssh/**", "~/.SSH/key", {}, True, False),
        ("**/café", "/x/cafe\u0301", {}, True, False),
        (["**/.env*", "!**/.env.example"], "/x/.env.local", {}, True, True),
        (["**/.env*", "!**/.env.example"], "/x/.env.example", {}, False, False),
        ("~/", "~/a/b", {}, True, True),
        ("/", "/a", {}, False, False),
        ("/", "/", {}, True, True),
        ("/a/*.PY", "/a/b.py", {}, True, False),
        ("/a/*/c", "/b/x/c", {}, False, False),
        ("/a/*/c", "/a/x/d/c", {}, False, False),
        ("/a/*/c", "/a/c", {}, False, False),
        ("/a/**/**/c", "/a/c", {}, True, True),
        (["/a/*", "!/a/b"], "/a/B", {}, True, False),
        # Everything below a folder.
        ("~/.ssh/**", "~", DEEP, True, False),
        ("~/.ssh/**", "~/.ssh/old", DEEP, True, True),
        ("~", "/", DEEP, True, False),
        ("~", "~/x", DEEP, False, False),
        ("~/x/*", "~/x/y", DEEP, True, False),
        ("/srv/*/.ssh/**", "/srv/ann", DEEP, True, False),
        ("**/.env", "~/project", DEEP, False, False),
        ("**/.git/hooks/**", "~/project/.git", DEEP, True, False),
        (["~/**", "!~/code/**"], "~/code", DEEP, False, False),
        (["~/**", "!~/code/**"], "~", DEEP, True, False),
        # What a shell's wildcard could yield.
        ("~/.ssh/**", "~/.s*/id", WILD, True, False),
        ("~/.ssh/**", "~/.ss[a-z]/id", WILD, True, False),
        ("~/.ssh/**", "~/*/id", WILD, False, False),
        ("~/.ssh/id_*", "~/.ssh/*", WILD, True, False),
        ("~/.ssh/**", "~/.ssh/*", WILD, True, True),
        ("/etc/shadow", "/*/sh?dow", WILD, True, False),
        ("/etc/shadow", "/*", WILD | DEEP, True, False),
        ("~/x/*.pem", "~/x/*.log", WILD, False, False),
        ("~/x/*.log", "~/x/a*.log", WILD, True, True),
        ("~/x/*.log", "~/x/*", WILD, True, False),
        ("~/[[]id]/**", "~/[[]id]/*.ts", WILD, True, True),
        ("**/*.pem", "/x/*", WILD, False, False),
        ("**/*.pem", "/x/test*", WILD, False, False),
        ("**/*.pem", "/x/*.p?m", WILD, True, False),
        ("**/*.pem", "/x/*.pem", WILD, True, True),
        ("**/.env", "/x/.e*", WILD, True, False),
        ("**/credentials.json", "/x/*.json", WILD, False, False),
        ("~/.aws/credentials", "~/**/credentials", WILD, True, False),
        ("{project}/.git/**", "~/project/**/*.pyc", WILD, False, False),
        ("~/x/*/a", "~/x/**/a", WILD, True, False),
    ],
)
def test_stopping_needs_may_and_allowing_needs_must(matches, pattern, path, how, may, must):
    assert matches("deny", pattern, path, **how) == may
    assert matches("allow", pattern, path, **how) == must


def test_either_form_of_a_path_stops_and_both_are_needed_to_allow(matches):
    for pattern in ("~/project/**", "/etc/**"):
        assert matches("deny", pattern, "~/project/link", "/etc/passwd")
        assert not matches("allow", pattern, "~/project/link", "/etc/passwd")
    assert matches("allow", ["~/project/**", "/etc/**"], "~/project/link", "/etc/passwd")


def test_a_template_that_links_to_the_real_file_is_not_excused(matches):
    assert matches("deny", ["**/.env*", "!**/.env.example"], "/x/.env.example", "/x/.env")


def test_an_unknown_path_matches_no_pattern_and_is_asked_about(judge, matches):
    assert judge(policy("deny", "/**"), "t", effects=[Effect(kind="read")]).decision == "ask"
    assert judge(policy("deny", "/**"), "t", effects=[Effect(kind="write")]).decision == "allow"
    assert not matches("allow", "/**", None)


def test_a_patterns_prefix_is_resolved(judge, user_home):
    (user_home / "dotfiles").mkdir()
    (user_home / "vault").symlink_to("dotfiles")
    for name in ("vault", "dotfiles"):
        call = "Read", {"file_path": f"~/{name}/key"}
        assert judge(policy("deny", "~/vault/**"), *call).decision == "deny"
    rule = {"decision": "allow", "when": {"tool": "Read", "path": "~/vault/**"}}
    assert judge({"default": "deny", "rules": {"r": rule}}, *call).decision == "allow"


@pytest.mark.parametrize("pause", [0, 0.06], ids=["at once", "once it has settled"])
def test_a_link_that_changes_later_is_seen(judge, user_home, pause):
    rules = policy("deny", "~/config/vault/**")
    link = user_home / "config" / "vault"

    def denied():
        for _ in range(2):
            time.sleep(pause)
            found = {
                name
                for name in "ab"
                if judge(rules, "Read", {"file_path": f"~/{name}/key"}).decision == "deny"
            }
            yield found

    assert list(denied()) == [set()] * 2
    link.parent.mkdir()
    for target in "abab":
        link.symlink_to(user_home / target)
        assert list(denied()) == [{target}] * 2
        link.unlink()
    assert list(denied()) == [set()] * 2


def test_special_characters_in_the_projects_name_are_not_wildcards(surroundings):
    around = replace(surroundings, project="/x/[a]*{b,c}")
    for path, decision in (("/x/[a]*{b,c}/f", "allow"), ("/x/ab/f", "deny")):
        effects = [Effect(kind="read", path=path)]
        ruling = decide(policy("allow", "{project}/**"), Action(tool="t", cwd="/"), effects, around)
        assert ruling.decision == decision


def test_a_very_deep_path_is_judged(matches):
    assert not matches("deny", "**/a/**/a/**/a/**/a/**/a/**/b/a", "/b" + "/a" * 20_000)


@pytest.mark.parametrize(
    ("pattern", "path", "how", "may", "must"),
    [
        ("/A", "/A", {}, True, True),
        ("/A", "/a", {}, True, False),
        (["/a/*", "!/a/B"], "/a/B", {}, False, False),
        ("/a/*", "/a", {}, False, False),
        ("**/a/b", "/x/y/a/a/b", {}, True, True),
        ("/a" * 100, "/a" * 100, {}, True, True),
        ("/a", "/a", DEEP, True, False),
        ("/", "/a", DEEP, False, False),
        ("/a/**/b", "/a", DEEP, True, False),
        ("/*/a", "/", DEEP, True, False),
        ("**/.env", "/", DEEP, False, False),
        ("**/.env", "/.env.d", DEEP, False, False),
        ("**/*/*a", "/x", DEEP, False, False),
        ("**/a/*/b", "/a/x", DEEP, True, False),
        ("**/a/**/b", "/x/a/y", DEEP, True, False),
        ("**/a*/b", "/ax", DEEP, True, False),
        ("/.a/b*", "/**/bb", WILD, True, False),
        ("**/*.pem", "/x/a*.pem", WILD, True, True),
        ("/a", "/a/*", WILD, False, False),
        ("/a", "/a/**", WILD, True, False),
        ("/a/b/c", "/a/**", WILD, True, False),
        ("/.a/b/c", "/**", WILD, False, False),
        ("/.a/*", "/**/b", WILD, False, False),
        ("/.a/**/b", "/**/b", WILD, True, False),
        ("/.a/secret", "/**/s*", WILD, False, False),
        ("/*/**/a/b", "/x/**/b", WILD, False, False),
        (["/a/b", "/z/c"], "/a/c*", WILD, False, False),
        (r"/\*/a", "/b*/a", WILD, False, False),
        ("**/.git/config", "/x/.git/*", WILD, True, False),
        ("**/.env", "/*/.e*", WILD, True, False),
        ("**/.environment", "/.*", WILD, True, False),
        ("**/a/**/*.pem", "/a/*", WILD, False, False),
        ("**/abcd", "/ab*", WILD, True, False),
        ("**/abcde", "/ab*", WILD, False, False),
        ("/*/a*b", "/*/a", WILD, False, False),
        ("/*/**/a*b", "/*/ab", WILD, True, True),
        ("/*/**/a?b", "/*/ab", WILD, False, False),
    ],
    ids=lambda value: str(value)[:16],
)
def test_where_a_pattern_just_reaches_and_just_does_not(matches, pattern, path, how, may, must):
    assert matches("deny", pattern, path, **how) == may
    assert matches("allow", pattern, path, **how) == must


def test_a_wildcard_too_long_to_read_could_be_any_name(matches):
    assert not matches("deny", "/a/x", "/a/" + "b" * 1023 + "*", **WILD)
    assert matches("deny", "/a/x", "/a/" + "b" * 1024 + "*", **WILD)
    assert not matches("deny", "/a/" + "b" * 1024 + "*", "/a/x")


def test_a_relative_pattern_matches_nothing_where_there_is_no_project(surroundings):
    effects, around = [Effect(kind="read", path="/a")], replace(surroundings, project=None)
    ruling = decide(policy("deny", "a"), Action(tool="t", cwd="/"), effects, around)
    assert ruling.decision == "allow"


def test_the_working_directory_is_that_of_each_action(judge):
    rules, effects = policy("deny", ["{cwd}/a", "/z"]), [Effect(kind="read", path="/x/a")]
    decisions = [judge(rules, "t", effects=effects, cwd=cwd).decision for cwd in ("/x", "/y")]
    assert decisions == ["deny", "allow"]


def test_other_patterns_are_compiled_once_wherever_the_agent_goes(surroundings):
    patterns, site = paths.PathSet(["/a"]), paths.Site(surroundings)
    patterns.may_match(site, "/x", [])
    before = dict(site.tied)
    patterns.may_match(site, "/y", [])
    assert site.tied == before


def test_a_path_that_lacks_a_patterns_text_is_ruled_out_at_a_glance(surroundings, monkeypatch):
    for automaton in ("may_match_segments", "must_match_segments"):
        monkeypatch.setattr(paths, automaton, lambda *_: pytest.fail("it was stepped through"))
    patterns, site = paths.PathSet(["**/a*.pem"]), paths.Site(surroundings)

    def forms(path, **how):
        return [paths.form_of(path, Effect(kind="read", **how))]

    assert not patterns.must_match(site, "/", forms("/x/a"))
    assert not patterns.may_match(site, "/", forms("/x/a"))
    assert not patterns.may_match(site, "/", forms("/x/*", **WILD))
