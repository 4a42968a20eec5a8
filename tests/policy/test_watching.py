"""A change on the disk is always seen, and looking for one stays cheap."""

import os
import tempfile
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gateseal import stamps
from gateseal.action import Action
from gateseal.effects import Effect
from gateseal.policy import PolicySource, loader, watch
from gateseal.policy import site as sites
from gateseal.policy.conditions import Scene
from gateseal.policy.watch import Links
from gateseal.stamps import settled_stamp, stamp

SECOND = 10**9


@pytest.fixture
def later(monkeypatch):
    """A minute on, so that every file's times have settled."""
    clock = stamps.time.time_ns
    monkeypatch.setattr(stamps, "time", SimpleNamespace(time_ns=lambda: clock() + 60 * SECOND))


def calls_to(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


@pytest.mark.parametrize(
    ("changed", "age", "trusted"),
    [
        (SECOND + 1, 25_000_000, False),
        (SECOND + 1, 25_000_001, True),
        (SECOND + 1, -SECOND, True),
        (SECOND, 2 * SECOND, False),  # a round time betrays a disk that counts in whole seconds
        (SECOND, 3 * SECOND, True),
    ],
)
def test_a_stamp_is_not_relied_on_while_a_second_change_could_share_it(
    monkeypatch, changed, age, trusted
):
    monkeypatch.setattr(stamps, "stamp", lambda _: (changed, 7))
    monkeypatch.setattr(stamps, "time", SimpleNamespace(time_ns=lambda: changed + age))
    assert settled_stamp("file") == ((changed, 7) if trusted else None)


def test_a_missing_file_never_counts_as_unchanged():
    assert settled_stamp("missing") != stamp("missing")


def test_a_settled_policy_is_not_read_again(project, later, monkeypatch):
    file = project / "p.toml"
    file.write_text('default = "ask"')
    source = PolicySource(file)
    policy = source.current()
    os.utime(file, (0, 0))
    reads = calls_to(monkeypatch, loader, "read")
    assert [source.current() for _ in range(3)] == [policy] * 3
    assert len(reads) == 1


def test_links_in_a_settled_folder_are_not_read_again(project, later, monkeypatch):
    links = Links()
    links.resolve(f"{project}/a")
    assert not links.changed()
    reads = calls_to(monkeypatch, watch, "_read_entry")
    links.resolve(f"{project}/a")
    assert not links.changed()
    assert not [path for (path,) in reads if path.startswith(f"{project}/")]


def test_a_link_is_stale_for_good_once_it_has_been_seen_to_change(project, later):
    links = Links()
    for name in "ab":
        links.resolve(f"{project}/{name}")
    assert not links.changed()
    (project / "a").symlink_to("c")
    os.utime(project, (0, 0))
    assert links.changed()
    (project / "a").unlink()
    assert links.changed()


def test_a_new_name_is_looked_at_again_whatever_its_folders_stamp_says(project, monkeypatch):
    for name in ("stamp", "settled_stamp"):
        monkeypatch.setattr(watch, name, lambda _: (1,))
    links = Links()
    links.resolve(f"{project}/a")
    assert not links.changed()
    links.resolve(f"{project}/b")
    (project / "b").symlink_to("c")
    assert links.changed()


def test_links_resolve_as_the_system_does(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "relative").symlink_to("./a//b")
    (tmp_path / "a" / "up").symlink_to("../relative/..")
    (tmp_path / "dangling").symlink_to("/nowhere/at/all")
    (tmp_path / "root").symlink_to("/")
    (tmp_path / "loop").symlink_to("loop")
    names = "relative relative/x relative/../y a/up/b dangling/x missing/x/../y loop/x root"
    for name in names.split():
        assert Links().resolve(f"{tmp_path}/{name}") == os.path.realpath(tmp_path / name)


def test_as_many_links_are_followed_as_the_system_would(project):
    for number in range(41):
        (project / f"{number}").symlink_to(f"{number + 1}")
    assert Links().resolve(f"{project}/1") == f"{project}/41"
    assert Links().resolve(f"{project}/0") == f"{project}/40"


def test_a_link_that_leads_elsewhere_in_each_process_is_left_as_written():
    for path in ("/proc/self/cwd", "/dev/fd/0"):
        assert Links().resolve(path) == path


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no /dev/shm")
def test_a_link_in_shared_memory_is_followed_like_any_other():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.symlink("/nowhere", f"{folder}/link")
        assert Links().resolve(f"{folder}/link") == "/nowhere"


def test_patterns_stay_tied_between_actions_within_a_bound(surroundings, monkeypatch):
    def site(project):
        return Scene(Action(tool="t", cwd="/"), replace(surroundings, project=project)).site

    monkeypatch.setattr(sites, "_sites", {})
    monkeypatch.setattr(sites, "_MAX_SITES", 2)
    monkeypatch.setattr(sites, "_MAX_TIED", 1)
    first = site("/a")
    first.tied["one"] = None
    assert site("/b") is not first
    assert site("/a") is first
    site("/c")
    second = site("/a")
    assert second is not first
    second.tied.update(one=None, two=None)
    assert site("/a") is not second


def test_the_disk_is_looked_at_once_for_an_action(judge, monkeypatch):
    judge("coding", "Bash", "cat a")
    looks = calls_to(monkeypatch, Links, "changed")
    judge("coding", "Bash", "cat a b > c")
    assert len(looks) == 1


def test_an_effects_path_is_prepared_once_for_all_its_conditions(surroundings):
    here, effect = Scene(Action(tool="t", cwd="/"), surroundings), Effect(kind="read", path="/a")
    assert here.forms(effect, True) is here.forms(effect, True)


def test_nothing_is_watched_below_what_is_not_there(project, monkeypatch):
    reads = calls_to(monkeypatch, watch, "_read_entry")
    Links().resolve(f"{project}/missing/a/b")
    assert reads[-1] == (f"{project}/missing",)
