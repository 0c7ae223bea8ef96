"""The base class and the output that the pointing tools share."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import PrivateAttr

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.tools.base import TiltedArmStatus
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.tools.context import StopReason

if TYPE_CHECKING:
    from rpent_nb.robots.tools.pointing.manipulator import Manipulator


class CannotError(Exception):
    """A pointing tool can't go on. The message is the result's `problem`, which a model reads."""


class Outcome(TiltedArmStatus):
    """The output of a pointing tool that moves the arm.

    Attributes:
        ok: Whether the tool did what was asked.
        problem: What went wrong and what to try, if `ok` is false.
        stopped_by: Why the call was cut short, if it was.
        steps: The number of control steps taken.
    """

    ok: bool
    problem: str | None = None
    stopped_by: StopReason | None = None
    steps: int
    _memo: dict[str, Any] = PrivateAttr(default_factory=dict)

    def pictured_step(self) -> int:
        return -1

    def memo(self) -> Mapping[str, Any]:
        return self._memo


OutcomeT = TypeVar("OutcomeT", bound=Outcome)


class PointingToolBase(CameraToolBase):
    """The base class of the tool groups that take a pixel."""

    def attempt(
        self, kind: type[OutcomeT], act: Callable[["Manipulator"], Mapping[str, Any] | None]
    ) -> OutcomeT:
        """Carry out an act, and build the tool's output.

        Args:
            kind: The output's class.
            act: Moves the arm, and returns more fields of the output, or raises `CannotError`.
        """
        # Imported here, because SciPy and numba would slow down every session's start.
        from rpent_nb.robots.tools.pointing.manipulator import Manipulator

        manipulator = Manipulator(self)
        problem, measurements = None, None
        try:
            manipulator.finish_closing()
            measurements = act(manipulator)
        except CannotError as error:
            problem = str(error)
        if self.context.cut_short:
            problem = "The motion was cut short."
        outcome = kind(
            ok=problem is None,
            problem=problem,
            stopped_by=self.context.cut_short,
            steps=manipulator.steps,
            **(measurements or {}),
            **self.hand_state(),
        )
        outcome._memo = manipulator.sight.memo()
        return outcome

    def place_reader(
        self, point: list[int] | None, xyz: list[float] | None, camera: str, step: int
    ) -> Callable[["Manipulator"], tuple[Floats, Floats | None]]:
        """Check a tool's `point` or `xyz`, and return a function that finds the place.

        The function returns the place's position, and the surface's normal or, for `xyz`, None.

        Raises:
            ToolError: Unless exactly one of the two is given.
        """
        if point is not None and xyz is None:
            return lambda manipulator: manipulator.sight.pointed(point, camera, step)[:2]
        if xyz is not None and point is None:
            position = self.position(xyz)
            return lambda _: (position, None)
        raise ToolError("Give exactly one of point and xyz.")
