"""`robo` as code sees it, made from the tools' declarations."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_type_hints

from rpent_nb.tools import Tool

_TYPES = {"number": "float", "integer": "int", "string": "str", "boolean": "bool"}


def _type(field: Mapping[str, Any]) -> str:
    if "enum" in field:
        return f"Literal{field['enum']}"
    if field.get("type") == "array":
        return f"list[{_type(field['items'])}]"
    return _TYPES.get(field.get("type", ""), "Any")


def _parameters(tool: Tool) -> list[dict[str, Any]]:
    fields = tool.schema.parameters["properties"]
    return [
        {"name": name, "annotation": _type(fields[name]) + " | None" * (one.default is None)}
        | ({} if one.default is one.empty else {"default": one.default})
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
        returned = get_type_hints(tool.function)["return"]
        keys = (", ".join(reply.model_fields) for reply in get_args(returned) or [returned])
        lines = [
            tool.schema.description,
            *(f"{name}: {field['description']}" for name, field in fields.items()),
            f"Keys of data: {'; or else '.join(keys)}",
        ]
        sections.append("\n    ".join([f"robo.{tool.name}({', '.join(spelt)})", *lines]))
    return "\n\n".join(sections)
