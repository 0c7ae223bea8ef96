"""The one gate: every call is validated, limited, run and recorded here."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rpent_nb.common_tools import FileTools, FinishTool
from rpent_nb.episode import Episode
from rpent_nb.errors import ToolError, UsageError, brief, describe, unknown
from rpent_nb.options import Options
from rpent_nb.owner import Closed
from rpent_nb.result import Limit, Usage
from rpent_nb.robot import Image, Robot
from rpent_nb.tool_context import ToolContext
from rpent_nb.tool_result import ToolResult
from rpent_nb.tools import Tool, ToolGroup, ToolSchema
from rpent_nb.trace import Author, Call
from rpent_nb.transcript import EncodedImage, jpeg
from rpent_nb.validation import clean, plain

if TYPE_CHECKING:
    from rpent_nb.ledger import Ledger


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


class PlannerToolkit(Toolkit):
    """The tools as a planner gets them.

    A bad call comes back as a result with an `error`. Once the run is over, `dispatch` and the
    methods that would lead to another model request raise `RunEnded`.
    """

    author: Author = "planner"

    def __init__(self, episode: Episode, options: Options, ledger: Ledger) -> None:
        super().__init__(episode, options)
        self._ledger = ledger

    def dispatch_raw(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Make a call whose arguments are a mapping, or JSON text just as a model sent it."""
        try:
            return super().dispatch_raw(name, arguments)
        except Closed:
            self._ledger.require_running()
            raise

    def observe(self) -> ToolResult:
        """The present state, for the first prompt. It takes no place in the trace."""
        return self._owner.call(lambda: self._execute("view_env_state", {}, self._halted))

    def begin_turn(self) -> None:
        """Optional, before each model request: ends the run rather than pay for a turn too many."""
        self._ledger.require_turn()

    def report_turn(self, text: str = "", usage: Usage | Mapping[str, Any] | None = None) -> None:
        """Report one model reply, before making its calls. Without this, each call is a turn."""
        checked = None if usage is None else Usage.model_validate(usage)
        self._owner.call(lambda: self._ledger.add_turn(text, checked))

    def report_prompt(self, text: str) -> None:
        """Note in the transcript something that the planner itself said to the model."""
        self._ledger.require_running()
        self._owner.call(lambda: self._episode.transcript.add(role="user", text=text))

    def report_source(self, name: str, text: str) -> None:
        """Put the hash of something that decides the run, such as a plan, in the result."""
        self._owner.call(lambda: self._ledger.add_hash(name, text))

    def report_limit(self, limit: Limit) -> None:
        """End the run as `stuck`, at a limit that only the planner can see."""
        self._ledger.end(limit)

    def encode_images(self, images: Mapping[str, Image]) -> list[EncodedImage]:
        """Encode the images of a result or of the prompt, and keep them in the transcript."""
        encoded = [EncodedImage(camera, jpeg(image)) for camera, image in images.items()]
        if encoded:
            self._owner.call(lambda: self._episode.transcript.note_sent(images, encoded))
        return encoded

    def _admit(self) -> None:
        self._ledger.admit_call()

    def _halted(self) -> bool:
        return self._ledger.ended.is_set()

    def _answer(self, call: Call, error: Exception | None) -> None:
        self._ledger.add_call(call)
        if error is not None and not isinstance(error, ToolError | UsageError):
            self._ledger.fail(error)
            self._ledger.require_running()
