"""What counts as a secret: by a variable's name, by a file's name, or by what a file holds."""

import os
import re
import stat
from functools import lru_cache

from gateseal.effects import repository
from gateseal.effects.values import word_set
from gateseal.patterns import lazy_pattern

_LARGEST_SEARCHED = 64 * 1024

_ENV_FILE = lazy_pattern(r"(?:^|/)(?:\.env(?:[._-][^/]*)?|[^/]*\.env|\.envrc|\.dev\.vars[^/]*)$")
_TEMPLATE = lazy_pattern(r"example|sample|template|tmpl|tpl|dist|defaults|schema|\.d\.ts")
_SECRET_NAME = lazy_pattern(
    r"(?:^|_)(?:SECRETS?|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|JWT)(?:_\w+)?$"
    r"|_(?:KEY|PASS|PAT|PWD)$|PASSWORD$"
)
_SETTINGS = word_set(
    """HOST HOSTNAME PORT MODEL ENDPOINT PROVIDER LEVEL ENV ENVIRONMENT MODE DEBUG CORS ORIGIN
    ORIGINS REGION NAME VERSION TARGET DIR PATH FILE HOME GATEWAY ROUTING DOMAIN TIMEOUT ENABLED
    BUCKET LOCALE LANG TZ USER USERNAME ID URL URI API TTL EXPIRY LIMIT COUNT SIZE PROFILE"""
)
# An address of these kinds has a password in it.
_SIGNED_IN = lazy_pattern(r"(?:DATABASE|DB|POSTGRES|PG|MYSQL|MONGO|REDIS|AMQP|HOOK|RPC)\w*UR[LI]$")
_NOT_PRIVATE = lazy_pattern(r"PUBLIC|PUBLISHABLE|(?:CACHE|SORT|PRIMARY|ISSUE|OBJECT|S3)_KEY$")
_CODE_OR_PROSE = lazy_pattern(
    r"\.(?:[cm]?[jt]sx?|pyi?|rb|go|rs|java|kt|[ch](?:pp)?|cs|php|md|rst|html|css|map|pyc|so)$"
)
_PUBLISHED = lazy_pattern(r"/(?:node_modules|site-packages|dist-packages)/")
_MADE_UP = lazy_pattern(
    r"(?i)example|sample|your|dummy|fake|change.?me|placeholder|redacted|\.\.\.|[\s<{$%*(]"
    r"|(.)\1{5}|xxxx|123456"
)
_IDENTIFIER = lazy_pattern(r"[A-Za-z_.:/-]+\d{0,3}[A-Za-z_.:/-]*,?|[\^~]?\d+\.\d+[\w.-]*")


def is_env_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_named_so = (".env" in name or ".dev." in name) and _ENV_FILE.search(name)
    return bool(is_named_so) and not _TEMPLATE.search(name)


def is_secret_name(variable: str) -> bool:
    """As in `STRIPE_SECRET_KEY`, and unlike `TOKEN_FILE` or a script's own `$key`."""
    is_named_so = _SECRET_NAME.search(variable) and not _NOT_PRIVATE.search(variable)
    return bool(is_named_so) and variable.rpartition("_")[2] not in _SETTINGS


def is_setting_name(variable: str) -> bool:
    """Whether it is plainly no secret, even in a file of secrets: `PORT`, `LOG_LEVEL`."""
    name = variable.upper()
    is_vague = name in ("API", "URL", "URI", "ID")
    return name.rpartition("_")[2] in _SETTINGS and not (is_vague or _SIGNED_IN.search(name))


def names_sought(pattern: str) -> list[str]:
    """The words that a search looks for, or none if it is more than a choice of words."""
    plain = re.sub(r"\\b|[\^$()=]|\\(?=[|()])|(?<![^^])export ", "", pattern[:1000])
    return plain.split("|") if re.fullmatch(r"\w+(\|\w+)*", plain) and pattern[1000:] == "" else []


def finds_only_settings(patterns: list[str], paths: list[str]) -> bool:
    """Whether a search of files of secrets would show none, by its words and by their lines."""
    sought = [names_sought(pattern) for pattern in patterns]
    names = [name.lower() for each in sought for name in each]
    if not (sought and all(sought) and all(map(is_setting_name, names))):
        return False
    lines = (line for path in paths for line in repository.small_file(path).splitlines())
    return not any(
        is_secret_name(line.partition("=")[0].strip()) or _holds_secret(line, is_code=False)
        for line in lines
        if any(name in line.lower() for name in names)
    )


def size_if_small(path: str) -> int:
    """0 for anything but a regular file that is small enough to search."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_SEARCHED
    return status.st_size if is_small else 0


def file_holds_secret(path: str) -> bool:
    is_code = bool(_CODE_OR_PROSE.search(path))
    if is_code and _PUBLISHED.search(path):
        return False  # Anybody can download it, and the keys in it are examples.
    return _holds_secret(repository.small_file(path), is_code=is_code)


@lru_cache(maxsize=32)
def _holds_secret(text: str, *, is_code: bool) -> bool:
    """The masker hides whatever might be a secret. Asking a person takes a likelier one."""
    from gateseal.secret_shapes import secrets_in

    if "\0" in text:
        return False
    for secret in secrets_in(text):
        if "PRIVATE KEY-" in text and re.search(r"[A-Za-z0-9+/]{60}", secret):
            return True
        is_random = len(secret) >= (20 if is_code else 8) and not _IDENTIFIER.fullmatch(secret)
        if is_code and not re.fullmatch(r"[\w+/=.~-]+", secret):
            continue
        if is_random and not _MADE_UP.search(secret) and re.search(r"\d", secret):
            return True
    return False
