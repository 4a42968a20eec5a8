"""Where the model is, for hosts that can use any provider."""

from collections.abc import Iterator, Mapping

from gateseal.hosts.base import Endpoint
from gateseal.patterns import lazy_pattern

_BY_KEY = {
    "ANTHROPIC_API_KEY": "https://api.anthropic.com",
    "OPENAI_API_KEY": "https://api.openai.com",
    "OPENROUTER_API_KEY": "https://openrouter.ai",
    "GEMINI_API_KEY": "https://generativelanguage.googleapis.com",
}
_ADDRESS = lazy_pattern(r"(?i)base_?url")


def endpoints_of(settings: object, environment: Mapping[str, str]) -> list[Endpoint]:
    """Each address that these settings give, and each well-known provider whose key is set."""
    known = [Endpoint(url, (key,)) for key, url in _BY_KEY.items() if environment.get(key)]
    return [*map(Endpoint, _addresses_in(settings, depth=4)), *known]


def _addresses_in(value: object, depth: int) -> Iterator[str]:
    members = value.items() if isinstance(value, dict) else ()
    for name, member in (("", each) for each in value) if isinstance(value, list) else members:
        if isinstance(member, str) and _ADDRESS.fullmatch(str(name)) and member.startswith("http"):
            yield member
        elif depth:
            yield from _addresses_in(member, depth - 1)
