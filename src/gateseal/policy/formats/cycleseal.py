"""cycleseal's policy files, which hold what a `[launch]` table does."""

from collections.abc import Mapping
from typing import Any

from gateseal.policy.settings import CyclesealPolicy, LaunchSettings
from gateseal.policy.syntax.document import Document
from gateseal.policy.syntax.structs import convert


def is_cycleseal(data: Mapping[str, Any]) -> bool:
    return "launch" not in data and not set(CyclesealPolicy.__struct_fields__).isdisjoint(data)


def translate(document: Document) -> dict[str, Any]:
    """Such a file speaks only of launches, so the calls made in a cycle get the usual preset."""
    # Go writes an empty list as null, and reads null as an empty list or, for a flag, as absent.
    data: dict[str, Any] = {
        name: [] if value is None else value
        for name, value in document.data.items()
        if (name, value) != ("require_explicit_mode", None)
    }
    convert(document if data == document.data else Document(document.name, data), LaunchSettings)
    return {"extends": "coding", "launch": data}
