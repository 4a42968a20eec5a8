"""JSON Schemas for editors and CI, made from the same structs and keys that read a policy."""

from typing import Any

import msgspec

from gateseal.policy.conditions import INPUT_TYPES, KEYS
from gateseal.policy.formats.agentcontract import Contract
from gateseal.policy.syntax.tables import RULE_NAME, PolicyFile

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def policy_schema() -> dict[str, Any]:
    schema = _schema_of(PolicyFile)
    schema["properties"]["rules"]["propertyNames"] = {"pattern": RULE_NAME}
    member = {"$ref": "#/$defs/InputMember"}
    members = {"type": "object", "minProperties": 1, "additionalProperties": member}
    keys = {
        name: {"description": key.description}
        | _one_or_more({"enum": list(key.choices)} if key.choices else _of_types(key.types))
        for name, key in KEYS.items()
    }
    schema["$defs"] |= {
        "Conditions": _one_or_more({"$ref": "#/$defs/ConditionTable"}),
        "ConditionTable": {
            "description": "Conditions that must all hold.",
            "type": "object",
            "minProperties": 1,
            "properties": keys | {"input": {"description": "Members of the input.", **members}},
            "patternProperties": {r"^input\.": member},
            "additionalProperties": False,
        },
        "InputMember": {"anyOf": [*_one_or_more(_of_types(INPUT_TYPES))["anyOf"], members]},
    }
    return schema


def contract_schema() -> dict[str, Any]:
    return _schema_of(Contract)


def _schema_of(shape: type) -> dict[str, Any]:
    definitions = msgspec.json.schema(shape)["$defs"]
    root = definitions.pop(shape.__name__)
    return {"$schema": _DIALECT, **root, "$defs": definitions}


def _of_types(types: tuple[type, ...]) -> dict[str, Any]:
    return {"type": [_JSON_TYPES[each] for each in types]}


def _one_or_more(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema, "minItems": 1}]}
