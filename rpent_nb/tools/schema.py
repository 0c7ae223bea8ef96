"""A tool as a model is told of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolSchema:
    """`parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


def plain_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Pydantic's schema of some arguments, in the form that strict and local servers both take."""
    parameters: dict[str, Any] = _plain(schema, schema.get("$defs", {}))
    for field in parameters["properties"].values():
        field["description"] = f"{field.get('description') or ''} {_in_words(field)}".strip()
    return parameters


def _plain(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """With no references, titles, nulls or tuples. A type that holds itself never ends."""
    if not isinstance(schema, dict):
        return schema
    field = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if reference := field.pop("$ref", None):
        return _plain(definitions[reference.rpartition("/")[2]] | field, definitions)
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:  # Optional already means that it can be left out.
        del field["anyOf"]
        return _plain(field | choices[0] | field, definitions)
    if field.get("default", ...) is None:
        del field["default"]
    if "const" in field:
        field["enum"] = [field.pop("const")]
    if parts := field.pop("prefixItems", None):
        field["items"] = parts[0] if parts.count(parts[0]) == len(parts) else {"anyOf": parts}
    for key in field.keys() & {"items", "additionalProperties"}:
        field[key] = _plain(field[key], definitions)
    for key in field.keys() & {"anyOf", "oneOf"}:
        field[key] = [_plain(choice, definitions) for choice in field[key]]
    if "properties" in field:
        field["properties"] = {k: _plain(v, definitions) for k, v in field["properties"].items()}
    return field


def _in_words(field: Mapping[str, Any]) -> str:
    """A field's bounds and default. Codex drops those keywords, and its model must know as much."""
    facts = []
    if "minimum" in field and "maximum" in field:
        facts.append(f"{field['minimum']:g} to {field['maximum']:g}")
    elif "minimum" in field:
        facts.append(f"at least {field['minimum']:g}")
    elif "maximum" in field:
        facts.append(f"at most {field['maximum']:g}")
    for key, word in (("exclusiveMinimum", "over"), ("exclusiveMaximum", "under")):
        facts += [f"{word} {field[key]:g}"] if key in field else []
    if "maxItems" in field:
        exact = field.get("minItems") == field["maxItems"]
        facts.append(f"{'' if exact else 'up to '}{field['maxItems']} items")
    if "maxLength" in field:
        facts.append(f"up to {field['maxLength']} characters")
    if "default" in field:
        facts.append(f"default {json.dumps(field['default'])}")
    return f"({'; '.join(facts)})" if facts else ""
