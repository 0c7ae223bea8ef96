"""The arguments and the reply that all skills share."""

from typing import Annotated, Any

from pydantic import Field

from rpent_nb.robot import Floats
from rpent_nb.robots.arm_tools import ArmTools, HandState
from rpent_nb.robots.skills.mover import EXACT, Mover
from rpent_nb.tool_context import Cut
from rpent_nb.tools import Number

Distance = Annotated[float, Field(ge=0, le=0.6)]
Tilt = Annotated[float, Field(ge=-2, le=2)]
Width = Annotated[float, Field(ge=0, le=0.08)]

STANDOFF, CLEARANCE, OPEN = 0.08, 0.15, 0.08
OFF_TARGET = 0.03
"""A hand that stops further than this from its target was blocked."""
CAREFUL = 0.7


class Outcome(HandState):
    """How a skill ended. `problem` says why it is not `ok`."""

    ok: bool
    problem: str | None = None
    moved_m: Number | None = None
    turned_rad: Number | None = None
    stopped_by: Cut | None = None
    steps: int

    def pictured_step(self) -> int:
        return -1


class SkillTools(ArmTools):
    """Metres and radians, in the world frame."""

    def outcome(self, mover: Mover, problem: str | None = None, **figures: Any) -> Outcome:
        """The reply, for a skill that has done all that it will."""
        if cut := self.context.cut_short:
            problem = "The motion was cut short."
        return Outcome(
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
    mover: Mover, point: Floats, rotation: Floats, standoff: float, clearance: float
) -> str | None:
    """Cross over to a point, and go in along the fingers. Returns any problem."""
    outside = point - standoff * rotation[:, 2]
    problem = blocked(mover.travel(outside, rotation, point[2] + clearance))
    return problem or blocked(mover.go(point, EXACT, CAREFUL))
