"""Run a cell or a program on an episode, and record or preview its result."""

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.code_mode.cell_output import summarise
from rpent_nb.code_mode.execution import ExecutionOutcome, Halted, Script
from rpent_nb.code_mode.feedback import MadeCall
from rpent_nb.code_mode.namespace import CellConfig, Namespace, NamespaceReplay, PastCell, cells_of
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.state_log import StateLog
from rpent_nb.errors import RunEnded, ToolError
from rpent_nb.record.cell_result import CellResult
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import WORKSPACE
from rpent_nb.sandbox.workspace import survey
from rpent_nb.tools.reserved_names import PROGRAM
from rpent_nb.tools.result import Preview, ToolResult
from rpent_nb.tools.robo import Read

Guard = Callable[[], None]
"""Runs on the simulator thread just before a call. Raises `Halted` if a rewind made it stale."""


def _script(tool: str, code: str, name: str, config: CellConfig) -> Script:
    limit_s, api = config.options.code_timeout_s, config.options.pyrua_robot
    return Script(code, name, tool == PROGRAM, limit_s, config.tools, config.instruction, api)


class Cell:
    """A cell or a program that has its place in the trace, and is ready to run.

    Create it on the simulator thread, and run it on another.

    A rewind to one of its calls rewinds the code too: it runs again, is answered from the trace up
    to that call, and continues from there. A rewind to before the cell stops it.

    Args:
        episode: The episode, whose last call is the cell.
        call: The cell's provisional record.
        config: The settings to run with.
        make_call: Passes one of the code's calls through the dispatcher.

    Attributes:
        call: The cell's record, which `run` replaces with the final one.
    """

    def __init__(
        self,
        episode: Episode,
        call: CallRecord,
        config: CellConfig,
        make_call: Callable[[str, dict[str, Any], Guard], CallRecord],
    ) -> None:
        self.call = call
        self._episode, self._config, self._make_call = episode, config, make_call
        *self._before, self._this = cells_of(episode.branch).values()
        self._checkouts = episode.checkouts  # It changes when a person rewinds or switches branch.
        self._duration_s = 0.0
        self._faithful = True
        self._files_changed_outside = False

    @property
    def made(self) -> list[CallRecord]:
        """The calls that the code has made, on the branch that it is on."""
        return self._this.calls

    def run(self) -> None:
        """Run the code to its end, and record its result."""
        namespace, executor = self._episode.namespace, self._episode.sim_thread.executor
        call, config = self.call, self._config
        script = _script(call.tool, call.arguments["code"], self._this.name, config)
        self._files_changed_outside = survey(namespace.workspace).files != namespace.left.files
        try:
            while True:
                replay = NamespaceReplay(self._this, config, self._answer)
                outcome = namespace.run(script, replay, replay.read, self._before, config)
                self._faithful = replay.faithful
                self._duration_s += outcome.duration_s
                if executor.call(functools.partial(self._conclude, outcome)):
                    return
        except BaseException:
            with contextlib.suppress(SessionClosedError):
                executor.call(
                    lambda: self._complete(ExecutionOutcome(stopped_by="interrupted", lost=True))
                )
            raise

    def _answer(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        def guard() -> None:
            if self._episode.checkouts != self._checkouts:
                raise Halted("rewind")

        if len(self.made) >= self._config.options.code_max_calls:
            raise Halted("max_calls")
        try:
            self.made.append(self._make_call(tool, arguments, guard))
        except RunEnded:
            raise Halted("interrupted") from None
        return self.made[-1].result

    def _conclude(self, outcome: ExecutionOutcome) -> bool:
        """Record the result and return True, or return False if a rewind calls for a rerun."""
        episode = self._episode
        if episode.checkouts != self._checkouts and episode.tree.holds(self.call.id):
            self._checkouts = episode.checkouts
            self._this = cells_of(episode.branch)[self.call.id]
            return False
        self._complete(outcome)
        return True

    def _complete(self, outcome: ExecutionOutcome) -> None:
        episode, options = self._episode, self._config.options
        last = self.made[-1] if self.made else self.call
        namespace = episode.namespace
        diverged = list(dict.fromkeys(namespace.doubts))
        namespace.doubts = []
        if not self._faithful:
            diverged.append(self._this.name)
        notice = (
            f"Code ran again to restore its variables, and went otherwise: {', '.join(diverged)}."
        )
        is_solved = last.steps_to_success is not None

        def read(query: dict[str, Any]) -> Any:
            try:
                return self._config.read(query, last)
            except Halted:
                raise ToolError("The cell has been rewound.") from None

        result = summarise(
            outcome,
            self._config,
            [MadeCall(call.tool, call.arguments, call.result) for call in self.made],
            episode.states.images_at(last.state, options.image_side),
            read,
            is_program=self.call.tool == PROGRAM,
            steps=last.steps - self.call.steps,
            success=is_solved if is_solved or last.judged else None,
            notice=notice if diverged else None,
            outside_files=self._files_changed_outside or None,
        )
        duration_s = round(self._duration_s, 6)
        self.call = dataclasses.replace(self.call, result=result, duration_s=duration_s)
        if not outcome.lost:
            namespace.settle([*self._before, self._this], self._config)
        namespace.left = survey(namespace.workspace)
        episode.complete(self.call)


@dataclass(frozen=True, eq=False, repr=False)
class CellPreview(CellResult, Preview):
    """The result that a cell or a program would have."""


def preview_cell(
    episode: Episode,
    dry_run: StateLog,
    tool: str,
    code: str,
    config: CellConfig,
    attempt: Callable[[str, dict[str, Any]], ToolResult],
    read: Read,
) -> CellResult:
    """Run code without recording it, using copies of the variables and the workspace.

    Args:
        episode: The episode, whose cells are rerun to make the variables.
        dry_run: The temporary state log that the code's calls act on.
        tool: `python` or `run_program`.
        code: The source.
        config: The settings to run with.
        attempt: Makes one of the code's calls on `dry_run`.
        read: Gives the readings of `dry_run`.
    """
    options = config.options
    made: list[MadeCall] = []

    def answer(name: str, arguments: dict[str, Any]) -> ToolResult:
        if len(made) >= options.code_max_calls:
            raise Halted("max_calls")
        made.append(MadeCall(name, arguments, attempt(name, arguments)))
        return made[-1].result

    before: list[PastCell] = list(cells_of(episode.branch).values())
    with tempfile.TemporaryDirectory(prefix="rpent-", ignore_cleanup_errors=True) as folder:
        namespace = Namespace(episode.sim_thread, lambda: Path(folder).resolve() / WORKSPACE)
        if workspace := episode.writer.find(WORKSPACE):
            files.copy_plain(workspace, namespace.workspace)
        with contextlib.closing(namespace):
            script = _script(tool, code, "<cell, previewed>", config)
            outcome = namespace.run(script, answer, read, before, config)
    now = dry_run.images(-1, options.image_side)
    steps = dry_run.steps - episode.states.steps
    return summarise(
        outcome,
        config,
        made,
        now,
        read,
        is_program=script.is_program,
        steps=steps,
        success=dry_run.verdict,
    )
