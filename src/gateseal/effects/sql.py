"""Whether a database query destroys anything."""

import re

from gateseal.effects.values import Unknowable
from gateseal.patterns import lazy_pattern

MOST_CHARACTERS = 256 * 1024

_TEXT_OR_COMMENT = lazy_pattern(
    r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*(?!!).*?(?:\*/|\Z)""", re.DOTALL
)
# These count only where a statement can begin: `ON DELETE`, and the function TRUNCATE(), do not.
_STATEMENT = lazy_pattern(
    r"""(?:[;()\n]|\$\$|/\*!\d*|(?:begin|then|analyze|loop)\s)[ \t]*+
        (?: (drop)\s++\w
          | (truncate)\s++[^\s(]
          | (delete)\s++(?:\w++\s++)?from
          | (update)(?:\s++[\w.]++){1,4}?\s++set\s
          | (grant|revoke)\s
          | (shutdown|flushall|flushdb)\b
          | (alter)\s++(?:user|role|system|table[^;]{0,200}?\s(?:drop|disable))\s )""",
    re.VERBOSE,
)
_METHOD = lazy_pattern(
    r"\.(drop\w*+|delete(?:many|one|(?=\(\)))|remove|updatemany|delete_all|destroy_all)\s*+(?:\(|$)"
)
_PHRASES = ("detach delete", "to program", "from program")
_READING = lazy_pattern(r"\s*+(select|show|explain|desc|pragma|with|\\[dlx]|\.(?!import|read)\w|$)")


def destruction_in(query: str) -> str | None:
    """The word that destroys data, in SQL or in the languages of MongoDB, Redis and Neo4j."""
    code = _code_of(query)
    if match := _STATEMENT.search(";" + code) or _METHOD.search(code):
        return match[match.lastindex or 0].upper()
    return next((phrase.upper() for phrase in _PHRASES if phrase in code), None)


def only_reads(query: str) -> bool:
    code = _code_of(query)
    return all(map(_READING.match, set(code.split(";")))) and not re.search(r"\binto\b", code)


def _code_of(query: str) -> str:
    if len(query) > MOST_CHARACTERS:
        raise Unknowable("the query is too long to follow")
    return _TEXT_OR_COMMENT.sub(lambda match: "x" if match[0][0] in "'\"`" else " ", query).lower()
