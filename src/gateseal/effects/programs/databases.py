"""Database clients, and the queries that they are given."""

import re
from itertools import chain

from gateseal.effects import sql, values
from gateseal.effects.findings import host_of, is_loopback
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.repository import small_file
from gateseal.patterns import lazy_pattern

_DATABASE_ADDRESS = lazy_pattern(
    r"(postgres(ql)?|mysql|mariadb|mongodb[+\w]*|sqlserver|libsql)://\S+"
)
_SHELL_ESCAPE = lazy_pattern(r"(?m)^[ \t]*(?:\\!|\.shell\b|\.system\b|system\b)[ \t]*(.+)")
_INCLUDE = lazy_pattern(r"(?m)^[ \t]*(?:\\ir?|\.read|source)[ \t]+([^\s;]+)")
_OUTPUT = lazy_pattern(r"(?m)^[ \t]*(?:\\o|\.output|\.once|\.backup)[ \t]+([/.][^\s;]+)")
_OPENS_ANOTHER = lazy_pattern(r"(?i)attach|\.open|\.read")
_READS_FILE = lazy_pattern(r"(?i)(?:readfile|load_file|read_file|read_text|read_csv\w*)\('([^']+)'")


def query(call: Call, text: str) -> None:
    call.found.budget.spend_on_search(text)
    call.queries.append(text)
    included = (file_text(call, path) for path in _INCLUDE.findall(text))
    for each in chain([text], included):
        call.found.budget.spend_on_search(each)
        if words := sql.destruction_in(each):
            call.flag("database", f"the query has {words}")
    if values.has_hole(text.lstrip()[:1]) and text.strip(values.FILE_TEXT + "\n"):
        call.cannot_tell("the query is not known in advance")
    for command in _SHELL_ESCAPE.findall(text):
        call.run_shell(command)
    for path in _OUTPUT.findall(text):
        call.write(path)
    for path in _READS_FILE.findall(text):
        call.read(path)


def file_text(call: Call, path: str) -> str:
    call.read(path)
    text = call.seen[-1]
    return small_file(call.path(path)) if text == values.FILE_TEXT else text


def client(call: Call, arguments: Arguments) -> None:
    """A client also takes queries from its input. With none from anywhere, it waits for them."""
    if call.input.file is not None:
        query(call, file_text(call, call.input.file))
    elif call.input.text is not None:
        query(call, call.input.text)
    elif not call.queries and not arguments.has(
        "--version", "-V", "-version", "--help", "-l", "--list"
    ):
        call.cannot_tell("an interactive client runs whatever is typed into it")


def file_client(call: Call, arguments: Arguments) -> None:
    """SQLite and DuckDB, whose database is a file like any other."""
    client(call, arguments)
    database = arguments.operands[0] if arguments.operands else ":memory:"
    if database != ":memory:" and not all(map(sql.only_reads, call.queries)):
        call.write(database)
    elif database == ":memory:" and not any(map(_OPENS_ANOTHER.search, call.queries)):
        call.risks.pop("database", None)


def redis(call: Call, arguments: Arguments) -> None:
    if arguments.operands:
        query(call, " ".join(arguments.operands))
        if arguments.operands[0].lower() in ("del", "unlink") and values.has_hole(
            "".join(call.argv)
        ):
            call.flag("database", "it deletes keys that are not known in advance")
    elif not arguments.has("--scan", "--stat", "--bigkeys", "--latency"):
        client(call, arguments)


def push_schema(call: Call, arguments: Arguments) -> None:
    """A schema is pushed with no migration to review, which is routine only on this machine."""
    for text in (*call.environment.values(), *call.argv):
        address = _DATABASE_ADDRESS.search(text[:2000])
        host = host_of(address[0]) if address else None
        if host and "." in host and not is_loopback(host):
            call.flag("database", f"it changes the schema of the database at {host}")
        elif re.fullmatch(r"(--\w+=)?(prod|production|staging)", text):
            call.flag("database", f"it changes the schema in {text.rpartition('=')[2]}")
