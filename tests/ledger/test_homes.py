"""Where a home can be made, and reading one that is damaged or read-only."""

import os
import shutil

import pytest

from gateseal.errors import HomeError
from gateseal.evidence.verify.ledgers import verify_home
from gateseal.home import Home
from gateseal.keys import SigningKey
from support.ledgers import grow, new_home, tampering


def test_a_folder_in_other_use_is_not_made_a_home(cli, project):
    (project / "notes.txt").touch()
    project.chmod(0o755)
    assert "notes.txt" in cli("init", "--home", project, expect=2).stderr
    assert (os.listdir(project), project.stat().st_mode & 0o777) == (["notes.txt"], 0o755)
    (project / "notes.txt").rename(project / "policy.toml")
    assert Home(project).ensure().exists


def test_a_database_url_is_not_taken_for_a_home_or_repeated(cli, project):
    said = cli("init", "--home", "postgresql://me:hunter22@db/gateseal", expect=2).stderr
    assert "--store" in said and "hunter22" not in said and not os.listdir(project)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_home_works_at_any_path_and_however_its_files_were_saved_again(cli, project, encoding):
    home = new_home(path=project / "mon d\u00e9p\u00f4t ?#%20")
    key_file = project / "cl\u00e9 publique.txt"
    key_file.write_text(home.first_key.did)
    home.trusted_gates_file.write_text(f"{SigningKey.generate().public.did} b\u00fcro 2\n", "utf-8")
    for file in (key_file, home.trusted_gates_file, *home.path.rglob("*.json")):
        text = f"\n{file.read_text('utf-8')}\n\n"
        file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    cli("team", "trust", "own", key_file, "--home", home.path)
    cli("key", "rotate", "--home", home.path)
    gates = cli.json("team", "gates", "--home", home.path)
    assert {each["name"]: each["state"] for each in gates} == {
        "b\u00fcro 2": "missing",
        "own": "ok",
    }


def test_no_home_is_made_inside_an_isolated_run(monkeypatch, tmp_path):
    monkeypatch.setattr("gateseal.home.ISOLATED_FOLDER", tmp_path)
    for use in (Home().ensure, lambda: Home().store):
        with pytest.raises(HomeError, match="hidden inside an isolated run"):
            use()


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format":"gateseal.home/1","ledger":"a","first_key":"did:key:z"}']
)
def test_a_damaged_manifest_is_named(cli, text):
    (new_home().path / "home.json").write_text(text)
    assert "home.json cannot be used" in cli("key", "show", expect=2).stderr


def test_a_read_only_home_verifies_and_is_left_as_it_is(monkeypatch, tmp_path):
    (home := new_home(5)).store.close()
    copy = Home(shutil.copytree(home.path, tmp_path / "copy"))
    before = sorted(os.listdir(copy.path))
    monkeypatch.setattr(os, "access", lambda *_: False)  # root can write anywhere
    assert verify_home(copy).records == 5
    assert sorted(os.listdir(copy.path)) == before
    with pytest.raises(HomeError, match="permissions"):
        grow(copy, 1)


def test_log_goes_on_past_a_record_that_it_cannot_read(cli):
    with tampering(home := new_home(4)) as database:
        database.execute("UPDATE details SET detail = '[' WHERE seq = 1")
    with home.writer.entry() as entry:
        entry._append("decided", {})
    unread = ["cannot be read" in line for line in cli("log").stdout.splitlines()]
    assert unread == [False, True, False, False, True]
    assert len(cli("log", "--json").stdout.splitlines()) == 5
