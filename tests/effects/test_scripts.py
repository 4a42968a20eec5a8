"""Scripts, package scripts and the targets of make and just, read from the disk."""

import json
import os

import pytest

from gateseal import stamps
from gateseal.effects.programs import scripts
from gateseal.gate.bindings import script_digests
from support.effects import judge

FILES = {
    "ops/entry.sh": '#!/bin/bash\n. "$(dirname "${BASH_SOURCE[0]}")/parts.sh"\nfinish\n',
    "ops/parts.sh": "# Shared steps.\nfinish() {\n  git push -f origin main\n}\n",
    "ops/menu": "#!/bin/sh\ncase $1 in\n up|start) npm start;;\n gone) helm uninstall a;;\nesac\n",
    "ops/either.sh": 'if [ "$1" != --really ]; then exit 0; fi\ndropdb shop\n',
    "ops/vague.sh": 'rm -rf "$OUT"\neval "$STEP"\n"$TOOL" go\n',
    "ops/broken.sh": "if then (\n",
    "ops/endless.sh": "again() { again; }\nagain\n",
    "ops/itself.sh": "sh ops/itself.sh\n",
    "ops/long.sh": "touch a b c d e f g\n" * 9000,
    "ops/sweep.py": "import shutil, os\n\nshutil.rmtree(os.path.expanduser('~/Pictures'))\n",
    "ops/emit.js": "require('fs').writeFileSync(path.join(__dirname, '..', 'out.js'), 'x')\n",
    "ops/server.js": "app.post('/a', () => db.query('DELETE FROM carts'))\napp.listen(80)\n",
    "package.json": json.dumps(
        {
            "workspaces": ["apps/*"],
            "scripts": {
                "build": "rm -rf dist && tsc",
                "postbundle": "npm publish",
                "bundle": "tsc",
                "sync": "git push origin",
                "deploy": "echo nothing yet",
                "all": "run-s build bun*",
            },
        },
        indent=1,
    ),
    "apps/api/package.json": '{"name": "@shop/api", "scripts": {"fresh": "dropdb shop"}}',
    "Makefile": "TOOL := terraform\nOUT ?= build\ninclude more.mk\nall: tidy\ntidy:\n"
    "\t@rm -rf $(OUT)\nraze: tidy\n\t-$(TOOL) \\\n\t  destroy\nagain:\n\t$(MAKE) raze\n"
    "maybe:\nifeq ($(TOOL),pulumi)\n\tpulumi destroy\nendif\n",
    "more.mk": "drop-%:\n\tdropdb $*\n",
    "justfile": 'space := "shop"\nalias z := zap\ntest:\n  pytest\n\nzap what="pod": test\n'
    "  @kubectl delete {{what}} {{space}}\n\nrm folder:\n  rm -rf {{folder}}\n",
}


@pytest.fixture
def home(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("./ops/entry.sh", "ops/parts.sh, line 3"),
        ("source ops/parts.sh && finish", "ops/parts.sh, line 3"),
        ("ops/menu gone", "ops/menu, line 4"),
        ('ops/menu "$JOB"', "ops/menu, line 4"),
        ("sh ops/either.sh --really", "ops/either.sh, line 2"),
        ("python3 ops/sweep.py", "ops/sweep.py, line 3"),
        ("uv run ops/sweep.py", "ops/sweep.py, line 3"),
        ("npm run bundle", "package.json, line 7"),
        ("yarn all", "package.json, line 7"),
        ("npm run sync -- main", "package.json, line 9"),
        ("pnpm --filter @shop/api fresh", "apps/api/package.json, line 1"),
        ("yarn workspace @shop/api run fresh", "apps/api/package.json, line 1"),
        ("make raze", "Makefile, line 8"),
        ("cd ops && make -C .. again", "Makefile, line 8"),
        ("make OUT=~/Pictures", "Makefile, line 6"),
        ("make maybe TOOL=pulumi", "Makefile, line 14"),
        ("make drop-shop", "Makefile, line 3"),
        ("just z", "justfile, line 7"),
        ("just test rm ~/Pictures", "justfile, line 10"),
    ],
)
def test_a_risk_inside_asks_and_says_where_it_is(home, command, place):
    ruling = judge(command, home)

    assert ruling.decision == "ask"
    assert f"(in {place})" in ruling.reasons[0].effect.describe()


@pytest.mark.parametrize(
    "command",
    [
        *("ops/menu start", "ops/menu", "sh ops/either.sh", "node ops/emit.js"),
        *("node ops/server.js", "npm run build", "npm run deploy", "npm run sync -- topic"),
        *("make", "make maybe", "make -n raze", "just", "just rm build", "just --list"),
        *(f"bash ops/{name}.sh" for name in ("vague", "broken", "endless", "itself", "long")),
    ],
)
def test_ordinary_work_and_what_cannot_be_followed_pass(home, command):
    assert judge(command, home).decision == "allow"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("npm run release:next", "ask"),
        ("make deploy-prod", "ask"),
        ("task publish", "ask"),
        ("npm run release:check", "allow"),
        ("make build-release", "allow"),
    ],
)
def test_a_target_that_cannot_be_read_is_judged_by_its_name(home, command, decision):
    assert judge(command, home).decision == decision


@pytest.mark.parametrize("elsewhere", ["docker run image sh -c", "ssh server"])
def test_a_step_that_cannot_be_followed_elsewhere_leaves_the_next_one_here(home, elsewhere):
    (home / "project/Makefile").write_text(f"all:\n\t{elsewhere} 'if ('\n\trm ~/.bashrc\n")

    assert [reason.rule for reason in judge("make", home).reasons] == ["outside-project"]


def test_an_approval_covers_every_file_that_was_followed(home):
    digests = script_digests(judge("make again && bash ops/entry.sh", home).effects)

    assert {os.path.relpath(path, home / "project") for path in digests} == {
        *("Makefile", "more.mk", "ops/entry.sh", "ops/parts.sh")
    }


def test_a_reading_is_reused_only_while_all_that_it_rests_on_stands(home, monkeypatch):
    monkeypatch.setattr(scripts, "settled_stamp", stamps.stamp)
    readings, read = [], scripts._read
    monkeypatch.setattr(scripts, "_read", lambda *given: readings.append(1) or read(*given))
    project = home / "project"
    (project / "job.sh").write_text("sh ops/step.sh\necho done > out/log\n")
    (project / "ops/step.sh").write_text("true\n")

    def decision():
        return judge("sh job.sh", home).decision

    assert (decision(), decision(), len(readings)) == ("allow", "allow", 2)
    (project / "ops/step.sh").write_text("npm publish\n")
    assert decision() == "ask"
    (project / "ops/step.sh").write_text("true\n")
    assert decision() == "allow"
    (project / "out").symlink_to(home / "Documents")
    os.utime(project, ns=(1, 1))  # however coarse the clock is
    assert decision() == "ask"
