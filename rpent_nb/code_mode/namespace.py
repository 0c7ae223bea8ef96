"""The variables that cells share, kept in step with the current branch.

The variables must be those that the branch's cells made. After a rewind, a checkout or a crash, the
process is replaced, and the branch's cells run again in the new one. Their calls are answered from
the trace, so the robot does not move.
"""

import functools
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
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.record.trace import CallRecord
from rpent_nb.sandbox import readable_paths
from rpent_nb.sandbox.packages import MEMORY
from rpent_nb.sandbox.process import SandboxProcess
from rpent_nb.sandbox.workspace import WorkspaceUsage
from rpent_nb.tools.reserved_names import CELL
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Read

_ENDLESS_S = 2.0  # The time limit for rerunning a cell that timed out or never ended.


@dataclass(frozen=True)
class PastCell:
    """A cell or a program in the trace.

    Attributes:
        call: Its own record.
        name: Its file name in tracebacks, such as `<cell 2>`.
        calls: The calls that it made on the branch in question.
    """

    call: CallRecord
    name: str
    calls: list[CallRecord]

    @property
    def key(self) -> tuple[int, int | None]:
        """The ids of the cell and of its last call, which differ between branches through it."""
        return self.call.id, self.calls[-1].id if self.calls else None

    @property
    def pyrua_robot(self) -> str | None:
        """The `Options.pyrua_robot` that it ran with, and so runs with again."""
        robot = self.call.result.memo.get("pyrua_robot")
        return robot if robot in ("libero", "robocasa") else None


def cells_of(branch: Sequence[CallRecord]) -> dict[int, PastCell]:
    """Return a branch's cells and programs, by id."""
    cells: dict[int, PastCell] = {}
    for call in branch:
        if call.is_cell:
            kind = "cell" if call.tool == CELL else "program"
            cells[call.id] = PastCell(call, f"<{kind} {len(cells) + 1}>", [])
        elif call.cell in cells:
            cells[call.cell].calls.append(call)
    return cells


class NamespaceReplay:
    """An `Answer` that gives rerun code the recorded results of its calls.

    Args:
        past: The cell, with the calls that it made before.
        config: Used to compare the arguments with the recorded ones.
        then: Answers any further call, and adds it to `past`. With None, that stops the code.
    """

    def __init__(self, past: PastCell, config: "CellConfig", then: Answer | None) -> None:
        self._past, self._config, self._then = past, config, then
        self._answered, self._differed = 0, False

    @property
    def faithful(self) -> bool:
        """Whether the code has repeated all the recorded calls, with the same arguments."""
        return not self._differed and self._answered == len(self._past.calls)

    def read(self, query: dict[str, Any]) -> Any:
        """Give a reading as of the last call that the code has been answered."""
        last = self._past.calls[self._answered - 1] if self._answered else self._past.call
        return self._config.read(query, last)

    def __call__(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        calls = self._past.calls
        if self._answered == len(calls) and self._then:
            result = self._then(tool, arguments)
            self._answered += 1
            return result
        if self._answered == len(calls) or (call := calls[self._answered]).tool != tool:
            raise Halted("rewind")
        self._answered += 1
        asked = call.arguments if call.proposed is None else call.proposed
        self._differed |= self._config.checked(tool, arguments) != asked
        return call.result


@dataclass(frozen=True)
class CellConfig:
    """The settings that cells and programs run with.

    Attributes:
        options: They give the limits.
        level: How the sandbox is confined.
        tools: The methods of `robo`, from `api_reference.for_sandbox`.
        checked: Returns a call's arguments after validation, as the trace would record them.
        halt: Returns whether the code must stop, because the run has ended.
        read: Answers a query for a reading, as of the end of a call on the current branch.
        instruction: The episode's instruction, for `robo.instruction`.
        functions: The folder that code imports as the package `memory`, if there is one.
    """

    options: Options
    level: SandboxLevel
    tools: list[dict[str, Any]]
    checked: Callable[[str, dict[str, Any]], dict[str, Any]]
    halt: Callable[[], bool]
    read: Callable[[dict[str, Any], CallRecord], Any]
    instruction: str = ""
    functions: Path | None = None

    @property
    def memo(self) -> dict[str, str]:
        """What a cell's result records of these settings. The defaults are left out."""
        settings = {"pyrua_robot": self.options.pyrua_robot, "feedback": self.options.feedback}
        return {name: value for name, value in settings.items() if value and value != "brief"}


class Namespace:
    """An episode's sandbox process, which holds the variables of its cells.

    Args:
        sim_thread: The thread that owns the robot.
        find_workspace: Returns the folder that code runs in. It is not called until code runs.

    Attributes:
        turn: A lock that is held while a cell runs.
        doubts: The names of the cells that behaved differently when they were rerun.
        left: The workspace's contents when the latest cell ended.
        functions: The folder that the variables' process imports as `memory`, if any.
    """

    def __init__(self, sim_thread: SimThread, find_workspace: Callable[[], Path]) -> None:
        self._find_workspace, self.turn = find_workspace, threading.Lock()
        self.doubts: list[str] = []
        self.left = WorkspaceUsage()
        self.functions: Path | None = None
        self._sim_thread = sim_thread
        self._sandbox: Sandbox | None = None  # The process that holds the variables.
        self._busy: Sandbox | None = None  # The process that is running code now.
        self._fingerprint: object = None  # Identifies the cells that made the variables.
        self._closed = False

    @functools.cached_property
    def workspace(self) -> Path:
        """The folder that code runs in."""
        return self._find_workspace()

    def run(
        self,
        script: Script,
        answer: Answer,
        read: Read,
        before: Sequence[PastCell],
        config: CellConfig,
    ) -> ExecutionOutcome:
        """Run a program in a fresh process, or a cell with the variables of earlier cells.

        Args:
            script: The code.
            answer: Makes its calls.
            read: Gives its readings.
            before: The branch's earlier cells. They are rerun if the process does not match them.
            config: The settings to run with.
        """
        if script.is_program:
            sandbox = self._open(config, _needs_libraries([], config))
            try:
                return self._execute(sandbox, script, answer, read, config)
            finally:
                sandbox.process.close()
        if self._sandbox is None or self._fingerprint != _fingerprint_of(before, config):
            self._rebuild(before, config)
        assert self._sandbox
        self._fingerprint = None
        outcome = self._execute(self._sandbox, script, answer, read, config)
        if outcome.lost:
            self._discard()
        return outcome

    def settle(self, cells: Sequence[PastCell], config: CellConfig) -> None:
        """Record that the variables now come from `cells`, the last of which has just run."""
        if cells[-1].call.tool == CELL:
            self._fingerprint = _fingerprint_of(cells, config)

    def close(self) -> None:
        """End the process. If a cell is running, it is killed, and `release` finishes the job."""
        self._closed = True
        if busy := self._busy:
            busy.process.kill()
        if self.turn.acquire(blocking=False):
            self._discard()
            self.turn.release()

    def release(self) -> None:
        """Release the `turn` lock, and complete a `close` that came while it was held."""
        self.turn.release()
        if self._closed:
            self.close()

    def _rebuild(self, before: Sequence[PastCell], config: CellConfig) -> None:
        """Rerun cells in a new process. If one loses the process, start again without it."""
        self._discard()
        cells = _with_lasting_variables(before)
        self._sandbox = self._open(config, _needs_libraries(cells, config))
        self.functions = config.functions
        for index, past in enumerate(cells):
            data = past.call.result.data
            limit_s = max(config.options.code_timeout_s, 2 * past.call.duration_s)
            if data.get("running") or data.get("stopped_by") == "timeout":
                limit_s = _ENDLESS_S
            code = past.call.arguments["code"]
            script = Script(
                code, past.name, False, limit_s, config.tools, config.instruction, past.pyrua_robot
            )
            replay = NamespaceReplay(past, config, None)
            lost = self._execute(self._sandbox, script, replay, replay.read, config).lost
            if lost or not replay.faithful:
                self.doubts.append(past.name)
            if lost:
                rest = [] if config.halt() else cells[:index] + cells[index + 1 :]
                return self._rebuild(rest, config)

    def _open(self, config: CellConfig, with_libraries: bool) -> Sandbox:
        self.workspace.mkdir(exist_ok=True)
        memory_bytes = config.options.code_memory_mb * 2**20
        packages = readable_paths.pyrua_libraries() if with_libraries else {}
        if config.functions:
            packages[MEMORY] = config.functions
        # The process dies with the thread that starts it, so use the long-lived simulator thread.
        process = self._sim_thread.executor.call(
            lambda: SandboxProcess(config.level, self.workspace, memory_bytes, packages)
        )
        try:
            process.wait_until_ready()
        except BaseException:
            process.close()
            raise
        return Sandbox(process, self.workspace)

    def _execute(
        self, sandbox: Sandbox, script: Script, answer: Answer, read: Read, config: CellConfig
    ) -> ExecutionOutcome:
        def halt() -> bool:
            return self._closed or config.halt()

        self._busy = sandbox
        try:
            return CodeExecution(
                sandbox, script, answer, read, halt, self._sim_thread.new_clock()
            ).run()
        except BaseException:
            sandbox.process.kill()
            raise
        finally:
            self._busy = None

    def _discard(self) -> None:
        kept, self._sandbox, self._fingerprint = self._sandbox, None, None
        if kept:
            kept.process.close()


def _with_lasting_variables(cells: Sequence[PastCell]) -> list[PastCell]:
    return [
        past for past in cells if past.call.tool == CELL and not past.call.result.data.get("undone")
    ]


def _needs_libraries(cells: Sequence[PastCell], config: CellConfig) -> bool:
    """Return whether some code has PyRUA-Lean's API, and so may import Pillow and SciPy."""
    return any([config.options.pyrua_robot, *(past.pyrua_robot for past in cells)])


def _fingerprint_of(cells: Sequence[PastCell], config: CellConfig) -> object:
    return (
        [past.key for past in _with_lasting_variables(cells)],
        config.level,
        config.options.code_memory_mb,
        config.functions,
        _needs_libraries(_with_lasting_variables(cells), config),
    )
