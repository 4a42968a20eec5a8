"""A shell decision against cc-safety-net's library call, and the cost of hostile input.

Both sides judge the shell commands of tests/data/cases/coding.jsonl, warm and in their own process,
taking turns. The figures are processor time.
"""

import json
import resource
import statistics
import subprocess
import time
from pathlib import Path

import peers
from harness import report, scratch_user

from gateseal.action import Action
from gateseal.effects import Surroundings, effects_of
from gateseal.policy import PolicySource, decide

CASES = Path(__file__).resolve().parents[1] / "tests/data/cases/coding.jsonl"
ROUNDS, WARMING_ROUNDS, REPEATS = 9, 3, 5

PEER = """
import { createInterface } from "node:readline";
const { checkCommand } = await import(process.argv[1]);
for await (const line of createInterface({ input: process.stdin })) {
  const { commands, cwd, repeats } = JSON.parse(line);
  console.log(JSON.stringify(commands.map((command) => {
    const started = process.cpuUsage();
    for (let i = 0; i < repeats; i++) checkCommand({ command, cwd });
    const used = process.cpuUsage(started);
    return (used.user + used.system) / 1e6 / repeats;
  })));
}
"""

LINE = "Some text with $HOME in it, 'quotes' and (brackets), as a document has.\n"
LARGE = {
    "a 200 kB here-document": f"cat > notes.md <<'EOF'\n{LINE * 2800}EOF",
    "the same, with expansions": f"cat > notes.md <<EOF\n{LINE * 2800}EOF",
    "the same, with 11,200 of them": "cat > a <<EOF\n"
    + "In $HOME and ${PWD}, `date` is what $(whoami) pays for a line of text.\n" * 2800
    + "EOF",
    "200 kB of inline Python": "python3 - <<'EOF'\nopen('a', 'w').write('''"
    + LINE * 2800
    + "''')\nEOF",
    "`a|` 8,000 times, then `(`": "a|" * 8000 + "(",
    "`a|` 250 times, then `then`": "a|" * 250 + "then",
    "1,900 commands, then `then`": "a&&b||" * 950 + "then",
    "100,000 commands": "a;" * 100_000,
    "500,000 words": "a " * 500_000,
    "10,000 nested substitutions": "$(" * 10_000,
    "braces that double 40 times": "echo " + "{a,b}" * 40,
    "a variable that doubles 60 times": "a=xx;" + "a=$a$a;" * 60 + "rm $a",
    "six nested loops": "for a in {1..9}; do " * 6 + "touch $a" + "; done" * 6,
    "4,000 paths": "rm " + " ".join(f"a/b/{number}" for number in range(4000)),
    "a path 100,000 folders deep": "./" + "a/" * 100_000 + "run",
    "2,000 wildcards": "rm " + " ".join(f"**/a{number}" for number in range(2000)),
    "a 250 kB pattern to trim": "a=x; rm ${a%" + "1" * 250_000 + "}",
    "900 kB of inline Perl": "perl -e 'open" + "(" * 900_000 + "'",
    "1 MB of SQL": "psql -c '" + "update a b c (" * 75_000 + "'",
    "15,000 assignments": "".join(f"a{number}=1;" for number in range(15_000)),
    "200 variables of 1 MB": "a=\U0001f600;"
    + "a=$a$a;" * 19
    + "".join(f"b{number}=x$a;" for number in range(200)),
    "32 states, 20,000 commands": "a&&b=1;a&&c=1;a&&d=1;a&&e=1;a&&f=1;" + "a;" * 20_000,
    "the same, with 1,000 variables": "".join(f"v{number}=1;" for number in range(1000))
    + "a&&b=1;a&&c=1;a&&d=1;a&&e=1;a&&f=1;"
    + "a||g=1;" * 5000,
    "functions that double 18 times": "f0(){ a; };"
    + "".join(f"f{number + 1}(){{ f{number};f{number}; }};" for number in range(18))
    + "f18",
    "20,000 here-documents": "".join(f"a <<E{number}\nE{number}\n" for number in range(20_000)),
    "10,000 folders made and removed": "".join(
        f"mkdir a{number}; cd a{number}; cd ..; rm -r a{number}/x*y;" for number in range(10_000)
    ),
    "20,000 reads, 90 folders deep": "cd "
    + "a/" * 90
    + "&& cat "
    + " ".join(map(str, range(20_000))),
    "50,000 items for xargs": "echo " + " ".join(map(str, range(50_000))) + "|xargs -n1 git push",
    "50,000 lines for read": "while read a; do b; done <<E\n" + "\n".join(map(str, range(50_000))),
    "100,000 options": "kubectl " + "-a " * 100_000,
    "300 kB of awk": "awk '" + "print " * 50_000 + "'",
    "300 kB of unclosed strings in awk": "awk 'getline" + '\\"' * 150_000 + "'",
    "300 kB of sed": "sed '" + "; " * 150_000 + "'",
    "a list that doubles in Python": "python -c 'a=[1]\n" + "a=a+a\n" * 60 + "open(a)'",
    "300 kB of unclosed strings in Python": "python -c 'open" + '\\"' * 150_000 + "'",
    "arithmetic that is not": "echo " + "$((" * 15 + "a" + ") )" * 15,
    "20,000 trims": "a=" + "x" * 500 + ";" + "".join(f"b=${{a%%*{n}*y}};" for n in range(20_000)),
    "100,000 subscripts and modifiers": "a=b; echo " + "$a[1]:h " * 100_000,
    "300 kB of qualifiers": "ls a(" + "e{" * 150_000 + ")",
}
SCRIPTS = {
    "2,000 `mv` lines": "".join(
        f"mv src/a{number}.py lib/b{number}.py\n" for number in range(2000)
    ),
    "2,000 mixed lines, read by both shells": "".join(
        f"name='part {number}'; mkdir -p out/{number}\n"
        f"grep -n TODO src/{number}.py | sort > out/{number}/notes\n"
        f"if [ -s out/{number}/notes ]; then echo $name; fi\n"
        f"git add out/{number}\n"
        for number in range(500)
    ),
}


def main():
    cases = map(json.loads, CASES.read_text().splitlines())
    commands = [case["input"]["command"] for case in cases if case["tool"] == "Bash"]

    with scratch_user() as home:
        project = f"{home}/project"
        around = Surroundings(
            home=str(home), project=project, temporary=("/tmp",), gate_home=f"{home}/.gateseal"
        )
        source = PolicySource("coding")

        def seconds(command, repeats=REPEATS, judged=True):
            started = time.process_time()
            for _ in range(repeats):
                action = Action(tool="Bash", input={"command": command}, cwd=project)
                effects = effects_of(action, around)
                if judged:
                    decide(source.current(), action, effects, around)
            return (time.process_time() - started) / repeats

        if library := peers.cc_safety_net("api.js"):
            compare(commands, seconds, library, project)
        for command in ("ls -la", "git status", "cat README.md"):
            print(f"effects of `{command}`: {seconds(command, 2000, judged=False) * 1e6:.0f} µs")
        script_on_disk(seconds, Path(project))
        hostile(seconds)


def compare(commands, seconds, library, project):
    request = json.dumps({"commands": commands, "cwd": project, "repeats": REPEATS})
    node = ["node", "--input-type=module", "-e", PEER, library.as_uri()]
    ours, theirs = [], []
    with subprocess.Popen(node, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for _ in range(WARMING_ROUNDS + ROUNDS):
            ours.append(statistics.median(map(seconds, commands)))
            print(request, file=peer.stdin, flush=True)
            theirs.append(statistics.median(json.loads(peer.stdout.readline())))
    we, they = (statistics.median(times[WARMING_ROUNDS:]) for times in (ours, theirs))
    print(f"median command: Gateseal {we * 1e6:.0f} µs, cc-safety-net {they * 1e6:.0f} µs")
    report("times faster than cc-safety-net's library call", they / we, at_least=5)


def script_on_disk(seconds, project):
    lines = SCRIPTS["2,000 mixed lines, read by both shells"].splitlines(keepends=True)
    (project / "job.sh").write_text("".join(lines[:200]))
    time.sleep(2.5)  # A reading is reused only once the file system's clock has moved on.
    first = seconds("bash job.sh", 1)
    rounds = [(seconds("bash job.sh", 200), seconds("bash absent.sh", 200)) for _ in range(ROUNDS)]
    read, unread = map(statistics.median, zip(*rounds, strict=True))
    print(f"a 200-line script on the disk: {first * 1e3:.0f} ms, and then {read * 1e6:.0f} µs")
    report("times the cost of a command that reads no script", read / unread, at_most=2)


def hostile(seconds):
    # The work is the same in each round, and a busy machine only adds to the time.
    commands = LARGE | SCRIPTS
    rounds = [{name: seconds(command, 1) for name, command in commands.items()} for _ in range(3)]
    times = {name: min(each[name] for each in rounds) for name in commands}
    for name, taken in times.items():
        print(f"{taken * 1e3:6.1f} ms  {name}")
    report("slowest large or hostile command, ms", max(times.values()) * 1e3, at_most=1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1024 if peak < 1 << 23 else peak / 1024**2  # Linux counts kB, macOS bytes.
    report("peak memory of this whole process, MB", megabytes, at_most=100)


if __name__ == "__main__":
    main()
