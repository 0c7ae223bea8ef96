"""A cell or a program on an episode: from its place in the trace to its result."""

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
from rpent_nb.code_mode.namespace import CellConfig, Namespace, NamespaceReplay, PastCell, cells_of
from rpent_nb.episode.episode import Episode
from rpent_nb.episode.state_log import StateLog
from rpent_nb.errors import RunEnded
from rpent_nb.record.cell_result import CellResult
from rpent_nb.record.trace import CallRecord
from rpent_nb.sandbox.workspace import survey
from rpent_nb.tools.reserved_names import PROGRAM
from rpent_nb.tools.result import Preview, ToolResult

Guard = Callable[[], None]
"""For the owner thread, just before a call runs. It raises `Halted` if the call is out of date."""


def _script(tool: str, code: str, name: str, config: CellConfig) -> Script:
    return Script(code, name, tool == PROGRAM, config.options.code_timeout_s, config.tools)


class Cell:
    """Code that has its place in the trace. Make it on the owner thread, and run it on another.

    A rewind to a place within it takes the code back too: it runs again, is answered from the
    record up to that place, and goes on from there. A rewind to before it stops it.

    Args:
        make_call: Passes one of its calls through the gate.

    Attributes:
        call: Its record, which `run` replaces.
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
        *self._before, self._own = cells_of(episode.branch).values()
        self._checkouts, self._duration_s = episode.checkouts, 0.0
        self._faithful, self._meddled = True, False

    @property
    def made(self) -> list[CallRecord]:
        """Its calls, on the branch that it is on."""
        return self._own.calls

    def run(self) -> None:
        """Wait for the code's end, and record its result."""
        namespace, executor = self._episode.namespace, self._episode.sim_thread.executor
        call, config = self.call, self._config
        script = _script(call.tool, call.arguments["code"], self._own.name, config)
        self._meddled = survey(namespace.workspace).files != namespace.left.files
        try:
            while True:
                replay = NamespaceReplay(self.made, config, self._answer)
                outcome = namespace.run(script, replay, self._before, config)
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
        """Record the result, unless the code has to run again."""
        episode = self._episode
        if episode.checkouts != self._checkouts and episode.tree.holds(self.call.id):
            self._checkouts, self._own = episode.checkouts, cells_of(episode.branch)[self.call.id]
            return False
        self._complete(outcome)
        return True

    def _complete(self, outcome: ExecutionOutcome) -> None:
        episode, options, last = self._episode, self._config.options, [self.call, *self.made][-1]
        namespace = episode.namespace
        doubts, namespace.doubts = list(dict.fromkeys(namespace.doubts)), []
        doubts += [] if self._faithful else [self._own.name]
        notice = (
            f"Code ran again to restore its variables, and went otherwise: {', '.join(doubts)}."
        )
        result = summarise(
            outcome,
            options,
            [(call.tool, call.result) for call in self.made],
            episode.states.images_at(last.state, options.image_side),
            is_program=self.call.tool == PROGRAM,
            steps=last.steps - self.call.steps,
            success=last.steps_to_success is not None,
            notice=notice if doubts else None,
            outside_files=self._meddled or None,
        )
        duration_s = round(self._duration_s, 6)
        self.call = dataclasses.replace(self.call, result=result, duration_s=duration_s)
        if not outcome.lost:
            namespace.settle([*self._before, self._own], self._config)
        namespace.left = survey(namespace.workspace)
        episode.complete(self.call)


@dataclass(frozen=True, eq=False, repr=False)
class CellPreview(CellResult, Preview):
    """What code would give."""


def preview_cell(
    episode: Episode,
    dry_run: StateLog,
    tool: str,
    code: str,
    config: CellConfig,
    attempt: Callable[[str, dict[str, Any]], ToolResult],
) -> CellResult:
    """Run code on a dry_run, with copies of the variables and the workspace."""
    options, made = config.options, list[tuple[str, ToolResult]]()

    def answer(name: str, arguments: dict[str, Any]) -> ToolResult:
        if len(made) >= options.code_max_calls:
            raise Halted("max_calls")
        made.append((name, attempt(name, arguments)))
        return made[-1][1]

    before: list[PastCell] = list(cells_of(episode.branch).values())
    with tempfile.TemporaryDirectory(prefix="rpent-", ignore_cleanup_errors=True) as folder:
        namespace = Namespace(episode.sim_thread, Path(folder).resolve() / "workspace")
        files.copy_plain(episode.namespace.workspace, namespace.workspace)
        with contextlib.closing(namespace):
            script = _script(tool, code, "<cell, previewed>", config)
            outcome = namespace.run(script, answer, before, config)
    now, steps = dry_run.images(-1, options.image_side), dry_run.steps - episode.states.steps
    return summarise(
        outcome,
        options,
        made,
        now,
        is_program=script.is_program,
        steps=steps,
        success=dry_run.success,
    )
