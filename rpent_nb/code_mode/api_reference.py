"""Describe the methods of `robo`, for the sandbox and for the prompt, from the tools' schemas."""

from collections.abc import Iterable, Mapping
from typing import Any

from rpent_nb.code_mode import pyrua_reference
from rpent_nb.config.options import Options
from rpent_nb.tools.definition import Tool

_TYPES = {"number": "float", "integer": "int", "string": "str", "boolean": "bool", "object": "dict"}
_FILE_TOOLS = ("read_text_file", "write_text_file", "list_dir")


def _type(field: Mapping[str, Any]) -> str:
    if "enum" in field:
        return f"Literal{field['enum']}"
    if field.get("type") == "array":
        return f"list[{_type(field.get('items', {}))}]"
    return _TYPES.get(field.get("type", ""), "Any")


def _default(value: object, field: Mapping[str, Any]) -> Any:
    """Return a parameter's default as a JSON value, which is all that the sandbox can receive."""
    return value if type(value) in (int, float, str) else field.get("default")


def _parameters(tool: Tool) -> list[dict[str, Any]]:
    fields = tool.schema.parameters["properties"]
    described = []
    for name, parameter in tool.signature.parameters.items():
        entry = {"name": name, "annotation": _type(fields[name])}
        if parameter.default is None:
            entry["annotation"] += " | None"
        if parameter.default is not parameter.empty:
            entry["default"] = _default(parameter.default, fields[name])
        described.append(entry)
    return described


def _format_parameter(parameter: Mapping[str, Any]) -> str:
    text = f"{parameter['name']}: {parameter['annotation']}"
    return f"{text} = {parameter['default']!r}" if "default" in parameter else text


def for_sandbox(tools: Iterable[Tool]) -> list[dict[str, Any]]:
    """Return each tool's name, parameters and docstring as JSON, for the sandbox's `robo`."""
    return [
        {
            "name": tool.name,
            "parameters": _parameters(tool),
            "doc": tool.method.doc,
            "is_user_defined": tool.is_user_defined,
        }
        for tool in tools
    ]


def for_run(tools: Mapping[str, Tool], options: Options) -> str:
    """Return the API reference of the `robo` that a run has, given its listed tools by name."""
    if options.pyrua_robot is None:
        return for_prompt(tools.values())
    has_files = options.memory_dir or options.guides or options.guides_dir
    others = [
        tool
        for name, tool in tools.items()
        if tool.is_user_defined or (has_files and name in _FILE_TOOLS)
    ]
    sections = [pyrua_reference.describe(tools, options)]
    if others:
        sections += ["Each of these returns a result whose `.data` is a dict:", for_prompt(others)]
    return "\n\n".join(sections)


def for_prompt(tools: Iterable[Tool]) -> str:
    """Return the reference of some tools: each method's signature, arguments and result keys."""
    sections = []
    first_with_keys: dict[str, str] = {}
    for tool in tools:
        signature = ", ".join(map(_format_parameter, _parameters(tool)))
        fields = tool.schema.parameters["properties"]
        keys = "; or else ".join(map(", ".join, tool.replies))
        lines = [
            tool.schema.description,
            *(f"{name}: {field['description']}" for name, field in fields.items()),
        ]
        if keys:
            first = first_with_keys.setdefault(keys, tool.name)
            lines.append(f"Keys of data: {keys if first == tool.name else f'as for {first}'}")
        sections.append("\n    ".join([f"robo.{tool.name}({signature})", *lines]))
    return "\n\n".join(sections)
