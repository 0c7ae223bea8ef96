"""Skills that pick things up and put them down."""

import math
from typing import Literal

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.tools.base import Angle, Xyz
from rpent_nb.robots.tools.skills.base import (
    CAREFUL,
    CLEARANCE,
    OPEN,
    STANDOFF,
    Distance,
    SkillResult,
    SkillTools,
    Tilt,
    Width,
    blocked,
    come_in,
)
from rpent_nb.robots.tools.skills.geometry import UP, direction, leaning, orientation
from rpent_nb.robots.tools.skills.primitives import CLOSE, EXACT, PASSING, MotionPrimitives
from rpent_nb.tools.definition import tool_method

By = Literal["body", "rim", "handle"]

_LIFT = 0.06


class PickPlaceTools(SkillTools):
    @tool_method
    def hover(
        self,
        xyz: Xyz,
        by: By = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Go to where grasp with the same arguments would begin, for a close look by the wrist.

        Args:
            xyz: As for grasp.
            by: As for grasp.
            heading: As for grasp.
            tilt: As for grasp.
            radius: As for grasp.
            standoff: How far short of the point to stop.
            clearance: How far above xyz to cross over.
        """
        point, rotation = self._pinch(xyz, by, heading, tilt, radius)
        mover = MotionPrimitives(self.context, self.arm)
        left = mover.travel(point - standoff * rotation[:, 2], rotation, point[2] + clearance)
        return self.outcome(mover, blocked(left))

    @tool_method
    def grasp(
        self,
        xyz: Xyz,
        by: By = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        width: Width = OPEN,
        lift: Distance | None = None,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Cross over, come in, close the fingers, lift, and check that they hold something.

        After a miss the hand opens and backs off, and ok is false.

        Args:
            xyz: Where the fingers meet. For a rim, the object's centre at that height.
            by: body closes level, across heading. rim pinches the wall of a bowl, mug or plate, on
                the side opposite to heading. handle closes over and under a level bar.
            heading: Where the hand faces, from +x toward +y. For a body, its long side's heading.
            tilt: How far the fingers point from straight down toward heading. 1.57 is level.
            radius: For a rim, how far the wall is from the centre.
            width: How wide the fingers are on the way in. Less fits tight places.
            lift: How far to rise afterwards. By default 0.06, or 0 for a handle. The hand may
                stop up to 0.03 lower.
            standoff: The length of the straight way in.
            clearance: How far above xyz to cross over.
        """
        point, rotation = self._pinch(xyz, by, heading, tilt, radius)
        mover = MotionPrimitives(self.context, self.arm)
        mover.spread(width)
        problem = come_in(mover, point, rotation, standoff, clearance)
        if not problem:
            mover.squeeze()
            rise = _LIFT * (by != "handle") if lift is None else lift
            if not mover.holding:
                problem = "The fingers closed on nothing."
            elif rise:
                mover.go(mover.hand.position + rise * UP, min(PASSING, rise / 3))
                problem = None if mover.holding else "It slipped out as the hand rose."
        if problem:
            mover.spread(width)
            mover.go(mover.hand.position - standoff * rotation[:, 2], CLOSE)
        return self.outcome(mover, problem)

    @tool_method
    def place(
        self,
        xyz: Xyz,
        turn: Angle = 0,
        heading: Angle = 0,
        tip: Tilt = 0,
        tilt: Tilt = 0,
        width: Width = OPEN,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Carry what is held over, lower it until it arrives or touches, let go, and back off.

        If it falls on the way, or the way is blocked, the hand does not let go and ok is false.

        Args:
            xyz: Where the hand is to let go. Allow for the object's offset from the hand.
            turn: Radians to turn the object about the vertical on the way.
            heading: The direction, from +x toward +y, that tip and tilt refer to.
            tip: Radians to swing the object's bottom toward heading. 1.57 lays it down.
            tilt: How far the way in is from straight down, toward heading. 1.57 slides it in level.
            width: How wide to open. Less fits tight places.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        point, mover = self.position(xyz), MotionPrimitives(self.context, self.arm)
        if not mover.holding:
            raise ToolError("place needs something in the hand, and the fingers hold nothing.")
        rotation = leaning(heading, tip) @ axis_rotation(2, turn) @ mover.rotation
        way_in = standoff * direction(heading, tilt)
        problem = blocked(mover.travel(point - way_in, rotation, point[2] + clearance))
        if mover.holding and not problem:
            problem = blocked(mover.go(point, EXACT, CAREFUL))
        elif not mover.holding:
            problem = "It fell on the way."
        if not problem:
            mover.spread(width)
            mover.go(mover.hand.position - way_in, PASSING)
        return self.outcome(mover, problem)

    def _pinch(
        self, xyz: list[float], by: By, heading: float, tilt: float, radius: float
    ) -> tuple[Floats, Floats]:
        if (by == "rim") != (radius > 0):
            raise ToolError(f'radius={radius} and by="{by}": a rim needs a radius, and only a rim.')
        point = self.position(xyz) - radius * direction(heading)
        # From above, a bar lies along the heading, as a body does.
        along = by == "rim" or (by == "handle" and abs(tilt) > math.pi / 8)
        return point, orientation(heading, tilt, along=along)
