"""The one gate: every call is validated, limited, run and recorded here."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb.common_tools import FileTools, FinishTool
from rpent_nb.episode import Episode
from rpent_nb.errors import ToolError, brief, describe, unknown
from rpent_nb.options import Options
from rpent_nb.robot import Robot
from rpent_nb.tool_context import ToolContext
from rpent_nb.tool_result import ToolResult
from rpent_nb.tools import Tool, ToolGroup, ToolSchema
from rpent_nb.trace import Author, Call
from rpent_nb.validation import clean, plain


def tool_table(robot: Robot, options: Options) -> dict[str, tuple[type[ToolGroup], Tool]]:
    """The tools on offer under these options, by name."""
    groups: list[type[ToolGroup]] = [*robot.tools(options), FileTools, FinishTool]
    return {name: (group, tool) for group in groups for name, tool in group.tools.items()}


def _parse(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise ToolError(f"The arguments must be one JSON object, not {brief(text)}.")
    return arguments


class Toolkit:
    """The tools of one episode, as a person uses them: a bad call raises `ToolError`."""

    author: Author = "person"

    def __init__(self, episode: Episode, options: Options) -> None:
        self.options = options
        self._episode = episode
        self._owner = episode.stage.owner
        self._table = tool_table(episode.stage.robot, options)

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions, by name."""
        return {name: tool for name, (_, tool) in self._table.items()}

    @property
    def schemas(self) -> list[ToolSchema]:
        """The name, description and JSON schema of each tool."""
        return [tool.schema for tool in self.tools.values()]

    def dispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call, and wait for its result."""
        return self.dispatch_raw(name, arguments)

    async def adispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call without blocking the event loop."""
        return await asyncio.to_thread(self.dispatch_raw, name, arguments)

    def dispatch_raw(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Make a call whose arguments are a mapping, or JSON text just as a model sent it."""
        interrupt = threading.Event()
        try:
            return self._owner.call(lambda: self._gate(clean(str(name)), arguments, interrupt))
        except KeyboardInterrupt:
            interrupt.set()
            self._owner.call(lambda: None)  # The robot stands still by the time the caller hears.
            raise

    def observe(self) -> ToolResult:
        """The present state, for the first prompt. It takes no place in the trace."""

        def look() -> ToolResult:
            self._episode.notice_writes()
            return self._execute("view_env_state", {}, self._halted)

        return self._owner.call(look)

    def _gate(self, name: str, given: Mapping[str, Any] | str, stop: threading.Event) -> ToolResult:
        episode = self._episode
        self._admit()
        episode.notice_writes()
        began, arguments = time.monotonic(), {}
        try:
            arguments = plain(_parse(given) if isinstance(given, str) else given)
            arguments = self._find(name)[1].validate(arguments)
            result = self._execute(name, arguments, lambda: stop.is_set() or self._halted())
        except Exception as error:  # Whatever went wrong, steps may have been taken.
            result = ToolResult({"error": describe(error)})
            self._answer(episode.record(name, arguments, self.author, result, began), error)
        else:
            self._answer(episode.record(name, arguments, self.author, result, began), None)
        return result

    def _find(self, name: str) -> tuple[type[ToolGroup], Tool]:
        if name in self._table:
            return self._table[name]
        with_truth = self.options.model_copy(update={"perception": "sim"})
        if self.author == "person" and name in tool_table(self._episode.stage.robot, with_truth):
            raise ToolError(f'{name} reads ground truth, so it needs perception="sim".')
        raise ToolError(unknown("tool", name, self._table))

    def _execute(
        self, name: str, arguments: dict[str, Any], halt: Callable[[], bool]
    ) -> ToolResult:
        episode, (group, tool) = self._episode, self._table[name]
        reply = tool.function(group(ToolContext(episode, self.options, halt)), **arguments)
        if tool.privileged and not episode.result.privileged:
            episode.save(privileged=True)
        data, step = plain(reply.model_dump(exclude_none=True)), reply.pictured_step()
        if step is None or self.options.no_images:
            return ToolResult(data)
        return ToolResult(data, episode.frame(self.options.image_side, step))

    def _admit(self) -> None:
        """Raise if the call may not even be tried."""

    def _halted(self) -> bool:
        return False

    def _answer(self, call: Call, error: Exception | None) -> None:
        if error is not None:
            raise error

    def __repr__(self) -> str:
        return f"<Toolkit: {', '.join(self._table)}>"
