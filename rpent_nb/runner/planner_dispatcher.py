"""Pass a planner's calls through the debugger to the dispatcher, and word what it hears back."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeGuard

from rpent_nb._util.sanitize import parse_arguments
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import Options
from rpent_nb.episode.cell import Cell, Guard
from rpent_nb.episode.dispatcher import ToolDispatcher, ValidatedCall
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.tool_table import ToolTable, model_visible_tools, tool_table
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.record.trace import CallRecord
from rpent_nb.runner import intervention_messages
from rpent_nb.runner.cell_budget import max_cells
from rpent_nb.runner.debugger import CallDebugger, PendingCall
from rpent_nb.runner.run_state import RunState
from rpent_nb.tools.argument_limit import MAX_CALL_ID_CHARS, text_within_limit
from rpent_nb.tools.reserved_names import PROGRAM
from rpent_nb.tools.result import ToolResult

_SANDBOX_POLL_S = 0.05  # How often a cell that waits for the sandbox checks that its run is alive.


class PlannerDispatcher:
    """Makes one run's calls. A bad call comes back as a result with an `error`, and never raises.

    Attributes:
        dispatcher: The dispatcher that validates, runs and records them.
        visible_tools: The tools that the model is told of, by name.
        last_seen: The id of the last call that the planner knows of.
    """

    def __init__(
        self, episode: Episode, options: Options, run_state: RunState, debugger: CallDebugger
    ) -> None:
        robot = episode.sim_thread.robot
        self.visible_tools = model_visible_tools(robot, options)
        # With plain tool calls, a planner may call unlisted tools too, as Flash does.
        is_plain = options.policy_mode == "tools"
        callable_tools = tool_table(robot, options) if is_plain else self.visible_tools
        self.dispatcher = ToolDispatcher(episode, options, "planner", callable_tools)
        self.last_seen: int | None = None
        self._episode, self._run_state, self._debugger = episode, run_state, debugger
        self._executor, self._max_programs = episode.sim_thread.executor, options.max_programs
        self._reads_inbox, self._programs_run = False, 0
        self._max_cells, self._cells_sent = max_cells(options), 0

    @property
    def reachable_tools(self) -> ToolTable:
        """The tools offered to the model, plus the `robo` methods available in code cells."""
        return self.visible_tools | self.dispatcher.tools

    def dispatch(
        self, name: str, arguments: Mapping[str, Any] | str, call_id: str | None
    ) -> ToolResult:
        """Make a call, as `PlannerToolkit.dispatch_raw` describes."""
        call = self.dispatcher.check(name, arguments)
        if isinstance(call_id, str):
            call_id = call_id[:MAX_CALL_ID_CHARS]
        if call.is_cell and name == PROGRAM and self._programs_run >= self._max_programs:
            problem = f"No program is left: the limit is {self._max_programs}. Call finish."
            call = dataclasses.replace(call, error=ToolError(problem))
        if call.is_cell:
            self._count_cell()
        is_unparsed = isinstance(arguments, str) and parse_arguments(arguments) is None
        unparsed = text_within_limit(str(arguments)) if is_unparsed else None
        try:
            with self._debugger.admit(call) as pending:
                if pending.request.is_cell:
                    result = self._run_cell(pending, call_id)
                else:
                    result = self._executor.call(lambda: self._run_call(pending, call_id, unparsed))
        except SessionClosedError:
            self._run_state.require_running()
            raise
        if not self._reads_inbox and (messages := self._deliver_messages()):
            return dataclasses.replace(result, data={**result.data, "person_says": messages})
        return result

    def _count_cell(self) -> None:
        """Count a cell. If it is one more than `max_turns` allows, raise `RunEnded`."""
        self._cells_sent += 1
        if self._max_cells is not None and self._cells_sent > self._max_cells:
            self._run_state.end("max_turns")
            self._run_state.require_running()

    def withhold_messages(self) -> None:
        """From now on, add no message to a tool's result. They wait for `inbox`."""
        self._reads_inbox = True

    def inbox(self) -> list[str]:
        """Return the unread messages. From now on, none is added to a tool's result."""
        self.withhold_messages()
        return self._deliver_messages()

    def _deliver_messages(self) -> list[str]:
        run_state = self._run_state
        if run_state.ending or not run_state.inbox.unheard:
            return []
        return self._executor.call(run_state.take_messages)

    def _execute(
        self, pending: PendingCall, call_id: str | None = None
    ) -> tuple[CallRecord, Exception | None]:
        def audit() -> None:
            with self._run_state.clock.stopped():
                self._episode.audit_call()

        request, run_state = pending.request, self._run_state
        with run_state.spans.call(request.tool, call_id, in_cell=request.cell is not None) as span:
            pending.call, error = self.dispatcher.execute(request, run_state.ended.is_set, audit)
            span.record = pending.call
        if not _is_fault(error) and (lost := self._episode.states.capture_error):
            return pending.call, lost
        return pending.call, error

    def _run_call(
        self, pending: PendingCall, call_id: str | None, unparsed: str | None
    ) -> ToolResult:
        notices = self._begin_call()
        call, error = self._execute(pending, call_id)
        notices += intervention_messages.edit(call)
        result = self._answer(call, call, notices, call_id, unparsed)
        self._end_run_on_fault(error)
        return result

    def _run_cell(self, pending: PendingCall, call_id: str | None) -> ToolResult:
        episode, run_state = self._episode, self._run_state
        config = self.dispatcher.cell_config(run_state.ended.is_set)

        def begin() -> tuple[Cell, list[str]]:
            notices = self._begin_call()
            if any(call.is_cell and call.author == "person" for call in episode.branch):
                run_state.add_intervention("left variables or files for the planner's code")
            make_call = functools.partial(self._run_call_from_cell, pending)
            cell = self.dispatcher.begin_cell(pending.request, config, make_call)
            pending.call = cell.call
            if cell.call.tool == PROGRAM:
                self._programs_run += 1
            return cell, notices + intervention_messages.edit(cell.call)

        def end() -> ToolResult:
            tree, last = episode.tree, cell.made[-1] if cell.made else cell.call
            pending.call = cell.call
            during = intervention_messages.within(tree.path_to(last.id, tree.depth(cell.call.id)))
            after = intervention_messages.changes(tree, last.id)
            return self._answer(cell.call, last, [*before, *during, *after], call_id)

        while not episode.namespace.turn.acquire(timeout=_SANDBOX_POLL_S):  # A person's cell runs.
            run_state.require_running()
        try:
            cell, before = self._executor.call(begin)
            with run_state.spans.call(cell.call.tool, call_id, is_cell=True) as span:
                cell.run()
                span.record = cell.call
            return self._executor.call(end)
        finally:
            episode.namespace.release()

    def _run_call_from_cell(
        self, cell: PendingCall, call: ValidatedCall, guard: Guard
    ) -> CallRecord:
        def job() -> CallRecord:
            self._record_external_writes()
            guard()
            record, error = self._execute(pending)
            if _is_fault(error):  # The cell still counts this call, and then is halted.
                self._run_state.fail(error)
            return record

        with self._debugger.admit(call, cell) as pending:
            return self._executor.call(job)

    def _record_external_writes(self) -> None:
        self._run_state.require_running()
        try:
            self._episode.record_external_writes()
        except UsageError as undone:  # A person's bad write must not end the run.
            self._run_state.add_note(str(undone))

    def _begin_call(self) -> list[str]:
        """Prepare for a call, and describe what a person has done that the planner has missed."""
        self._record_external_writes()
        self._run_state.note_answer()
        changes = intervention_messages.changes(self._episode.tree, self.last_seen)
        return ["Before this call:", *changes] if changes else []

    def _answer(
        self,
        call: CallRecord,
        last: CallRecord,
        notices: list[str],
        call_id: str | None,
        unparsed: str | None = None,
    ) -> ToolResult:
        """Return a call's result with any notices added, and put that in the transcript."""
        self.last_seen, result = self._episode.tree.head, call.result
        if notices:
            notice = " ".join(filter(None, [*notices, result.data.get("notice")]))
            result = dataclasses.replace(result, data={**result.data, "notice": notice})
        self._run_state.add_call(call, last, result.text, call_id, unparsed)
        return result

    def _end_run_on_fault(self, error: Exception | None) -> None:
        if _is_fault(error):
            self._run_state.fail(error)
            self._run_state.require_running()


def _is_fault(error: Exception | None) -> TypeGuard[Exception]:
    """Return whether a call failed for a reason that is not the caller's mistake."""
    return error is not None and not isinstance(error, ToolError | UsageError)
