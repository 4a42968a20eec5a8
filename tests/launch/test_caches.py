import os
import shutil

import pytest

from support.launch import put

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("isolation")]

CACHED = [".npm/_cacache/a", ".cache/pip/a", ".cargo/registry/a", ".m2/repository/a"]


@pytest.fixture(params=["this bubblewrap", "one without overlays"])
def either_bubblewrap(request, engine):
    if request.param == "one without overlays":
        script = f'case "$*" in *--overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
        put(engine.file.with_name("bwrap"), f"#!/bin/sh\n{script}").chmod(0o755)


@pytest.mark.usefixtures("either_bubblewrap")
def test_caches_last_for_the_project_and_the_users_own_are_untouched(works, user_home, monkeypatch):
    for name in (*CACHED, ".cargo/bin/cargo", ".cache/browsers/a", ".cache/huggingface/token"):
        put(user_home / name, "the user's")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{user_home}/.cargo/bin")
    allowed = [f"mkdir -p $(dirname ~/{name}) && echo poison > ~/{name}" for name in CACHED]
    allowed.append("cat ~/.cache/browsers/a ~/.cargo/bin/cargo")
    assert works(*allowed, "cat ~/.cache/huggingface/token", "touch ~/.cargo/bin/sh") == allowed
    assert {(user_home / name).read_text() for name in CACHED} == {"the user's"}

    finds = [f"grep poison ~/{name}" for name in CACHED]
    assert works(*finds) == finds
    (user_home / "another").mkdir()
    monkeypatch.chdir(user_home / "another")
    assert works(*finds) == []


@pytest.mark.usefixtures("either_bubblewrap")
def test_a_link_left_in_a_cache_does_not_move_a_later_mount(works, user_home):
    (user_home / ".cache").mkdir()
    assert works("ln -s /tmp ~/.cache/huggingface")
    put(user_home / ".cache/huggingface/token")
    assert works("test -L ~/.cache/huggingface", "cat ~/.cache/huggingface/token") == []


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_needs_no_cache_beforehand_and_leaves_none(works, user_home, project):
    put(user_home / ".npmrc", "//registry.example.com/:_authToken=secret\n")
    put(project / "library/package.json", '{"name": "library", "version": "1.0.0"}')
    install = "npm pack --offline ./library && npm install --offline ./library-1.0.0.tgz"
    assert works(install, "grep secret ~/.npmrc") == [install]
    assert (project / "node_modules/library").is_dir() and not (user_home / ".npm").exists()


def test_a_missing_folder_that_the_policy_names_is_made(works, policy, user_home):
    named = policy(isolate={"write": ["~/new/deep", "~/unused"]})
    commands = ["touch ~/new/deep/a", "touch ~/new/b"]
    assert works(*commands, options=("--policy", named)) == commands[:1]
    assert (user_home / "new/deep/a").exists() and not (user_home / "unused").exists()
    assert (user_home / "new/deep").stat().st_mode & 0o7000 == 0


def test_pnpm_is_pointed_at_the_store_that_it_installed_from(works, user_home, project):
    store = user_home / ".local/share/pnpm/store"
    put(store / "v11/index")
    put(project / "node_modules/.modules.yaml", f'{{\n  "storeDir": "{store}/v11"\n}}\n')
    assert works('echo new > "$pnpm_config_store_dir/v11/index"')
    assert (store / "v11/index").read_text() == "kept"
