"""Known shapes of secret, and where they are in a text.

Every pattern starts at a literal, and repeats only within a bound or without backtracking, so the
time taken is linear. A value that the shell would expand is left alone: masking `$(...)` would
let an agent hide a command from the ledger by calling it a password.
"""

import re

Span = tuple[int, int]

SECRET_WORD = (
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
NAME_HINTS = "pass secret token credential key pwd auth _pat -pat"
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
    (NAME_HINTS, rf"(?i){SECRET_WORD}\\{{0,3}}['\"]? {{0,4}}[=:] {{0,4}}{_VALUE}"),
    (
        NAME_HINTS,
        rf"(?i)(?<![\w-])(?:--|aws_)[a-z_-]{{0,30}}?{SECRET_WORD}{_GAP}(?!-){_VALUE}",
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

# The shapes above also decide rulings, and the masked form of older tickets. These only mask.
_RANDOM = r"(?=[A-Za-z_.:+/=~-]{0,64}+\d)[\w.:+/=~-]{12,}+"
_PREFIXES = (
    "shpat_ shpca_ shppa_ shpss_ glptt- glcbt- glft- glimt- glagent- gloas- glsoat- glffct- glsa_ "
    "glc_ doo_v1_ dor_v1_ dp.pt. pscale_ pul- pmak- lin_api_ rubygems_ sntrys_ sntryu_ xkeysib- "
    "sq0atp- sq0csp- pplx- hvb. nrak- fo1_ ops_eyj tskey- gsk_ xai- sbp_ api_org_"
)
_LOOSE_SHAPES = (
    (
        _PREFIXES,
        rf"(?i)(?<![\w-])(?P<token>(?:{_PREFIXES.translate({32: '|', 46: '[.]'})}){_RANDOM})",
    ),
    ("://", r"://[^\s/:@]{0,256}+:(?!\$|\d++/)(?P<password>(?:[\w!#%*+,.:?^~-]\(?){1,256})@"),
    # Assignments in other languages, a call's second argument, and an XML element.
    (
        NAME_HINTS,
        rf"(?i){SECRET_WORD}(?:['\"]? {{0,4}}(?::{{1,3}}=|[.?]=|=>|string =) {{0,4}}['\"]?"
        rf"|['\"], ?['\"]|>\s{{0,16}}+(?=[^\s<]{{1,4096}}+\s{{0,16}}+</))(?P<value>{_RANDOM})",
    ),
)
_LOOSE_HINTS = tuple({hint for hints, _ in _LOOSE_SHAPES for hint in hints.split()})


def secrets_in(text: str) -> set[str]:
    return {text[start:end] for start, end in secret_spans(text)}


def secret_spans(text: str) -> list[Span]:
    return _spans(text, _SHAPES, _HINTS)


def loose_spans(text: str) -> list[Span]:
    return _spans(text, _LOOSE_SHAPES, _LOOSE_HINTS)


def _spans(text: str, shapes: tuple[tuple[str, str], ...], every: tuple[str, ...]) -> list[Span]:
    found = set(filter(text.lower().__contains__, every))
    if not found:
        return []
    return sorted(
        match.span(match.lastgroup or 0)
        for hints, shape in shapes
        if not found.isdisjoint(hints.split())
        for match in re.finditer(shape, text)
    )
