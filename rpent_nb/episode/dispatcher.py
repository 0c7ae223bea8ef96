"""The dispatcher that every tool call passes: it validates, runs and records the call."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from rpent_nb._util.sanitize import (
    MAX_CHARS,
    OVERSIZED_MESSAGE,
    is_oversized,
    parse_arguments,
    replace_surrogates,
    to_jsonable,
    was_cut,
)
from rpent_nb.code_mode import api_reference
from rpent_nb.code_mode.execution import Halted
from rpent_nb.code_mode.namespace import CellConfig
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.config.options import Options
from rpent_nb.episode.cell import Cell, CellPreview, Guard, preview_cell
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.state_log import StateLog
from rpent_nb.episode.tool_runner import ToolRunner, require_outside_user_tool
from rpent_nb.episode.tool_table import (
    CODE_TOOLS,
    ToolTable,
    builtin_tools,
    listed,
    outside_toolset,
    tool_table,
)
from rpent_nb.errors import ToolError, UsageError, format_error, short_repr, unknown_name_message
from rpent_nb.record.cell_result import CellResult
from rpent_nb.record.spans.live import trace_call
from rpent_nb.record.trace import Author, CallRecord
from rpent_nb.sandbox import backends, readable_paths
from rpent_nb.tools.argument_limit import cut_arguments, cut_name, has_cut_argument
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.reserved_names import VLA_TOOLS
from rpent_nb.tools.result import Preview, ToolResult

T = TypeVar("T")
Halt = Callable[[], bool]
"""Returns whether the call in progress should stop."""

_UNRECORDED_CELL = -1  # Stands for the cell of a `robo` call that gets no place in the trace.


@dataclass(frozen=True)
class ValidatedCall:
    """A call whose arguments have been checked, and which has not run yet.

    Attributes:
        tool: The tool's name.
        arguments: Its valid arguments, or those that were given if there is an `error`.
        error: Why it will not run, if it won't.
        proposed: If a person edited it, the arguments that the planner gave.
        rejected: Whether `error` is a person's refusal.
        cell: If code makes it, the id of that cell.
        error_is_privileged: Whether `error` came from a privileged tool's check of its arguments,
            and so may quote ground truth, such as the names of objects.
    """

    tool: str
    arguments: dict[str, Any]
    error: Exception | None = None
    proposed: dict[str, Any] | None = None
    rejected: bool = False
    cell: int | None = None
    error_is_privileged: bool = False

    @property
    def is_cell(self) -> bool:
        """Whether it is a cell or a program that will run."""
        return self.error is None and self.tool in CODE_TOOLS


class ToolDispatcher:
    """Makes tool calls on one episode, under one set of options.

    A person's call goes through `dispatch`. A planner's goes through `PlannerDispatcher`, which
    uses `check`, `execute` and `begin_cell`, with a pause for the debugger in between.

    Args:
        episode: The episode to act on.
        options: They decide which tools there are, and their limits.
        author: Who makes the calls, for the record.
        callable_tools: The tools that may be called directly. By default, all of them.

    Attributes:
        tools: The methods of `robo`, by name.
    """

    def __init__(
        self,
        episode: Episode,
        options: Options,
        author: Author = "person",
        callable_tools: ToolTable | None = None,
    ) -> None:
        self.options = options
        self.tools = tool_table(episode.sim_thread.robot, options)
        self._episode, self._author = episode, author
        self._executor = episode.sim_thread.executor
        self._callable = self.tools | CODE_TOOLS if callable_tools is None else callable_tools

    def dispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a person's call, and wait for its result.

        Raises:
            ToolError: If the call is invalid or fails. It is recorded all the same.
        """
        call = self.check(name, arguments)
        if call.is_cell:
            return self._run_cell(call)
        record, error = self._submit(call, lambda: None)
        if error is not None:
            raise error
        return record.result

    def check(
        self, name: str, given: Mapping[str, Any] | str, cell: int | None = None
    ) -> ValidatedCall:
        """Validate a call. A bad one is returned too, with its `error` set.

        Args:
            name: The tool.
            given: Its arguments: a mapping, or JSON text just as a model sent it.
            cell: If code makes the call, the id of that cell.
        """
        name = replace_surrogates(cut_name(str(name)))
        arguments: dict[str, Any] = {}
        is_privileged = False
        try:
            parsed = _parse(given) if isinstance(given, str) else given
            if self._has_size_limit(name, cell) and is_oversized(parsed):
                arguments = cut_arguments(parsed)
                raise ToolError(OVERSIZED_MESSAGE)
            arguments = to_jsonable(parsed)
            if has_cut_argument(arguments):
                raise ToolError(OVERSIZED_MESSAGE)
            tool = self._find(name, self._callable if cell is None else self.tools)
            is_privileged = tool.privileged
            return ValidatedCall(name, tool.validate(arguments), cell=cell)
        except Exception as error:  # A value's own `__str__` may raise anything.
            return ValidatedCall(
                name, arguments, error, cell=cell, error_is_privileged=is_privileged
            )

    def execute(
        self, call: ValidatedCall, halt: Halt, before_recording: Callable[[], None] = lambda: None
    ) -> tuple[CallRecord, Exception | None]:
        """Run a call that is not a cell, and record it. Call this on the simulator thread.

        Args:
            call: The call. One that has an `error` is only recorded.
            halt: Polled between steps.
            before_recording: Called once the robot has stopped. Its time is not the call's.

        Returns:
            The call's record, and the exception that ended it, if one did.
        """
        episode, began = self._episode, time.monotonic()
        episode.in_call = True
        try:
            result, error = self._attempt(episode.states, call, halt)
        finally:
            episode.in_call = False
        duration_s = round(time.monotonic() - began, 6)
        before_recording()
        return self._record(call, result, began, duration_s), error

    def preview(self, call: ValidatedCall, *, raising: bool) -> Preview:
        """Run a call, and put the robot back. Nothing is recorded.

        Args:
            call: The call.
            raising: Whether a failure raises, or comes back as a result with an `error`.

        Raises:
            UsageError: If the robot can't be put back. It has not moved then.
        """
        episode = self._episode
        require_outside_user_tool(episode.sim_thread, "preview")
        episode.sim_thread.require("restorable", "preview")

        def job(halt: Halt) -> Preview:
            episode.record_external_writes()
            with episode.states.dry_run() as dry_run:
                attempt = self._attempt_cell if call.is_cell else self._attempt
                result, error = attempt(dry_run, call, halt)
                if error is not None and raising:
                    raise error
                end, steps = len(dry_run.rows), dry_run.steps - episode.states.steps
                paths = dry_run.hand_paths([episode.states.index, *range(end - steps, end)])
            kind = CellPreview if call.is_cell else Preview
            first = next(iter(paths.values()), np.empty((0, 3)))
            data, images, summary = result.data, result.images, result.summary
            memo = result.memo if call.is_cell else {}
            return kind(data, images, summary=summary, memo=memo, hand_path=first, hand_paths=paths)

        return self._interruptibly(job)

    def observe(self, step: int = -1) -> ToolResult:
        """Return what `view_env_state` gives after `step` calls, without recording a call."""
        episode = self._episode
        require_outside_user_tool(episode.sim_thread, "ask for the prompts")

        def job() -> ToolResult:
            episode.record_external_writes()
            tool = builtin_tools(episode.sim_thread.robot, self.options)["view_env_state"]
            runner = ToolRunner(episode, episode.states, self.options, lambda: False)
            return runner.run(tool, {"step": step})

        return self._executor.call(job)

    def read(self, query: dict[str, Any], after: CallRecord | None = None) -> Any:
        """Give a reading of `robo`, such as an image, without recording a call.

        Args:
            query: The fields of a `readings.Query`.
            after: Read the state at the end of this call, and not the present one.

        Raises:
            ToolError: If the query is invalid, or the options do not allow it.
            Halted: If that call is no longer on the current branch.
        """
        episode = self._episode

        def job() -> Any:
            if after is None:
                episode.record_external_writes()
            elif not episode.tree.holds(after.id):
                raise Halted("rewind")
            return self._read(episode.states, query, episode.tree.depth(after.id) if after else -1)

        return self._executor.call(job)

    def cell_config(self, halt: Halt) -> CellConfig:
        """Return what code runs with under these options. `halt` says when to stop it."""

        def checked(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
            return self.check(name, arguments, _UNRECORDED_CELL).arguments

        methods = api_reference.for_sandbox(self.tools.values())
        level, instruction = backends.choose(self.options), self._episode.result.instruction
        functions = readable_paths.memory_functions(self.options.memory_dir)
        return CellConfig(
            self.options, level, methods, checked, halt, self.read, instruction, functions
        )

    def begin_cell(
        self,
        call: ValidatedCall,
        config: CellConfig,
        make_call: Callable[[ValidatedCall, Guard], CallRecord],
    ) -> Cell:
        """Give a cell its place in the trace. Call this on the simulator thread.

        Args:
            call: The cell or program.
            config: From `cell_config`.
            make_call: Runs and records each `robo` call that the code makes.

        Returns:
            The cell, which the caller then runs from its own thread.
        """
        self._episode.note_sandbox(config.level)
        running = CellResult({"running": True, "calls": 0}, memo=config.memo)
        record = self._record(call, running, time.monotonic(), 0)

        def check_and_make(name: str, arguments: dict[str, Any], guard: Guard) -> CallRecord:
            return make_call(self.check(name, arguments, record.id), guard)

        return Cell(self._episode, record, config, check_and_make)

    def _submit(self, call: ValidatedCall, guard: Guard) -> tuple[CallRecord, Exception | None]:
        def job(halt: Halt) -> tuple[CallRecord, Exception | None]:
            self._episode.record_external_writes()
            guard()
            return self.execute(call, halt)

        with trace_call(call.tool, self.options) as span:
            span.record, error = self._interruptibly(job)
        return span.record, error

    def _run_cell(self, call: ValidatedCall) -> ToolResult:
        episode, config = self._episode, self.cell_config(lambda: False)
        # A planner's cells may have imported its memory, and a person's cell shares their process.
        config = replace(config, functions=config.functions or episode.namespace.functions)

        def begin() -> Cell:
            episode.record_external_writes()
            return self.begin_cell(call, config, lambda inner, guard: self._submit(inner, guard)[0])

        backends.announce(config.level)
        if not episode.namespace.turn.acquire(blocking=False):
            raise UsageError("Another cell is running. Let it end, then run this one.")
        try:
            cell = self._executor.call(begin)
            with trace_call(call.tool, self.options) as span:
                cell.run()
                span.record = cell.call
        finally:
            episode.namespace.release()
        return cell.call.result

    def _interruptibly(self, job: Callable[[Halt], T]) -> T:
        """Run a job on the simulator thread. Ctrl-C halts it, and is raised once it has ended."""
        interrupt = threading.Event()
        try:
            return self._executor.call(lambda: job(interrupt.is_set))
        except KeyboardInterrupt:
            interrupt.set()
            self._executor.call(lambda: None)  # Wait for the robot to stand still.
            raise

    def _attempt(
        self, states: StateLog, call: ValidatedCall, halt: Halt
    ) -> tuple[ToolResult, Exception | None]:
        error = call.error
        if call.error_is_privileged and not call.rejected:
            self._episode.mark_privileged()
        if error is None:
            try:
                runner = ToolRunner(self._episode, states, self.options, halt)
                return runner.run(self.tools[call.tool], call.arguments), None
            except Exception as raised:  # It may have taken steps, so it must be recorded.
                error = raised
        return ToolResult({"error": format_error(error) or type(error).__name__}), error

    def _read(self, states: StateLog, query: dict[str, Any], now: int = -1) -> Any:
        runner = ToolRunner(self._episode, states, self.options, lambda: False)
        return runner.readings(self.tools, now).answer(query)

    def _attempt_cell(
        self, dry_run: StateLog, call: ValidatedCall, halt: Halt
    ) -> tuple[ToolResult, None]:
        def attempt(name: str, arguments: dict[str, Any]) -> ToolResult:
            return self._attempt(dry_run, self.check(name, arguments, _UNRECORDED_CELL), halt)[0]

        code, config = call.arguments["code"], self.cell_config(halt)
        self._episode.note_sandbox(config.level)
        read = functools.partial(self._read, dry_run)
        return preview_cell(self._episode, dry_run, call.tool, code, config, attempt, read), None

    def _record(
        self, call: ValidatedCall, result: ToolResult, began: float, duration_s: float
    ) -> CallRecord:
        if tool := self.tools.get(call.tool) or CODE_TOOLS.get(call.tool):
            self._episode.tool_log.add([tool.schema])
        return self._episode.record(
            began,
            duration_s=duration_s,
            tool=call.tool,
            arguments=call.arguments,
            author=self._author,
            result=result,
            image_side=self.options.image_side,
            proposed=call.proposed,
            rejected=call.rejected,
            cell=call.cell,
        )

    def _has_size_limit(self, name: str, cell: int | None) -> bool:
        """Whether a call is limited in size. A person may hand their own tool any amount."""
        is_user_defined = name in self.tools and self.tools[name].is_user_defined
        return not (is_user_defined and self._author == "person" and cell is None)

    def _find(self, name: str, table: ToolTable) -> Tool:
        if name in table:
            return table[name]
        if self._author == "person" and (hint := self._how_to_enable(name)):
            raise ToolError(f"{name} {hint}.")
        raise ToolError(unknown_name_message("tool", name, listed(table)))

    def _how_to_enable(self, name: str) -> str | None:
        """Say why a tool is missing under these options. No planner is told this."""
        robot = self._episode.sim_thread.robot
        if name in self.options.disabled_tools:
            return f"is switched off. Use enable_tools({name!r})"
        if name in VLA_TOOLS and self.options.primitives == "no-vla":
            return 'runs a VLA, so it needs primitives="full"'
        if name in outside_toolset(robot, self.options):
            return f"is not in the toolset {self.options.toolset}. Give toolset={ALL_TOOLS!r}"
        if name in builtin_tools(robot, self.options.model_copy(update={"perception": "sim"})):
            return 'reads ground truth, so it needs perception="sim"'
        hints = (hint for group, hint in robot.optional_tools.items() if name in group.tools)
        return next(hints, None)


def _parse(text: str) -> dict[str, Any]:
    if (arguments := parse_arguments(text)) is not None:
        return arguments
    if len(text) > MAX_CHARS or was_cut(text):
        raise ToolError(OVERSIZED_MESSAGE)
    raise ToolError(f"The arguments must be one JSON object, not {short_repr(text)}.")
