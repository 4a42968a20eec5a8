"""Generated scripts are run by the real bash and zsh, with only logging stand-ins on PATH."""

import os
import random
import re
import shlex
import shutil
import subprocess
from fnmatch import fnmatchcase

import pytest

from support.effects import effects, is_unknown

SHELLS = {name: shutil.which(name) for name in ("bash", "zsh")}
SUBSTITUTED_FILE = re.compile("/dev/fd/|/proc/self/fd/|/substituted")
SCRIPTS_PER_SEED = 100
SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", "4")))
STAND_INS = {"alpha": "exit 0", "beta": "exit 0", "gamma": "echo said", "fails": "exit 1"}

# Each {NAME} is replaced by one of that name's forms. Deep down, only the first few are used.
GRAMMAR = {
    "script": ["{simple}", "{step}; {step}", "{step}\n{step}\n{step}", "{step} # {simple}\n{step}"],
    "step": [
        *["{simple}"] * 4,
        "{variable}={value}",
        "{variable}={value}; {simple}",
        "{variable}+=x",
        "export {variable}={value}",
        "unset {variable}",
        "{step} && {step}",
        "{step} || {step}",
        "{simple} &&\n{step} || {step}",
        "{simple} | {simple}",
        "{simple} |& {group} | {simple}",
        "! {simple}",
        "! {simple} | {simple} && {step}",
        "time {simple}",
        "{simple} & wait",
        "{group}",
        "{group} {redirect}",
        "cd {folder}",
        "cd {folder} && {simple}",
        "pushd {folder}; {simple}; popd",
        "if {step}; then {step}; fi",
        "if {simple}\nthen {step}\nelif {simple}; then {step}\nelse {step}; fi {redirect}",
        "for {variable} in {word} {word}; do {step}; done",
        "for {variable} in 1 2; do {simple} && continue; {step}; fails || break; {step}; done",
        "for ((i = 0; i < 2; i++)); do {step}; done",
        "while {simple}; do {step}; break; done",
        "until alpha; do {step}; done",
        "printf '%s\\n' one two | while read -r {variable}; do {step}; done",
        "read {variable} <<< {value}",
        "case {word} in one|t*) {step};; (three) {step};& *) {step};; esac",
        "case one in\none)\n{step}\n;;\nesac",
        "f() { {simple}; local A=own; cd {folder}; {simple}; }; f {word}",
        "function g { {simple} || return; B=after; }\ng {word} {word}",
        "set -- {word} {word}; shift",
        'L=({value} two); {program} "${L[@]}" > "${L[1]}"',
        "[[ {value} == o* && -n {value} ]] && {simple}",
        "[ one > {file} ]",
        "(( $({simple}) + 1 ))",
        "eval {quoted}",
        "bash -c {quoted}",
        "A={value} bash -c {quoted} name {word}",
        "echo {quoted} | bash",
        "echo {quoted} > made.sh; . ./made.sh",
        "trap {quoted} EXIT",
        "{ {program} <<END {redirect}; {simple}\n{body}\nEND\n}",
        "{ {program} <<'END' | {simple}\n{body}\nEND\n}",
        "{ {program} <<-ONE <<T\\WO && {simple}\n\t{body}\n\tONE\n{body}\nTWO\n}",
        "{ bash <<'END'\n{simple}\nEND\n}",
    ],
    "group": ["( {step} )", "{ {step}; }", "( {step}; {step} )", "({simple}; exit; {simple})"],
    "simple": [
        "{program}",
        "{program} {word}",
        "{program} {word} {redirect}",
        "{program} {redirect} {word} {word}",
        "{redirect} {program} {word}",
        "{variable}={value} {program} {word}",
        "{program} \\\n {word}",
        "command {program} {word}",
        "echo {word} {redirect}",
    ],
    "program": [
        "alpha",
        "beta",
        "gamma",
        "fails",
        "'al'pha",
        "\\beta",
        "be\\\nta",
        "$'\\x61lpha'",
        '"$P"',
        "{alpha,x}",
        "$(echo beta)",
    ],
    "word": [
        "{value}",
        "{value}",
        "{one,two}",
        "x{1..3}",
        "*.txt",
        "[ab].txt",
        '"$@"',
        "$*",
        "a#b",
        "\\ ",
        "==",
        "<({simple})",
        "''",
    ],
    "value": [
        "one",
        "two",
        "'one two'",
        "$A",
        '"$B"',
        "${A}x",
        '"$1"',
        "${A:-other}",
        "${B:+set}",
        "${A%e}",
        "${B/o/0}",
        "${A:=given}",
        "${#A}",
        "$((1 + 2))",
        "~/project/one",
        "$(echo one)",
        '"$({simple})"',
        "`gamma`",
        "`echo \\`gamma\\``",
        "${C:-$(beta)}",
        '"${A#$(alpha)}"',
        "'$(alpha)'",
        '"\\$(alpha)"',
        '"$(case x in x) beta;; esac)"',
    ],
    "redirect": [
        "> {file}",
        ">>{file}",
        "2>{file}",
        "&> {file}",
        ">| {file}",
        "3<>{file}",
        "2>&1",
        ">&{file}",
        "< a.txt",
    ],
    "file": [
        "out",
        "log",
        "../up",
        "sub/in",
        '"$A"',
        "$B.log",
        "~/top",
        '"$PWD/here"',
        "o\\\nut2",
        "link/via",
        "f$((2 * 3))",
    ],
    "folder": ["sub", "missing", "~/project", '"$HOME/project/sub"', "link", "-"],
    "variable": ["A", "B"],
    "body": ["text", "$(alpha in-body)", "`beta`", "\\$(alpha)", "it's $A", "\\first", "END2", '"'],
}

# What bash reads differently, or not at all.
ONLY_ZSH = {
    "step": [
        "repeat 2 {simple}",
        "repeat 2; do {step}; done",
        "repeat 2 { {step} }",
        "for {variable} ({word} {word}) {simple}",
        "for A B in one two three; do {step}; done",
        "foreach {variable} (one two)\n{step}\nend",
        "if [[ -n $A ]] { {step} } else { {step} }",
        "if (( 1 )) {simple}",
        "{ {step} } always { {step} }",
        "{alpha {word}}",
        "() { {simple} } {word}",
        "function { {simple} } {word}",
        "h i () {simple}; i {word}",
        "case one { one) {step} ;| (o|t)*) {step} ;; }",
        "{simple} &! {simple}",
        "noglob {program} {value} *.txt",
        "nocorrect {simple}",
        "> {file} { {step} }",
        "echo three | read {variable}; {simple}",
        "alpha | cd sub; {simple}",
        "command cd sub; {simple}",
        "chdir sub; {simple}",
        "cd sub; cd sub sub/deep; {simple}",
        "chpwd() { beta moved > moved; }; cd sub",
        "TRAPEXIT() { beta left; }",
        "t() { trap 'alpha > trapped' EXIT; }; t; cd sub",
        "set -A M one two; {simple}",
        "M+=three; {simple}",
        "M=one; {simple}",
        "argv=(one two); {simple}",
        "read -A M <<< 'one two'; {simple}",
        "print -r -- {quoted} | bash",
        "print -v A one; {simple}",
        "echo {quoted} > made.sh > other.sh; . ./made.sh",
        "echo {quoted} > made.sh | bash",
        "echo {quoted} | bash <<< beta",
        "NULLCMD=alpha; > {file}",
        "zsh -c {quoted}",
    ],
    "program": ["=alpha", "$M[3]"],
    "word": [
        "$M",
        "$M[1,2]",
        "x${^M}",
        "${=A}",
        "${(s:/:)F}",
        "=({simple})",
        "(a|b).txt",
        "*.txt(N)",
    ],
    "value": [
        *['"$M"', "$M[1]", "${M[2]}", "$M[-1]", "$A[2]", "$#M", "$+A", "${(j:-:)M}", "${(U)A}"],
        *["$F:h", "$F:t:r", "${F:e}", "$F:a", "$F:s/deep/other/", "${${F:h}:t}", "${$(echo one)}"],
        *["${:-one}", "${A::=three}", "~D/x"],
    ],
    "redirect": [">! {file}", ">>!{file}", "&>| {file}", ">>& {file}", "2>! {file}", ">&! {file}"],
    "file": ["$F:h/made", "$M[2]", "~D/named"],
}
GRAMMARS = {
    "bash": GRAMMAR,
    "zsh": {form: forms + ONLY_ZSH.get(form, []) for form, forms in GRAMMAR.items()},
}
START = "A=one B=two P=alpha F=sub/deep/f.txt D=~/project/sub; M=(m n beta); set -- first\n"


def generate(chance, grammar, form, depth=0):
    if form == "quoted":
        return shlex.quote(generate(chance, GRAMMAR, "simple", depth + 1))
    forms = grammar[form]
    if depth > 3 and form in ("step", "value"):
        forms = forms[:5]
    text, *rest = chance.choice(forms).split("{")
    for piece in rest:
        name, _, after = piece.partition("}")
        known = name in GRAMMAR or name == "quoted"
        text += generate(chance, grammar, name, depth + 1) + after if known else "{" + piece
    return text


@pytest.fixture
def stand_ins(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    shells = {name: f'exec {path} "$@"' for name, path in SHELLS.items()}
    for name, ending in (STAND_INS | shells).items():
        log = f'IFS="\x1f"; printf "%s\\36" "{name}${{1+\x1f}}$*" >> "$RUNS"'
        (folder / name).write_text(f"#!/bin/sh\n{log}\n{ending}\n")
        (folder / name).chmod(0o755)
    return folder


def files_below(folder):
    return {os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names}


def was_predicted(run, found):
    """The program, and its arguments too wherever the effect claims to know them all."""
    program, *arguments = run.split("\x1f")
    for effect in found:
        if effect.kind == "run" and effect.program == program:
            vague = any(each is None or set(each) & set("*[") for each in effect.arguments)
            if vague or SUBSTITUTED_FILE.search(run) or list(effect.arguments) == arguments:
                return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shell", SHELLS)
def test_every_program_run_and_file_written_was_predicted(shell, seed, tmp_path, stand_ins):
    if SHELLS[shell] is None:
        pytest.skip(f"{shell} is not installed")
    if subprocess.run([SHELLS["bash"], "-c", "((BASH_VERSINFO >= 4))"]).returncode:
        pytest.skip("the scripts need bash 4, and macOS comes with 3.2")
    chance = random.Random(seed)
    followed = runs_seen = writes_seen = 0
    for number in range(SCRIPTS_PER_SEED):
        home = tmp_path.resolve() / str(number) / "home"
        (home / "project/sub/deep").mkdir(parents=True)
        (home / "project/link").symlink_to("sub/deep")
        (home / "project/a.txt").touch()
        (home / "project/b.txt").touch()
        before = files_below(home.parent)
        runs = tmp_path / f"runs-{number}"
        runs.touch()
        script = START + generate(chance, GRAMMARS[shell], "script")

        found = effects(script, home)
        subprocess.run(
            [SHELLS[shell], "-c", script],
            cwd=home / "project",
            env={
                "PATH": str(stand_ins),
                "HOME": str(home),
                "RUNS": str(runs),
                "TMPPREFIX": f"{tmp_path}/substituted",
            },
            input=b"",
            capture_output=True,
            timeout=60,
        )

        if is_unknown(found):
            continue
        followed += 1
        for run in runs.read_text().split("\x1e")[:-1]:
            runs_seen += 1
            assert was_predicted(run, found), f"{run!r} in:\n{script}"
        writes = [effect for effect in found if effect.kind == "write"]
        for path in files_below(home.parent) - before:
            writes_seen += 1
            assert any(
                fnmatchcase(path, each.real_path or each.path)
                if each.wildcard
                else path == (each.real_path or each.path)
                for each in writes
            ), f"{path} in:\n{script}"
    # Answering `unknown` to everything would pass the checks above.
    assert followed > {"bash": 0.75, "zsh": 0.65}[shell] * SCRIPTS_PER_SEED
    assert runs_seen > followed and writes_seen > followed / 3
