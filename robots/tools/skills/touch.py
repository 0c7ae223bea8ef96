"""Tell whether a push met anything, from the arm's own sensors."""

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.robots.arm.sensing import PredictsMotion, SensesContact
from rpent_nb.robots.tools.stall import contact_force
from rpent_nb.tools.context import ToolContext

_TOUCH_N = 0.01  # The least resistance that counts as a touch. Sliding 10 g takes about 0.1 N.
_DEFLECTION_M = 2e-6  # The least lag in one step that does: about what that force would cause.


class TouchMonitor:
    """Notices whether anything resists the hand. Call it with each action, after the step.

    Args:
        context: The running call.
        arm: The arm that pushes.
    """

    def __init__(self, context: ToolContext, arm: ArmInterface) -> None:
        self._episode = context.episode
        self._arm = arm
        self._state = context.episode.state(-1)
        self._position = arm.end_effector().position
        self._touched = False

    def __call__(self, action: Floats) -> None:
        if self._touched or (force := contact_force(self._arm)) is None:
            return
        position = self._arm.end_effector().position
        moved = position - self._position
        distance = np.linalg.norm(moved)
        self._touched = bool(-force @ moved > _TOUCH_N * distance)
        if not self._touched and isinstance(self._arm, PredictsMotion):
            lag = self._arm.free_position(self._state, action) - position
            self._touched = bool(lag @ moved > _DEFLECTION_M * distance)
        self._state, self._position = self._episode.state(-1), position

    def judge(self, problem: str | None, note: str | None) -> tuple[str | None, str | None]:
        """Return a push's problem message and note, amended by what was felt."""
        if not isinstance(self._arm, SensesContact):
            return problem, note or "This arm can't feel whether it touched anything, so look."
        if self._touched or problem:
            return problem, note
        missed = "It touched nothing between its start and its end. Look, and aim again."
        return f"{missed} {note}" if note else missed, None
