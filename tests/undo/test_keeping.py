"""What is kept before a release, what asks because it cannot be, and who can read the copies."""

import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from gateseal import Gate, clock
from gateseal.gate import Caller
from gateseal.gate.admit import settle
from gateseal.gate.keeping import NotKept
from gateseal.undo import copies, needs
from support.undo import GIT, Agent, git_state, shell, tree, with_work_in_progress

CODING = 'extends = "coding"\n'
SMALL = "[undo]\nfile_megabytes = 1\nstore_megabytes = 8\n"


def sparse(path, megabytes):
    with open(path, "wb") as file:
        file.truncate(megabytes << 20)


def rules(answer):
    return [reason.rule for reason in answer.ruling.deciding_reasons]


def test_a_read_only_call_loads_none_of_undo(cli, gate_home):
    program = (
        "import sys; from gateseal.hosts.respond import respond; from gateseal.gate import *\n"
        "from gateseal.home import Home; import json, os; keeper = Gatekeeper(Home().ensure())\n"
        "call = dict(tool_name='Bash', tool_input={'command': 'git status'}, cwd=os.getcwd())\n"
        "for name in ('PreToolUse', 'PostToolUse'):\n"
        "    event = json.dumps(call | dict(hook_event_name=name, session_id='s')).encode()\n"
        "    assert respond('claude', event, lambda: keeper, Caller()).code == 0\n"
        "assert not [name for name in sys.modules if name.startswith('gateseal.undo')]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [each["kind"] for each in cli.records()][-2:] == ["decided", "finished"]
    assert not (gate_home / "undo").exists()


def test_the_outcome_seals_what_changed_by_hash(agent, project, cli):
    (project / "draft.md").write_text("only copy\n")
    seq = agent.run("echo gone > draft.md")
    outcome = cli.records()[-1]
    assert outcome["data"] == {"decided": seq, "outcome": "succeeded", "changes": 1}
    [change] = outcome["detail"]["changed"]["paths"]
    assert change["path"] == str(project / "draft.md")
    assert change["before"]["sha256"] == hashlib.sha256(b"only copy\n").hexdigest()
    assert change["after"]["sha256"] == hashlib.sha256(b"gone\n").hexdigest()
    assert "only copy" not in cli("export").stdout


def test_no_step_releases_what_is_not_kept(agent, project):
    action, _ = agent.ask("rm draft.md")
    call = agent.keeper._judge(agent.keeper.policy.current(), action, Caller())
    size = agent.home.store.size()
    with pytest.raises(NotKept), agent.home.writer.entry() as entry:
        settle(entry, call)
    assert agent.home.store.size() == size


@pytest.mark.parametrize("waived", [False, True])
def test_a_held_call_is_kept_when_it_is_released(approver, project, user_home, waived):
    agent, notes = Agent(project, CODING), user_home / "notes" / "todo.txt"
    notes.parent.mkdir()
    notes.write_text("when it was held")
    command = f"echo gone > {notes}"
    ticket = agent.ask(command)[1].ticket
    assert not agent.home.undo_folder.exists()
    approver.waive(ticket, "project", None) if waived else approver.approve(ticket)
    for text in ["when it was released", "under the waiver"][: 1 + waived]:
        notes.write_text(text)
        agent.undo(seq=agent.run(command))
        assert notes.read_text() == text


def test_if_keeping_fails_nothing_is_released_and_the_grant_is_not_spent(approver, project):
    with_work_in_progress(project)
    agent = Agent(project, CODING)
    approver.approve(agent.ask("git reset --hard")[1].ticket)
    agent.home.undo_folder.write_text("in the way")
    for command in ("git reset --hard", "rm draft.md", "make"):
        answer = agent.ask(command)[1]
        assert answer.decision == "deny" and "could not be kept for undo" in answer.message
    assert agent.ask("git status")[1].decision == "allow"
    agent.home.undo_folder.unlink()
    assert agent.ask("git reset --hard")[1].approved


def test_a_full_disk_is_left_some_room(agent, project, monkeypatch):
    (project / "draft.md").write_text("only copy")
    monkeypatch.setattr(copies, "SPARE_DISK", shutil.disk_usage(project).total)
    answer = agent.ask("rm draft.md")[1]
    assert answer.decision == "deny" and "nearly full" in answer.message
    assert b"only copy" not in agent.stored()


def test_git_work_may_be_discarded_unattended_and_comes_back_whole(agent, project):
    with_work_in_progress(project)
    files, state, repository = tree(project, [".git"]), git_state(project), tree(project / ".git")
    agent.script("true")
    assert tree(project / ".git") == repository
    for command in ("git stash drop", "git branch -D idea", "git reset --hard", "git clean -fdx"):
        agent.run(command)
    # The user's own tidying takes the objects away, and rewrites the index's time stamps.
    shell("git prune --expire=now; touch src/a.py; git status", project)
    agent.undo()
    assert (tree(project, [".git"]), git_state(project)) == (files, state)


@pytest.mark.parametrize("version", [2, 4])
def test_a_refreshed_index_is_no_later_edit_but_staging_is(agent, project, cli, version):
    with_work_in_progress(project)
    shell(f"git update-index --index-version {version}", project)
    seq = agent.run("git reset --hard")
    shell("touch -d yesterday src/a.py; git status", project)
    cli("undo", seq, "--dry-run")
    shell("git add draft.md", project)
    assert "conflict  .git/index" in cli("undo", seq, "--dry-run", expect=1).stdout


def test_a_linked_work_tree_has_its_history_kept(project, user_home):
    with_work_in_progress(project)
    shell("git worktree add -q ../linked", project)
    agent, state = Agent(user_home / "linked"), git_state(project)
    agent.run("git branch -D idea; git stash drop")
    agent.undo()
    assert git_state(project) == state


@pytest.mark.parametrize(
    "command",
    [
        "git -C ../other reset --hard",
        "git --work-tree=../other reset --hard",
        "GIT_DIR=../other/.git git stash drop",
        "git worktree remove --force ../other",
        "ssh server git reset --hard",
        "hg purge",
        "git clean -fdx",
    ],
)
def test_discarding_what_undo_would_not_hold_still_asks(agent, project, user_home, command):
    with_work_in_progress(project)
    shell("git init -q other", user_home)
    sparse(project / "huge.db", 300)
    assert "git-loses-work" in rules(agent.ask(command)[1])
    assert agent.ask("git reset --hard")[1].decision == "allow"


def test_without_undo_discarding_asks(agent, project):
    with_work_in_progress(project)
    agent.use_policy('extends = "unattended"\n[undo]\nenabled = false\n')
    assert agent.ask("git reset --hard")[1].decision == "ask"


def test_under_coding_it_asks_and_a_promised_copy_binds(approver, project):
    with_work_in_progress(project)
    agent = Agent(project, CODING)
    ticket = agent.ask("git clean -fdx")[1].ticket
    assert "\nundo: A copy is kept first" in agent.home.store.proposal(ticket)
    approver.approve(ticket)
    sparse(project / "huge.db", 300)
    again = agent.ask("git clean -fdx")[1]
    assert again.decision == "ask" and "\nundo: " not in agent.home.store.proposal(again.ticket)


def test_destroying_what_is_too_large_asks_and_other_uses_of_it_do_not(project):
    agent = Agent(project, CODING + SMALL)
    shell("mkdir data many node_modules", project)
    for name in ("data/huge.bin", "node_modules/huge.node"):
        sparse(project / name, 2)
    for number in range(3):
        sparse(project / "many" / str(number), 1)
    destroying = ["rm data/huge.bin", "rm -r data", ": > data/huge.bin", "rm data/*.bin"]
    for command in (*destroying, "find . -name '*.bin' -delete", "rm -r many"):
        assert rules(agent.ask(command)[1]) == ["too-large-to-keep"], command
    using = ["echo x >> data/huge.bin", "mv data old", "chmod 600 data/huge.bin", "make"]
    for command in (*using, "rm -r node_modules", "find . -name '*.o' -delete"):
        assert agent.ask(command)[1].decision == "allow", command


@pytest.mark.parametrize(
    ("command", "destroys"),
    [
        ("cp small touch.db", True),
        ("echo touch chmod > touch.db", True),
        ("make > touch.db 2>> log", True),
        ("echo '>>' | tee touch.db", True),
        ("sort touch.db > touch.db", True),
        ("touch small > touch.db", True),
        ("make > log 2>> touch.db", False),
        ("make &>> touch.db", False),
        ("echo x | tee --append touch.db", False),
        ("touch touch.db; chown -R me *.db", False),
        ("find . -name '*.db' -exec chmod 600 {} +", False),
        ("ln touch.db twin", False),
        ("sed -i s/a/b/ touch.db", False),
    ],
)
def test_whether_a_write_destroys_depends_on_that_write_alone(project, command, destroys):
    agent = Agent(project, CODING + SMALL)
    sparse(project / "touch.db", 2)

    assert ("too-large-to-keep" in rules(agent.ask(command)[1])) == destroys


def test_what_can_be_made_again_is_left_out_unless_git_tracks_it(agent, project, cli):
    shell(
        f"""git init -q; mkdir node_modules env cache build; touch env/pyvenv.cfg cache/CACHEDIR.TAG
        for each in node_modules env cache; do echo remade > $each/file; done
        echo source > build/script; git add build; {GIT} commit -qm first; git branch dist/x""",
        project,
    )
    agent.script("rm -r node_modules env cache build; git branch -D dist/x")
    assert b"remade" not in agent.stored()
    assert (
        "leave     node_modules: it is left out"
        in cli("undo", "--session", "night", "--yes").stdout
    )
    assert sorted(os.listdir(project)) == [".git", "build"]
    assert "dist/x" in shell("git branch", project)


def test_a_folder_that_is_no_longer_left_out_is_not_taken_for_new(agent, project):
    shell("mkdir node_modules; echo old > node_modules/file", project)
    action, _ = agent.start("make")
    agent.use_policy('extends = "unattended"\n[undo]\nleave_out = []\n')
    agent.script("echo new > node_modules/other")
    agent.report(action)
    assert list(agent.changes()) == ["node_modules/other"]


def test_a_program_gets_only_named_paths_and_is_never_held_for_undo(project, gate_home, cli):
    shell("echo named > a; echo other > b", project)
    sparse(project / "huge", 300)
    gate = Gate("coding")
    with gate.enforce("build"):
        assert not (gate_home / "undo").exists()
    with gate.enforce("Bash", {"command": "rm a huge; make"}) as permit:
        shell("rm a b huge", project)
    assert "huge: it was too large" in cli("undo", permit.seq, "--yes").stdout
    assert os.listdir(project) == ["a"]

    gate.replace_policy({"extends": "coding", "undo": {"projects_for_programs": True}})
    with gate.enforce("build") as permit:
        shell("rm a", project)
    cli("undo", permit.seq, "--yes")
    assert os.listdir(project) == ["a"]


def test_a_wildcard_with_more_matches_than_are_tried_asks(project, monkeypatch):
    monkeypatch.setattr(needs, "MOST_FILES", 3)
    agent = Agent(project, CODING)
    shell("mkdir -p old/v{1..4}", project)
    assert agent.ask("rm -r old/v*")[1].decision == "allow"
    shell("mkdir old/v5", project)
    assert rules(agent.ask("rm -r old/v*")[1]) == ["too-large-to-keep"]


def test_a_wildcard_that_is_not_searched_to_its_end_asks(project, monkeypatch):
    monkeypatch.setattr(needs, "MOST_FILES", 3)
    monkeypatch.setattr(needs, "_MOST_IN_A_REPOSITORY", 6)
    agent = Agent(project, CODING)
    shell("mkdir old; touch old/a.db old/{1..5}.txt", project)
    assert agent.ask("find old -name '*.db' -delete")[1].decision == "allow"
    shell("touch old/6.txt", project)
    assert rules(agent.ask("find old -name '*.db' -delete")[1]) == ["too-large-to-keep"]


def test_a_vast_folder_with_no_repository_is_not_copied(project, cli):
    agent = Agent(project, CODING + SMALL)
    for number in range(3):
        sparse(project / str(number), 1)
    seq = agent.script("rm 0")
    assert "has no repository, and too much" in cli("undo", seq, "--dry-run").stdout


def test_an_agent_may_list_changes_and_no_more(agent, gate_home):
    assert agent.ask("gateseal changes --session night --json")[1].decision == "allow"
    for command in (
        "gateseal undo 3 --yes",
        "gateseal changes --diff",
        'gateseal changes "$FLAG"',
        f"strings {gate_home}/undo/copies.db",
        f"cp -r {gate_home}/undo /tmp/copies",
        f"rm {gate_home}/undo/copies.db",
    ):
        assert agent.ask(command)[1].decision == "deny", command


def test_copies_are_private_and_erase_removes_them(agent, project, cli):
    shell("echo deleted-secret > a; echo untouched-secret > b", project)
    agent.script("rm a")
    other = Agent(project, session="other")
    other.script("echo new > c")
    assert b"deleted-secret" in agent.stored()
    folder = agent.home.undo_folder
    assert all(each.stat().st_mode & 0o077 == 0 for each in (folder, *folder.iterdir()))
    cli("erase", "--session", "night", "--yes")
    assert b"-secret" not in agent.stored()
    assert cli.json("changes", "--session", "night") == []
    other.undo()
    assert os.listdir(project) == ["b"]


def test_the_store_keeps_to_its_size_and_age(project, monkeypatch):
    agent = Agent(project, CODING + SMALL)
    calls = [agent.run(f"head -c 900000 /dev/urandom > f{n % 2}") for n in range(16)]
    assert copies.Copies(agent.home.undo_folder).size() <= 8 << 20
    assert not agent.changes(seq=calls[0]) and agent.changes(seq=calls[-1])
    later = clock.now() + 15 * clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    agent.run("touch new")
    assert not agent.changes(seq=calls[-1])
    assert copies.Copies(agent.home.undo_folder).size() < 1 << 20


def test_a_small_edit_of_a_large_file_adds_little(agent, project):
    (project / "app.db").write_bytes(os.urandom(4 << 20))
    agent.script("true")
    size = copies.Copies(agent.home.undo_folder).size()
    agent.script("printf edit 1<> app.db")
    assert copies.Copies(agent.home.undo_folder).size() - size < 2 * copies.PIECE


def test_doctor_shows_the_store(agent, cli):
    def finding():
        found = cli.json("doctor", expect=None)["findings"]
        return next(each for each in found if each["check"] == "undo")

    agent.run("touch a")
    assert "for 1 action, of 4,096 MB for 14 days" in finding()["message"]
    shutil.rmtree(agent.home.undo_folder)
    agent.home.undo_folder.mkdir()
    (agent.home.undo_folder / "copies.db").write_text("damaged " * 1000)
    assert finding()["status"] == "problem" and "delete" in finding()["fix"]
    shutil.rmtree(agent.home.undo_folder)
    agent.undo(seq=agent.run("rm a"))
    assert (agent.project / "a").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="does not apply: only Linux is watched")
def test_more_events_than_the_kernel_queues_are_not_lost(agent, project):
    (project / "last").write_text("precious")
    for _ in range(2):
        agent.script("true")
    action, _ = agent.start("make")
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(min(int(limit.read()), 100_000)):
            (project / f"busy{number % 2}").touch()
    (project / "last").unlink()
    agent.report(action)
    assert agent.changes()["last"][0] == "deleted"


def test_a_look_that_fails_loses_no_event(agent, project, monkeypatch):
    (project / "a").write_text("first")
    for _ in range(2):
        agent.script("true")
    (project / "a").write_text("the user's")
    with monkeypatch.context() as patch:
        patch.setattr("gateseal.undo.scan.Scan.named", lambda *_: os.close(-1))
        assert agent.ask("make")[1].decision == "deny"
    agent.undo(seq=agent.script("rm a"))
    assert (project / "a").read_text() == "the user's"


def test_a_tracked_folder_elsewhere_does_not_get_its_namesake_kept(agent, project):
    shell("git init -q; mkdir -p build docs/build; touch docs/build/a; git add docs", project)
    (project / "build" / "out").write_text("remade")
    agent.script("true")
    assert b"remade" not in agent.stored()
