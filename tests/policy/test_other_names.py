"""A protected file stays protected through a link, a firmlink, or a variable that moves it."""

import json
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.adapters.service import client
from gateseal.effects import Effect
from gateseal.effects.relocations import USUAL_PLACES, variables_in
from gateseal.hosts import HOSTS, Places
from gateseal.policy import PolicySource, decide
from support import REPOSITORY
from support.effects import judge, surroundings_of


@pytest.fixture
def link(user_home, project):
    """Makes a file in the project, and a link in the home folder to it or to its folder."""

    def link(name, target, file=""):
        for each in (user_home / name, project / target / file):
            each.parent.mkdir(parents=True, exist_ok=True)
        (project / target / file).write_text("x")
        (user_home / name).symlink_to(project / target)

    return link


@pytest.fixture
def decision(user_home):
    def decision(command, **variables):
        around = surroundings_of(user_home, temporary=("/scratch",))
        return judge(command, around=replace(around, variables=variables_in(variables))).decision

    return decision


CHANGES = ["echo > dots/{}", "rm dots/{}", "mv new dots/{}", "rm -r dots", "sed -i s/a/b/ d*/{}"]
READS = ["cat dots/{}", "cat */{}", "grep -r x dots", "tar cf /scratch/a.tar ."]
SETTINGS = [
    (".claude/settings.json", "dots/claude.json", ""),
    (".claude", "dots/claude", "settings.json"),
    (".claude/hooks", "dots/hooks", "check.sh"),
    (".claude/hooks/check.sh", "dots/check.sh", ""),
    (".claude.json", "dots/state", ""),
    (".codex/config.toml", "dots/codex.toml", ""),
    (".codex/work.config.toml", "dots/work", ""),
    (".codex/rules/team/git.rules", "dots/git.rules", ""),
    (".gemini", "dots/gemini", "policies/a.toml"),
    ("project/.claude/settings.json", "dots/shared.json", ""),
]
SECRETS = [
    (".aws/credentials", "dots/aws", ""),
    (".aws", "dots/aws", "credentials"),
    (".ssh/work", "dots/work", ""),
    (".ssh", "dots/ssh", "work"),
    (".ssh/clients/acme", "dots/acme", "deploy"),
    (".kube/config", "dots/kube", ""),
    (".gnupg/private-keys-v1.d", "dots/gpg", "A1"),
    (".config/gh", "dots/gh", "hosts.yml"),
    (".netrc", "dots/netrc", ""),
]


@pytest.mark.parametrize(("name", "target", "file"), SETTINGS + SECRETS)
def test_what_a_protected_path_links_to_is_protected(link, decision, name, target, file):
    link(name, target, file)
    path = Path(target, file).relative_to("dots")
    is_secret = (name, target, file) in SECRETS
    for command in CHANGES + READS * is_secret:
        assert decision(command.format(path)) == "deny", command
    for command in [
        "echo > dots/zshrc",
        "cat dots/*.md",
        "rm -r build",
    ]:
        assert decision(command.format(path)) == "allow", command
    # Claude Code keeps its servers' keys in this one.
    to_read = "ask" if name == ".claude.json" else "allow"
    for command in READS[: 2 * (not is_secret)]:
        assert decision(command.format(path)) == to_read, command


@pytest.mark.parametrize(
    ("path", "how", "decision"),
    [
        ("dots/aws", {}, "deny"),
        ("DOTS/AWS", {}, "deny"),
        ("dots/aws2", {}, "allow"),
        ("dots", {}, "allow"),
        ("*", {"wildcard": True}, "allow"),
        ("*", {"wildcard": True, "recursive": True}, "deny"),
        ("*/a?s", {"wildcard": True}, "deny"),
        ("*/b*", {"wildcard": True}, "allow"),
        ("**/aw?", {"wildcard": True}, "deny"),
        ("**/*.txt", {"wildcard": True}, "allow"),
        ("*/gh/hosts.yml", {"wildcard": True}, "deny"),
        ("*/gh/config.yml", {"wildcard": True}, "allow"),
        ("**/hosts.yml", {"wildcard": True}, "deny"),
    ],
)
def test_a_wildcard_reaches_a_links_target_only_if_it_could_yield_it(
    link, surroundings, path, how, decision
):
    link("vault/aws", "dots/aws")
    link("vault/gh", "dots/gh", "hosts.yml")
    rule = {"decision": "deny", "when": {"path": ["~/vault/a*", "~/vault/g*/hosts.yml"]}}
    policy = PolicySource({"rules": {"vault": rule}}).current()
    effect = Effect(kind="read", path=f"{surroundings.project}/{path}", **how)
    assert decide(policy, Action(tool="t", cwd="/"), [effect], surroundings).decision == decision


def test_the_search_for_links_stops_at_its_limit(link, decision, user_home):
    for number in range(20):
        link(f".ssh/client-{number:02}/key", f"dots/{number}")
    assert [decision(f"cat dots/{number}") for number in (0, 10, 19)] == ["deny", "deny", "allow"]


def test_a_link_that_no_rule_stops_protects_nothing(link, decision):
    link(".ssh/config", "dots/ssh-config")
    link(".zshrc", "dots/zshrc")
    link(".claude/CLAUDE.md", "dots/notes")
    link(".cursor", "dots/cursor", "rules.md")
    for name in ("ssh-config", "zshrc", "notes", "cursor/rules.md"):
        assert decision(f"cat dots/{name}; echo > dots/{name}") == "allow"
    assert decision("grep -r x .") == "allow"


def test_a_link_with_a_harmless_name_excuses_nothing(link, decision, project):
    link(".ssh/work", "dots/work")
    (project / ".env.example").symlink_to(".env")
    (project / "notes.md").symlink_to("dots/work")
    assert decision("cat .env") == "ask"
    assert decision("cat notes.md") == "deny"


def test_a_link_within_the_project_leaves_it_searchable(link, decision):
    link("project/.env", "config/development")
    assert decision("cat config/development") == "ask"
    assert decision("grep -r x .") == "allow"


def test_a_link_on_the_way_cannot_be_replaced(link, decision, project, user_home):
    link("project/current", "dots/settings")
    (user_home / ".claude").mkdir()
    (user_home / ".claude/settings.json").symlink_to("../project/current")
    assert decision("rm current") == decision("echo > dots/settings") == "deny"


def test_a_link_to_a_device_makes_no_secret_of_it(decision, user_home):
    (user_home / ".ssh").mkdir()
    (user_home / ".ssh/off").symlink_to("/dev/full")
    assert decision("head /dev/full") == "allow"


@pytest.mark.parametrize("pause", [0, 0.06], ids=["at once", "once it has settled"])
def test_a_link_is_seen_as_it_comes_and_goes(link, decision, user_home, pause):
    def twice():
        return [time.sleep(pause) or decision("echo > dots/a") for _ in range(2)]

    assert twice() == ["allow"] * 2
    link(".claude/settings.json", "dots/a")
    assert twice() == ["deny"] * 2
    (user_home / ".claude/settings.json").unlink()
    assert twice() == ["allow"] * 2


@pytest.mark.parametrize(
    "spelling", ["/System/Volumes/Data", "/system/volumes/DATA", "/System/Volumes/*"]
)
def test_a_firmlink_is_another_name_for_the_root(decision, user_home, spelling):
    assert decision(f"cat {spelling}{user_home}/.npmrc") == "deny"
    assert decision(f"cat {spelling}{user_home}/.gateseal/keys/record.json") == "deny"
    assert decision(f"grep -r x {spelling}") == "deny"
    assert decision(f"cat {spelling}{user_home}/notes.txt") == "allow"


@pytest.mark.parametrize("host", [each for each in HOSTS.values() if each.folder_variable])
def test_settings_are_protected_where_install_puts_them(decision, user_home, project, host):
    variables = {host.folder_variable: str(project / "moved")}
    for file in Places(user_home, project, variables).files(host, "user"):
        assert decision(f"echo > {file}", **variables) == "deny"
    assert decision("mv moved away", **variables) == "deny"
    assert decision("echo > moved/notes.txt", **variables) == "allow"


@pytest.mark.parametrize(
    ("variable", "value", "command"),
    [
        ("CLAUDE_CONFIG_DIR", "~/work", "cat ~/work/.credentials.json"),
        ("CLAUDE_CONFIG_DIR", "work", "echo > work/.claude.json"),
        ("CLAUDE_CONFIG_DIR", "work/", "echo > work/hooks/a.sh"),
        ("CODEX_HOME", "/srv/codex", "cat /srv/codex/auth.json"),
        ("HERMES_HOME", "/srv/hermes", "echo > /srv/hermes/config.yaml"),
        ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "system.json", "echo > system.json"),
        ("XDG_CONFIG_HOME", "/srv/config", "cat /srv/config/gh/hosts.yml"),
        ("KUBECONFIG", "/srv/a:/srv/b", "cat /srv/b"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/srv/aws", "cat /srv/aws"),
        ("CLOUDSDK_CONFIG", "/srv/cloud", 'grep -r x "$CLOUDSDK_CONFIG"'),
    ],
)
def test_a_variable_moves_what_is_protected(decision, variable, value, command):
    assert decision(command) != "deny"
    assert decision(command, **{variable: value}) == "deny"


def test_a_moved_folder_keeps_its_exceptions_its_links_and_its_usual_place(link, decision):
    link("work/settings.json", "dots/a")
    moved = {"CLAUDE_CONFIG_DIR": "~/work"}
    assert decision("echo > ~/work/plans/a.md") == "ask"
    assert decision("echo > ~/work/plans/a.md", **moved) == "allow"
    assert decision("echo > dots/a", **moved) == "deny"
    assert decision("echo > ~/.claude/settings.json", **moved) == "deny"


def test_a_project_that_a_store_was_moved_into_may_still_be_searched(decision):
    assert decision("grep -r x .", CARGO_HOME="cargo") == "allow"
    for command in ("grep -r x cargo", "cat */credentials.toml"):
        assert decision(command, CARGO_HOME="cargo") == "deny"


def test_a_rule_for_the_whole_home_folder_does_not_follow_a_variable_out_of_it():
    rule = {"decision": "allow", "when": {"tool": "Read", "path": "~/**"}}
    policy = json.dumps({"default": "deny", "rules": {"home": rule}})
    around = replace(surroundings_of("/home/dev"), variables=(("CODEX_HOME", "/srv"),))
    ruling = judge({"file_path": "/srv/a"}, tool="Read", policy=policy, around=around)
    assert ruling.decision == "deny"


def test_each_variable_reaches_the_service_and_is_in_the_manual():
    manual = (REPOSITORY / "docs/policy.md").read_text()
    for name in USUAL_PLACES:
        assert name.encode() in client.sent_names(), "Add it to adapters/service/variables.txt"
        assert f"`{name}`" in manual
