"""Large ordinary input is judged, and hostile input is refused. A benchmark times both."""

import json
import random

import pytest

from support import DATA
from support.effects import effects, judge

PROSE = "It's a line of (ordinary) text, about `rm -rf /`.\n"


def test_large_ordinary_input_is_judged_as_usual():
    document = f"<<'EOF'\n{PROSE * 4200}EOF"
    assert len(document) > 200_000

    assert judge(f"cat > notes.md {document}").decision == "allow"
    assert judge(f"cat > notes.md {document}\nrm -rf ~").decision == "deny"
    assert judge({"file_path": "a", "content": "x" * 10_000_000}, tool="Write").decision == "allow"


def test_a_large_document_that_is_full_of_expansions_is_judged_as_usual():
    line = "In $HOME and ${PWD}, `date` costs \\$5, or $(whoami) pays $ $((2*3)) for ${A:-1} $1.\n"
    document = f"cat > notes.md <<EOF\n{line * 3000}"
    assert len(document) > 200_000

    assert judge(f"{document}EOF").decision == "allow"
    assert judge(f"{document}$(rm -rf ~)\nEOF").decision == "deny"
    assert judge(f"{document}`rm -rf /`\nEOF").decision == "deny"


HOSTILE = {
    "pipes": "a|" * 8000 + "(",
    "commands": "a;" * 100_000,
    "arguments": "a " * 400_000,
    "substitutions": "$(" * 5000,
    "subshells": "( " * 40 + "a" + " )" * 40,
    "wrappers": "nice " * 100 + "ls",
    "braces": "echo " + "{a,b}" * 40,
    "doubling": "a=xx;" + "a=$a$a;" * 60,
    "loops": "for a in {1..9}; do " * 8 + "touch $a" + "; done" * 8,
    "eval of itself": "a='eval $a'; eval $a",
    "script that runs itself": "echo 'sh a.sh' > a.sh; sh a.sh",
    "length": "echo " + "x" * 5_000_000,
    "deep path": "./" + "a/" * 100_000 + "run",
    "many wildcards": "rm " + " ".join(f"**/a{number}" for number in range(5000)),
    "syntax": "ls\n(",
    "syntax in a nested shell": "bash -c 'ls; if'",
    "zsh's syntax in bash": "bash -c 'for x (a b) ls'",
    "syntax in backquotes": "echo `if`",
    "syntax in eval": "eval 'ls; done'",
    "syntax in inline code": "python -c 'import os; os.system(\"ls; if\")'",
    "nested inline code": "python -c 'open" + "(" * 100 + "'",
    "long inline code": "python -c 'open(a); " + "b = a; " * 130_000 + "'",
    "a path padded with dots": "cat ~/" + "./" * 120 + ".ssh/id_rsa",
    "output that outgrows the limit": "a=xx;" + "a=$a$a;" * 18 + "{ echo $a; echo b$a; } | sh",
    "zero byte": "ls\0; rm x",
    "reserved characters": "rm \ufdd3",
}


ALLOWS_ALL = '{"default": "allow"}'


@pytest.mark.parametrize("name", HOSTILE)
def test_what_was_not_followed_to_its_end_is_refused_under_any_policy(name):
    ruling = judge(HOSTILE[name], policy=ALLOWS_ALL)

    assert ruling.decision == "deny"
    assert [reason.rule for reason in ruling.deciding_reasons] == ["unfinished"]
    assert "failed with" not in ruling.deciding_reasons[0].effect.note


MANY = " ".join(f"file{number}" for number in range(400))
KEY = "/home/dev/.ssh/id_rsa"
PADDED = {
    "lines": "echo harmless\n" * 1999 + f"cat {KEY}",
    "arguments": f"cat {MANY * 8} {KEY}",
    "items for xargs": f"echo {MANY} {KEY} | xargs cat",
    "lines for read": f"printf '%s\\n' {MANY} {KEY} | while read f; do cat $f; done",
    "option letters": f"grep -{'i' * 100}r a ~/.ssh",
    "a sed program": f"sed '{'s/a/b/;' * 4000}r {KEY}' a",
    "a sed command": f"sed '{'s/a/b/;' * 100}e cat {KEY}' a",
    "an awk program": f"""awk '{"a = 1;" * 4000} system("cat {KEY}")'""",
    "a list in code": f"""python -c 'for f in "{MANY} {KEY}".split(): open(f)'""",
    "a string in code": f"""python -c 'os.system(f"echo {MANY * 2}; cat {KEY}")'""",
}


@pytest.mark.parametrize("name", PADDED)
def test_padding_does_not_hide_what_follows_it(name):
    rules = {reason.rule for reason in judge(PADDED[name]).deciding_reasons}

    assert judge(PADDED[name]).decision == "deny"
    assert "unfinished" not in rules


@pytest.mark.parametrize(
    "lines",
    [
        "mv src/a{0}.py lib/b{0}.py",
        "mkdir -p old\nmv a{0}.py old",
        "v{0}=$(date); echo $v{0} >> log",
        "name='part {0}'; mkdir -p out/{0}\ngrep -n TODO src/{0}.py | sort > out/{0}/notes\n"
        "if [ -s out/{0}/notes ]; then echo $name; fi\ngit add out/{0}",
    ],
)
def test_there_is_room_for_a_script_of_2000_lines(lines, user_home):
    script = "\n".join(map(lines.format, range(2000 // len(lines.splitlines()))))

    assert judge(script, user_home).decision == "allow"


def test_there_is_room_for_loops_in_loops_that_collect_results():
    check = 'if [ -f "$1" ]; then return; elif [ -d "$1" ]; then k=d; else k=f; fi; bad+=("$k $1")'
    inner = 'while read -r link; do check "$link"; done < <(grep -o href "$file"); '
    script = f"check() {{ {check}; }}; find . | while read -r file; do {inner * 6} done"

    assert judge(script).decision == "allow"


def test_the_limit_falls_at_the_same_command_every_time():
    script = "".join(f"touch {number}\n" for number in range(10_000))

    first, second = effects(script), effects(script)

    assert "unfinished" in first[-1].risks
    assert first == second


def test_no_policy_releases_a_command_that_a_model_faults_on(monkeypatch):
    monkeypatch.setattr("gateseal.effects.findings.Findings.destinations", None)

    ruling = judge("rm x", policy=ALLOWS_ALL)

    assert ruling.decision == "deny"
    assert ruling.reasons[0].effect.note == "following it failed with TypeError"


def test_a_policy_that_allows_the_unknown_cannot_protect_against_it():
    assert judge('eval "$X"', policy=ALLOWS_ALL).decision == "allow"


@pytest.mark.parametrize("command", [None, 5, {"a": 1}, [1], [["ls"]]])
def test_a_command_that_is_not_text_is_asked_about(command):
    assert judge({"command": command}).decision == "ask"


def test_no_model_faults_on_a_mangled_command():
    cases = map(json.loads, (DATA / "cases/classes.jsonl").read_text().splitlines())
    commands = [case["input"]["command"] for case in cases if case["tool"] == "Bash"]
    scraps = [*"*-(){}`\\\n=;|[]'\"$<>!/²\ud800", "", "''", "$X", "--", "..", "$(date)", "-c"]
    chance = random.Random(0)
    for _ in range(3000):
        words = chance.choice(commands).split(" ")
        at = chance.randrange(len(words))
        words[at] = words[at][: chance.randrange(8)] + chance.choice(scraps)
        command = " ".join(words[: at + 1] if chance.random() < 0.3 else words)
        assert not any("failed with" in effect.note for effect in effects(command)), command
