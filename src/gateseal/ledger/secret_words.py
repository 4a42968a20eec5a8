"""Secrets that are known by their place in a command, whatever they look like.

A value that holds a substitution is never taken for one. Nor is a value that a shell could read as
more commands, unless its place shows that no shell will read it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from gateseal.ledger.shell_words import Command, Word, commands_in
from gateseal.secret_shapes import NAME_HINTS, SECRET_WORD, Span, loose_spans, secret_spans

# The words that name a command, and its options whose values are secret though they do not say so.
_OPTIONS = {
    "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh influx": "-p",
    "sshpass": "-p",
    "sqlcmd bcp isql ipmitool mosquitto_pub mosquitto_sub zip unzip": "-P",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd": "-w",
    "redis-cli valkey-cli": "-a --pass",
    "docker+login podman+login az+login oc+login cf+login registry+login": "-p",
    "gh+secret": "-b --body",
    "az+secret aws+put-parameter": "--value",
    "ssh-keygen": "-N -P",
    "keytool jarsigner": "-storepass -keypass -srcstorepass -deststorepass",
    "openssl+enc": "-k -K",
    "security+add-generic-password security+add-internet-password": "-w",
    "security+unlock-keychain security+create-keychain twine": "-p",
    "nuget+push": "-k",
}
# Likewise, those whose last argument is a secret, if they have this many that are not options.
_LAST_ARGUMENTS = {"vault+login": 1, "htpasswd+-b": 3, "htpasswd+-bc": 3, "htpasswd+-nb": 2}
_LAST_ARGUMENTS |= {"rabbitmqctl+add_user": 2, "rabbitmqctl+change_password": 2}
_READ_A_SECRET = (
    "sudo+-S sudo+--stdin sudo+-kS sudo+-Sk chpasswd passwd kinit cryptsetup gh+secret "
    "gh+--with-token docker+secret podman+secret wrangler+secret gcloud+secrets vault+login"
)
_NAMED = " ".join([*_OPTIONS, *_LAST_ARGUMENTS, _READ_A_SECRET]).split()
_PROGRAMS = frozenset(name.partition("+")[0] for name in _NAMED)
_HINTS = (
    *NAME_HINTS.split(),
    *("://", "bearer", "cookie", "curl", "mysql"),
    *{max(name.split("+"), key=len).lower() for name in _NAMED},
)

_WRAPPERS = frozenset({"sudo", "env", "docker", "podman", "kubectl", "ssh", "timeout", "npx"})
_BEFORE_A_NAME = ("-u", "--name")
_KEYWORDS = frozenset({"if", "then", "else", "elif", "while", "do", "!", "{", "time"})
_DECLARATIONS = frozenset({"", "export", "local", "declare", "readonly"})
_PRINTERS = frozenset({"echo", "printf", "cat", "tee"})
_CLIENTS = frozenset({"psql", "pg_dump", "mysql", "curl", "wget", "http"})
_BEFORE_A_PAIR = frozenset({"--env", "--build-arg", "--from-literal", "--set", "--header"})
_RUNS_TEXT = r"(?:\S*/)?(?:(?:ba|z|da|k|fi|s)?sh|eval|source|xargs|su|watch|trap|alias)"

_NAME = rf"(?i:{SECRET_WORD})"
_OPTION = rf"--?[\w.-]{{0,40}}?(?:{_NAME}(?:-(?:string|binary|data|text))?|(?<=--)pass)"
_PAIR = rf"{_NAME}(?:=|['\"]?: ?)(?!=)"
_URL = r"://[^\s/:@]{0,256}+:(?!\d++/)([^\s/]{1,256})@"
_ASSIGNMENT = r"([A-Za-z_]\w*+)="
_REFERENCE = r"\$(?:([A-Za-z_]\w*+)|\{([A-Za-z_]\w*+)\})"
# A substitution, a variable, or what is masked already.
_EXPANDS = r"\$[({\[]|`|[<>=*]\(|\A['\"]?(?:\$\w++['\"]?\Z|\[masked\]['\"]?\Z)|\A\"?\$"
_DEEPEST = 2
_STAND_IN = "x" * 24


def word_spans(text: str) -> list[Span]:
    if not _has_hint(text):
        return []
    commands = commands_in(text)
    return [*_by_role(commands, _DEEPEST), *_by_later_use(text, commands)]


def secret_arguments(argv: list[str]) -> set[int]:
    """Which members of a command that is given as a list are secrets, by their places."""
    return {place for place in _secret_places(argv) if _may_hide(argv[place], is_data=True)}


def _has_hint(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINTS))


def _by_role(commands: list[Command], depth: int) -> Iterator[Span]:
    last_run = _last_to_run_text(commands)
    for number, command in enumerate(commands):
        is_data = depth == _DEEPEST and command.is_plain and number > last_run
        for word, skip, is_inert in _candidates(command):
            yield from _value(word, skip, is_data=is_data and is_inert)
        is_inert = is_data and _takes_data(command)
        for word in (*command.words, *command.given):
            for url in re.finditer(_URL, word.raw):
                if _may_hide(url[1], is_data=is_inert and not re.search("['\"]", url[1])):
                    yield word.start + url.start(1), word.start + url.end(1)
        if depth:
            yield from _in_scripts(command, depth - 1)


def _in_scripts(command: Command, depth: int) -> Iterator[Span]:
    """A quoted argument may be a script in turn, as for `ssh` and `sh -c`."""
    if _program(command) == "git":
        return
    quoted = (word for word in command.words if word.raw[0] in "'\"" and " " in word.raw)
    for script in (*(Word(word.start + 1, word.raw[1:-1]) for word in quoted), *command.given):
        if _has_hint(script.raw):
            for start, end in _by_role(commands_in(script.raw), depth):
                yield script.start + start, script.start + end


def _candidates(command: Command) -> Iterator[tuple[Word, int, bool]]:
    """Each word that ends in a secret, the length of what is before it, and if it is only data."""
    words, texts = command.words, [word.text for word in command.words]
    for place in _secret_places(texts):
        yield words[place], 0, True
    if command.given and _reads_a_secret(command):
        yield from ((word, 0, " " not in word.raw) for word in command.given[:1])
    program, takes_data = _program(command), _takes_data(command)
    if program in ("echo", "printf") and command.piped_to and _reads_a_secret(command.piped_to):
        yield from ((word, 0, " " not in word.raw) for word in words[1:][-1:])
    options = _options(texts)
    for word, before in zip(words, ["", *texts], strict=False):
        option, equals, _ = word.raw.partition("=")
        if equals and (option in options or re.fullmatch(_OPTION, option)):
            yield word, len(option) + 1, True
        elif word.raw[:2] in options and word.raw[2:3] in ("'", '"'):
            yield word, 2, True
        elif before in ("-u", "--user") and program == "curl" and ":" in word.raw:
            yield word, word.raw.index(":") + 1, True
        elif (pair := re.search(_PAIR, word.raw)) and _is_one_pair(word, pair):
            is_setting = not _BEFORE_A_PAIR.isdisjoint((before, option.lstrip("'\"")))
            is_setting |= before == "-e" and program in ("docker", "podman")
            yield word, pair.end(), takes_data or is_setting
    for line in command.given:
        if (pair := re.search(_PAIR, line.raw)) and _is_one_pair(line, pair):
            yield line, pair.end(), takes_data


def _is_one_pair(word: Word, pair: re.Match[str]) -> bool:
    """In `A=b c`, `c` may be a command, and in a query or in JSON other members follow."""
    name, value = word.raw[: pair.start()], word.raw[pair.end() :]
    return not re.search(r"[?&{]", name) and not re.search(r"\s|\\n.{2}|&\w++=", value)


def _value(word: Word, skip: int, *, is_data: bool) -> Iterator[Span]:
    """The end of a word, less the quotes around it."""
    before, value = word.raw[:skip], word.raw[skip:]
    start = word.start + skip
    is_literal = before.count("'") % 2 == 1
    if around := re.fullmatch(r"""(')([^']*+)'|(")((?>[^"\\]|\\.)*+)["]""", value):
        start, value, is_literal = start + 1, value[1:-1], bool(around[1])
    elif value[-1:] in ("'", '"') and before.count(value[-1]) % 2:
        value = value[:-1]
    if not around and re.match(r"[({]|\[(?!masked\])", value):
        return  # It is code, or a list.
    # In single quotes a dollar is only a character, to the first shell that reads it.
    if _may_hide(value.lstrip("$") if is_literal and is_data else value, is_data=is_data):
        yield start, start + len(value)


def _may_hide(value: str, *, is_data: bool) -> bool:
    if not value.strip("'\"") or re.search(_EXPANDS, value):
        return False
    return is_data or not re.search(r"[\s;&|<>'\"\\]", value)


def _secret_places(texts: list[str]) -> Iterator[int]:
    options: set[str] = set()
    its_own = _options(texts)
    for place, before in enumerate(texts[:-1], 1):
        # An option before the program's name is a wrapper's, and `time -p` is before a command.
        if before.rpartition("/")[2] in _PROGRAMS and before not in _WRAPPERS:
            options = options if place > 1 and texts[place - 2] in _BEFORE_A_NAME else its_own
        elif before in ("login", "time", "command"):
            options = its_own if before == "login" else set()
        is_named = before[:2] == "--" and before[:5] != "--no-" and re.fullmatch(_OPTION, before)
        if (before in options or is_named) and not texts[place].startswith("-"):
            yield place
    for name, count in _LAST_ARGUMENTS.items() if _is_known(texts) else ():
        if _is_command(name, texts):
            operands = [text for text in texts[1:] if text[:1] != "-" and f"+{text}" not in name]
            if len(operands) >= count and operands[-1] == texts[-1] and "=" not in texts[-1]:
                yield len(texts) - 1


def _options(texts: list[str]) -> set[str]:
    if not _is_known(texts):
        return set()
    return {
        option
        for names, options in _OPTIONS.items()
        if any(_is_command(name, texts) for name in names.split())
        for option in options.split()
    }


def _is_known(texts: list[str]) -> bool:
    return not _PROGRAMS.isdisjoint(_programs(texts))


def _is_command(name: str, texts: list[str]) -> bool:
    program, *others = name.split("+")
    return all(other in texts for other in others) and program in _programs(texts)


def _programs(texts: list[str]) -> list[str]:
    """The program, and after one that starts another, each word that might be the other."""
    for place, text in enumerate(texts):
        if text not in _KEYWORDS and not re.match(_ASSIGNMENT, text):
            pairs = pairwise(texts[place:]) if text in _WRAPPERS else ()
            names = [text, *(name for before, name in pairs if before not in _BEFORE_A_NAME)]
            return [name.rpartition("/")[2] for name in names]
    return [""]


def _program(command: Command) -> str:
    return _programs([word.raw for word in command.words])[0]


def _reads_a_secret(command: Command) -> bool:
    texts = [word.text for word in command.words]
    if any(re.fullmatch(rf"--[\w-]{{0,40}}?{_NAME}-(?:stdin|fd)", text) for text in texts):
        return True
    if "-c" not in texts and any(re.fullmatch(_RUNS_TEXT, text) for text in texts):
        return False  # When sudo needs no password, the shell gets it, and runs it.
    return any(_is_command(name, texts) for name in _READ_A_SECRET.split())


def _takes_data(command: Command) -> bool:
    program, reader = _program(command), command.piped_to
    if program in _PRINTERS:
        # What goes to a file is like any file's contents, which are never sealed.
        if reader:
            return "tee" in _programs([word.raw for word in reader.words]) and not reader.piped_to
        return program == "tee" or any(not word.text.startswith("/dev/") for word in command.files)
    return program in _DECLARATIONS or program in _CLIENTS or program.startswith(("mongo", "redis"))


def _last_to_run_text(commands: list[Command]) -> int:
    """What is written or assigned up to that command may be run by it."""
    files = {word.text.rpartition("/")[2] for command in commands for word in command.files}
    last = -1
    for number, command in enumerate(commands):
        program = _program(command)
        is_a_shell = any(re.fullmatch(_RUNS_TEXT, word.text) for word in command.words)
        if is_a_shell or program == "." or "$" in program or (program and program in files):
            last = number
    return last


def _by_later_use(text: str, commands: list[Command]) -> Iterator[Span]:
    """The values of variables that are used as secrets, and as nothing else."""
    assigned = [
        (match, word, command.is_plain, number)
        for number, command in enumerate(commands)
        if "$" in text and _program(command) in _DECLARATIONS
        for word in command.words
        if (match := re.match(_ASSIGNMENT, word.raw))
    ]
    if not assigned:
        return
    names, last_run = _used_only_as_secrets(text), _last_to_run_text(commands)
    for match, word, is_plain, number in assigned:
        if match[1] in names:
            yield from _value(word, match.end(), is_data=is_plain and number > last_run)


def _used_only_as_secrets(text: str) -> set[str]:
    """Put a stand-in for each variable, and see which of those would be masked."""
    uses: list[tuple[int, str]] = []
    growth = 0
    for use in re.finditer(_REFERENCE, text):
        uses.append((use.start() + growth, use[1] or use[2]))
        growth += len(_STAND_IN) - len(use[0])
    trial = re.sub(_REFERENCE, _STAND_IN, text)
    commands = commands_in(trial)
    secret = [*secret_spans(trial), *loose_spans(trial), *_by_role(commands, _DEEPEST)]
    shown = [
        (word.start, word.start + len(word.raw))
        for command in commands
        if _program(command) in ("echo", "test", "[", "[[") and not command.piped_to
        for word in command.words
    ]
    as_secret, harmless = _within(secret, uses), _within(shown, uses)
    others = {name for _, name in set(uses) - as_secret - harmless}
    return {name for _, name in as_secret} - others


def _within(spans: list[Span], uses: list[tuple[int, str]]) -> set[tuple[int, str]]:
    return {
        use
        for start, end in spans
        for use in uses[bisect_right(uses, (start, "")) : bisect_right(uses, (end, ""))]
    }
