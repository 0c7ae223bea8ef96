"""One episode: its states, its calls and its result, kept in step with its run directory."""

import functools
import importlib.metadata
import platform
import time
from typing import Any

import numpy as np

from rpent_nb.errors import SimulatorError, ToolError, UsageError, brief
from rpent_nb.events import CallEnded, Events
from rpent_nb.options import Options
from rpent_nb.result import Result, Storage
from rpent_nb.robot import Floats, Robot, Task
from rpent_nb.run_directory import RunDirectory
from rpent_nb.stage import Frame, Stage
from rpent_nb.tool_result import ToolResult
from rpent_nb.trace import RAW_STEPS, RAW_WRITE, Author, Call, Trace
from rpent_nb.transcript import Transcript


@functools.cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    """The installed version of each distribution."""
    return {name: importlib.metadata.version(name) for name in packages}


def first_result(robot: Robot, task: Task, options: Options, directory: RunDirectory) -> Result:
    """The result of an episode that has not begun."""
    return Result(
        robot=options.robot,
        suite=task.suite,
        task=task.index,
        seed=options.seed,
        instruction=task.instruction,
        options=options.recordable(),
        versions={"python": platform.python_version(), **versions(("rpent-nb", *robot.packages))},
        output_dir=directory.path,
    )


class Episode:
    """The record of an episode. Whatever changes it runs on the stage's owner thread.

    Attributes:
        result: As it was last saved.
        branch: The current branch's calls.
        steps: Simulator steps on the branch, those of a call in progress included.
    """

    def __init__(self, stage: Stage, directory: RunDirectory, result: Result, events: Events):
        self.stage, self.directory, self.events, self.result = stage, directory, events, result
        self.transcript = Transcript(directory)
        simulator = stage.simulator
        self._start = simulator.reset(result.seed)
        self._width = simulator.action_size
        self._cameras = simulator.cameras
        self._began = time.monotonic()
        self._rows: list[Floats] = []
        self._add_row(None)
        self._saved_rows, self._recorded_rows = 0, 1
        self._call_count = 0
        self._unsaved: Call | None = None
        self._actions = self._start.actions
        self._intervened = self._over = False
        self.branch: list[Call] = []
        self.steps = 0
        self._steps_to_success: int | None = None
        self._move_to_head()
        self.save(
            storage=Storage(
                action_size=self._width,
                state_size=len(self.state()),
                settling_steps=len(self._start.actions),
                cameras=self._cameras,
                steps_per_second=simulator.steps_per_second,
            )
        )
        directory.log(f"{result.episode}: {result.instruction}")

    @property
    def success(self) -> bool:
        """Whether the goal has held after any step of this branch."""
        return self._steps_to_success is not None

    def count(self, n: object) -> int:
        """Check a place in the trace: "after the first n calls", where -1 is now."""
        length = len(self.branch)
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or not -1 <= n <= length:
            raise UsageError(f"No step {brief(n)}: choose from 0-{length}, or -1 for now.")
        return length if n == -1 else int(n)

    def row(self, n: int = -1) -> int:
        """The recorded state after the first n calls."""
        if n == -1:
            return self._row
        return self.branch[n - 1].state if self.count(n) else 0

    def state(self, n: int = -1) -> Floats:
        """The snapshot after the first n calls."""
        return self._rows[self.row(n)][self._width :]

    def progress(self, n: int = -1) -> tuple[int, int | None]:
        """The steps taken after the first n calls, and how many it took to solve the task."""
        if n == -1:
            return self.steps, self._steps_to_success
        if self.count(n):
            return self.branch[n - 1].steps, self.branch[n - 1].steps_to_success
        return 0, 0 if self._start.solved else None

    def frame(self, size: int, n: int = -1) -> Frame:
        """The cameras' images after the first n calls."""
        stage = self.stage
        return Frame(
            stage.robot, stage.task, self.state(n), self.row(n), self._cameras, size, stage
        )

    def advance(self, action: Floats, max_steps: int) -> None:
        """Take one step, as part of the call that is recorded next."""
        self.require_steps(max_steps)
        try:
            solved = self.stage.simulator.step(action)
        except SimulatorError:
            self.stage.simulator.restore(self.state())
            raise
        self._add_row(action)
        self.steps += 1
        if solved and not self.success:
            self._steps_to_success = self.steps

    def require_steps(self, max_steps: int) -> None:
        """Refuse motion once the episode has had its steps."""
        if self.steps >= max_steps:
            raise ToolError(f"The episode has used all {max_steps} steps of max_episode_steps.")

    def record(
        self, tool: str, arguments: dict[str, Any], author: Author, result: ToolResult, began: float
    ) -> Call:
        """Give a call its place in the trace, with the steps since the last one, and save."""
        call = self._append(tool, arguments, author, result, began)
        self.save()
        self.directory.log(f"{author}: {call.code} {call.outcome}")
        self.events.emit(CallEnded(len(self.branch), call))
        return call

    def raw_step(self, action: Floats, options: Options) -> None:
        """Take a person's step. Steps in a row share one place, which is saved at the next lull."""
        self.notice_writes()
        began = time.monotonic()
        self.advance(action, options.max_episode_steps)
        last = self.branch[-1] if self.branch else None
        if last and last.tool == RAW_STEPS and last.id == self._call_count - 1:
            self.branch.pop()
            self._unsaved, self._call_count, self._recorded_rows = None, last.id, last.rows[0]
            began -= last.duration_s
        data = {"steps": len(self._rows) - self._recorded_rows, "success": self.success}
        images = {} if options.no_images else self.frame(options.image_side)
        self._append(RAW_STEPS, {}, "person", ToolResult(data, images), began)
        self.stage.owner.when_idle(self.save)

    def notice_writes(self) -> None:
        """Record it if somebody changed the simulator's state directly."""
        if self._over:  # A call from another thread was overtaken by `reset`.
            raise UsageError("That episode is over: the session has been reset.")
        simulator, recorded = self.stage.simulator, self.state()
        live = simulator.snapshot()
        if live.tobytes() == recorded.tobytes():
            return
        if simulator.same_world(live, recorded):
            simulator.restore(recorded)
        elif not np.isfinite(live).all():
            simulator.restore(recorded)
            raise UsageError("NaN or infinity was written to the simulator; that write was undone.")
        else:
            simulator.restore(live)
            self._add_row(None)
            self._replayable = False
            self.record(RAW_WRITE, {}, "person", ToolResult({}), time.monotonic())

    def rewind(self, n: int) -> None:
        """Return to the state after the first n calls. The rest stay in the run directory."""
        n = self.count(n)
        self.save()
        if n < len(self.branch):
            self._intervened = True
            self.directory.log(f"person: rewind({n})")
        del self.branch[n:]
        self._move_to_head()
        self._actions = self._actions[: len(self._start.actions) + self.steps]
        self.stage.simulator.restore(self.state())
        self.save()

    def note_intervention(self, what: str) -> None:
        """Record that a person did something other than a call."""
        self._intervened = True
        self.directory.log(f"person: {what}")
        self.save()

    def save(self, **changes: Any) -> None:
        """Bring the run directory up to date, with these changes to the result."""
        if fresh := self._rows[self._saved_rows : self._recorded_rows]:
            self.directory.append_rows(fresh)
            self._saved_rows = self._recorded_rows
            actions = np.array([row[: self._width] for row in fresh])
            self._actions = np.vstack([self._actions, actions[~np.isnan(actions[:, 0])]])
        self._write_unsaved()
        head = self.branch[-1].id if self.branch else None
        steps, steps_to_success = self.progress(len(self.branch))
        if steps != self.result.steps or "storage" in changes:
            self.directory.write_actions(self._actions)
        if self.result.planner is None:
            changes.setdefault("elapsed_s", round(sum(c.duration_s for c in self.branch), 3))
        changes.update(
            environment_success=steps_to_success is not None,
            steps=steps,
            steps_to_success=steps_to_success,
            intervened=self._intervened,
            replayable=self._replayable,
            storage=changes.get("storage", self.result.storage).model_copy(update={"head": head}),
        )
        result = self.result.model_copy(update=changes)
        if result != self.result:
            self.directory.write_result(result)
            self.result = result

    def close(self) -> None:
        """Save for the last time."""
        try:
            self.notice_writes()
        finally:
            self._over = True
            self.save(termination_reason=self.result.termination_reason or "closed")

    @property
    def trace(self) -> Trace:
        """The current branch as it stands."""
        return Trace(self.branch)

    def _add_row(self, action: Floats | None) -> None:
        lead = np.full(self._width, np.nan) if action is None else action
        self._row = len(self._rows)
        self._rows.append(np.concatenate([lead, self.stage.simulator.snapshot()]))

    def _move_to_head(self) -> None:
        n = len(self.branch)
        self._row = self.row(n)
        self.steps, self._steps_to_success = self.progress(n)
        self._replayable = self.branch[-1].replayable if n else True

    def _write_unsaved(self) -> None:
        if self._unsaved is not None:
            self.directory.write_call(self._unsaved)
            self._unsaved = None

    def _append(
        self, tool: str, arguments: dict[str, Any], author: Author, result: ToolResult, began: float
    ) -> Call:
        self._write_unsaved()
        rows = (self._recorded_rows, len(self._rows))
        self._unsaved = Call(
            id=self._call_count,
            parent=self.branch[-1].id if self.branch else None,
            cell=None,
            tool=tool,
            arguments=arguments,
            author=author,
            result=result,
            started_s=round(began - self._began, 6),
            duration_s=round(time.monotonic() - began, 6),
            rows=rows,
            state=self._row,
            steps=self.steps,
            steps_to_success=self._steps_to_success,
            replayable=self._replayable,
        )
        self.branch.append(self._unsaved)
        self._call_count, self._recorded_rows = self._call_count + 1, rows[1]
        self._intervened |= author == "person" and rows[0] < rows[1]
        return self._unsaved
