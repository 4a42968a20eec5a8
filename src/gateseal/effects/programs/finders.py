"""Programs that find files, and run a command for each."""

import re

from gateseal.effects import values
from gateseal.effects.disk import matcher
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call, Input
from gateseal.effects.programs.wrappers import run
from gateseal.effects.values import FOLDERS, NAME, STAR, word_set
from gateseal.patterns import lazy_pattern

_EXECUTES = ("-exec", "-execdir", "-ok", "-okdir")
_NAME_TESTS = ("-name", "-iname", "-path", "-ipath", "-wholename")
_NARROWING_TESTS = lazy_pattern(
    r"-(i?regex|[acm](time|min)|newer\w*|size|inum|samefile|empty|perm|user|[ix]?lname|xtype)"
)
_ITEM = lazy_pattern(r"""(?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s\0"'\\])+""")
_SPARING_TESTS = word_set("-prune -empty -regex -iregex -inum -samefile -xtype -lname")
_FILES_OF_GIT = word_set(
    """/HEAD /index /config /packed-refs /refs/heads/main /objects/0a/1b2c /objects/pack/pack-1.pack
    /objects/pack/pack-1.idx /objects /refs"""
)
_MOST_LEFT_OUT = 16


def find(call: Call, arguments: Arguments) -> None:
    words = call.argv[1:]
    while words and re.fullmatch(r"-[HLPEXdsx]|-O\d|--", words[0]):
        words.pop(0)
    roots = []
    while words and not words[0].startswith(("-", "(", "!")):
        roots.append(words.pop(0))
    if "-files0-from" in words:
        roots = [values.ANYTHING]
    selection = _Selection(call, roots or ["."], shallow=["-maxdepth", "1"] in _pairs(words))
    printed: list[str] = []
    words.reverse()
    while words:
        call.found.budget.spend()
        word = words.pop()
        if word in _EXECUTES:
            command: list[str] = []
            while words and words[-1] != ";" and not (words[-1] == "+" and command[-1:] == ["{}"]):
                command.append(words.pop())
            for path in selection.paths():
                inner = call.child(call.argv)
                if word.endswith("dir"):
                    inner.cwd, path = call.path(path.rpartition("/")[0]), call.path(path)
                printed.append(run(inner, [each.replace("{}", path) for each in command]))
        elif word == "-delete":
            for path in selection.paths():
                call.delete(path)
        elif word in ("-print", "-print0"):
            printed += (path + "\n" for path in selection.paths())
        elif word in ("-printf", "-ls"):
            printed.append(values.ANYTHING)
        elif word.startswith(("-fprint", "-fls")) and words:
            call.write(words.pop())
        else:
            selection.take(word, words.pop() if word in _NAME_TESTS and words else None)
    call.printed = "".join(printed or (path + "\n" for path in selection.every_path()))


def _pairs(words: list[str]) -> list[list[str]]:
    return [words[index : index + 2] for index in range(len(words))]


class _Selection:
    """The names that the tests so far let through. An unfamiliar test lets all through."""

    def __init__(self, call: Call, roots: list[str], *, shallow: bool) -> None:
        self._call, self._roots, self._shallow = call, roots, shallow
        self._left_out: list[str] = []
        """The globs of `-not -path`."""
        self._groups: list[list[list[str]]] = [[[STAR]]]
        """For each open parenthesis, its alternatives; for each of those, its names."""
        self._negated = [False]
        self._negate_next = False

    def take(self, word: str, value: str | None) -> None:
        negated, self._negate_next = self._negate_next, word in ("!", "-not")
        if word == "(":
            self._groups.append([[STAR]])
            self._negated.append(negated)
        elif word == ")" and len(self._groups) > 1:
            names = [name for alternative in self._groups.pop() for name in alternative]
            self._narrow([STAR] if self._negated.pop() else names)
        elif word in ("-o", "-or", ","):
            self._groups[-1].append([STAR])
            self._left_out = self._left_out if self._groups[1:] else []
        elif word == "-path" and value is not None and negated and not self._groups[1:]:
            self._left_out += [value] if values.is_literal(value) else []
        elif value is not None and not negated:
            self._narrow([_name_pattern(word, value)])
        elif _NARROWING_TESTS.fullmatch(word) and not negated:
            self._narrow([NAME])

    def paths(self) -> list[str]:
        names = next((group[-1] for group in reversed(self._groups) if group[-1] != [STAR]), [STAR])
        return self._paths(names, self._left_out)

    def every_path(self) -> list[str]:
        """With no action, what any of the alternatives lets through is printed."""
        if len(self._groups[0]) == 1:
            return self.paths()
        return self._paths([name for names in self._groups[0] for name in names], [])

    def _paths(self, names: list[str], left_out: list[str]) -> list[str]:
        call, paths = self._call, []
        between = "/" if self._shallow else f"/{FOLDERS}/"
        for root in (root.rstrip("/") for root in self._roots):
            folder = values.as_glob(call.path(root or "/").rstrip("/"))
            globs = [folder + glob[len(root) :] for glob in left_out if glob.startswith(root + "/")]
            # A leading star may start only where find does, and not in a folder above.
            globs += [folder + glob for glob in left_out if glob.startswith("*/")]
            for name in names:
                call.found.budget.spend(8 + len(globs))
                paths.append(root + between + name)
                call.found.left_out[call.path(paths[-1])] = globs[:_MOST_LEFT_OUT]
                if not self._shallow and self._picks_from_git(name):
                    call.found.reaching_git.add(call.path(paths[-1]))
        return paths

    def _picks_from_git(self, name: str) -> bool:
        """A test of age, size or owner picks git's own files as readily as any others."""
        words = self._call.argv
        self._call.found.budget.spend(len(words))
        spares_it = any(".git" in word or "/.*" in word for word in words)
        if spares_it or not _SPARING_TESTS.isdisjoint(words) or ["-type", "l"] in _pairs(words):
            return False
        fits = matcher("*/" + values.as_glob(name))
        return name == NAME or any(map(fits, _FILES_OF_GIT))

    def _narrow(self, names: list[str]) -> None:
        if STAR not in names and self._groups[-1][-1] in ([STAR], [NAME]):
            self._groups[-1][-1] = names


def _name_pattern(test: str, value: str) -> str:
    pattern = values.globbing(values.unglobbed(value))
    if values.has_hole(pattern):
        return NAME
    if "name" in test and test != "-wholename":
        return pattern.replace("/", "").replace("..", ".") or STAR
    parts = [part for part in pattern.split("/") if part not in ("", ".", "..")]
    return "/".join(parts[1:] if parts[1:] and parts[0] == STAR else parts) or STAR


def fd(call: Call, arguments: Arguments) -> None:
    argv = call.argv
    flags = ("-x", "--exec", "-X", "--exec-batch")
    cut = next((index for index, word in enumerate(argv) if word in flags), len(argv))
    pattern, *roots = [each.text for each in arguments.all_operands if each.position < cut] or [""]
    name = NAME if pattern.strip(".") else STAR
    if extension := arguments.value("-e", "--extension"):
        name = f"{STAR}.{extension}"
    elif re.fullmatch(r"\^?(\\?\.)?[\w-]+\$?", pattern):
        name = re.sub(r"[\\^$]", "", pattern)
    paths = [f"{root}/{FOLDERS}/{name}" for root in roots or ["."]]
    call.printed = "".join(path + "\n" for path in paths)
    if command := argv[cut + 1 :]:
        command = command if any("{" in word for word in command) else [*command, "{}"]
        command = [re.sub(r"\{[/.]*\}", "{}", word) for word in command]
        _run_for_each(call, command, paths, "{}")


def xargs(call: Call, arguments: Arguments) -> None:
    source = arguments.value("-a", "--arg-file") or "-"
    placeholder = arguments.value("-I", "-J", "--replace")
    placeholder = placeholder or ("{}" if arguments.has("-i", "--replace") else None)
    text = call.content_of(source)
    delimited = arguments.has("-d", "--delimiter") and arguments.value("-d") not in ("\n", "\\n")
    call.found.budget.spend(len(text) // 2)
    if delimited:
        text = values.blurred(text)
    whole_lines = placeholder is not None or arguments.has("-0", "--null", "-d")
    items = re.split("[\n\0]", text) if whole_lines else _ITEM.findall(text)
    if not arguments.has("-0", "--null", "-d"):
        items = [re.sub(r"""["'\\]""", "", item).strip() for item in items]
    items = list(filter(None, items))
    _run_for_each(call, arguments.rest or ["echo"], items, placeholder)
    if arguments.has("-0", "--null") and values.is_literal(text) and "\n" in text.strip():
        # Line ends stand for the zero bytes that `tr` would make, but may be part of one item.
        _run_for_each(call, arguments.rest or ["echo"], text.strip("\0").split("\0"), placeholder)
    if arguments.has("-n", "-L", "--max-args") and placeholder is None and len(items) > 1:
        for item in items:
            _run_for_each(call, arguments.rest or ["echo"], [item], None)


def _run_for_each(
    call: Call, command: list[str], items: list[str], placeholder: str | None
) -> None:
    inner = call.child(call.argv)
    inner.input = Input("")
    if placeholder is None:
        call.printed = run(inner, command + items)
    else:
        lines = (
            [values.substituted(word, placeholder, item) for word in command] for item in items
        )
        call.printed = values.joined([run(inner, line) for line in lines])


def parallel(call: Call, arguments: Arguments) -> None:
    words = call.argv[len(call.argv) - len(arguments.rest) :]
    cut = words.index(":::") if ":::" in words else len(words)
    items = words[cut + 1 :] or call.content_of("-").splitlines()
    template = " ".join(words[:cut])
    for item in [values.ANYTHING] if "::::" in words else items:
        # An item is quoted for the shell, unless it is the whole command.
        script = re.sub(r"\{[/.\d]*\}", '"$1"', template) if "{" in template else template + ' "$1"'
        call.run_shell(script if template else item, ["parallel", item])
