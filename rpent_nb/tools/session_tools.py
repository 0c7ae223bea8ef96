"""User-defined tools outside a run, where each call of one gets the code that its files hold now.

A session lists its tools for every call, so listing them looks only at the files that define them.
All that those files import is checked when one of their tools is called.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

from rpent_nb._util import plugins
from rpent_nb._util.user_code.sources import read_file
from rpent_nb.errors import ToolError, UsageError, unknown_name_message
from rpent_nb.tools import user_tools
from rpent_nb.tools.definition import Tool


class _ToolsModule:
    """The tools of one reference, such as `my_tools.py`, as they were when it last loaded."""

    def __init__(self, reference: str) -> None:
        self._reference = reference
        self.latest: dict[str, Tool] = {}
        self._listed: dict[str, Tool] = {}
        self._contents: dict[str, bytes | None] = {}  # Of the files that define them, by path.
        self.load()

    def load(self) -> None:
        """Load any edit, or raise `UsageError` if that fails."""
        tools = user_tools.find([self._reference])
        if tools != self.latest:
            module = plugins.find_module(plugins.module_of(self._reference))
            functions = [inspect.unwrap(tool.function) for tool in tools.values()]
            namespaces = [vars(module), *(getattr(one, "__globals__", {}) for one in functions)]
            self._contents = _read(filter(None, (one.get("__file__") for one in namespaces)))
            self.latest = tools
            self._listed = {name: self._reloading(tool) for name, tool in tools.items()}

    def listed(self) -> dict[str, Tool]:
        """Return the tools. While a file is broken they stay as they were, and their calls fail."""
        if (contents := _read(self._contents)) != self._contents:
            self._contents = contents
            with contextlib.suppress(UsageError):
                self.load()
        return self._listed

    def _reloading(self, tool: Tool) -> Tool:
        @functools.wraps(tool.function)
        def call(**arguments: Any) -> Any:
            return self.latest[tool.name].function(**arguments)

        return _ReloadingTool(call, tool.privileged, module=self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ReloadingTool(Tool):
    """A tool that loads any edit as a call of it is validated."""

    module: _ToolsModule

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        self.module.load()
        if self.name not in self.module.latest:
            raise ToolError(unknown_name_message("tool", self.name, self.module.latest))
        return self.module.latest[self.name].validate(arguments)

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.module.latest[self.name].typed(arguments)


def find(sources: Iterable[Any]) -> dict[str, Tool]:
    """Return the tools that the `tools` option names, by name. A later one replaces a namesake.

    Raises:
        UsageError: If a tool is invalid, or a reference has never been loaded and can't be.
    """
    if isinstance(sources, user_tools.PinnedTools):
        return user_tools.find(sources)
    tools: dict[str, Tool] = {}
    for source in sources:
        if isinstance(source, str):
            tools |= _tools_module(source, os.getcwd()).listed()
        else:
            tools |= user_tools.find([source])
    return tools


@functools.lru_cache(64)
def _tools_module(reference: str, _working_directory: str) -> _ToolsModule:
    return _ToolsModule(reference)


def _read(paths: Iterable[str]) -> dict[str, bytes | None]:
    contents: dict[str, bytes | None] = dict.fromkeys(paths)
    for path in contents:
        with contextlib.suppress(OSError):
            contents[path] = read_file(path)
    return contents
