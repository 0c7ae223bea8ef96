"""The base class and the output that the pointing tools share."""

from rpent_nb.robots.tools.base import ArmStatus
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.tools.context import StopReason


class Outcome(ArmStatus):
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

    def pictured_step(self) -> int:
        return -1


class PointingToolBase(CameraToolBase):
    """The base class of the tool groups that take a pixel."""

    def unfinished(self) -> Outcome:
        """Return a refusal."""
        return Outcome(ok=False, problem="Not built yet.", steps=0, **self.hand_state())
