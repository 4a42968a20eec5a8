"""Turning parsed data into a struct, with every mistake explained to the policy's author."""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from gateseal.policy.conditions import KEYS
from gateseal.policy.model import Place
from gateseal.policy.syntax.document import Document
from gateseal.policy.syntax.problems import nearest, quoted

T = TypeVar("T")

_WRONG = object()
"""Stands in for a value that has been reported."""


def convert(document: Document, shape: type[T]) -> T:
    """The document as this struct. Nothing is coerced, and an unknown key is an error."""
    converted = salvage(document, shape)
    document.raise_problems()
    return converted


def salvage(document: Document, shape: type[T]) -> T:
    """Report each mistake and leave its member out, so that the rest can still be checked.

    The caller must raise the document's problems before it uses the result for anything else.
    """
    # msgspec stops at the first mistake, and does not name the key of a table of rules.
    with suppress(msgspec.ValidationError):
        return msgspec.convert(document.data, shape)
    rest = _sift(document, (), document.data, msgspec.inspect.type_info(shape))
    try:
        return msgspec.convert(rest, shape)
    except msgspec.ValidationError as error:
        if rest is not _WRONG:
            document.report((), str(error))
        raise document.failure() from None


def _sift(document: Document, place: Place, value: Any, shape: Any) -> Any:
    """The value less its wrong members, or `_WRONG` if it cannot do without them."""
    kinds = msgspec.inspect
    if isinstance(shape, kinds.Metadata):
        extra = shape.extra or {}
        must = extra.get("must")  # words for a pattern that is too long to read
        if must and _is_instance(value, shape) and _broken_bound(value, shape.type):
            named = "this value" if extra.get("is_secret") else quoted(value)
            document.report(place, f"{named} will not do", f"It must {must}.")
            return _WRONG
        return _sift(document, place, value, shape.type)
    if isinstance(shape, kinds.UnionType):
        fitting = [each for each in shape.types if _is_instance(value, each)]
        return _sift(document, place, value, (fitting or shape.types)[0])
    if isinstance(shape, kinds.LiteralType) and value not in shape.values:
        advice = nearest(value, map(str, shape.values))
        document.report(place, f"{quoted(value)} is not a choice here", advice)
    elif not _is_instance(value, shape):
        report_type(document, place, value, _expected(shape)[1])
    elif bound := _broken_bound(value, shape):
        document.report(place, f"{quoted(value)} will not do", f"It must {bound}.")
    elif isinstance(shape, kinds.StructType):
        return _sift_table(
            document, place, value, {each.encode_name: each for each in shape.fields}
        )
    elif isinstance(shape, kinds.DictType):
        members = (
            (key, _sift(document, (*place, str(key)), member, shape.value_type))
            for key, member in value.items()
        )
        return {key: member for key, member in members if member is not _WRONG}
    elif isinstance(shape, kinds.VarTupleType):
        items = [
            _sift(document, (*place, index), item, shape.item_type)
            for index, item in enumerate(value)
        ]
        return _WRONG if _WRONG in items else items  # dropping one would renumber the others
    else:
        return value
    return _WRONG


def _sift_table(document: Document, place: Place, table: Any, fields: dict[str, Any]) -> Any:
    rest = {}
    for key, member in table.items():
        if key not in fields:
            advice = _advice(key, place, fields)
            document.report((*place, str(key)), f"unknown key {quoted(key)}", advice)
        elif (sifted := _sift(document, (*place, key), member, fields[key].type)) is not _WRONG:
            rest[key] = sifted
    required = [key for key, field in fields.items() if field.required]
    for key in required:
        if key not in table:
            document.report(place, f"{quoted(key)} is missing", "Add it.")
    return rest if all(key in rest for key in required) else _WRONG


def _advice(key: object, place: Place, fields: dict[str, Any]) -> str:
    if "when" in fields and (key in KEYS or key == "input"):
        return f"A condition goes inside `when` or `unless`: when = {{ {key} = ... }}."
    if place and key in ("extends", "default"):
        return "Move it above the first [table]."
    return nearest(key, fields)


def report_type(document: Document, place: Place, value: object, expected: str) -> None:
    found = next(
        (name for kind, name in _VALUE_NAMES if isinstance(value, kind)),
        f"a {type(value).__name__}",
    )
    if expected == "an array" and isinstance(value, str):
        suggestion = f"Write [{quoted(value)}]."
    elif isinstance(value, str) and expected in ("true or false", "a whole number"):
        suggestion = f"Write {expected}, without quotes."
    else:
        suggestion = f"Write {expected} here."
    document.report(place, f"expected {expected}, found {found}", suggestion)


_VALUE_NAMES: tuple[tuple[Any, str], ...] = (
    (bool, "true or false"),
    (str, "a string"),
    (int, "a number"),
    (float, "a number with a decimal point"),
    (list | tuple, "an array"),
    (dict, "a table"),
    (type(None), "null"),
)


def _expected(shape: Any) -> tuple[Any, str]:
    kinds = msgspec.inspect
    while isinstance(shape, kinds.Metadata):
        shape = shape.type
    known: dict[type, tuple[Any, str]] = {
        kinds.StrType: (str, "a string"),
        kinds.LiteralType: (str, "a string"),
        kinds.IntType: (int, "a whole number"),
        kinds.FloatType: (int | float, "a number"),
        kinds.BoolType: (bool, "true or false"),
        kinds.NoneType: (type(None), "null"),
        kinds.VarTupleType: (list | tuple, "an array"),
        kinds.DictType: (dict, "a table"),
        kinds.StructType: (dict, "a table"),
    }
    return known.get(type(shape), (object, "a value"))


def _is_instance(value: object, shape: Any) -> bool:
    kind, _ = _expected(shape)
    return isinstance(value, kind) and (kind in (bool, object) or not isinstance(value, bool))


def _broken_bound(value: Any, shape: Any) -> str | None:
    if getattr(shape, "ge", None) is not None and value < shape.ge:
        return f"be at least {shape.ge}"
    if getattr(shape, "le", None) is not None and value > shape.le:
        return f"be at most {shape.le}"
    if getattr(shape, "min_length", None) and len(value) < shape.min_length:
        return f"be at least {shape.min_length} long"
    if getattr(shape, "max_length", None) and len(value) > shape.max_length:
        return f"be at most {shape.max_length} long"
    if getattr(shape, "pattern", None) and not re.search(shape.pattern, value):
        return f"match {shape.pattern}"
    return None
