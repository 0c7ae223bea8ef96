"""Run one validated call, on the simulator thread.

Whatever a user-defined tool does to the robot, through `robo`, `sim` or a session that it holds,
counts as part of that one call, as a skill's moves do. So it is previewed, stopped and rewound as a
whole.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import inspect
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from rpent_nb._util import redaction
from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.code_mode.readings import SHOW, Readings
from rpent_nb.config.options import Options
from rpent_nb.env.cell_images import CellImages, encode_picture
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.inspector import SceneOutline
from rpent_nb.env.interface import TracksHand
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.raw_sim import Sim
from rpent_nb.episode.returned_value import ReturnedValueReader
from rpent_nb.episode.state_log import EPISODE_IS_OVER, StateLog
from rpent_nb.episode.tool_table import ToolTable, builtin_tools, missing_tools
from rpent_nb.errors import (
    SimulatorError,
    StorageError,
    ToolError,
    UsageError,
    format_error,
    unknown_name_message,
)
from rpent_nb.record.first_release import first_release_summary
from rpent_nb.tools import user_tools
from rpent_nb.tools.context import ToolContext
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Robo

_thread = threading.local()
_OUTLINE = "scene outline"  # Its key among the episode's attachments.


def active_user_tool(sim_thread: SimThread) -> ToolRunner | None:
    """Return the runner of the user-defined tool that the caller is inside, or None.

    A tool that runs on another session's simulator thread does not count.
    """
    call: ToolRunner | None = getattr(_thread, "call", None)
    return call if call and call.sim_thread is sim_thread else None


def require_outside_user_tool(sim_thread: SimThread, action: str) -> None:
    """Raise `UsageError`, naming the `action`, if the caller is inside a user-defined tool."""
    if active_user_tool(sim_thread):
        raise UsageError(f"A tool can't {action}. It can call other tools, and use sim.")


@dataclass(frozen=True)
class ToolRunner:
    """Runs tools against an episode or a preview of it.

    Attributes:
        episode: The episode, which is marked when a privileged or user-defined tool is used.
        states: The state log that the tool acts on: the episode's, or a preview's.
        options: They decide which tools there are, and their limits.
        halt: Returns whether the call should stop.
        callers: The names of the user-defined tools that are running, outermost first.
    """

    episode: Episode
    states: StateLog
    options: Options
    halt: Callable[[], bool]
    callers: tuple[str, ...] = ()

    @property
    def sim_thread(self) -> SimThread:
        """The episode's simulator thread."""
        return self.episode.sim_thread

    @property
    def table(self) -> ToolTable:
        """The tools that a user-defined tool can call, including disabled ones but not `finish`.

        If a running tool replaces a built-in one, its name refers to the built-in one here.
        """
        user_defined = {
            name: tool
            for name, tool in user_tools.find(self.options.tools).items()
            if name not in self.callers
        }
        builtin = builtin_tools(self.sim_thread.robot, self.options)
        return {name: tool for name, tool in (builtin | user_defined).items() if name != "finish"}

    def run(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a tool with validated arguments, and return its result. Errors propagate."""
        self._mark_episode(tool)  # First, because an error may expose ground truth too.
        if tool.group is None:
            return self._run_user_tool(tool, arguments)
        context = ToolContext(
            self.states,
            self.options,
            self.halt,
            guides_dir=self.sim_thread.robot.guides,
            output_dir=self.episode.writer.location,
            missing_tools=lambda: missing_tools(self.sim_thread.robot, self.options),
        )
        was_over = self.states.is_over
        reply = tool.function(tool.group(context), **arguments)
        data = to_jsonable(reply.model_dump(exclude_none=True))
        if self.options.hide_success:
            data.pop("success", None)
        elif data.get("success") is False and self.states.verdict is None:
            data["success"] = None
        if self.states.is_over and not was_over:
            data["notice"] = EPISODE_IS_OVER
        step = reply.pictured_step()
        summary = reply.summary_line() or first_release_summary(data)
        if step is None or self.options.no_images:
            return ToolResult(data, summary=summary, memo=reply.memo())
        images = self.frame(step)
        if labels := reply.tags():
            images = dataclasses.replace(images, cameras=tuple(labels), labels=labels)
        if pictures := reply.pictures():
            encoded = (encode_picture(image, name) for name, image in pictures.items())
            images = CellImages.of(dataclasses.replace(images, cameras=()), encoded)
        return ToolResult(data, images, summary=summary, memo=reply.memo())

    def call(self, name: str, /, **arguments: Any) -> ToolResult:
        """Call another tool from inside a user-defined tool."""
        self._prepare_nested_use()
        if name not in (table := self.table):
            raise ToolError(unknown_name_message("tool", name, table))
        self._mark_episode(table[name])  # Its check of the arguments may expose ground truth.
        return self.run(table[name], table[name].validate(to_jsonable(arguments)))

    def read(self, query: dict[str, Any]) -> Any:
        """Give a reading of `robo` from inside a user-defined tool."""
        self._prepare_nested_use()
        if query["what"] == SHOW:
            raise ToolError("A tool has no robo.show. Return robo.image(camera) to show it.")
        return self.readings(self.table).answer(query)

    def readings(self, tools: Collection[str], now: int = -1) -> Readings:
        """Return what a `robo` with these tools reads after `now` calls. -1 is the present."""
        return Readings(
            self.states, self.options, tools, now, self._look, self._openings, self._outline
        )

    def step(self, action: Floats) -> bool:
        """Take one step from inside a user-defined tool, and return whether the task is solved."""
        self._prepare_nested_use()
        self.states.advance(action, self.options.max_episode_steps)
        return self.states.success and not self.options.hide_success

    def frame(self, step: int = -1) -> CameraImages:
        """Return the cameras' images after `step` calls. -1 is the present state."""
        return self.states.images(step, self.options.image_side)

    def _look(self, step: int) -> dict[str, Any]:
        tool = builtin_tools(self.sim_thread.robot, self.options)["view_env_state"]
        return self.run(tool, {"step": step}).data

    def _openings(self, step: int, count: int) -> list[float]:
        if "tracks_hand" not in self.sim_thread.capabilities:
            return []
        hand, end = cast(TracksHand, self.sim_thread.env), self.states.state_index(step) + 1
        states = map(self.states.state_at, range(end - count, end))
        return [float(hand.gripper(state)[0]) for state in states]

    def _outline(self) -> SceneOutline | None:
        sim_thread, kept = self.sim_thread, self.states.attachments
        if _OUTLINE not in kept:
            inspector = sim_thread.robot.inspector(sim_thread.task, sim_thread.simulator)
            kept[_OUTLINE] = inspector.outline if inspector else None
        outline: SceneOutline | None = kept[_OUTLINE]
        if outline:
            self.episode.mark_privileged()
        return outline

    def _prepare_nested_use(self) -> None:
        if active_user_tool(self.sim_thread) is None:
            raise UsageError("A tool's robo and sim work only during its call, on its own thread.")
        if self.halt():
            raise ToolError("The call was interrupted.")
        self.states.absorb_external_writes()

    def _mark_episode(self, tool: Tool) -> None:
        """Mark the episode for this tool's use. Previews count, because the caller saw the data."""
        if tool.privileged:
            self.episode.mark_privileged()
        if tool.is_user_defined:
            self.episode.note_user_tools([tool.name])

    def _run_user_tool(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        inner = dataclasses.replace(self, callers=(*self.callers, tool.name))
        start_index = self.states.index
        methods = (other.method for other in inner.table.values())
        given = {
            "robo": Robo(methods, inner.call, self.episode.result.instruction, inner.read),
            "sim": Sim(lambda: self.states, lambda: self.options, inner.step),
        }
        wanted = inspect.signature(tool.function).parameters
        outer = getattr(_thread, "call", None)
        _thread.call = inner
        try:
            with self._reporting_failures(tool):
                injected = {name: given[name] for name in given if name in wanted}
                value = tool.function(**tool.typed(arguments), **injected)
                if inspect.iscoroutine(value):
                    value = asyncio.run(value)
        finally:
            _thread.call = outer
            self.states.absorb_external_writes()
        moved = self.states.index != start_index
        present = None if self.options.no_images else self.frame
        with self._reporting_failures(tool):  # Reading the value runs its own methods.
            result = ReturnedValueReader(tool.name, present, moved).read(value)
        if not moved or self.options.hide_success:
            return result
        return dataclasses.replace(result, data={**result.data, "success": self.states.verdict})

    @contextlib.contextmanager
    def _reporting_failures(self, tool: Tool) -> Iterator[None]:
        """Turn what a user-defined tool raises into a `ToolError`, unless the machine failed."""
        try:
            yield
        except (ToolError, SimulatorError, StorageError):
            raise
        except (Exception, SystemExit) as error:  # A user's code may raise anything.
            raise self._report_failure(tool, error) from error

    def _report_failure(self, tool: Tool, error: BaseException) -> ToolError:
        """Log a user-defined tool's traceback, and return a one-line error for its caller."""
        file = inspect.unwrap(tool.function).__code__.co_filename
        secrets = self.options.secrets
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == file
        ]
        full_traceback = "".join(traceback.format_exception(error))
        self.episode.writer.log(
            redaction.redact(f"tool: {tool.name} failed\n{full_traceback}", secrets)
        )
        where = f" at line {lines[-1]}" if lines else ""
        message = redaction.redact(format_error(error), secrets)[:2000]
        return ToolError(f"{tool.name} failed{where}: {message}")
