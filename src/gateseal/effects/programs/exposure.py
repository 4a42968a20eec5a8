"""Where a secret goes when a program is handed one.

A secret is marked in the values that hold it. It may be loaded, tested and used. Once it reaches
the output, a file, or another machine, it has been exposed, and `Findings` says so in the effects.
"""

import re

from gateseal.effects import secrets, values
from gateseal.effects.findings import is_loopback
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.values import ANYTHING, FILE_TEXT, NAMED_SECRET, SECRET, VARIABLES, word_set
from gateseal.patterns import lazy_pattern

_SEARCHERS = word_set("grep egrep fgrep ggrep rg ag ugrep")
_COUNTERS = word_set("wc md5sum md5 sha1sum sha256sum sha512sum shasum cksum b2sum")
_TELLS_ONLY_WHETHER = word_set(
    "-c --count -l -L --files-with-matches --files-without-match -q --quiet --silent"
)
_SHOWS_MORE = word_set(
    "-v --invert-match -A -B -C --context --after-context --before-context -f --file -z --passthru"
)
_HIDES_VALUES = lazy_pattern(
    r"s([/|#])(?:=\.[*+]\$?\1[^&\\/|#]*"
    r"|(\^?\\?\(\[\^=\][*+]\\?\))=\.\*\$?\1\\1[^&\\/|#]*)\1[gp]?"
)
_ONLY_NAMES = lazy_pattern(r"\^(?:\[(?:\^#?=#?|[A-Za-z0-9_-]+)\]\\?[*+]?|\\w[*+])+=?")
_PRINTS_FIRST_FIELD = lazy_pattern(
    r"(?:/[^/]*/|NF|!/\^#/)? *\{ *print \$1 *(?:\"[^\"]*\")? *;? *\}"
)
_LOOKS_FOR_SECRETS = lazy_pattern(r"(?i)key|token|secret|passw|credential|auth")


def printed_by(call: Call, name: str | None, arguments: Arguments, printed: str, hosts: int) -> str:
    """What a call prints, with its marks. `hosts` counts those reached before the call began."""
    found = call.found
    words, read = "".join(call.argv), "".join([call.input.text or "", *call.seen])
    if words.isascii() and read.isascii() and not found.issuers:
        return printed
    handed = values.secret_marks(words + read)
    if VARIABLES in read and name in _SEARCHERS and not arguments.has("-v"):
        handed += NAMED_SECRET * any(map(_LOOKS_FOR_SECRETS.search, _patterns(arguments)))
    if SECRET in handed:
        _follow_onwards(call, words, read, found.hosts_reached[hosts:])
    if found.issuers and not call.plain and SECRET in "".join(call.environment.values()):
        found.is_exposed = True  # An account's token is not for a program that could be anything.
    if not handed or call.has_handed_on or not call.plain or call.printed == values.DOWNLOADED:
        return printed
    if not values.secret_marks(words) and _hides_values(call, name, arguments):
        return values.without_secrets(printed)
    if call.copies_secrets:
        return ""
    if call.has_written:
        found.is_exposed |= SECRET in handed
        return printed
    return printed if values.secret_marks(printed) else printed + handed


def _follow_onwards(call: Call, words: str, read: str, hosts: list[str | None]) -> None:
    found = call.found
    if call.has_handed_on:
        return  # The program that it started has been followed.
    is_sent = any(not (is_loopback(host) or host in found.issuers) for host in hosts)
    # A program may use one value. What it would do with a whole file of them is anyone's guess.
    is_whole = SECRET in read or FILE_TEXT + SECRET in words or bool(found.issuers)
    is_traced = bool(hosts) and any(
        re.fullmatch(r"-\w*v\w*|--(verbose|trace).*", each) for each in call.argv
    )
    if is_sent or is_traced or (is_whole and not call.plain and not hosts):
        found.is_exposed = True


def _patterns(arguments: Arguments) -> list[str]:
    return arguments.values("-e", "--regexp") or arguments.operands[:1]


def _hides_values(call: Call, name: str | None, arguments: Arguments) -> bool:
    """Whether it prints only counts, names or plain settings of the `NAME=value` lines it reads."""
    if name in _SEARCHERS:
        patterns = _patterns(arguments)
        if arguments.has(*_TELLS_ONLY_WHETHER):
            return True
        if arguments.has(*_SHOWS_MORE) or any(each[1:].isdigit() for each, *_ in arguments.options):
            return False
        if arguments.has("-o", "--only-matching") and all(map(_ONLY_NAMES.fullmatch, patterns)):
            return call.found.secrets_are_named
        return secrets.finds_only_settings(patterns, list(call.found.secret_files))
    if name in _COUNTERS:
        return True
    if not call.found.secrets_are_named or call.has_written:
        return False
    if name == "cut":
        fields = arguments.value("-d"), arguments.value("-f")
        return fields == ("=", "1") and not arguments.has("--complement")
    if name in ("sed", "gsed"):
        scripts = arguments.values("-e", "--expression") or arguments.operands[:1]
        return len(scripts) == 1 and bool(_HIDES_VALUES.fullmatch(scripts[0][:200]))
    if name in ("awk", "gawk") and arguments.value("-F") == "=" and arguments.operands:
        return bool(_PRINTS_FIRST_FIELD.fullmatch(arguments.operands[0][:200]))
    return False


def printenv(call: Call, arguments: Arguments) -> None:
    found = call.found
    known = (call.environment.get(name) or found.variable(name) for name in arguments.operands)
    call.printed = "".join(each.replace(ANYTHING, FILE_TEXT) + "\n" for each in known)
    call.printed = call.printed or found.all_variables(call.environment.values())
