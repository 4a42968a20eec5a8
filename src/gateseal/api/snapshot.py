"""A Python value as JSON data, copied so that it cannot change while it is being judged."""

import dataclasses
import enum
import math
import os
from collections.abc import Mapping, Set
from typing import Any

import msgspec

from gateseal.errors import InputError
from gateseal.strictjson import MAX_DEPTH, SpeltNumber


def snapshot(value: object, depth: int = 0) -> Any:
    if type(value) is str:
        return _text(value)
    if depth > MAX_DEPTH:
        raise InputError(
            f"The input is nested more than {MAX_DEPTH} levels deep, or is circular. "
            "Leave that value out, as `@gate.guard(omit=NAME)` does."
        )
    if isinstance(value, enum.Enum):
        return snapshot(value.value, depth + 1)
    if isinstance(value, str):
        return _text(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, dict | Mapping):
        members = {_text(str(name)): snapshot(each, depth + 1) for name, each in value.items()}
        if len(members) != len(value):
            raise InputError("The input has two keys that are the same as text. Rename one.")
        return members
    if isinstance(value, list | tuple):
        return [snapshot(each, depth + 1) for each in value]
    return snapshot(_plainer(value), depth + 1)


def _text(value: str) -> str:
    try:
        return value if type(value) is str and value.isascii() else str.encode(value).decode()
    except UnicodeEncodeError:
        raise InputError("The input holds text that is not valid Unicode.") from None


def _number(value: float) -> float | str:
    if isinstance(value, SpeltNumber):
        return value
    return float(value) if math.isfinite(value) else str(value)


def _plainer(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"hex": value.hex()}
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(dump := getattr(value, "model_dump", None)) and not isinstance(value, type):
        return dump()  # pydantic
    try:
        return msgspec.to_builtins(value)  # dates, decimals, UUIDs, attrs classes
    except (TypeError, ValueError):
        return repr(value)
