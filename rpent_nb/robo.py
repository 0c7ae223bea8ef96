"""The tools as methods, with completion and help."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb.errors import ToolError, unknown
from rpent_nb.tool_result import ToolResult
from rpent_nb.tools import Tool


class NoSuchTool(ToolError, AttributeError):  # noqa: N818
    """`robo` has no such method."""


def _method(tool: Tool, call: Callable[..., ToolResult]) -> Callable[..., ToolResult]:
    names = list(tool.signature.parameters)

    def method(*values: Any, **keywords: Any) -> ToolResult:
        positional = dict(zip(names, values, strict=False))
        if len(values) > len(names) or positional.keys() & keywords.keys():
            raise ToolError(f"{tool.name} takes each of these at most once: {', '.join(names)}.")
        return call(tool.name, **positional, **keywords)

    method.__name__ = method.__qualname__ = tool.name
    method.__doc__ = inspect.getdoc(tool.function)
    signature = tool.signature.replace(return_annotation=ToolResult)
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


class Robo:
    """One method for each tool: `robo.move_to([0, 0, 0.3])`. Each returns a `ToolResult`."""

    def __init__(self, tools: Mapping[str, Tool], call: Callable[..., ToolResult]) -> None:
        vars(self).update({name: _method(tool, call) for name, tool in tools.items()})

    def __getattr__(self, name: str) -> Callable[..., ToolResult]:
        raise NoSuchTool(unknown("tool", name, vars(self)))

    def __repr__(self) -> str:
        return f"<robo: {', '.join(vars(self))}>"
