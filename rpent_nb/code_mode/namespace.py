"""The variables that cells share. They follow the branch: they are what its cells made.

A process that holds anything else is replaced, and the branch's cells run again in the new one.
Their calls are answered from the record, so nothing moves.
"""

import collections
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rpent_nb.code_mode.execution import (
    Answer,
    CodeExecution,
    ExecutionOutcome,
    Halted,
    Sandbox,
    Script,
)
from rpent_nb.config.options import Options
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.clock import PausableClock
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.record.trace import CallRecord
from rpent_nb.sandbox.process import SandboxProcess
from rpent_nb.sandbox.workspace import WorkspaceUsage
from rpent_nb.tools.reserved_names import CELL
from rpent_nb.tools.result import ToolResult

_ENDLESS_S = 2.0  # What a cell that never ended gets, the second time.


@dataclass(frozen=True)
class PastCell:
    """A cell, with those of its calls that are on a branch."""

    call: CallRecord
    name: str
    calls: list[CallRecord]

    @property
    def key(self) -> tuple[int, int | None]:
        """What tells it from the same cell on another branch."""
        return self.call.id, self.calls[-1].id if self.calls else None


def cells_of(branch: Sequence[CallRecord]) -> dict[int, PastCell]:
    """A branch's cells and programs, by id."""
    cells: dict[int, PastCell] = {}
    for call in branch:
        if call.is_cell:
            kind = "cell" if call.tool == CELL else "program"
            cells[call.id] = PastCell(call, f"<{kind} {len(cells) + 1}>", [])
        elif call.cell in cells:
            cells[call.cell].calls.append(call)
    return cells


class NamespaceReplay:
    """Answers code with the results that it got before, and after those with `then`."""

    def __init__(
        self, calls: Sequence[CallRecord], setting: "CellConfig", then: Answer | None
    ) -> None:
        self._calls, self._setting, self._then = collections.deque(calls), setting, then
        self._differed = False

    @property
    def faithful(self) -> bool:
        """Whether the code has made all those calls, with the same arguments."""
        return not (self._differed or self._calls)

    def __call__(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if not self._calls and self._then:
            return self._then(tool, arguments)
        if not self._calls or self._calls[0].tool != tool:
            raise Halted("rewind")
        call = self._calls.popleft()
        asked = call.arguments if call.proposed is None else call.proposed
        self._differed |= self._setting.checked(tool, arguments) != asked
        return call.result


@dataclass(frozen=True)
class CellConfig:
    """What all code runs with.

    Attributes:
        tools: The methods of `robo`.
        checked: A call's arguments as they are recorded.
        halt: Whether the run has ended.
    """

    options: Options
    level: SandboxLevel
    tools: list[dict[str, Any]]
    checked: Callable[[str, dict[str, Any]], dict[str, Any]]
    halt: Callable[[], bool]


class Namespace:
    """An episode's sandbox.

    Attributes:
        turn: Held for as long as a cell runs.
        doubts: The names of the cells that went otherwise when they ran again.
        left: The workspace as the latest cell left it.
    """

    def __init__(self, sim_thread: SimThread, workspace: Path) -> None:
        self.workspace, self.turn = workspace, threading.Lock()
        self.doubts: list[str] = []
        self.left = WorkspaceUsage()
        self._sim_thread = sim_thread
        self._kept: Sandbox | None = None
        self._busy: Sandbox | None = None
        self._holds: object = None
        self._closed = False

    def run(
        self, script: Script, answer: Answer, before: Sequence[PastCell], setting: CellConfig
    ) -> ExecutionOutcome:
        """Run a program, or else a cell that follows the cells `before`."""
        if script.is_program:
            sandbox = self._open(setting)
            try:
                return self._exchange(sandbox, script, answer, setting)
            finally:
                sandbox.process.close()
        if self._kept is None or self._holds != _contents(before, setting):
            self._rebuild(before, setting)
        assert self._kept
        self._holds = None
        outcome = self._exchange(self._kept, script, answer, setting)
        if outcome.lost:
            self._discard()
        return outcome

    def settle(self, cells: Sequence[PastCell], setting: CellConfig) -> None:
        """Note that the last of these cells is the one that has just run."""
        if cells[-1].call.tool == CELL:
            self._holds = _contents(cells, setting)

    def close(self) -> None:
        """End the process. A cell that is running ends too, and then closes this again."""
        self._closed = True
        if busy := self._busy:
            busy.process.kill()
        if self.turn.acquire(blocking=False):
            self._discard()
            self.turn.release()

    def release(self) -> None:
        """Give up the `turn`."""
        self.turn.release()
        if self._closed:
            self.close()

    def _rebuild(self, before: Sequence[PastCell], setting: CellConfig) -> None:
        self._discard()
        self._kept, cells = self._open(setting), _lasting(before)
        for index, past in enumerate(cells):
            data, limit_s = past.call.result.data, setting.options.code_timeout_s
            limit_s = max(limit_s, 2 * past.call.duration_s)
            if data.get("running") or data.get("stopped_by") == "timeout":
                limit_s = _ENDLESS_S
            script = Script(past.call.arguments["code"], past.name, False, limit_s, setting.tools)
            replay = NamespaceReplay(past.calls, setting, None)
            lost = self._exchange(self._kept, script, replay, setting).lost
            if lost or not replay.faithful:
                self.doubts.append(past.name)
            if lost:
                rest = [] if setting.halt() else cells[:index] + cells[index + 1 :]
                return self._rebuild(rest, setting)

    def _open(self, setting: CellConfig) -> Sandbox:
        self.workspace.mkdir(exist_ok=True)
        memory_bytes = setting.options.code_memory_mb * 2**20
        # The owner thread lasts as long as the session, and the process dies with it.
        process = self._sim_thread.executor.call(
            lambda: SandboxProcess(setting.level, self.workspace, memory_bytes)
        )
        try:
            process.wait_until_ready()
        except BaseException:
            process.close()
            raise
        return Sandbox(process, self.workspace)

    def _exchange(
        self, sandbox: Sandbox, script: Script, answer: Answer, setting: CellConfig
    ) -> ExecutionOutcome:
        def halt() -> bool:
            return self._closed or setting.halt()

        self._busy = sandbox
        try:
            return CodeExecution(
                sandbox, script, answer, halt, PausableClock(self._sim_thread.env)
            ).run()
        except BaseException:
            sandbox.process.kill()
            raise
        finally:
            self._busy = None

    def _discard(self) -> None:
        kept, self._kept, self._holds = self._kept, None, None
        if kept:
            kept.process.close()


def _lasting(cells: Sequence[PastCell]) -> list[PastCell]:
    return [
        one for one in cells if one.call.tool == CELL and not one.call.result.data.get("undone")
    ]


def _contents(cells: Sequence[PastCell], setting: CellConfig) -> object:
    return [one.key for one in _lasting(cells)], setting.level, setting.options.code_memory_mb
