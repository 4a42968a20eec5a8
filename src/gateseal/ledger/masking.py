"""Known shapes of secret, taken out of text before it is sealed.

Every pattern starts at a literal, and repeats only within a bound or without backtracking, so the
time taken is linear. A value that the shell would expand is left alone: masking `$(...)` would
let an agent hide a command from the ledger by calling it a password.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

MASK = "[masked]"

_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|[_-](?:pwd|pass|auth|pat)"
    r"|(?:api|access|private|secret|signing|encryption|account|master|license)[_-]?key"
    r"|(?-i:_KEY|\bPASS))(?:[_-]?(?:key|value|base|\d{1,2}))?"
)
_PLAIN = r"(?:[^\s'\"`$;&|<>(){}\[\]\\]|\$(?![({])|\\[^\sn'\"])"
_WORD = rf"(?>{_PLAIN})++"
# The quote after `token=` may close a string, and then what follows it is more commands.
_NO_COMMAND = r"(?![^'\"\n;&|]{0,256}+[;&|][^'\"\n]{0,256}?(?:[\s<>]|\$\{?IFS|\{\w*+,))"
_VALUE = (
    rf"(?:\$?'{_NO_COMMAND}(?P<single>[^'\n]{{1,4096}}+)'"
    rf"|\\{{0,3}}\"(?!\$){_NO_COMMAND}"
    r"(?P<double>(?>(?:[^\"\n`$\\]|\$(?!\()|\\++(?!\")){1,4096}))\\{0,3}\""
    rf"|(?![$=])(?P<bare>{_WORD}))"
)
_GAP = r"(?>(?: |\\\n){1,64})"
_SAME_COMMAND = r"(?:[^\n|;&]|(?<=\\)\n){0,256}?\s"
_PEM_PIECE = (
    r"\s|\\++[nr]|(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]{0,100}+"
    r"|[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=.]++(?=[\r\n\\'\"]|\Z| ?-----END)"
)
_TOKENS = {
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": r"(?:gh[pousr]|github_pat)_\w{20,}",
    "glpat- glrt- gldt-": r"gl(?:pat|rt|dt)-[\w.-]{20,}",
    "sk-": r"sk-[\w-]{20,}",
    "k_live_ k_test_ whsec_": r"(?:[sr]k_live|[sr]k_test|whsec)_\w{10,}",
    "xox xapp-": r"(?:xox[abeprs]|xapp)-[\w-]{10,}",
    "akia asia": r"A[KS]IA[A-Z0-9]{16}",
    "aiza ya29.": r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}",
    "npm_ hf_": r"(?:npm|hf)_[A-Za-z0-9]{30,}",
    "pypi-": r"pypi-[\w-]{40,}",
    "dop_v1_ dckr_pat_ hvs. atatt": r"(?:dop_v1_|dckr_pat_|hvs\.|ATATT)[\w=-]{20,}",
    "sg.": r"SG\.[\w-]{16,}+\.[\w-]{16,}",
    "age-secret-key": r"AGE-SECRET-KEY-1\w{40,}",
    "eyj": r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
}
_NAME_HINTS = "pass secret token credential key pwd auth _pat -pat"
# Each shape with the words, in lower case, that a text must hold to be worth searching for it.
_SHAPES = (
    (
        "-----begin",
        rf"-----BEGIN [A-Z0-9 ]{{0,40}}PRIVATE KEY(?: BLOCK)?-----(?P<body>(?>{_PEM_PIECE})++)",
    ),
    *((hints, rf"(?<![\w-])(?P<token>{shape})") for hints, shape in _TOKENS.items()),
    ("://", r"://[^\s/:@]{0,256}+:(?!\$|\d++/)(?P<password>[^\s'\"`(;|]{1,256})@"),
    ("://", r"://(?P<user>[\w-]{20,1024}+)@"),
    ("hooks", r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<path>[\w/-]++)"),
    ("webhook", r"\"webhook\": ?\"https?://[^/\"]{1,256}+/(?P<path>[^\"]++)"),
    (
        "key= sig= code= auth= signature=",
        rf"(?i)[?&](?:key|sig|code|auth|(?:x-amz-|x-goog-)?signature)=(?!\$)(?P<query>{_WORD})",
    ),
    (
        "authorization",
        rf"(?i)authorization\\*+['\"]?: ?\\*+['\"]?(?>[a-z]{{3,12}} |)(?!\$)(?P<value>{_WORD})",
    ),
    ("cookie", rf"(?i)cookie: ?(?P<header>{_WORD}(?:; ?[\w.-]{{1,256}}+=(?:{_WORD})?)*)"),
    ("bearer", r"(?i)bearer (?P<token>[\w.~+/=-]{12,}+)"),
    (_NAME_HINTS, rf"(?i){_SECRET_WORD}\\{{0,3}}['\"]? {{0,4}}[=:] {{0,4}}{_VALUE}"),
    (
        _NAME_HINTS,
        rf"(?i)(?<![\w-])(?:--|aws_)[a-z_-]{{0,30}}?{_SECRET_WORD}{_GAP}(?!-){_VALUE}",
    ),
    ("password identified", rf"(?i)(?:password|identified by) (?='){_VALUE}"),
    ("_authtoken pass:", rf"(?:_authToken |\bpass:){_VALUE}"),
    ("-stdin", rf"echo (?:-n )?{_VALUE} ?\|[^\n|;&]{{0,256}}?--(?:password|token)-stdin"),
    ("curl", rf"curl\b{_SAME_COMMAND}(?:-u ?|--user[ =])['\"]?[^\s:]{{0,128}}+:{_VALUE}"),
    ("mysql mariadb", rf"(?:mysql\w{{0,8}}|mariadb)\b{_SAME_COMMAND}-p{_VALUE}"),
    ("sshpass login", rf"(?:sshpass|login)\b{_SAME_COMMAND}-p ?{_VALUE}"),
    ("redis-cli", rf"redis-cli\b{_SAME_COMMAND}-a {_VALUE}"),
)
_HINTS = tuple({hint for hints, _ in _SHAPES for hint in hints.split()})
_LONGEST_REMEMBERED = 200
_TELLING_END = 64
"""Only the end of a name says whether it is a secret's."""


def mask(text: str) -> str:
    # Names, folders and commands recur from one action to the next.
    return _mask_short(text) if len(text) <= _LONGEST_REMEMBERED else _mask(text)


def secrets_in(text: str) -> set[str]:
    return {text[start:end] for start, end in _secret_spans(text)}


def _secret_spans(text: str) -> list[tuple[int, int]]:
    found = set(filter(text.lower().__contains__, _HINTS))
    if not found:
        return []
    return sorted(
        match.span(match.lastgroup or 0)
        for hints, shape in _SHAPES
        if not found.isdisjoint(hints.split())
        for match in re.finditer(shape, text)
    )


def _mask(text: str) -> str:
    pieces, position = [], 0
    for start, end in _secret_spans(text):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


_mask_short = functools.lru_cache(maxsize=1024)(_mask)


def mask_value(value: Any) -> Any:
    """Mask every string in a JSON value, and whatever is stored under a secret's name."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict | Mapping):
        return _mask_members(value)
    if isinstance(value, list | tuple):
        return [
            _hidden(member) if _is_secret_flag(before) else mask_value(member)
            for before, member in zip([None, *value], value, strict=False)
        ]
    return value


def _mask_members(members: Mapping[str, Any]) -> dict[str, Any]:
    # Headers and variables are often listed as {"name": ..., "value": ...}.
    label = members.get("name", members.get("key"))
    masked: dict[str, Any] = {}
    renamed = 0
    for name in sorted(members):
        member, shown = members[name], mask(name)
        if shown != name:
            renamed += 1
            shown = f"{shown} {renamed}"  # or two such names would become one
        meaning = label if name == "value" and isinstance(label, str) else name
        is_secret = _names_a_secret(meaning[-_TELLING_END:]) and not _is_count(name, member)
        masked[shown] = _hidden(member) if is_secret else mask_value(member)
    return masked


def is_secret_variable(name: str, value: str) -> bool:
    """By its name, or by the shape of its value."""
    is_harmless = name.startswith("GIT_CONFIG_KEY_") or (
        name.endswith("TOKENS") and value.isdigit()
    )
    return (_names_a_secret(name[-_TELLING_END:]) and not is_harmless) or mask(value) != value


def _is_count(name: str, value: object) -> bool:
    return name.lower().endswith("tokens") and not isinstance(value, str | list)


def _hidden(value: object) -> object:
    return value if value is None or isinstance(value, bool) else MASK


@functools.lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    if not any(hint in name.lower() for hint in (*_NAME_HINTS.split(), "cookie")):
        return False
    return bool(re.search(rf"(?i)(?:{_SECRET_WORD}|authorization|cookie|^pass|^auth)s?\Z", name))


def _is_secret_flag(value: object) -> bool:
    if not isinstance(value, str) or not value.startswith("--") or value.endswith("tokens"):
        return False
    return _names_a_secret(value[-_TELLING_END:])
