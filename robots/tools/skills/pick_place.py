"""Skills that pick things up and put them down."""

import math
from typing import Literal

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.tools.base import Angle, Xyz
from rpent_nb.robots.tools.skills.base import (
    CAREFUL_SPEED,
    CLEARANCE_M,
    OPEN_WIDTH_M,
    STANDOFF_M,
    Distance,
    SkillResult,
    SkillTools,
    Tilt,
    Width,
    approach,
    blocked_message,
)
from rpent_nb.robots.tools.skills.geometry import UP, direction, orientation, tilt_rotation
from rpent_nb.robots.tools.skills.primitives import (
    APPROACH_TOL_M,
    CONTACT_TOL_M,
    WAYPOINT_TOL_M,
    MotionPrimitives,
)
from rpent_nb.tools.definition import tool_method

GraspKind = Literal["body", "rim", "handle"]

_DEFAULT_LIFT_M = 0.06  # The default rise after a grasp. For a handle, the default is 0.


class PickPlaceTools(SkillTools):
    """Skills that approach, grasp and place objects."""

    @tool_method
    def hover(
        self,
        xyz: Xyz,
        by: GraspKind = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Stop short of taking hold of something, for a close look by the wrist.

        Args:
            xyz: Where the fingers would meet. For a rim, the object's centre at that height.
            by: The part that they would close on.
            heading: Where the hand faces, from +x toward +y.
            tilt: How far the fingers point from straight down toward heading.
            radius: For a rim, how far the wall is from the centre.
            standoff: How far short of the point to stop.
            clearance: How far above xyz to cross over.
        """
        point, rotation = self._grasp_pose(xyz, by, heading, tilt, radius)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        remaining = primitives.travel(
            point - standoff * rotation[:, 2], rotation, point[2] + clearance
        )
        return self.outcome(primitives, blocked_message(remaining))

    @tool_method
    def grasp(
        self,
        xyz: Xyz,
        by: GraspKind = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        width: Width = OPEN_WIDTH_M,
        lift: Distance | None = None,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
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
        point, rotation = self._grasp_pose(xyz, by, heading, tilt, radius)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        primitives.set_opening(width)
        problem = approach(primitives, point, rotation, standoff, clearance)
        if not problem:
            primitives.squeeze()
            default_lift = 0.0 if by == "handle" else _DEFAULT_LIFT_M
            rise = default_lift if lift is None else lift
            if not primitives.holding:
                problem = "The fingers closed on nothing."
            elif rise:
                primitives.move_line(
                    primitives.end_effector.position + rise * UP, min(WAYPOINT_TOL_M, rise / 3)
                )
                problem = None if primitives.holding else "It slipped out as the hand rose."
        if problem:
            primitives.set_opening(width)
            primitives.move_line(
                primitives.end_effector.position - standoff * rotation[:, 2], APPROACH_TOL_M
            )
        return self.outcome(primitives, problem)

    @tool_method
    def place(
        self,
        xyz: Xyz,
        turn: Angle = 0,
        heading: Angle = 0,
        tip: Tilt = 0,
        tilt: Tilt = 0,
        width: Width = OPEN_WIDTH_M,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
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
        point = self.position(xyz)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        if not primitives.holding:
            raise ToolError("place needs something in the hand, and the fingers hold nothing.")
        rotation = tilt_rotation(heading, tip) @ axis_rotation(2, turn) @ primitives.rotation
        approach_offset = standoff * direction(heading, tilt)
        problem = blocked_message(
            primitives.travel(point - approach_offset, rotation, point[2] + clearance)
        )
        if primitives.holding and not problem:
            problem = blocked_message(primitives.move_line(point, CONTACT_TOL_M, CAREFUL_SPEED))
        elif not primitives.holding:
            problem = "It fell on the way."
        if not problem:
            primitives.set_opening(width)
            primitives.move_line(primitives.end_effector.position - approach_offset, WAYPOINT_TOL_M)
        return self.outcome(primitives, problem)

    def _grasp_pose(
        self, xyz: list[float], by: GraspKind, heading: float, tilt: float, radius: float
    ) -> tuple[Floats, Floats]:
        """Return the point at which the fingers meet, and the end effector's rotation matrix."""
        if (by == "rim") != (radius > 0):
            raise ToolError(f'radius={radius} and by="{by}": a rim needs a radius, and only a rim.')
        point = self.position(xyz) - radius * direction(heading)
        # From above, a bar lies along the heading, as a body does.
        along = by == "rim" or (by == "handle" and abs(tilt) > math.pi / 8)
        return point, orientation(heading, tilt, along=along)
