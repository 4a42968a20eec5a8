"""`changes`, `undo` and `log --path`, as a person uses them."""

import errno
import json
import os
import sqlite3
import sys

import pytest

from gateseal.undo import restore
from support import forks
from support.ledgers import verified
from support.undo import GIT, Agent, git_state, shell, tree, with_work_in_progress

NIGHT = ("--session", "night")


def test_changes_lists_each_path_once_with_a_diff(agent, project, cli):
    shell("echo old > a; echo gone > b", project)
    agent.run("echo middle > a; touch brief")
    seq = agent.run("printf 'new\\033[2J\\n' > a; rm b brief; touch c")
    listed = [(each["path"], each["change"], each["seq"]) for each in cli.json("changes", *NIGHT)]
    words = {"a": "modified", "b": "deleted", "c": "added"}
    assert listed == [(str(project / name), word, seq) for name, word in words.items()]
    said = cli("changes", "--diff").stdout
    assert "-old\n+new\\u001b[2J\n" in said and "gateseal undo --session night" in said
    assert len(cli.json("changes", "--since", "1h")) == 3
    assert cli.json("changes", "--since", "2999-01-01") == []


def test_what_no_call_did_is_told_apart_and_left_alone(agent, project, cli):
    shell("echo old > a; echo old > b", project)
    agent.script("echo new > a")
    shell("echo mine > mine; rm b", project)
    agent.script("true")
    assert list(agent.changes()) == ["a"]
    assert "2 paths changed while no call was known to run" in cli("changes").stdout
    cli("undo", *NIGHT, "--yes")
    assert sorted(os.listdir(project)) == ["a", "mine"]
    cli("undo", *NIGHT, "--unpinned", "--path", "b", "--yes")
    assert sorted(os.listdir(project)) == ["a", "b", "mine"]


def test_calls_that_overlap_share_the_doubt(agent, project):
    (first, one), (second, two), (third, three) = map(agent.start, ["make", "npm test", "touch c"])
    shell("touch a c", project)
    agent.report(second)
    agent.report(third)
    shell("touch b", project)
    agent.report(first)
    assert agent.changes() == {
        "a": ("added", two, "shared"),
        "b": ("added", one, "during"),
        "c": ("added", three, "named"),
    }
    agent.undo()
    assert os.listdir(project) == []


def test_a_call_that_never_reports_is_undone_but_does_not_own_the_future(agent, project, cli):
    shell("echo old > a", project)
    _, seq = agent.start("make")
    shell("rm a", project)
    assert f"No end is known of record {seq}" in cli("changes").stdout
    shell("touch mine", project)
    cli("undo", seq, "--yes")
    assert sorted(os.listdir(project)) == ["a", "mine"]


@pytest.mark.parametrize("between_calls", [False, True])
def test_a_later_edit_stops_it_until_forced_and_is_not_lost(agent, project, cli, between_calls):
    shell("echo old > a; echo old > b", project)
    agent.run("echo new > a; rm b")
    shell("echo mine > a", project)
    if between_calls:
        agent.run("echo more >> a")
    later, size = tree(project), agent.home.store.size()
    assert "conflict  a" in cli("undo", *NIGHT, "--yes", expect=1).stdout
    assert (tree(project), agent.home.store.size()) == (later, size)
    seq = cli.json("undo", *NIGHT, "--yes", "--force")["seq"]
    assert (project / "a").read_text() == (project / "b").read_text() == "old\n"
    assert [each["kind"] for each in cli.records()][-2:] == ["undo", "undone"]
    assert cli.records()[seq]["data"]["forced"] and "by force" in cli("log").stdout
    cli("undo", seq, "--yes")
    assert tree(project) == later and verified(agent.home).ok


def test_actions_can_be_undone_one_by_one_and_then_all(agent, project, cli):
    shell("echo 0 > a", project)
    first, _, third = (agent.run(f"echo {number} > a") for number in (1, 2, 3))
    cli("undo", first, "--yes", expect=1)
    cli("undo", third + 1, "--yes")
    assert (project / "a").read_text() == "2\n"
    cli("undo", *NIGHT, "--yes")
    assert (project / "a").read_text() == "0\n"
    assert "nothing to put back" in cli("undo", *NIGHT, "--yes").stdout


def test_nothing_changes_without_a_yes(agent, project, cli):
    seq = agent.run("touch a")
    assert "remove    a" in cli("undo", seq, "--dry-run", "--yes").stdout
    assert "--yes" in cli("undo", seq, expect=2).stderr
    assert os.listdir(project) == ["a"]


def test_a_folder_that_holds_the_users_file_stays(agent, project, cli):
    agent.run("mkdir -p new/deep; touch new/deep/made")
    shell("touch new/mine", project)
    assert "leave     new: it still holds mine" in cli("undo", *NIGHT, "--yes").stdout
    assert list(tree(project)) == ["new", "new/mine"]


@pytest.mark.parametrize("plant", ["rm -r d; ln -s ../outside d", "ln -s ../../outside/f d/f"])
def test_a_planted_link_is_never_followed(agent, project, user_home, cli, plant):
    shell("mkdir d ../outside; echo old > d/f; echo theirs > ../outside/f", project)
    earlier, outside = tree(project), tree(user_home / "outside")
    seq = agent.run("rm d/f")
    shell(plant, project)
    cli("undo", seq, "--yes", expect=1)
    cli("undo", seq, "--yes", "--force")
    assert (tree(project), tree(user_home / "outside")) == (earlier, outside)


def test_a_folder_swapped_in_the_middle_stops_it(agent, project, user_home, monkeypatch):
    shell("mkdir d ../outside; echo old > d/f", project)
    agent.run("rm d/f")
    take = restore._take

    def swap_and_take(*arguments):
        shell("rmdir d; ln -s ../outside d", project)
        take(*arguments)

    monkeypatch.setattr(restore, "_take", swap_and_take)
    with pytest.raises(restore.NotUndone, match="It stopped at"):
        agent.undo()
    assert os.listdir(user_home / "outside") == []


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE pieces SET data = CAST('evil' AS BLOB)",
        "DELETE FROM pieces",
        "UPDATE changes SET path = CAST(CAST(path AS TEXT) || '-elsewhere' AS BLOB)",
        "UPDATE changes SET old_mode = 2541",
        "UPDATE spans SET scope = x'ff'",
    ],
)
def test_a_store_that_was_tampered_with_changes_nothing(agent, project, cli, statement):
    shell("echo old > a; echo old > b", project)
    agent.run("rm a b")
    with sqlite3.connect(agent.home.undo_folder / "copies.db") as store:
        store.execute(statement)
    cli("undo", *NIGHT, "--yes", "--force", expect=2)
    assert os.listdir(project) == []


_KILLED = """
import os, signal, sys
from gateseal.cli import main
steps = iter(range({steps}))
def die_in_the_end(event, arguments):
    if event in ("os.rename", "os.mkdir", "os.rmdir", "os.remove") and next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die_in_the_end)
sys.argv[1:] = ["undo", "--session", "night", "--yes"]
main()
"""


@pytest.mark.parametrize("steps", range(1, 12, 2))
@pytest.mark.parametrize("then", ["finish", "take back"])
def test_an_undo_that_is_killed_can_be_finished_or_taken_back(agent, project, cli, steps, then):
    shell("mkdir -m 750 d; echo 1 > d/a; echo 2 > d/b; echo 3 > f", project)
    earlier = tree(project)
    agent.script("rm -r d f; echo file > d; mkdir f; touch f/in")
    later = tree(project)
    assert forks.run([sys.executable, "-c", _KILLED.format(steps=steps)]).returncode == -9
    last = cli.records()[-1]
    assert last["kind"] == "undo"
    cli("undo", *(NIGHT if then == "finish" else [last["seq"]]), "--yes")
    assert tree(project) == (earlier if then == "finish" else later)


def test_it_says_what_it_cannot_take_back(agent, project, cli):
    shell("git init -q -b topic", project)
    seq = agent.run("touch a; git push origin topic", "touch a")
    for chosen in (NIGHT, [seq]):
        said = cli("undo", *chosen, "--dry-run").stdout
        assert f"record {seq}: `git push origin topic` pushed to a remote" in said


def test_a_session_whose_id_is_masked_is_found_by_that_id(agent, project, cli):
    shell("git init -q -b topic", project)
    agent.session = "ghp_" + "aB3" * 12
    agent.run("touch a; git push origin topic", "touch a")
    assert "pushed to a remote" in cli("undo", "--session", agent.session, "--dry-run").stdout
    assert "git push" in cli("log", "--session", agent.session).stdout


def test_log_finds_a_path_through_folders_wildcards_and_scripts(agent, project, cli):
    shell("mkdir src; touch src/a.py", project)
    touching = [
        agent.run("cat src/a.py"),
        agent.run("chmod 600 src/*.py"),
        agent.script("echo x > src/a.py"),
        agent.run("find . -name '*.py' -delete"),
        agent.run("rm -r src"),
    ]
    for other in ("touch src.py", "rm -f *.py", "ls"):
        agent.run(other)
    lines = cli("log", "--path", "src/a.py", "--decision", "allow", "--json").stdout.splitlines()
    assert [json.loads(line)["seq"] for line in lines] == touching


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["undo"], "Name one of"),
        (["undo", 1, *NIGHT], "Name one of"),
        (["undo", 99], "There is no record 99"),
        (["undo", "--session", "typo"], 'no session "typo"'),
        (["changes", "--cycle", 0], "launched no cycle"),
        (["undo", "--cycle", 2], "Record 2 launched no cycle"),
        (["undo", *NIGHT, "--path", "a", "--path", "typo"], "project/typo does not exist"),
    ],
)
def test_a_mistaken_choice_is_explained(agent, cli, arguments, said):
    assert agent.run("touch a") == 2
    assert said in cli(*arguments, expect=2).stderr


def test_changes_warns_of_a_session_or_path_that_it_does_not_know(agent, project, cli):
    shell("mkdir d; touch d/f", project)
    agent.run("rm -r d")
    assert 'no session "typo"' in cli("changes", "--session", "typo").stderr
    assert "project/typo does not exist" in cli("changes", "--path", "typo").stderr
    assert cli("changes", "--path", "d", "--path", "d/f").stderr == ""


def test_a_held_command_that_a_person_runs_can_be_undone(approver, project):
    from gateseal.approver import errands

    shell("git init -q; echo mine > draft.md", project)
    agent = Agent(project, 'extends = "coding"')
    ticket = agent.ask("git clean -fd")[1].ticket
    errand = errands.prepare(approver.desk, approver.desk.fetch(ticket))
    approver.approve(ticket)
    assert errands.run(approver.desk, errand) == 0 and not (project / "draft.md").exists()
    agent.undo()
    assert (project / "draft.md").read_text() == "mine\n"


def test_a_file_that_is_saved_in_the_middle_is_not_lost(agent, project, monkeypatch):
    agent.run("echo new > a")
    take = restore._take

    def save_and_take(*arguments):
        shell("echo just saved > a", project)
        take(*arguments)

    monkeypatch.setattr(restore, "_take", save_and_take)
    with pytest.raises(restore.NotUndone, match="has just written"):
        agent.undo()
    assert (project / "a").read_text() == "just saved\n"


def test_one_ref_comes_back_with_its_objects(agent, project, cli):
    with_work_in_progress(project)
    seq = agent.script("git branch -D idea; git reflog expire --expire=now --all; git prune")
    cli("undo", seq, "--path", ".git/refs/heads/idea", "--yes")
    assert shell("git show idea:idea.txt", project) == "idea\n"


def test_an_undo_that_failed_and_was_finished_can_still_be_taken_back(
    agent, project, cli, monkeypatch
):
    shell("echo old > a; echo old > b", project)
    agent.run("echo new > a; echo new > b")
    shell("echo mine > a", project)
    take = restore._take

    def save_and_take(*arguments):
        shell("echo just saved > b", project)
        take(*arguments)

    with monkeypatch.context() as patch, pytest.raises(restore.NotUndone):
        patch.setattr(restore, "_take", save_and_take)
        agent.undo(force=True)
    failed = cli.records()[-1]["data"]["undo"]
    agent.undo(force=True)
    cli("undo", failed, "--path", "a", "--yes")
    assert (project / "a").read_text() == "mine\n"


def test_an_undo_that_fails_part_way_seals_what_it_did_and_can_be_finished(
    agent, project, cli, monkeypatch
):
    shell("echo old > a; echo old > b", project)
    before = tree(project)
    agent.script("echo new > a; rm b; mkdir b")
    put = restore._put_in_place

    def put_all_but_b(folder, name, *rest):
        if name == b"b":
            raise OSError(errno.ENOSPC, "No space left on device")
        put(folder, name, *rest)

    with monkeypatch.context() as patch, pytest.raises(restore.NotUndone):
        patch.setattr(restore, "_put_in_place", put_all_but_b)
        agent.undo()
    sealed = agent.home.store.record(agent.home.store.size() - 1)
    data, changed = sealed.read_body().data, sealed.read_detail()["changed"]["paths"]
    assert (data["outcome"], data["changes"]) == ("failed", 2)
    assert sorted(each["change"] for each in changed) == ["deleted", "modified"]

    cli("undo", *NIGHT, "--yes")
    assert tree(project) == before


@pytest.mark.parametrize(
    "command", ["git symbolic-ref HEAD refs/heads/idea", "git symbolic-ref -d refs/heads/alias"]
)
def test_a_symbolic_ref_that_was_changed_is_put_back(agent, project, command):
    with_work_in_progress(project)
    shell("git symbolic-ref refs/heads/alias refs/heads/idea", project)
    before = git_state(project)
    agent.run(command)
    assert git_state(project) != before
    agent.undo()
    assert git_state(project) == before


def test_a_new_repository_that_the_user_has_worked_in_stays_whole(agent, project, cli):
    agent.script(f"git init -q new; cd new; echo 1 > a; git add a; {GIT} commit -qm first")
    shell(f"echo mine > a; {GIT} stash -q", project / "new")
    before = git_state(project / "new")
    assert "leave     new/.git: " in cli("undo", *NIGHT, "--yes").stdout
    assert git_state(project / "new") == before
    assert shell("git show stash:a", project / "new") == "mine\n"


def test_a_path_that_the_actions_left_as_they_found_it_is_the_users(agent, project, cli):
    agent.run("touch notes made")
    agent.run("rm notes")
    shell("echo mine > notes", project)
    cli("undo", *NIGHT, "--yes")
    assert os.listdir(project) == ["notes"]


def test_a_plan_does_not_promise_to_leave_what_it_removes(agent, project, cli):
    shell("echo old > f", project)
    agent.script("rm f; mkdir -p f/in")
    shell("echo mine > f/in/mine", project)
    plan = cli.json("undo", *NIGHT, "--yes", "--force")
    assert plan["left"] == [] and (project / "f").read_text() == "old\n"
