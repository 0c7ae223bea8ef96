"""The arguments and the reply that all skills share."""

from typing import Annotated, Any

from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.tools.base import ArmStatus, ArmTools
from rpent_nb.robots.tools.skills.primitives import EXACT, MotionPrimitives
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.definition import Number

Distance = Annotated[float, Field(ge=0, le=0.6)]
Tilt = Annotated[float, Field(ge=-2, le=2)]
Width = Annotated[float, Field(ge=0, le=0.08)]

STANDOFF, CLEARANCE, OPEN = 0.08, 0.15, 0.08
OFF_TARGET = 0.03
"""A hand that stops further than this from its target was blocked."""
CAREFUL = 0.7


class SkillResult(ArmStatus):
    """How a skill ended. `problem` says why it is not `ok`."""

    ok: bool
    problem: str | None = None
    moved_m: Number | None = None
    turned_rad: Number | None = None
    stopped_by: StopReason | None = None
    steps: int

    def pictured_step(self) -> int:
        return -1


class SkillTools(ArmTools):
    """Metres and radians, in the world frame."""

    def outcome(
        self, mover: MotionPrimitives, problem: str | None = None, **figures: Any
    ) -> SkillResult:
        """The reply, for a skill that has done all that it will."""
        if cut := self.context.cut_short:
            problem = "The motion was cut short."
        return SkillResult(
            ok=problem is None,
            problem=problem,
            stopped_by=cut,
            steps=mover.steps,
            **figures,
            **self.hand_state(),
        )


def blocked(left: float) -> str | None:
    """The problem, if a hand that stopped this far from its target has one."""
    if left <= OFF_TARGET:
        return None
    return f"The hand stopped {left:.3f} m short: something is in the way, or it is out of reach."


def come_in(
    mover: MotionPrimitives, point: Floats, rotation: Floats, standoff: float, clearance: float
) -> str | None:
    """Cross over to a point, and go in along the fingers. Returns any problem."""
    outside = point - standoff * rotation[:, 2]
    problem = blocked(mover.travel(outside, rotation, point[2] + clearance))
    return problem or blocked(mover.go(point, EXACT, CAREFUL))
