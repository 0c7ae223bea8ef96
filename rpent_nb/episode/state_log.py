"""An episode as its tools see it: the states so far, and the way to add one."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Self

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.interface import Edits
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.errors import SimulatorError, ToolError, UsageError
from rpent_nb.record.call_tree import CallTree, check_call_index
from rpent_nb.record.result import StorageInfo
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import RunWriter


class StateLog:
    """The states of all branches. Whatever changes it runs on the stage's owner thread.

    Attributes:
        steps: Simulator steps on the branch, those of a call in progress included.
        is_trial: Whether this is a preview's copy, from which nothing may last.
    """

    def __init__(self, stage: SimThread, directory: RunWriter, seed: int) -> None:
        self.stage, self.directory = stage, directory
        self.tree = CallTree(StorageInfo())
        self.is_trial, self.steps = False, 0
        self._steps_to_success: int | None = None
        simulator = stage.simulator
        self._start = simulator.reset(seed)
        self._width, self._cameras = simulator.action_size, simulator.cameras
        self._rows: list[Floats] = []
        self._edits: list[Edits] = []  # One for each row. Most are the same object.
        self._add_row(None, {})
        self._stand_at_head()

    @property
    def branch(self) -> list[CallRecord]:
        """The current branch's calls."""
        return self.tree.path

    @property
    def success(self) -> bool:
        """Whether the goal has held after any step of this branch."""
        return self._steps_to_success is not None

    def count(self, n: object) -> int:
        """Check a place in the trace: "after the first n calls", where -1 is now."""
        return check_call_index(n, len(self.branch))

    def row(self, n: int = -1) -> int:
        """The recorded state after the first n calls."""
        if n == -1:
            return self._row
        return self.branch[n - 1].state if self.count(n) else 0

    def state(self, n: int = -1) -> Floats:
        """The snapshot after the first n calls."""
        return self._rows[self.row(n)][self._width :]

    def states_of(self, n: int) -> list[Floats]:
        """The snapshot that the nth call began in, and each that it went through."""
        rows = range(*self.branch[self.count(n) - 1].rows)
        return [self._rows[row][self._width :] for row in (self.row(n - 1), *rows)]

    def progress(self, n: int = -1) -> tuple[int, int | None]:
        """The steps taken after the first n calls, and how many it took to solve the task."""
        if n == -1:
            return self.steps, self._steps_to_success
        if self.count(n):
            return self.branch[n - 1].steps, self.branch[n - 1].steps_to_success
        return 0, 0 if self._start.solved else None

    def frame(self, row: int, size: int) -> CameraImages:
        """The cameras' images of a recorded state."""
        stage, state, edits = self.stage, self._rows[row][self._width :], self._edits[row]
        kept = None if self.is_trial else row
        return CameraImages(stage.robot, stage.task, state, edits, kept, self._cameras, size, stage)

    def advance(self, action: Floats, max_steps: int) -> None:
        """Take one step, as part of the call that is recorded next."""
        self.require_steps(max_steps)
        try:
            solved = self.stage.simulator.step(action)
        except SimulatorError:
            self._restore()
            raise
        self._add_row(action, self._edits[self._row])
        self.steps += 1
        if solved and not self.success:
            self._steps_to_success = self.steps

    def absorb_external_writes(self) -> Edits:
        """Add a state if the simulator was written to directly, and say what was written.

        A bad write is undone, and raises `UsageError`.
        """
        simulator, state, edits = self.stage.simulator, self.state(), self._edits[self._row]
        if simulator.snapshot().tobytes() == state.tobytes() and simulator.model_edits() == edits:
            return {}
        try:
            writes = simulator.writes_since(state, edits)
        except UsageError as error:
            self._restore()
            raise UsageError(f"{error} That write was undone.") from None
        if writes.values:
            self._add_row(None, simulator.model_edits())
            self._replayable &= not writes.physical
        return writes.values

    def require_steps(self, max_steps: int) -> None:
        """Refuse motion once the episode has had its steps."""
        if self.steps >= max_steps:
            raise ToolError(f"The episode has used all {max_steps} steps of max_episode_steps.")

    @contextlib.contextmanager
    def trial(self) -> Iterator[Self]:
        """A copy to take steps on. Afterwards the simulator is as it was."""
        trial, length = copy.copy(self), len(self._rows)
        trial.is_trial = True
        try:
            yield trial
        finally:
            del self._rows[length:], self._edits[length:]
            self._restore()

    def hand_path(self, steps: int) -> Floats:
        """Where the hand is now, and after each of the `steps` that a trial has taken."""
        rows = [self._rows[self._row], *self._rows[len(self._rows) - steps :]]
        return np.array([self.stage.simulator.hand_position(row[self._width :]) for row in rows])

    def _add_row(self, action: Floats | None, edits: Edits) -> None:
        lead = np.full(self._width, np.nan) if action is None else action
        self._edits.append(edits)
        self._rows.append(np.concatenate([lead, self.stage.simulator.snapshot()]))
        self._row = len(self._rows) - 1

    def _stand_at_head(self) -> None:
        n = len(self.branch)
        self._row = self.row(n)
        self.steps, self._steps_to_success = self.progress(n)
        self._replayable: bool = self.branch[-1].replayable if n else True

    def _restore(self) -> None:
        self.stage.simulator.restore(self.state(), self._edits[self._row])
