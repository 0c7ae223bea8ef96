"""Run one valid call, on the simulator's thread.

What a user's tool does to the robot, through `robo`, `sim` or a session that it holds, is part of
its own call, as a skill's moves are. So it is previewed, stopped and rewound as one.
"""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from rpent_nb._util import redaction
from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.config.options import Options
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.raw_sim import Sim
from rpent_nb.episode.state_log import StateLog
from rpent_nb.episode.tool_table import ToolTable, builtin_tools
from rpent_nb.errors import (
    SimulatorError,
    ToolError,
    UsageError,
    format_error,
    unknown_name_message,
)
from rpent_nb.tools import user_tools
from rpent_nb.tools.context import ToolContext
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Robo

MAX_REPLY = 100_000

_thread = threading.local()


def active_user_tool(sim_thread: SimThread) -> ToolRunner | None:
    """The call whose user's function is running on this thread and sim_thread, if there is one."""
    call: ToolRunner | None = getattr(_thread, "call", None)
    return call if call and call.sim_thread is sim_thread else None


def require_outside_user_tool(sim_thread: SimThread, action: str) -> None:
    """Raise `UsageError` if the caller is a user's tool."""
    if active_user_tool(sim_thread):
        raise UsageError(f"A tool can't {action}. It can call other tools, and use sim.")


@dataclass(frozen=True)
class ToolRunner:
    """The place in which a call runs.

    Attributes:
        states: The episode, or a preview's copy of it.
        halt: Says whether the call is to stop.
        callers: The user's tools that are running, outermost first.
    """

    episode: Episode
    states: StateLog
    options: Options
    halt: Callable[[], bool]
    callers: tuple[str, ...] = ()

    @property
    def sim_thread(self) -> SimThread:
        return self.episode.sim_thread

    @property
    def table(self) -> ToolTable:
        """What a user's tool can call: those that are off too, and for its own name the usual."""
        own = {
            k: v for k, v in user_tools.find(self.options.tools).items() if k not in self.callers
        }
        usual = builtin_tools(self.sim_thread.robot, self.options)
        return {name: tool for name, tool in (usual | own).items() if name != "finish"}

    def run(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a tool with valid arguments."""
        if tool.group is None:
            self._note(tool)  # First, since its error may tell the truth too.
            return self._run_own(tool, arguments)
        context = ToolContext(
            self.states,
            self.options,
            self.halt,
            guides_dir=self.sim_thread.robot.guides,
            output_dir=self.episode.writer.path,
        )
        reply = tool.function(tool.group(context), **arguments)
        self._note(tool)
        data, step = to_jsonable(reply.model_dump(exclude_none=True)), reply.pictured_step()
        if step is None or self.options.no_images:
            return ToolResult(data, summary=reply.summary_line())
        images = self.frame(step)
        if labels := reply.tags():
            images = dataclasses.replace(images, cameras=tuple(labels), labels=labels)
        return ToolResult(data, images, summary=reply.summary_line())

    def call(self, name: str, /, **arguments: Any) -> ToolResult:
        """For a user's tool: call another."""
        self._go_on()
        if name not in (table := self.table):
            raise ToolError(unknown_name_message("tool", name, table))
        return self.run(table[name], table[name].validate(to_jsonable(arguments)))

    def step(self, action: Floats) -> bool:
        """For a user's tool: take one step, and say whether the episode is solved."""
        self._go_on()
        self.states.advance(action, self.options.max_episode_steps)
        return self.states.success

    def frame(self, step: int = -1) -> CameraImages:
        """The cameras' images after some calls."""
        return self.states.images(step, self.options.image_side)

    def _go_on(self) -> None:
        if active_user_tool(self.sim_thread) is None:
            raise UsageError("A tool's robo and sim work only during its call, on its own thread.")
        if self.halt():
            raise ToolError("The call was interrupted.")
        self.states.absorb_external_writes()

    def _note(self, tool: Tool) -> None:
        """Mark the episode for this tool's use. Previews count, because the caller saw the data."""
        if tool.privileged:
            self.episode.mark_privileged()
        if tool.is_user_defined:
            self.episode.note_user_tools([tool.name])

    def _run_own(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        inner, row = (
            dataclasses.replace(self, callers=(*self.callers, tool.name)),
            self.states.index,
        )
        given = {
            "robo": Robo((one.method for one in inner.table.values()), inner.call),
            "sim": Sim(lambda: self.states, lambda: self.options, inner.step),
        }
        wanted = inspect.signature(tool.function).parameters
        outer, _thread.call = getattr(_thread, "call", None), inner
        try:
            value = tool.function(
                **tool.typed(arguments), **{k: given[k] for k in given if k in wanted}
            )
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            result = _as_result(value)
        except (ToolError, SimulatorError):
            raise
        except (Exception, SystemExit) as error:  # Somebody else's code: anything may go wrong.
            raise self._blame(tool, error) from error
        finally:
            _thread.call = outer
            self.states.absorb_external_writes()
        if len(result.text) > MAX_REPLY:
            raise ToolError(f"{tool.name} returned over {MAX_REPLY:,} characters. Return less.")
        if self.states.index == row:
            return result
        images = {} if self.options.no_images else self.frame()
        return ToolResult(
            {**result.data, "success": self.states.success}, images, summary=result.summary
        )

    def _blame(self, tool: Tool, error: BaseException) -> ToolError:
        """The caller gets one line, and the log the traceback."""
        file, secrets = inspect.unwrap(tool.function).__code__.co_filename, self.options.secrets
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file
        ]
        whole = "".join(traceback.format_exception(error))
        self.episode.writer.log(redaction.redact(f"tool: {tool.name} failed\n{whole}", secrets))
        where = f" at line {lines[-1]}" if lines else ""
        said = redaction.redact(format_error(error), secrets)[:2000]
        return ToolError(f"{tool.name} failed{where}: {said}")


def _as_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return ToolResult(
            to_jsonable(value.data),
            value.images if isinstance(value.images, CameraImages) else {},
            summary=value.summary,
        )
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if value is None:
        return ToolResult({})
    data = to_jsonable(value if isinstance(value, Mapping) else {"result": value})
    if error := data.pop("error", None):
        raise ToolError(str(error))
    return ToolResult(data)
