"""The tools as methods, with completion and help. The sandbox uses this very module."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.tools.result import ToolResult


class NoSuchTool(ToolError, AttributeError):  # noqa: N818
    """`robo` has no such method."""


class Method(NamedTuple):
    """A tool as `robo` shows it."""

    name: str
    signature: inspect.Signature
    doc: str | None


def _bind(tool: Method, call: Callable[..., ToolResult]) -> Callable[..., ToolResult]:
    names = list(tool.signature.parameters)

    def method(*values: Any, **keywords: Any) -> ToolResult:
        positional = dict(zip(names, values, strict=False))
        if len(values) > len(names) or positional.keys() & keywords.keys():
            raise ToolError(f"{tool.name} takes each of these at most once: {', '.join(names)}.")
        return call(tool.name, **positional, **keywords)

    method.__name__ = method.__qualname__ = tool.name
    method.__doc__ = tool.doc
    signature = tool.signature.replace(return_annotation=ToolResult)
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


class Robo:
    """One method for each tool: `robo.move_to([0, 0, 0.3])`. Each returns a `ToolResult`."""

    def __init__(self, tools: Iterable[Method], call: Callable[..., ToolResult]) -> None:
        vars(self).update({tool.name: _bind(tool, call) for tool in tools})

    def __getattr__(self, name: str) -> Callable[..., ToolResult]:
        raise NoSuchTool(unknown_name_message("tool", name, vars(self)))

    def __repr__(self) -> str:
        return f"<robo: {', '.join(vars(self))}>"
