"""`robo` as code sees it, made from the tools' declarations."""

from collections.abc import Iterable, Mapping
from typing import Any

from rpent_nb.tools.definition import Tool

_TYPES = {"number": "float", "integer": "int", "string": "str", "boolean": "bool", "object": "dict"}


def _type(field: Mapping[str, Any]) -> str:
    if "enum" in field:
        return f"Literal{field['enum']}"
    if field.get("type") == "array":
        return f"list[{_type(field.get('items', {}))}]"
    return _TYPES.get(field.get("type", ""), "Any")


def _default(value: object, field: Mapping[str, Any]) -> Any:
    """As JSON, which the sandbox takes."""
    return value if type(value) in (int, float, str) else field.get("default")


def _parameters(tool: Tool) -> list[dict[str, Any]]:
    fields = tool.schema.parameters["properties"]
    return [
        {"name": name, "annotation": _type(fields[name]) + " | None" * (one.default is None)}
        | ({} if one.default is one.empty else {"default": _default(one.default, fields[name])})
        for name, one in tool.signature.parameters.items()
    ]


def for_sandbox(tools: Iterable[Tool]) -> list[dict[str, Any]]:
    """What the sandbox makes its `robo` from."""
    return [
        {"name": tool.name, "parameters": _parameters(tool), "doc": tool.method.doc}
        for tool in tools
    ]


def for_prompt(tools: Iterable[Tool]) -> str:
    """Each method's signature, its arguments, and the keys of its result's `data`."""
    sections = []
    for tool in tools:
        spelt = (
            "{name}: {annotation}".format(**one)
            + (f" = {one['default']!r}" if "default" in one else "")
            for one in _parameters(tool)
        )
        fields = tool.schema.parameters["properties"]
        keys = "; or else ".join(map(", ".join, tool.replies))
        lines = [
            tool.schema.description,
            *(f"{name}: {field['description']}" for name, field in fields.items()),
            *([f"Keys of data: {keys}"] if keys else []),
        ]
        sections.append("\n    ".join([f"robo.{tool.name}({', '.join(spelt)})", *lines]))
    return "\n\n".join(sections)
