"""The base class, argument types, defaults and output that all skills share."""

import math
from typing import Annotated, Any

from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.tools.base import UPRIGHT_TILT_RAD, ArmTools, TiltedArmStatus
from rpent_nb.robots.tools.skills.geometry import orientation
from rpent_nb.robots.tools.skills.primitives import CONTACT_TOL_M, MotionPrimitives
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.definition import Number

Distance = Annotated[float, Field(ge=0, le=0.6)]
Tilt = Annotated[float, Field(ge=-2, le=2)]
Width = Annotated[float, Field(ge=0, le=0.08)]

STANDOFF_M = 0.08  # The default length of the straight approach and retreat.
CLEARANCE_M = 0.15  # The default height above the target at which to cross over.
OPEN_WIDTH_M = 0.08  # The default gripper opening.
OFF_TARGET_M = 0.03  # An end effector that stops further than this from its target was blocked.
NOTED_SHORTFALL_M = 0.01  # A skill that succeeds still reports a stop this far short.
CAREFUL_SPEED = 0.7  # The fraction of the full speed and force that is used near objects.


class SkillResult(TiltedArmStatus):
    """The output of a skill: how it ended.

    Attributes:
        ok: Whether the skill did what was asked.
        problem: What went wrong, if `ok` is false.
        note: How a skill that is `ok` fell short of what was asked, if it did.
        moved_m: For `pull` and `push`, how far the end effector slid.
        turned_rad: For `turn_knob` and `swing_door`, the rotation achieved.
        stopped_by: Why the call was cut short, if it was.
        steps: The number of control steps taken.
    """

    ok: bool
    problem: str | None = None
    note: str | None = None
    moved_m: Number | None = None
    turned_rad: Number | None = None
    stopped_by: StopReason | None = None
    steps: int

    def pictured_step(self) -> int:
        return -1


class SkillTools(ArmTools):
    """The base class of skill groups. Arguments are in world metres and radians."""

    def orientation(self, heading: float, tilt: float, **choices: Any) -> Floats:
        """Return `geometry.orientation` for the arm's base as it faces now."""
        return orientation(heading, tilt, base_yaw=self.selected_arm.spec.base_yaw, **choices)

    def outcome(
        self,
        primitives: MotionPrimitives,
        problem: str | None = None,
        *,
        note: str | None = None,
        heading: float | None = None,
        along: bool = False,
        **measurements: Any,
    ) -> SkillResult:
        """Build the output of a skill that has finished moving.

        Args:
            primitives: The object that made the skill's moves.
            problem: What went wrong, or None.
            note: What to report if nothing went wrong.
            heading: The heading that the skill was given, if any. The output then has `heading`
                and `tilt` even while the fingers point down.
            along: Whether the fingers were to close along that heading, instead of across it.
            **measurements: More fields of `SkillResult`, such as `moved_m`.
        """
        if stop_reason := self.context.cut_short:
            problem = "The motion was cut short."
        angles = primitives.end_effector.angles
        if heading is not None and (tilt := angles.heading_and_tilt()[1]) < UPRIGHT_TILT_RAD:
            # The fingers are symmetric, so headings that are pi apart are the same.
            error = math.remainder(angles.yaw - heading - (math.pi / 2 if along else 0), math.pi)
            measurements |= {"heading": heading + error, "tilt": tilt}
        return SkillResult(
            ok=problem is None,
            problem=problem,
            note=None if problem else note,
            stopped_by=stop_reason,
            steps=primitives.steps,
            **measurements,
            **self.hand_state(),
        )


def blocked_message(primitives: MotionPrimitives, remaining_m: float) -> str | None:
    """Return a problem message if the latest move stopped too far short, and otherwise None."""
    if remaining_m <= OFF_TARGET_M:
        return None
    return primitives.with_cause(
        f"The hand stopped {remaining_m:.3f} m short: something is in the way, or it is out of "
        "reach."
    )


def shortfall_note(primitives: MotionPrimitives, remaining_m: float) -> str | None:
    """Return a note if the latest move stalled noticeably short, and otherwise None."""
    if remaining_m < NOTED_SHORTFALL_M or not primitives.stall:
        return None
    return primitives.with_cause(f"The hand stopped {remaining_m:.3f} m short.")


def approach(
    primitives: MotionPrimitives, point: Floats, rotation: Floats, standoff: float, clearance: float
) -> str | None:
    """Cross over to a point and approach it along the fingers. Return a problem message or None."""
    approach_start = point - standoff * rotation[:, 2]
    remaining = primitives.travel(approach_start, rotation, point[2] + clearance)
    if remaining <= OFF_TARGET_M:
        remaining = primitives.move_line(point, CONTACT_TOL_M, CAREFUL_SPEED)
    return blocked_message(primitives, remaining)
