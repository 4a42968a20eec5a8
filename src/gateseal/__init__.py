"""A gate for AI agents: harmless actions pass, risky ones wait for a person, all are sealed.

The names in `__all__` are public, and so are those of the modules in `adapters.frameworks`.
Every other module is internal.
"""

from typing import TYPE_CHECKING

from gateseal.errors import GatesealError, PolicyError

if TYPE_CHECKING:
    from gateseal.api import Denied, Effect, Gate, Held, Permit, Reason, Ruling

__all__ = [
    "Denied",
    "Effect",
    "Gate",
    "GatesealError",
    "Held",
    "Permit",
    "PolicyError",
    "Reason",
    "Ruling",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that a command pays only for the parts that it needs.
    if name not in __all__:
        raise AttributeError(f"module 'gateseal' has no attribute {name!r}")
    import gateseal.api

    return getattr(gateseal.api, name)
