"""The structure that the parser finds is the one that tree-sitter's bash grammar finds.

That grammar is unreliable on words and here-documents, so these scripts have only plain commands.
"""

import itertools
import random
import re

import tree_sitter
import tree_sitter_bash

from gateseal.effects.budget import Budget
from gateseal.effects.shell import syntax
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.parser import parse

# L stands for a list, and C for one command.
FORMS = {
    "L": ["C", "C; C", "C\nC", "C && C || C", "C | C", "C | C && C | C | C", "C ||\nC; C"],
    "C": [
        *["x"] * 6,
        "( L )",
        "{ L; }",
        "if L; then L; fi",
        "if L\nthen L\nelif L; then L; else L; fi",
        "while L; do L; done",
        "until L\ndo\nL\ndone",
        "for v in a b; do L; done",
        "case v in a) L;; b|c) L;; esac",
        "{ f() { L; }; }",
    ],
}
CONSTRUCTS = {
    "subshell": syntax.Subshell,
    "if_statement": syntax.If,
    "while_statement": syntax.While,
    "for_statement": syntax.For,
    "case_statement": syntax.Case,
    "function_definition": syntax.Function,
}


def generate(chance, form, depth=0):
    text = "x" if depth > 4 else chance.choice(FORMS[form])
    return re.sub("[LC]", lambda match: generate(chance, match[0], depth + 1), text)


def ours(node, around=()):
    """Each command, with the constructs that it is in."""
    if isinstance(node, syntax.Command):
        yield node.source, around
    elif isinstance(node, list | tuple):
        for child in node:
            yield from ours(child, around)
    elif isinstance(node, syntax.Node):
        around += (type(node),) if type(node) in CONSTRUCTS.values() else ()
        yield from ours([getattr(node, name) for name in node.__struct_fields__], around)


def theirs(node, around=()):
    if node.type == "command":
        yield node.text.decode(), around
    else:
        around += (CONSTRUCTS[node.type],) if node.type in CONSTRUCTS else ()
        for child in node.children:
            yield from theirs(child, around)


def test_each_command_is_found_in_the_same_constructs():
    oracle = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    chance, numbers = random.Random(0), itertools.count()
    for _ in range(300):
        script = re.sub("x", lambda _: f"x{next(numbers)}", generate(chance, "L"))

        # After some pipelines tree-sitter takes the next line for more arguments.
        one_line = re.sub(r"(?<!do)(?<!\|)\n", "; ", script)
        root = oracle.parse(one_line.encode()).root_node
        tree = parse(script, Budget(), Dialect(zsh=False, is_certain=True))

        assert not root.has_error, script
        assert list(ours(tree)) == list(theirs(root)), script
