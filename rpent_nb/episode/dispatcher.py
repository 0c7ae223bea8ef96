"""The one gate: every call is validated, limited, run and recorded here."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from rpent_nb._util.sanitize import parse_arguments, replace_surrogates, to_jsonable
from rpent_nb.code_mode import api_reference
from rpent_nb.code_mode.namespace import CellConfig
from rpent_nb.config.options import Options
from rpent_nb.episode.cell import Cell, CellPreview, Guard, preview_cell
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.state_log import StateLog
from rpent_nb.episode.tool_runner import ToolRunner, require_outside_user_tool
from rpent_nb.episode.tool_table import CODE_TOOLS, ToolTable, builtin_tools, listed, tool_table
from rpent_nb.errors import ToolError, UsageError, format_error, short_repr, unknown_name_message
from rpent_nb.record.cell_result import CellResult
from rpent_nb.record.trace import Author, CallRecord
from rpent_nb.sandbox import backends
from rpent_nb.tools.definition import Tool
from rpent_nb.tools.result import Preview, ToolResult
from rpent_nb.tools.schema import ToolSchema

T = TypeVar("T")
Halt = Callable[[], bool]

_ANY_CELL = -1  # For a call of code's that is not recorded.
_OFFERED_WITH = (
    ({"perception": "sim"}, 'reads ground truth, so it needs perception="sim"'),
    ({"vla": "any:vla"}, "runs a VLA, so it needs vla_endpoint or vla"),
)


def _parse(text: str) -> dict[str, Any]:
    if (arguments := parse_arguments(text)) is None:
        raise ToolError(f"The arguments must be one JSON object, not {short_repr(text)}.")
    return arguments


@dataclass(frozen=True)
class ValidatedCall:
    """A call that has been checked, and is yet to run.

    Attributes:
        error: Why it will not run, if it won't.
        proposed: If a person edited it, the arguments that the planner gave.
        rejected: Whether `error` is a person's doing.
        cell: If code makes it, the id of that cell.
    """

    tool: str
    arguments: dict[str, Any]
    error: Exception | None = None
    proposed: dict[str, Any] | None = None
    rejected: bool = False
    cell: int | None = None

    @property
    def is_cell(self) -> bool:
        """Whether it is code that is to run."""
        return self.error is None and self.tool in CODE_TOOLS


class ToolDispatcher:
    """The tools of one episode, as a person uses them: a bad call raises `ToolError`."""

    author: Author = "person"

    def __init__(self, episode: Episode, options: Options) -> None:
        self.options = options
        self._episode = episode
        self._owner = episode.stage.owner
        self._table = tool_table(episode.stage.robot, options)
        self._callable = self._table | CODE_TOOLS

    @property
    def tools(self) -> dict[str, Tool]:
        """The definitions, by name."""
        return dict(self._table)

    @property
    def schemas(self) -> list[ToolSchema]:
        """The name, description and JSON schema of each tool that a model may be told of."""
        return [tool.schema for tool in listed(self.tools).values()]

    def dispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call, and wait for its result."""
        return self.dispatch_raw(name, arguments)

    async def adispatch(self, name: str, /, **arguments: Any) -> ToolResult:
        """Make a call without blocking the event loop."""
        return await asyncio.to_thread(self.dispatch_raw, name, arguments)

    def dispatch_raw(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Make a call whose arguments are a mapping, or JSON text just as a model sent it."""
        request = self.check(name, arguments)
        if request.is_cell:
            return self._run_cell(request)
        call, error = self._make(request, lambda: None)
        if error is not None:
            raise error
        return call.result

    def check(
        self, name: str, given: Mapping[str, Any] | str, cell: int | None = None
    ) -> ValidatedCall:
        """Validate a call, or one that a `cell` makes. A bad one keeps its arguments as given."""
        name, arguments = replace_surrogates(str(name)), {}
        try:
            arguments = to_jsonable(_parse(given) if isinstance(given, str) else given)
            tool = self._find(name, self._callable if cell is None else self._table)
            return ValidatedCall(name, tool.validate(arguments), cell=cell)
        except Exception as error:  # A value's own `__str__` may raise anything.
            return ValidatedCall(name, arguments, error, cell=cell)

    def preview(self, request: ValidatedCall, *, raising: bool) -> Preview:
        """Try a call on a scratch copy. Unless it is `raising`, a bad call gives its error."""
        require_outside_user_tool(self._episode.stage, "preview")

        def job(halt: Halt) -> Preview:
            episode = self._episode
            episode.record_external_writes()
            with episode.trial() as trial:
                attempt = self._try_cell if request.is_cell else self._attempt
                result, error = attempt(trial, request, halt)
                if error is not None and raising:
                    raise error
                path = episode.hand_path(trial.steps - episode.steps)
            kind = CellPreview if request.is_cell else Preview
            return kind(result.data, result.images, hand_path=path)

        return self._interruptibly(job)

    def observe(self, step: int = -1) -> ToolResult:
        """What `view_env_state` gives, without taking a place in the trace."""
        episode = self._episode
        require_outside_user_tool(episode.stage, "ask for the prompts")

        def look() -> ToolResult:
            episode.record_external_writes()
            tool = builtin_tools(episode.stage.robot, self.options)["view_env_state"]
            return ToolRunner(episode, episode, self.options, lambda: False).run(
                tool, {"step": step}
            )

        return self._owner.call(look)

    def _make(self, request: ValidatedCall, guard: Guard) -> tuple[CallRecord, Exception | None]:
        def job(halt: Halt) -> tuple[CallRecord, Exception | None]:
            self._episode.record_external_writes()
            guard()
            return self._carry_out(request, halt)

        return self._interruptibly(job)

    def _run_cell(self, request: ValidatedCall) -> ToolResult:
        episode, setting = self._episode, self._setting(lambda: False)

        def begin() -> Cell:
            episode.record_external_writes()
            return self._begin_cell(request, setting, lambda *nested: self._make(*nested)[0])

        backends.announce(setting.level)
        if not episode.namespace.turn.acquire(blocking=False):
            raise UsageError("Another cell is running. Let it end, then run this one.")
        try:
            cell = self._owner.call(begin)
            cell.run()
        finally:
            episode.namespace.release()
        return cell.call.result

    def _begin_cell(
        self,
        request: ValidatedCall,
        setting: CellConfig,
        make: Callable[[ValidatedCall, Guard], CallRecord],
    ) -> Cell:
        self._episode.note_sandbox(setting.level)
        call = self._record(request, CellResult({"running": True, "calls": 0}), time.monotonic(), 0)

        def make_call(name: str, arguments: dict[str, Any], guard: Guard) -> CallRecord:
            return make(self.check(name, arguments, call.id), guard)

        return Cell(self._episode, call, setting, make_call)

    def _try_cell(
        self, trial: StateLog, request: ValidatedCall, halt: Halt
    ) -> tuple[ToolResult, None]:
        def attempt(name: str, arguments: dict[str, Any]) -> ToolResult:
            return self._attempt(trial, self.check(name, arguments, _ANY_CELL), halt)[0]

        code, setting = request.arguments["code"], self._setting(halt)
        self._episode.note_sandbox(setting.level)
        return preview_cell(self._episode, trial, request.tool, code, setting, attempt), None

    def _setting(self, halt: Halt) -> CellConfig:
        def checked(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
            return self.check(name, arguments, _ANY_CELL).arguments

        tools = api_reference.for_sandbox(self._table.values())
        return CellConfig(self.options, backends.choose(self.options), tools, checked, halt)

    def _interruptibly(self, job: Callable[[Halt], T]) -> T:
        interrupt = threading.Event()
        try:
            return self._owner.call(lambda: job(interrupt.is_set))
        except KeyboardInterrupt:
            interrupt.set()
            self._owner.call(lambda: None)  # The robot stands still by the time the caller hears.
            raise

    def _carry_out(self, request: ValidatedCall, halt: Halt) -> tuple[CallRecord, Exception | None]:
        episode, began = self._episode, time.monotonic()
        episode.in_call = True
        try:
            result, error = self._attempt(episode, request, halt)
        finally:
            episode.in_call = False
        duration_s = round(time.monotonic() - began, 6)
        self._audit()
        return self._record(request, result, began, duration_s), error

    def _record(
        self, request: ValidatedCall, result: ToolResult, began: float, duration_s: float
    ) -> CallRecord:
        return self._episode.record(
            began,
            duration_s=duration_s,
            tool=request.tool,
            arguments=request.arguments,
            author=self.author,
            result=result,
            image_side=self.options.image_side,
            proposed=request.proposed,
            rejected=request.rejected,
            cell=request.cell,
        )

    def _audit(self) -> None:
        """Look for writes made during the call. A person's own call keeps that person waiting."""

    def _attempt(
        self, timeline: StateLog, request: ValidatedCall, halt: Halt
    ) -> tuple[ToolResult, Exception | None]:
        error = request.error
        if error is None:
            try:
                call = ToolRunner(self._episode, timeline, self.options, halt)
                return call.run(self._table[request.tool], request.arguments), None
            except Exception as raised:  # Whatever went wrong, steps may have been taken.
                error = raised
        return ToolResult({"error": format_error(error)}), error

    def _find(self, name: str, table: ToolTable) -> Tool:
        if name in table:
            return table[name]
        if name in self.options.disabled_tools and self.author == "person":
            raise ToolError(f"{name} is switched off. Use enable_tools({name!r}).")
        for more, why in _OFFERED_WITH if self.author == "person" else ():
            if name in builtin_tools(
                self._episode.stage.robot, self.options.model_copy(update=more)
            ):
                raise ToolError(f"{name} {why}.")
        raise ToolError(unknown_name_message("tool", name, listed(table)))

    def __repr__(self) -> str:
        return f"<Toolkit: {', '.join(self.tools)}>"
