"""Random trees and real commands: undo gives the earlier tree, and undoing that the later."""

import os
import random
import shlex
import subprocess

import pytest

from support.ledgers import verified
from support.undo import Agent, shell, tree

NAMES = ["a", "b.txt", "two words", "-dash", "new\nline", "é☃", "*", "'q\"", ".dot", "[x]"]
NOT_UTF8 = os.fsdecode(b"caf\xe9")
COMMANDS = [
    "rm -rf {old}",
    "echo {word} > {new}",
    "echo {word} > {old}",
    "echo {word} >> {old}",
    "mv {old} {new}",
    "mv {old} {other}",
    "cp -R {old} {new}",
    "mkdir -p {new}/in/here",
    "chmod {mode} {old}",
    "ln -s {other} {new}",
    "rm -rf {old} && mkdir {old} && echo {word} > {old}/inner",
    "rm -rf {old} && echo {word} > {old}",
    "rm -rf {old} && ln -s nowhere {old}",
    "rm -f ./*.txt",
    "find . -name a -type f -delete",
]
UNSEEN = [
    *COMMANDS,
    "ln {old} {new} && echo {word} >> {new}",
    f"echo {{word}} > {NOT_UTF8}",
    # The size and the time stamp stay as they were.
    "test -s {old} && touch -r {old} ../stamp && printf ! 1<> {old} && touch -r ../stamp {old}",
]


def grow(folder, chance, depth=0):
    for name in chance.sample(NAMES, chance.randint(2 if depth == 0 else 0, 5)):
        path, roll = folder / name, chance.random()
        if roll < 0.35 and depth < 3:
            path.mkdir(chance.choice([0o755, 0o700]))
            grow(path, chance, depth + 1)
        elif roll < 0.45:
            path.symlink_to(chance.choice(NAMES))
        else:
            path.write_bytes(chance.randbytes(chance.choice([0, 9, 9, 150_000])))
            path.chmod(chance.choice([0o644, 0o600, 0o755]))


def random_command(project, chance, forms):
    paths = [each for each in sorted(tree(project)) if NOT_UTF8 not in each] or ["a"]
    folders = [".", *(each for each in paths if (project / each).is_dir())]
    old, other = (shlex.quote(f"./{chance.choice(paths)}") for _ in range(2))
    new = shlex.quote(f"./{chance.choice(folders)}/{chance.choice(NAMES)}{chance.randint(0, 2)}")
    words = {"word": chance.random(), "mode": chance.choice(["700", "751"])}
    return chance.choice(forms).format(old=old, other=other, new=new, **words)


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", 20))))
def test_undo_gives_the_earlier_tree_and_undoing_that_the_later(project, seed):
    chance, agent = random.Random(seed), Agent(project, 'default = "allow"')
    grow(project, chance)
    earlier, commands = tree(project), []
    for _ in range(8):
        is_unseen = chance.random() < 0.5
        commands.append(
            command := random_command(project, chance, UNSEEN if is_unseen else COMMANDS)
        )
        action, answer = agent.ask("./unseen" if is_unseen else command)
        if answer.decision != "allow":  # It goes through a link that leads to itself.
            continue
        subprocess.run(["bash", "-c", command], cwd=project, capture_output=True)
        agent.report(action)
    later = tree(project)

    print(*commands, sep="\n")
    undone = agent.undo()
    assert tree(project) == earlier
    if later != earlier:
        agent.undo(seq=undone)
        assert tree(project) == later
    assert verified(agent.home).ok


@pytest.mark.parametrize("earlier_calls", [0, 3], ids=["scanned", "watched"])
@pytest.mark.parametrize(
    "script",
    [
        "touch -r f ../stamp; printf X 1<> f; touch -r ../stamp f",
        "rm f; mkdir f; echo in > f/in",
        "rm -r d; echo now-a-file > d",
        "mv d moved; echo more >> moved/e/g; mkdir d",
        "ln f ../outside; ln ../outside second; echo through >> second",
        "touch d/CACHEDIR.TAG; rm d/e/g",
        "chmod 500 d/e; chmod 0 f",
        "mkdir -p nested; cd nested; git init -q; echo x > x; git add x",
        "mv f F; mv d D",
        "cd ..; rm -r project; mkdir project",
    ],
)
def test_each_awkward_change_goes_back_and_forth(agent, project, script, earlier_calls):
    shell("mkdir -p d/e; echo first > f; echo deep > d/e/g; sleep 0.03", project)
    for _ in range(earlier_calls):
        agent.script("true")
    earlier = tree(project)
    agent.script(script)
    words = {path: each[0] for path, each in agent.changes().items()}
    undone = agent.undo()
    assert words and tree(project) == earlier
    agent.undo(seq=undone)
    agent.undo()
    assert tree(project) == earlier
