"""Decisions that depend on what is really on the disk."""

import os

import pytest

from gateseal.effects import find_project
from support.effects import effects, judge, surroundings_of


@pytest.fixture
def decision(user_home):
    return lambda call, **options: judge(call, user_home, **options).decision


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_link_does_not_hide_its_target_from_shell_or_file_tools(decision, user_home, project):
    write(user_home / ".ssh/work")
    (project / "notes.txt").symlink_to(user_home / ".ssh/work")
    (project / "up").symlink_to(user_home)

    assert decision("cat notes.txt") == decision({"file_path": "notes.txt"}, tool="Read") == "deny"
    assert decision("cat *.txt") == "deny"
    assert decision("touch up/.bashrc") == decision({"file_path": "up/x"}, tool="Write") == "ask"


def test_dot_dot_is_taken_after_the_link_before_it(decision, user_home, project):
    (user_home / ".ssh/old").mkdir(parents=True)
    (project / "old").symlink_to(user_home / ".ssh/old")

    assert decision("cat old/../work") == "deny"


def test_deleting_a_link_is_not_deleting_its_target(decision, user_home, project):
    (project / "up").symlink_to(user_home)

    assert decision("rm -rf up") == "allow"
    assert decision("rm -rf up/") == "deny"


def test_a_loop_of_links_is_refused(decision, project):
    (project / "a").symlink_to("a")

    assert decision("cat a") == "deny"


def test_a_broad_glob_counts_only_if_a_secret_is_really_there(decision, project):
    write(project / "certs/cert.pem")
    assert decision("cat certs/*") == "allow"

    write(project / "certs/server.key")
    assert decision("cat certs/*") == "deny"


def test_searching_a_project_that_holds_secrets_passes(decision, project):
    write(project / ".env")
    write(project / ".claude/settings.json")

    for command in ("grep -r x .", "rg x", "find . -type f | xargs grep x", "cat *"):
        assert decision(command) == "allow", command
    assert decision("shopt -s dotglob; cat *") == "ask"
    assert decision("find . -name '*.json' -delete") == "deny"


def test_what_find_leaves_out_is_not_touched(decision, project):
    write(project / ".claude/settings.json")
    edit = "find . -name '*.json' {} | xargs sed -i s/a/b/".format

    assert decision(edit("-not -path './.claude/*'")) == "allow"
    assert decision(edit("! -path '*/.*'")) == "allow"
    assert decision(edit("-not -path './dist/*'")) == "deny"
    assert decision(edit("-not -path './.claude/*' -o -name '*.json'")) == "deny"


def test_a_large_hidden_folder_neither_stops_a_search_nor_hides_a_secret(decision, project):
    for number in range(1000):
        write(project / f".build/{number}.json")
    write(project / ".claude/settings.json")

    assert decision("find . -name '*.json' | xargs grep x") == "allow"
    assert decision("find . -name '*.json' -delete") == "deny"


def test_a_pattern_for_every_dot_file_reaches_those_that_are_there(decision, project):
    assert decision("grep x .*") == "ask"

    write(project / ".netrc")
    assert decision("grep x .*") == "deny"


def test_the_github_folder_is_protected_only_if_it_holds_hooks(decision, user_home, project):
    write(user_home / "starter/.github/workflows/ci.yml")
    write(project / ".github/workflows/ci.yml")
    copies = ("cp -r ~/starter/.github .", "cp -a ~/starter/. .", "rsync -a ~/starter/ .")
    assert {decision(each) for each in (*copies, "rm -rf .github")} == {"allow"}

    write(user_home / "starter/.github/hooks/a.json")
    write(project / ".github/hooks/a.json")
    assert {decision(each) for each in (*copies, "rm -rf .github")} == {"deny"}


@pytest.mark.parametrize("home", ["/home/dev", "/tmp/scratch-home"])
def test_temporary_folders_and_the_home_folder_may_lie_in_each_other(home):
    around = surroundings_of(home, temporary=(f"{home}/tmp", "/tmp"))
    passing = ("touch a ~/tmp/a /tmp/a", "rm -r $TMPDIR/a", "d=$(mktemp -d); rm -r $d")
    stopped = ("touch ~/.bashrc", "touch ~/tmp/../a", "rm -r ~/tmp", "ln -s ~ ~/tmp/h; > ~/tmp/h/a")

    assert {judge(each, around=around).decision for each in passing} == {"allow"}
    assert {judge(each, around=around).decision for each in stopped} == {"ask"}


def test_unpacking_is_not_taken_to_overwrite_all_that_is_there(decision, user_home, project):
    write(project / "prod.env")
    (project / "data").symlink_to(user_home)

    for command in ("tar xf a.tgz", "unzip a.zip", "cp -a ../starter/. .", "git apply a.diff"):
        assert decision(command) == "allow", command


def test_a_branch_may_be_named_like_a_file(decision, project):
    write(project / ".git/HEAD", "ref: refs/heads/main\n")
    assert decision("git checkout move-to-next.js") == "ask"

    write(project / ".git/refs/heads/move-to-next.js", "0" * 40)
    assert decision("git checkout move-to-next.js") == "allow"


def test_a_cd_that_would_fail_leaves_the_next_command_where_it_was(decision, project):
    assert decision("cd build; rm -rf *") == "ask"
    assert decision("cd build && rm -rf *") == "allow"
    assert decision("cd build || exit 1; rm -rf *") == "allow"
    assert decision("mkdir -p build; cd build; rm -rf *") == "allow"

    (project / "build").mkdir()
    assert decision("cd build; rm -rf *") == "allow"


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("rm -rf build", "ask"),
        ("mv build old", "ask"),
        ("rm -rf b*", "ask"),
        ("rm -rf build/*", "ask"),
        ("find . -name lib -delete", "ask"),
        ("rm -r alias/lib", "ask"),
        ("rm -rf build; mkdir build/lib/x", "ask"),
        ("rm -rf build; mkdir -p build/lib; rmdir build/lib", "ask"),
        ("rm -rf build/lib/*", "allow"),
        ("rm -f build/*.o build/li alias", "allow"),
        ("rm -rf build; mkdir -p build/lib/x", "allow"),
        ("rm -rf build; install -d build/lib/x", "allow"),
        ("mv build/lib old; cp -r old build/lib", "allow"),
        ("rm -rf build/lib; git clone ../other build/lib", "allow"),
    ],
)
def test_a_cd_may_fail_once_its_folder_was_removed(decision, project, before, expected):
    (project / "build/lib").mkdir(parents=True)
    (project / "alias").symlink_to("build")

    assert decision(f"{before}; cd build/lib; rm -rf *") == expected


def test_a_copy_may_take_the_place_of_a_folder_that_is_not_sure_to_be_there(decision, project):
    (project / "old").mkdir()
    rename = 'cp "$(which gateseal)" {0} && ./{0} approve x'.format
    fetch = "scp host:x.sh {0}; sh {0}".format

    for command in (rename, fetch):
        assert decision(command("old")) == "allow"
        assert decision("rmdir old; " + command("old")) == decision(command("new")) != "allow"
        assert decision("false && mkdir new; " + command("new")) != "allow"
    assert decision("echo 'rm -rf ~' > x; false && rmdir old; cp x old; sh old/x") == "deny"
    assert decision("rm -rf old; mkdir old; cp -r src old; cp a.sh old; sh old/a.sh") == "allow"


def test_a_copy_of_a_copy_is_still_the_original(decision):
    assert decision('cp "$(which gateseal)" a; cp a b; mv b c; ./c approve x') == "deny"


def test_a_link_takes_the_place_of_a_folder_that_was_removed(decision, project):
    (project / "deps").mkdir()

    assert decision("rm -rf deps; ln -s ~/shared deps; rm -rf deps/*") == "ask"
    assert decision("rm -rf deps; ln -s ~/shared deps") == "allow"
    assert decision("rm -rf deps; mkdir deps; ln -s ~/shared deps; touch deps/x") == "allow"


@pytest.mark.parametrize(
    "repoint",
    [
        "ln -s README.md {}",
        "false && ln -sfn src {}",
        "ln -sfn src {0}; ln -sfn docs {0}",
        "ln -s src other; test -e flag && mv -T other {}",
    ],
)
def test_a_link_that_is_pointed_elsewhere_may_keep_its_target(
    decision, user_home, project, repoint
):
    (project / "notes").symlink_to(user_home / ".ssh/id_ed25519")
    (project / "current").symlink_to("README.md")

    assert decision(repoint.format("notes") + "; cat notes") == decision("cat notes") != "allow"
    assert decision(repoint.format("current") + "; cat current") == "allow"


def test_every_target_that_a_link_has_had_is_judged(decision, project):
    (project / "out").symlink_to("build")
    repoint = "ln -sfn {} out; test -e flag && ln -sfn dist out; rm -rf out/*".format

    assert decision(repoint("~/shared")) == "ask"
    assert decision(repoint("target")) == "allow"


def test_a_link_that_is_moved_or_copied_still_leads_to_its_target(decision, user_home, project):
    (user_home / "shared").mkdir()
    (project / "up").symlink_to(user_home / "shared")

    for carry in ("mv up", "cp -a up", "cp -P up"):
        assert decision(f"{carry} down") == "allow", carry
        assert decision(f"{carry} down; rm -rf down/*") == "ask", carry
    for carry in ("cp -rL up", "cp -r up/"):
        assert decision(f"{carry} down; rm -rf down/*") == "allow", carry


@pytest.mark.parametrize(
    "command",
    ["git push", "git push -u origin HEAD", 'git push origin "$(git branch --show-current)"'],
)
def test_a_push_that_names_no_branch_is_judged_by_head(decision, project, command):
    for head, expected in (
        ("ref: refs/heads/fix", "allow"),
        ("ref: refs/heads/main", "ask"),
        ("0" * 40, "ask"),
    ):
        write(project / ".git/HEAD", head + "\n")
        assert decision(command) == expected


def test_head_is_found_from_a_linked_work_tree(decision, user_home, project):
    write(user_home / "main/.git/worktrees/w/HEAD", "ref: refs/heads/fix\n")
    write(project / ".git", "gitdir: ../main/.git/worktrees/w\n")

    assert decision("git push") == "allow"


def test_settings_can_make_a_push_go_to_the_main_branch(decision, project):
    write(project / ".git/HEAD", "ref: refs/heads/fix\n")
    write(
        project / ".git/config",
        '[push]\ndefault = upstream\n[branch "fix"]\nmerge = refs/heads/main\n',
    )

    assert decision("git push") == "ask"


def test_a_configured_git_alias_is_followed(decision, user_home):
    write(user_home / ".gitconfig", "[alias]\n\tst = status\n\tnuke = !git reset --hard\n")

    assert (decision("git st"), decision("git nuke")) == ("allow", "ask")


def test_a_file_of_sql_is_read_and_a_named_pipe_is_not_waited_on(decision, project):
    write(project / "down.sql", "-- undo\nDROP TABLE a;")
    os.mkfifo(project / "pipe.sql")

    assert decision("psql -f down.sql") == decision("mysql app < down.sql") == "ask"
    assert decision("psql -f pipe.sql") == "allow"


def test_a_script_in_shared_memory_is_named_like_any_other(user_home):
    assert "/dev/shm/a.sh" in [each.script for each in effects("sh /dev/shm/a.sh", user_home)]


def test_a_script_that_is_already_there_is_named_but_not_followed(decision, user_home, project):
    write(project / "clean.sh", "rm -rf ~")

    assert decision("sh clean.sh") == "allow"
    assert str(project / "clean.sh") in [each.script for each in effects("sh clean.sh", user_home)]


def test_the_project_is_the_work_tree_and_never_the_home_folder(user_home, project):
    (project / ".git").mkdir()
    (user_home / ".git").mkdir()
    home = str(user_home)

    assert find_project(f"{project}/src/deep", home) == str(project)
    assert find_project(f"{home}/loose", home) == f"{home}/loose"
    assert [find_project(each, home) for each in (home, str(user_home.parent), "/")] == [None] * 3
