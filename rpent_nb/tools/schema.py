"""The JSON schema that describes a tool to a model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolSchema:
    """A tool as it is described to a model.

    Attributes:
        name: The name by which the model calls the tool.
        description: What the tool does, from its docstring.
        parameters: The JSON schema of its arguments.
    """

    name: str
    description: str
    parameters: dict[str, Any]


def plain_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Simplify pydantic's schema of a tool's arguments, for both strict and local servers.

    Each argument's bounds and default are also appended to its description.
    """
    parameters: dict[str, Any] = _simplify(schema, schema.get("$defs", {}))
    for field in parameters["properties"].values():
        field["description"] = (
            f"{field.get('description') or ''} {_describe_constraints(field)}".strip()
        )
    return parameters


def _simplify(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Remove references, titles, nulls and tuples. A recursive type raises `RecursionError`."""
    if not isinstance(schema, dict):
        return schema
    field = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if reference := field.pop("$ref", None):
        return _simplify(definitions[reference.rpartition("/")[2]] | field, definitions)
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:  # Optional already means that it can be left out.
        del field["anyOf"]
        return _simplify(field | choices[0] | field, definitions)
    if field.get("default", ...) is None:
        del field["default"]
    if "const" in field:
        field["enum"] = [field.pop("const")]
    if parts := field.pop("prefixItems", None):
        field["items"] = parts[0] if parts.count(parts[0]) == len(parts) else {"anyOf": parts}
    for key in field.keys() & {"items", "additionalProperties"}:
        field[key] = _simplify(field[key], definitions)
    for key in field.keys() & {"anyOf", "oneOf"}:
        field[key] = [_simplify(choice, definitions) for choice in field[key]]
    if "properties" in field:
        field["properties"] = {k: _simplify(v, definitions) for k, v in field["properties"].items()}
    return field


def _describe_constraints(field: Mapping[str, Any]) -> str:
    """Describe a field's bounds and default in text, because Codex drops those keywords."""
    facts = []
    if "minimum" in field and "maximum" in field:
        facts.append(f"{field['minimum']:g} to {field['maximum']:g}")
    elif "minimum" in field:
        facts.append(f"at least {field['minimum']:g}")
    elif "maximum" in field:
        facts.append(f"at most {field['maximum']:g}")
    for key, word in (("exclusiveMinimum", "over"), ("exclusiveMaximum", "under")):
        if key in field:
            facts.append(f"{word} {field[key]:g}")
    if "maxItems" in field:
        exact = field.get("minItems") == field["maxItems"]
        facts.append(f"{'' if exact else 'up to '}{field['maxItems']} items")
    if "maxLength" in field:
        facts.append(f"up to {field['maxLength']} characters")
    if "default" in field:
        facts.append(f"default {json.dumps(field['default'])}")
    return f"({'; '.join(facts)})" if facts else ""
