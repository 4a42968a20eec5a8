"""What a name says that a thing does: a subcommand, a method, an endpoint or a task."""

import re

from gateseal.effects.values import word_set
from gateseal.patterns import lazy_pattern

DESTROYING = word_set(
    """delete del destroy purge remove rm drop wipe erase prune forget terminate truncate nuke
    teardown deprovision decommission undeploy unregister deregister revoke expunge obliterate
    flushall flushdb"""
)

_WORD = lazy_pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RELEASING = word_set("release deploy publish ship")
_ONLY_PREPARING = word_set(
    """check dry dryrun notes test lint build preview status verify validate plan diff help list
    local changelog logs log config docs debug"""
)


def words_in(name: str) -> list[str]:
    """`deleteIndex`, `delete_index` and `index:delete` are each two words."""
    return [word.lower() for word in _WORD.findall(name[:200])]


def destroys(name: str) -> bool:
    """A verb comes first or last: `volumeDelete` destroys, and `deletedItems` does not."""
    words = words_in(name)
    is_harmless = not {"get", "list", "is", "can", "undo", "cancel", "no"}.isdisjoint(words[:1])
    return not DESTROYING.isdisjoint(words[:1] + words[-1:]) and not is_harmless


def is_named_like_a_release(name: str) -> bool:
    words = words_in(name)
    return not _RELEASING.isdisjoint(words[:1] + words[-1:]) and _ONLY_PREPARING.isdisjoint(words)


def destroying_mutation(text: str) -> str | None:
    """The field of a GraphQL mutation that destroys something."""
    _, keyword, rest = text.partition("mutation")
    fields = re.findall(r"(?<!\w)(\w+)\s*+[({]", rest.partition("{")[2]) if keyword else []
    return next(filter(destroys, fields), None)
